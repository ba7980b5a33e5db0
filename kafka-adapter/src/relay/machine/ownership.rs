//! Taking a partition over: survey Kafka and open the cache, restore, then run.

use std::sync::Arc;

use tourbillon::Queue;
use tracing::{error, info, warn};

use super::checkpoint::Checkpoint;
use super::partition::Partition;
use super::restore::Restore;
use super::{Action, Machine, Source, Survey, Tenure, back_off_us};
use crate::relay::format::{StateRecord, check_owner};
use crate::{Error, Result};

/// A partition that the group has given to this instance.
#[derive(Debug)]
pub(super) struct Slot {
    pub tenure: Tenure,
    pub phase: Phase,
    /// Take-overs in a row that ended before a write got through.
    pub setbacks: u32,
}

#[derive(Debug)]
pub(super) enum Phase {
    /// Waits out a back-off, and any round of an earlier tenure: a survey would miss its writes.
    Resting {
        until_us: u64,
        wipe: bool,
    },
    Opening {
        asked_us: u64,
        cache: Option<Arc<Queue>>,
        survey: Option<Survey>,
    },
    Restoring(Box<Restore>),
    Running(Box<Partition>),
}

impl Slot {
    pub fn running(&self) -> Option<&Partition> {
        match &self.phase {
            Phase::Running(partition) => Some(partition),
            _ => None,
        }
    }

    pub fn running_mut(&mut self) -> Option<&mut Partition> {
        match &mut self.phase {
            Phase::Running(partition) => Some(partition),
            _ => None,
        }
    }
}

impl Machine {
    /// Starts to take over a partition that the group assigned. For one that it owns already, it
    /// starts afresh: do that when a read is out of range, or a topic was recreated.
    pub fn handle_assigned(&mut self, partition: i32) {
        self.retake(partition, 0, false);
    }

    /// Lets a partition go. A round in flight may still end either way, since it is fenced.
    pub fn handle_revoked(&mut self, partition: i32) {
        let Some(slot) = self.slots.remove(&partition) else {
            return;
        };
        let reading = match slot.phase {
            Phase::Resting { .. } => return,
            Phase::Opening { .. } => None,
            Phase::Restoring(_) => Some(Source::State),
            Phase::Running(running) => running.is_claimed.then_some(Source::Input),
        };
        self.destinations.forget(partition);
        let stop = reading.map(|source| Action::StopReading(source, partition));
        self.actions.extend(stop);
        self.actions.push_back(Action::CloseCache(partition));
    }

    /// Rebuilds a cache in which upkeep has found damage.
    pub fn handle_damage(&mut self, partition: i32) {
        if self.slots.contains_key(&partition) {
            self.set_back(partition, true);
        }
    }

    /// Answers [`Action::OpenCache`].
    ///
    /// # Errors
    /// If the cache cannot be written.
    pub fn handle_cache(&mut self, now_us: u64, tenure: Tenure, queue: Arc<Queue>) -> Result<()> {
        if let Some(Phase::Opening { cache, .. }) = self.phase(tenure) {
            *cache = Some(queue);
        }
        self.start_restore(now_us, tenure)
    }

    /// Answers [`Action::Survey`].
    ///
    /// # Errors
    /// If the cache cannot be written.
    pub fn handle_survey(&mut self, now_us: u64, tenure: Tenure, found: Survey) -> Result<()> {
        if let Some(Phase::Opening { survey, .. }) = self.phase(tenure) {
            *survey = Some(found);
        }
        self.start_restore(now_us, tenure)
    }

    /// Takes a record of the state topic.
    ///
    /// # Errors
    /// If it is in an unknown format or of another input, or the cache cannot be written.
    pub fn handle_state(
        &mut self,
        partition: i32,
        offset: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<()> {
        let topic = &self.rules.state_topic;
        let Some(Phase::Restoring(restore)) = self.slots.get_mut(&partition).map(|s| &mut s.phase)
        else {
            return Ok(());
        };
        let checkpoint = &mut restore.checkpoint;
        if offset < checkpoint.read_from() {
            return Ok(());
        }
        if checkpoint.is_hearsay {
            checkpoint.is_hearsay = offset != checkpoint.read_from();
            return self.restored_to(partition, offset.saturating_add(1));
        }
        let record = StateRecord::decode(key, value).ok_or_else(|| Error::StateRecord {
            topic: topic.to_string(),
            partition,
            offset,
        })?;
        match record {
            StateRecord::Progress(_, owner) => check_owner(topic, owner, &self.rules.input_topic)?,
            StateRecord::Foreign => warn!(partition, offset, "skipping a foreign state record"),
            StateRecord::Pending(bundle, _) => self.figures.restored += u64::from(bundle.len),
            StateRecord::Gone(..) => {}
        }
        let applied = restore.apply(offset, &record);
        let is_done = restore.remaining() == 0;
        self.guard(partition, applied)?;
        match is_done {
            true => self.finish_restore(partition),
            false => Ok(()),
        }
    }

    /// Notes that every state record below `position` has been passed in.
    pub(super) fn restored_to(&mut self, partition: i32, position: i64) -> Result<()> {
        if let Some(Phase::Restoring(restore)) =
            self.slots.get_mut(&partition).map(|s| &mut s.phase)
        {
            // Some brokers report a commit, lose its marker, and abort it with the next one.
            if restore.checkpoint.is_hearsay && position > restore.checkpoint.read_from() {
                self.rebuild(partition, "its last write was aborted or compacted away");
                return Ok(());
            }
            restore.advance(position);
            if restore.remaining() == 0 {
                return self.finish_restore(partition);
            }
        }
        Ok(())
    }

    /// Forgets all that is known of a partition, and takes it over again after a back-off.
    pub(super) fn set_back(&mut self, partition: i32, wipe: bool) {
        let setbacks = self.slots.get(&partition).map_or(0, |slot| slot.setbacks);
        self.retake(partition, setbacks + 1, wipe);
    }

    /// Rebuilds a damaged cache. Any other trouble with it is passed on.
    pub(super) fn guard<T>(&mut self, partition: i32, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(Error::Storage(cause)) if !cause.is_damage() => Err(cause.into()),
            Err(cause) => {
                error!(partition, %cause, "rebuilding a damaged cache");
                self.set_back(partition, true);
                Ok(None)
            }
        }
    }

    /// When a resting partition may start.
    pub(super) fn rest_ends_us(&self, slot: &Slot) -> Option<u64> {
        let Phase::Resting { until_us, .. } = slot.phase else {
            return None;
        };
        let mut flights = self.flights.values();
        let is_out = flights.any(|flight| flight.shares.contains_key(&slot.tenure.partition));
        (!is_out).then_some(until_us)
    }

    pub(super) fn wake_rested(&mut self) {
        let has_rested = |slot: &&Slot| {
            self.rest_ends_us(slot)
                .is_some_and(|at_us| at_us <= self.time.steady_us)
        };
        let rested = self.slots.values().filter(has_rested);
        for tenure in rested.map(|slot| slot.tenure).collect::<Vec<_>>() {
            let opening = Phase::Opening {
                asked_us: self.time.wall_us,
                cache: None,
                survey: None,
            };
            let before = self
                .phase(tenure)
                .map(|phase| std::mem::replace(phase, opening));
            let wipe = matches!(before, Some(Phase::Resting { wipe: true, .. }));
            self.actions.push_back(Action::OpenCache { tenure, wipe });
            self.actions.push_back(Action::Survey(tenure));
        }
    }

    /// The running partition, if it is still in this tenure.
    pub(super) fn running(&mut self, tenure: Tenure) -> Option<&mut Partition> {
        self.slot(tenure)?.running_mut()
    }

    pub(super) fn slot(&mut self, tenure: Tenure) -> Option<&mut Slot> {
        let slot = self.slots.get_mut(&tenure.partition)?;
        (slot.tenure == tenure).then_some(slot)
    }

    fn phase(&mut self, tenure: Tenure) -> Option<&mut Phase> {
        self.slot(tenure).map(|slot| &mut slot.phase)
    }

    fn rebuild(&mut self, partition: i32, reason: &str) {
        info!(partition, reason, "rebuilding the cache");
        self.set_back(partition, true);
    }

    fn retake(&mut self, partition: i32, setbacks: u32, wipe: bool) {
        self.handle_revoked(partition);
        self.turns += 1;
        let rest_us = setbacks.checked_sub(2).map_or(0, back_off_us);
        let slot = Slot {
            tenure: Tenure {
                partition,
                turn: self.turns,
            },
            phase: Phase::Resting {
                until_us: self.time.steady_us + rest_us,
                wipe,
            },
            setbacks,
        };
        self.slots.insert(partition, slot);
    }

    fn start_restore(&mut self, now_us: u64, tenure: Tenure) -> Result<()> {
        self.time.set(now_us);
        let partition = tenure.partition;
        let Some(phase) = self.phase(tenure) else {
            return Ok(());
        };
        let Phase::Opening {
            asked_us,
            cache: Some(cache),
            survey: Some(survey),
        } = phase
        else {
            return Ok(());
        };
        let checkpoint = match usable_checkpoint(cache, survey, now_us) {
            Ok(checkpoint) => checkpoint,
            Err(reason) => {
                self.rebuild(partition, reason);
                return Ok(());
            }
        };
        let restore = Restore::new(cache.clone(), *survey, checkpoint, *asked_us);
        let offsets = restore.remaining();
        *phase = Phase::Restoring(Box::new(restore));
        info!(partition, offsets, "restoring");
        if offsets == 0 {
            return self.finish_restore(partition);
        }
        self.actions.push_back(Action::Read {
            source: Source::State,
            partition,
            offset: checkpoint.read_from(),
        });
        Ok(())
    }

    fn finish_restore(&mut self, partition: i32) -> Result<()> {
        let Some(phase) = self.slots.get_mut(&partition).map(|slot| &mut slot.phase) else {
            return Ok(());
        };
        let Phase::Restoring(restore) = phase else {
            return Ok(());
        };
        let seed = self.rules.seed;
        let finished = restore.finish();
        let restored = finished.and_then(|()| Partition::new(partition, restore, seed));
        let installed = restored.map(|(running, expired)| {
            info!(partition, pending = running.cache.len(), "restored");
            self.figures.expired_input += expired;
            *phase = Phase::Running(Box::new(running));
            let stop = Action::StopReading(Source::State, partition);
            self.actions.push_back(stop);
        });
        self.guard(partition, installed).map(drop)
    }
}

/// Where to read on from, or why the cache has to be emptied first.
fn usable_checkpoint(
    cache: &Queue,
    survey: &Survey,
    now_us: u64,
) -> Result<Checkpoint, &'static str> {
    match cache.checkpoint() {
        None if cache.is_empty() => Ok(Checkpoint::empty(survey, now_us)),
        bytes => {
            let checkpoint = bytes.and_then(|bytes| Checkpoint::decode(&bytes));
            let checkpoint = checkpoint.ok_or("it has no checkpoint that can be read")?;
            checkpoint.flaw(survey, now_us).map_or(Ok(checkpoint), Err)
        }
    }
}
