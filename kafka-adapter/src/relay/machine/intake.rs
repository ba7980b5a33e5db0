//! Works out what a run of arrivals does: which pending records they cancel or replace, and which
//! of themselves are left. Nothing changes until the round has succeeded.

use std::cell::RefCell;
use std::collections::BTreeMap;

use tourbillon::Id;

use super::Room;
use super::bundles::Grave;
use super::ids::{IdIndex, Print};
use super::partition::Partition;
use crate::Result;
use crate::relay::format::{Bundle, Entry, Task};

#[derive(Debug, Default)]
pub(super) struct Intake {
    /// For each arrival taken from the front of the inbox, whether anything is left to send.
    pub lives: Vec<bool>,
    /// The input offset after them.
    pub next_offset: i64,
    /// The cached records that go.
    pub removed: BTreeMap<Id, Removal>,
    pub accepted: u64,
    pub cancelled: u64,
    pub replaced: u64,
    /// The offsets of cancelled records that may have been sent after their cancel. It came from
    /// another partition in the same millisecond, and Kafka keeps no finer order.
    pub ties: Vec<i64>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Removal {
    pub grave: Grave,
    pub print: Option<Print>,
}

impl Intake {
    /// Takes as many arrivals as there is `room` for.
    pub fn new(partition: &Partition, room: Room, seed: u64) -> Result<Self> {
        let mut resolver = Resolver {
            partition,
            seed,
            room,
            taken: IdIndex::default(),
            intake: Self::default(),
        };
        for arrival in &partition.inbox {
            if resolver.room.is_spent() {
                break;
            }
            let entry = Entry::decode(&arrival.entry)?;
            let Some(lives) = resolver.resolve(&entry, arrival.is_copy)? else {
                break;
            };
            resolver.room.spend(1, arrival.entry.len());
            resolver.intake.lives.push(lives);
        }
        let mut intake = resolver.intake;
        intake.next_offset = partition.offset_after(intake.lives.len());
        Ok(intake)
    }
}

struct Resolver<'a> {
    partition: &'a Partition,
    seed: u64,
    room: Room,
    /// The arrivals so far that have an id, by their place in the inbox.
    taken: IdIndex,
    intake: Intake,
}

/// What a search removed, and whether the round filled up before its end.
#[derive(Default)]
struct Removed {
    count: u64,
    is_cut_short: bool,
}

impl Resolver<'_> {
    /// Whether anything of this arrival is left to send. `None` if it must be resolved again in
    /// the next round.
    fn resolve(&mut self, entry: &Entry<'_>, is_copy: bool) -> Result<Option<bool>> {
        if let Some(&earlier) = self.partition.ahead.get(&entry.origin().offset) {
            self.remove_cached(earlier, |_| true)?;
        }
        match entry.task {
            Task::CopyCancel { id } => {
                let removed = self.cancel(entry, id, is_copy)?;
                self.intake.cancelled += removed.count;
                Ok((!removed.is_cut_short).then_some(removed.count == 0 && !is_copy))
            }
            Task::Deliver { .. } => {
                self.replace(entry)?;
                self.intake.accepted += 1;
                Ok(Some(true))
            }
            Task::Reject { .. } => Ok(Some(true)),
        }
    }

    fn cancel(&mut self, cancel: &Entry<'_>, id: &[u8], is_copy: bool) -> Result<Removed> {
        let ties = RefCell::new(Vec::new());
        let hits = |other: &Entry<'_>| {
            let order = (other.stamp_us / 1000).cmp(&(cancel.stamp_us / 1000));
            let is_older = !is_copy || order.is_le();
            let is_hit = other.id() == Some(id) && precedes(other, cancel) && is_older;
            if is_hit && is_copy && order.is_eq() {
                ties.borrow_mut().push(other.origin().offset);
            }
            is_hit
        };
        let mut removed = Removed::default();
        for place in self.taken.named(id, self.seed).collect::<Vec<_>>() {
            removed.count += u64::from(self.remove_taken(place, hits)?);
        }
        for place in self.partition.ids.named(id, self.seed) {
            // Any number of keys may share an id, and a round has a limit.
            if removed.count > 0 && self.room.is_spent() {
                removed.is_cut_short = true;
                break;
            }
            removed.count += u64::from(self.remove_cached(Id::from_u64(place), hits)?);
        }
        self.intake.ties.extend(ties.take());
        Ok(removed)
    }

    fn replace(&mut self, entry: &Entry<'_>) -> Result<()> {
        let Some(print) = Print::of(entry, self.seed) else {
            return Ok(());
        };
        let hits = |other: &Entry<'_>| {
            let is_same = other.id() == entry.id() && other.message.key() == entry.message.key();
            is_same && precedes(other, entry)
        };
        for place in self.taken.like(print).collect::<Vec<_>>() {
            self.intake.replaced += u64::from(self.remove_taken(place, hits)?);
        }
        for place in self.partition.ids.like(print) {
            self.intake.replaced += u64::from(self.remove_cached(Id::from_u64(place), hits)?);
        }
        self.taken.insert(print, self.intake.lives.len() as u64);
        Ok(())
    }

    fn remove_taken(&mut self, place: u64, hits: impl Fn(&Entry<'_>) -> bool) -> Result<bool> {
        let entry = Entry::decode(&self.partition.inbox[place as usize].entry)?;
        let Some(print) = Print::of(&entry, self.seed).filter(|_| hits(&entry)) else {
            return Ok(false);
        };
        self.taken.remove(print, place);
        self.intake.lives[place as usize] = false;
        Ok(true)
    }

    fn remove_cached(&mut self, id: Id, hits: impl Fn(&Entry<'_>) -> bool) -> Result<bool> {
        if self.intake.removed.contains_key(&id) {
            return Ok(false);
        }
        let Some(record) = self.partition.cache.get(id)? else {
            return Ok(false);
        };
        let entry = Entry::decode(record.payload())?;
        if !hits(&entry) {
            return Ok(false);
        }
        let removal = Removal {
            grave: Grave::new(id, &entry),
            print: Print::of(&entry, self.seed),
        };
        self.intake.removed.insert(id, removal);
        self.room.spend(1, Bundle::KEY_BYTES);
        Ok(true)
    }
}

/// Input that is read a second time must not undo what came after it.
fn precedes(earlier: &Entry<'_>, later: &Entry<'_>) -> bool {
    let (earlier, later) = (earlier.origin(), later.origin());
    earlier.topic_id != later.topic_id || earlier.offset < later.offset
}
