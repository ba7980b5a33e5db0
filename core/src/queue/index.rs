//! What memory knows of each record: where it lies, and where it is on its way out.

use std::collections::BTreeMap;

use parking_lot::{Mutex, MutexGuard};

use super::Found;
use super::lineup::{Lineup, Stage, Word};
use super::op::Standing;
use super::record::{Stored, Ticket};
use super::shelf::{Shelf, Spot};
use super::table::Table;
use crate::Id;
use crate::prefetch::{prefetch, prefetch_all};
use crate::wal::{self, ENTRY_HEADER_BYTES, Location};

/// How many records are prefetched together.
pub(super) const BURST: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub spot: Spot,
    pub stage: Stage,
}

// This and the wheel's entry are all the heap that a record takes.
const _: () = assert!(size_of::<Option<Slot>>() == 21);

impl Slot {
    pub fn found(self) -> Found {
        match self.stage {
            Stage::InHand(_) => Found::InHand,
            _ => Found::Pending,
        }
    }
}

/// A record that was moved, as replay met it: its arrival number, id and deadline.
type Moved = (u64, Id, u64);

/// Receivers need only this, so its lock is never held across a write or a sync.
#[derive(Debug)]
pub(super) struct Index {
    pub table: Table<Slot>,
    pub lineup: Lineup,
    pub shelf: Shelf,
    pub in_hand: usize,
    /// Counts what leaves the lineup, to pace prefetching.
    taken: usize,
    /// Standings that the log had no room for.
    pub unlogged: BTreeMap<Id, Standing>,
    /// Compaction reorders the log, so records join the wheel only once replay has seen them all.
    replaying: Option<Vec<Moved>>,
}

impl Index {
    pub fn for_replay() -> Self {
        Self {
            table: Table::default(),
            lineup: Lineup::new(),
            shelf: Shelf::default(),
            in_hand: 0,
            taken: 0,
            unlogged: BTreeMap::new(),
            replaying: Some(Vec::new()),
        }
    }

    /// Puts every record on the wheel, in order of arrival.
    pub fn finish_replay(&mut self) {
        let mut moved = self.replaying.take().unwrap_or_default();
        moved.retain(|&(arrival, id, _)| {
            self.stage(id) == Some(Stage::ReplayedMoved(Word(arrival)))
        });
        moved.sort_unstable();
        moved.dedup_by_key(|&mut (arrival, id, _)| (arrival, id));

        let mut stages = Vec::with_capacity(moved.len());
        let mut join_moved_before = |lineup: &mut Lineup, arrival| {
            while let Some(&(_, id, deadline_us)) =
                moved.get(stages.len()).filter(|m| m.0 <= arrival)
            {
                stages.push((id, lineup.join(id, deadline_us)));
            }
        };
        self.table.for_each_mut(|id, slot| {
            if let Stage::Replayed(deadline_us) = slot.stage {
                join_moved_before(&mut self.lineup, id.0);
                slot.stage = self.lineup.join(id, deadline_us.0);
            }
        });
        join_moved_before(&mut self.lineup, u64::MAX);
        for (id, stage) in stages {
            self.table.get_mut(id).expect("it was just seen").stage = stage;
        }
    }

    pub fn stage(&self, id: Id) -> Option<Stage> {
        self.table.get(id).map(|slot| slot.stage)
    }

    pub fn is_in_hand(&self, id: Id, ticket: Ticket) -> bool {
        self.stage(id) == Some(Stage::InHand(ticket))
    }

    pub fn find(&self, id: Id) -> Option<wal::Result<Stored>> {
        Some(self.find_at(id, self.table.get(id)?.spot))
    }

    #[inline]
    pub fn find_at(&self, id: Id, spot: Spot) -> wal::Result<Stored> {
        let mut stored = self.shelf.find(spot)?;
        if let Some(&standing) = self.unlogged.get(&id) {
            stored.amended = Some(standing);
        }
        Ok(stored)
    }

    /// Points a record at the entry that now has its standing, unless it has gone meanwhile.
    pub fn mark_logged(&mut self, id: Id, amendment: Location) {
        self.unlogged.remove(&id);
        if let Some(slot) = self.table.get_mut(id) {
            slot.spot = slot.spot.amended_at(amendment);
        }
    }

    /// Adds a record. During replay it may be a copy of one that is already there.
    #[inline]
    pub fn insert(&mut self, id: Id, spot: Spot, standing: Standing) {
        let stage = self.join(id, standing, standing.deadline_us);
        self.shelf.charge(spot);
        if let Some(original) = self.table.insert(id, Slot { spot, stage }) {
            self.shelf.refund(original.spot);
        }
    }

    /// Points a record at its copy, unless it has gone meanwhile.
    pub fn relocate(&mut self, id: Id, copy: Spot) {
        if let Some(slot) = self.table.get_mut(id) {
            self.shelf.refund(std::mem::replace(&mut slot.spot, copy));
            self.shelf.charge(copy);
        }
    }

    /// Sends a record back in line for `wake_us`. `amendment` is the entry that gives its standing,
    /// if one could be written.
    pub fn requeue(
        &mut self,
        id: Id,
        amendment: Option<Location>,
        standing: Standing,
        wake_us: u64,
    ) -> Found {
        let Some(&before) = self.table.get(id) else {
            return Found::Nothing;
        };
        self.leave(before.stage);
        let stage = self.join(id, standing, wake_us);
        self.table.insert(id, Slot { stage, ..before });
        match amendment {
            Some(amendment) => self.mark_logged(id, amendment),
            None => drop(self.unlogged.insert(id, standing)),
        }
        before.found()
    }

    pub fn release(&mut self, id: Id, standing: Standing, ticket: Ticket) {
        if let Some(slot) = self.table.get_mut(id)
            && slot.stage == Stage::InHand(ticket)
        {
            slot.stage = self.lineup.rejoin(id, standing, ticket);
            self.in_hand -= 1;
        }
    }

    #[inline]
    pub fn remove_if(&mut self, id: Id, wanted: impl FnOnce(&Slot) -> bool) -> Option<Slot> {
        let slot = self.table.remove_if(id, wanted)?;
        self.leave(slot.stage);
        self.shelf.refund(slot.spot);
        if !self.unlogged.is_empty() {
            self.unlogged.remove(&id);
        }
        Some(slot)
    }

    /// Hands out the next record that is due.
    #[inline]
    pub fn take_due(&mut self, now_us: u64) -> Option<(wal::Result<Stored>, Ticket)> {
        loop {
            let (id, released) = self.lineup.pop(now_us)?;
            self.taken = self.taken.wrapping_add(1);
            if self.taken.is_multiple_of(BURST) {
                self.prefetch_upcoming();
            }
            if let Some(slot) = self.table.get_mut(id)
                && released.is_none_or(|ticket| slot.stage == Stage::Released(ticket))
            {
                let ticket = self.lineup.issue_ticket();
                slot.stage = Stage::InHand(ticket);
                self.in_hand += 1;
                let spot = slot.spot;
                return Some((self.find_at(id, spot), ticket));
            }
        }
    }

    /// Lets the cache misses of several look-ups overlap.
    #[inline]
    pub fn prefetch_slots(&self, ids: impl Iterator<Item = Id> + Clone) {
        ids.clone().for_each(|id| self.table.prefetch_place(id));
        ids.for_each(|id| self.table.prefetch(id));
    }

    /// Deadline order is random order in memory, so each record costs three cache misses in a row:
    /// its place in its page, its slot, and its payload. Each is asked for a burst earlier than the
    /// next, and in a tight loop, because only then do the walks of the page tables overlap too.
    #[inline(never)]
    fn prefetch_upcoming(&self) {
        let burst = |nth| (nth * BURST..(nth + 1) * BURST).map_while(|n| self.lineup.upcoming(n));
        burst(3).for_each(|id| self.table.prefetch_place(id));
        burst(2).for_each(|id| self.table.prefetch(id));
        let mut bodies = [None; BURST];
        for (body, id) in bodies.iter_mut().zip(burst(1)) {
            *body = self
                .table
                .get(id)
                .and_then(|slot| self.shelf.glimpse(slot.spot));
        }
        for body in bodies.iter().flatten() {
            prefetch(body.as_ptr().wrapping_sub(ENTRY_HEADER_BYTES));
        }
        bodies.into_iter().flatten().for_each(prefetch_all);
    }

    #[inline]
    fn join(&mut self, id: Id, standing: Standing, wake_us: u64) -> Stage {
        match &mut self.replaying {
            None => self.lineup.join(id, wake_us),
            Some(_) if standing.arrival == id.0 => Stage::Replayed(Word(wake_us)),
            Some(moved) => {
                moved.push((standing.arrival, id, wake_us));
                Stage::ReplayedMoved(Word(standing.arrival))
            }
        }
    }

    #[inline]
    fn leave(&mut self, stage: Stage) {
        self.in_hand -= usize::from(matches!(stage, Stage::InHand(_)));
        self.lineup.leave(stage);
    }
}

/// Long work on the index, done in short turns so that receivers get in between.
#[derive(Debug)]
pub(super) struct Turns<'a> {
    index: &'a Mutex<Index>,
    guard: Option<MutexGuard<'a, Index>>,
    steps_left: u32,
}

impl<'a> Turns<'a> {
    /// A few microseconds' worth.
    const STEPS: u32 = 64;

    pub fn new(index: &'a Mutex<Index>) -> Self {
        Self {
            index,
            guard: None,
            steps_left: Self::STEPS,
        }
    }

    /// The index, for one short step.
    #[inline]
    pub fn step(&mut self) -> &mut Index {
        if self.steps_left == 0 {
            self.pause();
        }
        self.steps_left -= 1;
        self.guard.get_or_insert_with(|| self.index.lock())
    }

    /// Lets go of the lock, before work that does not need it.
    #[inline]
    pub fn pause(&mut self) {
        self.steps_left = Self::STEPS;
        if let Some(guard) = self.guard.take() {
            MutexGuard::unlock_fair(guard);
        }
    }

    /// Ends the work, and wakes the watcher if it now has something to do sooner.
    #[inline]
    pub fn finish(mut self) {
        let watcher = self.step().lineup.watcher_to_wake();
        drop(self);
        if let Some(alarm) = watcher {
            alarm.ring();
        }
    }
}
