//! Acts on how a round ended.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use tracing::warn;

use super::bundles::Grave;
use super::destination::Parcel;
use super::plan::{Books, Share, refuse};
use super::round::{Dispatch, Round, lag_us};
use super::{Action, Ending, Fault, LINGER_US, MOST_SHRINKS, Machine, Outcome, Source};
use crate::Result;
use crate::failure::Failure;
use crate::relay::format::{Entry, Task};

/// How long rounds stay small after the state topic has refused one. Its limit will not pass by
/// itself, and each refusal costs a take-over.
const SHRUNK_US: u64 = 600_000_000;

/// A round that takes longer might time out at twice the size. That is then tried only this often.
const QUICK_US: u64 = 1_000_000;
const WARY_US: u64 = 60_000_000;

/// A round's faults, sorted by whom they concern.
#[derive(Default)]
struct Faults<'a> {
    tickets: BTreeSet<usize>,
    state_partitions: BTreeSet<i32>,
    /// The most telling fault of each topic.
    topics: BTreeMap<String, &'a Fault>,
}

impl Machine {
    /// Takes back a round that `poll_round` returned, with how it ended.
    ///
    /// # Errors
    /// If a cache cannot be written.
    pub fn handle_outcome(&mut self, now_us: u64, round: Round, outcome: &Outcome) -> Result<()> {
        self.time.set(now_us);
        let Some(books) = self.flights.remove(&round.number) else {
            return Ok(());
        };
        let faults = Faults::of(&round, outcome);
        let is_committed = outcome.ending == Ending::Committed;
        self.pace(&round, outcome, books.planned_us);
        for (&number, share) in &books.shares {
            // Only the state topic can say what became of these partitions' writes.
            let is_unsure =
                outcome.ending == Ending::Unknown || faults.state_partitions.contains(&number);
            if is_unsure && self.slot(share.tenure).is_some() {
                self.set_back(number, false);
            }
        }
        let mut unsent = BTreeMap::<i32, Vec<i64>>::new();
        let mut returned = Vec::new();
        for (ticket, dispatch, entry) in round.entries() {
            if is_committed && !faults.tickets.contains(&ticket) {
                self.count_delivery(&books, dispatch, &entry);
            } else if dispatch.id.is_none() {
                let offsets = unsent.entry(dispatch.partition).or_default();
                offsets.push(entry.origin().offset);
            } else {
                returned.push((dispatch, entry));
            }
        }
        self.take_back(&books, &faults, returned, is_committed);
        for (number, share) in books.shares {
            if is_committed {
                let state_end = outcome.state_ends.iter().find(|end| end.0 == number);
                let unsent = unsent.remove(&number).unwrap_or_default();
                let state_end = state_end.map(|end| end.1);
                let applied = self.apply(share, unsent, state_end, books.planned_us);
                self.guard(number, applied)?;
            } else if let (Some(partition), Some(_)) = (self.running(share.tenure), share.chores) {
                partition.has_chores_out = false;
                partition.do_chores_by(0);
            }
        }
        Ok(())
    }

    /// Pauses after an abort that no write explains. Shrinks rounds that take too long, or whose
    /// batches are too large for the state topic.
    fn pace(&mut self, round: &Round, outcome: &Outcome, planned_us: u64) {
        let is_too_large = |fault: &Fault| {
            fault.failure == Failure::Record && round.state_partition(fault.ticket).is_some()
        };
        let is_too_slow = |fault: &Fault| fault.failure == Failure::Passing;
        let (mut faults, steady_us) = (outcome.faults.iter(), self.time.steady_us);
        let is_quick = self.time.wall_us.saturating_sub(planned_us) < QUICK_US;
        let may_grow =
            self.shrunk_until_us <= steady_us && (is_quick || self.wary_until_us <= steady_us);
        if faults.clone().any(is_too_large) {
            self.shrinks = (self.shrinks + 1).min(MOST_SHRINKS);
            self.shrunk_until_us = steady_us + SHRUNK_US;
        } else if faults.any(is_too_slow) {
            self.shrinks = (self.shrinks + 2).min(MOST_SHRINKS);
            self.wary_until_us = steady_us + WARY_US;
        } else if outcome.ending == Ending::Committed && may_grow {
            self.shrinks = self.shrinks.saturating_sub(1);
            self.wary_until_us = steady_us + WARY_US;
        }
        if outcome.ending == Ending::Committed {
            self.aborts_in_a_row = 0;
            return;
        }
        self.figures.aborted += u64::from(outcome.ending == Ending::Aborted);
        if outcome.faults.is_empty() {
            self.paused_until_us = self.time.steady_us + (2_000 << self.aborts_in_a_row.min(9));
            self.aborts_in_a_row = self.aborts_in_a_row.saturating_add(1);
        }
    }

    fn count_delivery(&mut self, books: &Books, dispatch: &Dispatch, entry: &Entry<'_>) {
        match entry.task {
            Task::Deliver { .. } => {
                self.figures.delivered += 1;
                self.figures.lag.record(lag_us(entry, self.time.wall_us));
            }
            Task::Reject { .. } => self.figures.failed += 1,
            Task::CopyCancel { .. } => {}
        }
        let share = books.shares.get(&dispatch.partition);
        let partition = share.and_then(|share| self.running(share.tenure));
        if let (Some(partition), Some(id)) = (partition, dispatch.id) {
            partition.delivered.push(Grave::new(id, entry));
            if let Some(print) = dispatch.print {
                partition.ids.remove(print, id.to_u64());
            }
        }
    }

    /// Tells each destination how it fared, and puts what was not delivered back in line.
    fn take_back(
        &mut self,
        books: &Books,
        faults: &Faults<'_>,
        returned: Vec<(&Dispatch, Entry<'_>)>,
        is_committed: bool,
    ) {
        let steady_us = self.time.steady_us;
        let mut blame = None;
        for (topic, &load) in &books.loads {
            let destination = self.destinations.get(topic);
            match faults.topics.get(&**topic) {
                Some(&fault) if destination.fail(fault, load, books.is_trial, steady_us) => {
                    blame = Some(fault);
                }
                Some(_) => {}
                None if is_committed => destination.succeed(load, books.is_trial),
                None => destination.end_round(),
            }
        }
        for (dispatch, entry) in returned {
            let share = books.shares.get(&dispatch.partition);
            let is_ours = share.is_some_and(|share| self.running(share.tenure).is_some());
            if let Some(id) = dispatch.id.filter(|_| is_ours) {
                let parcel = Parcel {
                    deadline_us: entry.deadline_us,
                    partition: dispatch.partition,
                    id,
                    rejection: dispatch.rejection.clone(),
                };
                self.requeue(parcel, &entry, blame);
            }
        }
    }

    fn requeue(&mut self, parcel: Parcel, entry: &Entry<'_>, blame: Option<&Fault>) {
        let topic = self.rules.topic_for(entry.task);
        let destination = self.destinations.get(topic);
        match blame {
            None => destination.push(parcel),
            Some(fault) if parcel.rejection.as_ref().is_some_and(|was| was.as_stub) => {
                destination.rest(fault, self.time.steady_us);
                destination.push(parcel);
            }
            Some(fault) => {
                let cause = format!("destination {topic:?} refused the record: {}", fault.reason);
                let by_error_topic = *topic == *self.rules.error_topic;
                let parcel = refuse(parcel, entry, cause, by_error_topic);
                self.destinations.reject(parcel);
            }
        }
    }

    /// Brings a partition in line with a round that succeeded. The arrivals at the `unsent`
    /// offsets did not, and stay in the inbox.
    fn apply(
        &mut self,
        share: Share,
        mut unsent: Vec<i64>,
        state_end: Option<i64>,
        planned_us: u64,
    ) -> Result<()> {
        let (number, steady_us) = (share.tenure.partition, self.time.steady_us);
        let slot = self.slots.get_mut(&number);
        let Some(slot) = slot.filter(|slot| slot.tenure == share.tenure) else {
            return Ok(());
        };
        slot.setbacks = 0;
        let Some(partition) = slot.running_mut() else {
            return Ok(());
        };
        if let Some(chores) = &share.chores {
            unsent.sort_unstable();
            partition.consume(&chores.intake, &unsent);
            partition.has_chores_out = false;
            self.figures.accepted += chores.intake.accepted.saturating_sub(unsent.len() as u64);
            self.figures.cancelled += chores.intake.cancelled;
            self.figures.replaced += chores.intake.replaced;
            if let offsets @ [_, ..] = &chores.intake.ties[..] {
                self.figures.tied_cancels += offsets.len() as u64;
                warn!(
                    partition = number,
                    ?offsets,
                    "cancelled in the millisecond of their own timestamp, from another partition; \
                     send cancels with the record's key to keep their order"
                );
            }
            if chores.leaves_input || !unsent.is_empty() {
                partition.do_chores_by(0);
            }
        }
        let mut chores = share.chores.unwrap_or_default();
        if self.rules.is_transactional() {
            chores
                .buried
                .extend(partition.delivered.drain(..).map(|grave| grave.id));
            partition.advance_checkpoint(state_end, planned_us);
        } else if partition.is_in_arrears() {
            partition.do_chores_by(steady_us + LINGER_US);
        }
        if !mem::replace(&mut partition.is_claimed, true) {
            self.actions.push_back(Action::Read {
                source: Source::Input,
                partition: number,
                offset: partition.accepted_to,
            });
        }
        partition.apply(&chores, &self.rules, steady_us)
    }
}

impl<'a> Faults<'a> {
    fn of(round: &Round, outcome: &'a Outcome) -> Self {
        let mut faults = Self::default();
        for fault in &outcome.faults {
            faults.tickets.insert(fault.ticket);
            if let Some(partition) = round.state_partition(fault.ticket) {
                if faults.state_partitions.insert(partition) {
                    let reason = &*fault.reason;
                    warn!(partition, reason, "a write to the state topic failed");
                }
            } else if let Some(entry) = round.dispatches.get(fault.ticket).and_then(Dispatch::entry)
            {
                let topic = round.rules.topic_for(entry.task);
                let worst = faults.topics.entry(topic.into()).or_insert(fault);
                if !worst.failure.is_for_good() {
                    *worst = fault;
                }
            }
        }
        faults
    }
}
