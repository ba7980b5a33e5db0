//! Committing what was marked. One commit is out at a time, so none overtakes another.
//!
//! A broker answers a connection's requests in order, and librdkafka sends commits on the one that
//! joins the group. So no commit gets through while a classic rebalance waits for another member,
//! and whatever is handled meanwhile is repeated if this one stops. Handouts therefore wait for a
//! commit that is overdue.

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
    unconfirmed: Option<Unconfirmed>,
}

/// The commits since the last that succeeded. A few fail in any cooperative rebalance.
struct Unconfirmed {
    overdue_us: u64,
    last_refusal: Option<String>,
    is_reported: bool,
}

impl Commits {
    pub fn arm(&mut self, rules: &Rules, now: Now) {
        let interval_us = || micros(rules.commit_interval).max(1);
        self.due_us
            .get_or_insert_with(|| now.steady_us.saturating_add(interval_us()));
    }

    pub fn hasten(&mut self, now: Now) {
        self.due_us = Some(now.steady_us);
    }

    pub fn disarm(&mut self) {
        (self.due_us, self.unconfirmed) = (None, None);
    }

    pub fn is_in_flight(&self) -> bool {
        self.in_flight.is_some()
    }

    pub fn holds_handouts(&self, now: Now) -> bool {
        self.is_in_flight()
            && (self.unconfirmed.as_ref()).is_some_and(|run| run.overdue_us <= now.steady_us)
    }

    pub fn wake_us(&self) -> Option<u64> {
        self.due_us.into_iter().chain(self.report_us()).min()
    }

    /// Why nothing was confirmed.
    pub fn obstacle(&self) -> &str {
        let refusal = (self.unconfirmed.as_ref()).and_then(|run| run.last_refusal.as_deref());
        refusal.unwrap_or(
            "the broker does not answer: it is down, or a rebalance waits for another member",
        )
    }

    fn report_us(&self) -> Option<u64> {
        let run = self.unconfirmed.as_ref()?;
        (!run.is_reported).then_some(run.overdue_us)
    }
}

impl Machine {
    /// The answer to `Action::Commit`. It is an error if any partition was refused.
    pub fn handle_committed(&mut self, result: Result<(), String>, now: Now) {
        let marks = self.commits.in_flight.take().unwrap_or_default();
        if let Err(cause) = result {
            self.commits.failed_at_us = Some(now.steady_us);
            if let Some(run) = &mut self.commits.unconfirmed {
                run.last_refusal = Some(cause);
            }
            return self.commits.arm(&self.rules, now);
        }
        (self.commits.failed_at_us, self.commits.unconfirmed) = (None, None);
        for (id, mark) in marks {
            if let Some(reader) = self.lanes.get_mut(&id).and_then(|lane| lane.reader_mut()) {
                reader.committed = Some(mark);
            }
        }
    }

    pub(super) fn report_overdue_commit(&mut self, now: Now) {
        if let Some(run) = &mut self.commits.unconfirmed
            && run.overdue_us <= now.steady_us
            && !std::mem::replace(&mut run.is_reported, true)
        {
            self.report(Event::trouble("commit offsets", self.commits.obstacle()));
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
            may_move |= lane.is_busy() || lane.mark().records < lane.backlog.settled();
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
            self.commit(now);
        }
        if may_move {
            self.commits.arm(&self.rules, now);
        }
    }

    /// Commits every mark that has moved.
    pub(super) fn commit(&mut self, now: Now) {
        let (offsets, marks): (Vec<_>, Vec<_>) = (self.owned.iter())
            .filter_map(|(&partition, &id)| {
                let mark = self.lanes[&id].uncommitted()?;
                Some(((partition, mark.next_offset), (id, mark)))
            })
            .unzip();
        if offsets.is_empty() {
            self.commits.unconfirmed = None;
            return;
        }
        let timeout_us = micros(self.rules.commit_timeout);
        self.commits.unconfirmed.get_or_insert(Unconfirmed {
            overdue_us: now.steady_us.saturating_add(timeout_us),
            last_refusal: None,
            is_reported: false,
        });
        self.commits.in_flight = Some(marks);
        self.actions.push_back(Action::Commit(offsets));
    }
}
