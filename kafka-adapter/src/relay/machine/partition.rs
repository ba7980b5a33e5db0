//! A partition that has been restored: its cache, and the input that is not yet in it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tourbillon::{Batch, Id, Queue};
use tracing::{error, warn};

use super::arrival::Arrival;
use super::barrier::Barrier;
use super::bundles::{Grave, Pack};
use super::checkpoint::Checkpoint;
use super::ids::{IdIndex, Print};
use super::intake::Intake;
use super::restore::Restore;
use super::{Rules, Survey};
use crate::Result;
use crate::relay::format::{Entry, Origin, Progress};

#[derive(Debug)]
pub(super) struct Partition {
    pub cache: Arc<Queue>,
    pub survey: Survey,
    checkpoint: Checkpoint,
    /// Where this tenure began to read.
    start: Progress,
    /// Nothing is read or delivered until a progress record has shown that writes get through.
    pub is_claimed: bool,
    /// Input below this offset is in the state topic, or done with.
    pub accepted_to: i64,
    /// Input below this offset has been read.
    read_to: i64,
    /// Arrivals stay here until the round that accepts them has succeeded.
    pub inbox: VecDeque<Arrival>,
    pub inbox_bytes: usize,
    /// How many arrivals at its front failed to go, and keep progress behind later ones that went.
    pub held_back: usize,
    pub ids: IdIndex,
    /// Cached records whose input will be read again, since no progress record covers them.
    pub ahead: BTreeMap<i64, Id>,
    pub barrier: Barrier,
    /// Whether the cache held nothing more that was due, when it was last asked.
    pub is_drained: bool,
    /// Delivered records that the state topic and the cache still hold.
    pub delivered: Vec<Grave>,
    /// The offset in the last progress record sent.
    pub reported_to: i64,
    /// When input, tombstones or progress are to be written at the latest, in steady time.
    chores_at_us: Option<u64>,
    /// When a progress record is written even so, to keep the cache from looking stale.
    refresh_at_us: u64,
    /// Whether a round with its chores is in flight.
    pub has_chores_out: bool,
}

/// What one round does to the books of one partition, besides delivering.
#[derive(Debug, Default)]
pub(super) struct Chores {
    pub intake: Intake,
    /// The arrivals that get a state record.
    pub stored: Vec<Arc<Pack>>,
    /// Records that earlier rounds delivered, and that get their tombstone in this one.
    pub buried: Vec<Id>,
    /// Whether the inbox held more than there was room for.
    pub leaves_input: bool,
}

impl Partition {
    /// Also returns how many input offsets expired unread.
    pub fn new(number: i32, restore: &Restore, seed: u64) -> Result<(Self, u64)> {
        let survey = restore.survey;
        let (start, expired) = resume_at(number, restore.checkpoint.progress, &survey);
        let next = start.next_offset;
        let (mut prints, mut ahead) = (Vec::new(), BTreeMap::new());
        let is_telling = restore.checkpoint.has_ids || restore.checkpoint.input_end > next;
        for record in is_telling
            .then(|| restore.cache.records())
            .into_iter()
            .flatten()
        {
            let record = record?;
            let entry = Entry::decode(record.payload())?;
            prints.extend(Print::of(&entry, seed).map(|print| (print, record.id().to_u64())));
            let origin = entry.origin();
            if origin == start.origin(origin.offset) && origin.offset >= next {
                ahead.insert(origin.offset, record.id());
            }
        }
        let partition = Self {
            cache: restore.cache.clone(),
            survey,
            checkpoint: restore.checkpoint,
            start,
            is_claimed: false,
            accepted_to: next,
            read_to: next,
            inbox: VecDeque::new(),
            inbox_bytes: 0,
            held_back: 0,
            ids: prints.into_iter().collect(),
            ahead,
            barrier: Barrier::default(),
            is_drained: false,
            delivered: Vec::new(),
            reported_to: next,
            chores_at_us: None,
            refresh_at_us: 0,
            has_chores_out: false,
        };
        Ok((partition, expired))
    }

    pub fn origin(&self, offset: i64) -> Origin {
        self.start.origin(offset)
    }

    pub fn progress(&self, next_offset: i64) -> Progress {
        Progress {
            next_offset,
            ..self.start
        }
    }

    pub fn has_read(&self, offset: i64) -> bool {
        offset < self.read_to
    }

    pub fn receive(&mut self, arrival: Arrival) {
        self.read_to = arrival.offset.saturating_add(1);
        self.inbox_bytes += arrival.entry.len();
        self.inbox.push_back(arrival);
    }

    /// Notes that the offsets below `position` hold no more records. Returns whether that is news.
    pub fn skip_to(&mut self, position: i64) -> bool {
        let is_news = position > self.read_to;
        self.read_to = self.read_to.max(position);
        is_news
    }

    /// The next input offset, once the first `taken` arrivals are accepted.
    pub fn offset_after(&self, taken: usize) -> i64 {
        let next = self.inbox.get(taken);
        next.map_or(self.read_to, |arrival| arrival.offset)
    }

    /// Whether due records wait for offsets that have not been read.
    pub fn awaits_input(&self) -> bool {
        self.barrier.end().is_some_and(|end| end > self.read_to)
    }

    pub fn do_chores_by(&mut self, steady_us: u64) {
        self.chores_at_us = Some(self.chores_at_us.map_or(steady_us, |at| at.min(steady_us)));
    }

    /// When its chores can wait no longer. `None` while the last ones are in flight.
    pub fn chores_at_us(&self) -> Option<u64> {
        let holds_up = |end| end > self.offset_after(0) && !self.inbox.is_empty();
        let at_us = match self.barrier.end().is_some_and(holds_up) {
            true => 0,
            false => self.chores_at_us.unwrap_or(u64::MAX),
        };
        (!self.has_chores_out).then_some(at_us.min(self.refresh_at_us))
    }

    /// Whether the next owner would repeat work, for want of a tombstone or a progress record.
    pub fn is_in_arrears(&self) -> bool {
        !self.delivered.is_empty() || self.reported_to != self.accepted_to || self.held_back > 0
    }

    pub fn needs_refresh(&self, steady_us: u64) -> bool {
        self.refresh_at_us <= steady_us
    }

    /// Whether there is anything to write. If so, it is taken to be in flight.
    pub fn start_chores(&mut self, steady_us: u64) -> bool {
        let any = self.chores_at_us.is_some() || self.needs_refresh(steady_us);
        let starts = any && !self.has_chores_out;
        if starts {
            self.has_chores_out = true;
            self.chores_at_us = None;
        }
        starts
    }

    /// Takes accepted arrivals out of the inbox, all but those at the `unsent` offsets.
    pub fn consume(&mut self, intake: &Intake, unsent: &[i64]) {
        let mut kept = Vec::new();
        for arrival in self.inbox.drain(..intake.lives.len()) {
            match unsent.binary_search(&arrival.offset) {
                Ok(_) => kept.push(arrival),
                Err(_) => self.inbox_bytes -= arrival.entry.len(),
            }
        }
        self.accepted_to = unsent.first().copied().unwrap_or(intake.next_offset);
        self.held_back = self.held_back.saturating_sub(intake.lives.len()) + kept.len();
        kept.into_iter()
            .rev()
            .for_each(|arrival| self.inbox.push_front(arrival));
        if !self.ahead.is_empty() {
            self.ahead = self.ahead.split_off(&intake.next_offset);
        }
    }

    /// Moves the checkpoint past a transaction that was planned at `planned_us`.
    pub fn advance_checkpoint(&mut self, state_end: Option<i64>, planned_us: u64) {
        self.reported_to = self.accepted_to;
        self.checkpoint.progress = Some(self.progress(self.accepted_to));
        if let Some(end) = state_end {
            (self.checkpoint.state_offset, self.checkpoint.is_hearsay) = (end, true);
        }
        self.checkpoint.caught_up_us = planned_us;
    }

    /// Makes the cache what the state topic now is.
    pub fn apply(&mut self, chores: &Chores, rules: &Rules, steady_us: u64) -> Result<()> {
        let mut batch = Batch::new();
        for (&id, removal) in &chores.intake.removed {
            batch.cancel(id);
            if let Some(print) = removal.print {
                self.ids.remove(print, id.to_u64());
            }
        }
        for &id in &chores.buried {
            batch.cancel(id);
        }
        let (mut prints, mut scratch) = (Vec::new(), Vec::new());
        for pack in &chores.stored {
            for (index, bytes) in (0..).zip(&pack.entries) {
                let entry = Entry {
                    bundle: pack.bundle,
                    index,
                    ..Entry::decode(bytes)?
                };
                batch.schedule(entry.turn_us(), entry.encode(&mut scratch));
                prints.push(Print::of(&entry, rules.seed));
            }
        }
        // Without transactions an old owner may have written too, so only a restore moves it.
        if rules.is_transactional() {
            self.checkpoint.has_ids = !self.ids.is_empty() || prints.iter().any(Option::is_some);
            batch.checkpoint(self.checkpoint.encode());
        }
        if self.needs_refresh(steady_us) {
            self.refresh_at_us = steady_us + (self.survey.tombstone_life_us / 8).max(1_000_000);
        }
        if batch.is_empty() {
            return Ok(());
        }
        for (id, print) in self.cache.commit(&mut batch)?.ids().zip(prints) {
            if let Some(print) = print {
                self.ids.insert(print, id.to_u64());
            }
        }
        Ok(())
    }
}

/// Where to read the input, and how many offsets before that expired unread.
///
/// The group's offset counts only where there is no progress record: it expires, and a new group
/// has none.
fn resume_at(partition: i32, progress: Option<Progress>, survey: &Survey) -> (Progress, u64) {
    let input = survey.input;
    let (next, epoch) = match progress {
        Some(at) if at.topic_id == input.topic_id => (at.next_offset, at.epoch),
        Some(_) => {
            warn!(partition, "the input topic was recreated; reading it all");
            (0, 0)
        }
        None => (survey.committed.unwrap_or(input.start), 0),
    };
    let at = |next_offset, epoch| Progress {
        topic_id: input.topic_id,
        next_offset,
        epoch,
    };
    if next > input.end {
        error!(
            partition,
            next, input.end, "the input ends before the last accepted record; Kafka has lost data"
        );
        // Offsets will be used again, and must not name the records that are pending.
        return (at(input.end, epoch.wrapping_add(1)), 0);
    }
    let expired = u64::try_from(input.start - next).unwrap_or(0);
    if expired > 0 {
        error!(
            partition,
            from = next,
            offsets = expired,
            "input expired before it was read; raise the input topic's retention.ms"
        );
    }
    (at(next.max(input.start), epoch), expired)
}
