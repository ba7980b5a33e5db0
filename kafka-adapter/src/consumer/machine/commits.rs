//! Committing what was marked. One commit is out at a time, so none overtakes another.

use super::lane::{LaneId, State};
use super::rules::micros;
use super::{Action, Machine, Now, Rules};
use crate::consumer::record::Mark;
use crate::consumer::{Event, TopicPartition};

#[derive(Default)]
pub(super) struct Commits {
    /// When to look at the marks, on the steady clock. Unset while none can move, so that an idle
    /// consumer never wakes.
    due_us: Option<u64>,
    in_flight: Option<Vec<(LaneId, Mark)>>,
    /// When the latest commit failed, if it did.
    pub failed_at_us: Option<u64>,
}

impl Commits {
    pub fn arm(&mut self, rules: &Rules, now: Now) {
        let interval_us = || micros(rules.commit_interval).max(1);
        self.due_us
            .get_or_insert_with(|| now.steady_us.saturating_add(interval_us()));
    }

    pub fn disarm(&mut self) {
        self.due_us = None;
    }

    pub fn is_in_flight(&self) -> bool {
        self.in_flight.is_some()
    }

    pub fn wake_us(&self) -> Option<u64> {
        self.due_us
    }
}

impl Machine {
    /// The answer to `Action::Commit`. It is an error if any partition was refused.
    pub fn handle_committed(&mut self, result: Result<(), String>, now: Now) {
        let marks = self.commits.in_flight.take().unwrap_or_default();
        if let Err(cause) = result {
            // Once for a run of failures.
            if self.commits.failed_at_us.replace(now.steady_us).is_none() {
                self.report(Event::trouble("commit offsets", cause));
            }
            return self.commits.arm(&self.rules, now);
        }
        self.commits.failed_at_us = None;
        for (id, mark) in marks {
            if let Some(reader) = self.lanes.get_mut(&id).and_then(|lane| lane.reader_mut()) {
                reader.committed = mark;
            }
        }
    }

    pub(super) fn commit_if_due(&mut self, now: Now) {
        if self
            .commits
            .due_us
            .take_if(|due_us| *due_us <= now.steady_us)
            .is_none()
        {
            return;
        }
        let mut may_move = self.ack_marked_leases() || self.commits.is_in_flight();
        let longest_us = micros(self.rules.max_poll_interval);
        for lane in self.lanes.values_mut() {
            may_move |= lane.is_busy() || lane.tenure.mark().records < lane.backlog.settled();
            if let State::InHand {
                since_us,
                is_reported: is_reported @ false,
                ..
            } = &mut lane.state
                && now.steady_us.saturating_sub(*since_us) > longest_us
            {
                *is_reported = true;
                let event = Event::Stalled(TopicPartition::from(&*lane.tenure));
                self.actions.push_back(Action::Report(event));
            }
        }
        // After the look above, so that a mark made in between is not left behind.
        if !self.commits.is_in_flight() {
            self.commit();
        }
        if may_move {
            self.commits.arm(&self.rules, now);
        }
    }

    /// Commits every mark that has moved.
    pub(super) fn commit(&mut self) {
        let (offsets, marks): (Vec<_>, Vec<_>) = (self.owned.iter())
            .filter_map(|(&partition, &id)| {
                let mark = self.lanes[&id].uncommitted()?;
                Some(((partition, mark.next_offset), (id, mark)))
            })
            .unzip();
        if !offsets.is_empty() {
            self.commits.in_flight = Some(marks);
            self.actions.push_back(Action::Commit(offsets));
        }
    }
}
