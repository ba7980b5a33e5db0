//! The producer's decisions, with no clock and no network.
//!
//! ```text
//!                    ┌─ lane "orders" ──────────────┐
//! queue ── due ──┬──▶│ backlog ── window ──▶ flight │──▶ confirmed: removed from the log
//!                │   └──────────────────────────────┘    refused:   set aside in the log
//!                └──▶  lane "audit" …                    failed:    back to the backlog
//! ```
//!
//! Every due record leaves the queue's order at once for its topic's lane, so a topic that is
//! stuck never stands in front of another. A lane holds only ids: payloads stay in the log until
//! the window has room for them.

mod backlog;
mod intake;
mod lane;
#[cfg(test)]
mod tests;
mod ticket;
mod window;

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU32;

use foldhash::HashMap;
use rdkafka::error::RDKafkaErrorCode as Code;
use tourbillon::{Batch, Found, Id, Queue};

use self::lane::{Lane, failure_of};
pub use self::ticket::Channel;
use self::ticket::Ticket;
use super::envelope::{Envelope, Label, refusal_reason, refused_deadline_us};
use super::refusal::{Refusal, Verdict};
use crate::Result;
use crate::failure::Failure;
use crate::rate_limiter::RateLimiter;

/// Once all topics together have this many windows in flight, each gets [`CROWDED_BYTES`]. That
/// bounds memory when many are stuck, and still leaves the others a way through.
const CROWDED_WINDOWS: usize = 8;
const CROWDED_BYTES: usize = 16 << 10;

/// A rate limit is served in steps no shorter than this, rather than a wake-up per record.
const RATE_STEP_US: u64 = 1_000;

/// How much an [`Outbox`] hands to the broker.
#[derive(Clone, Copy, Debug)]
pub struct OutboxLimits {
    /// The most bytes of one topic that await the broker's answer.
    pub max_in_flight_bytes: usize,
    /// The most records a second, over all topics.
    pub max_rate: Option<NonZeroU32>,
}

impl Default for OutboxLimits {
    fn default() -> Self {
        Self {
            max_in_flight_bytes: 8 << 20,
            max_rate: None,
        }
    }
}

/// What one lane may send in one poll.
#[derive(Clone, Copy)]
struct Turn {
    records: usize,
    flight_bytes: usize,
    now_us: u64,
}

/// Moves [`Envelope`]s from a queue to an idempotent Kafka producer.
#[derive(Debug)]
pub struct Outbox {
    limits: OutboxLimits,
    limiter: Option<RateLimiter>,
    lanes: Vec<Lane>,
    /// Never iterated, so its random seed decides nothing.
    lane_of_topic: HashMap<Vec<u8>, usize>,
    /// The lanes that are not idle, in the order in which they are served.
    busy: VecDeque<usize>,
    /// Timed records that were in a lane when the clock stepped back, by deadline, with that lane.
    premature: BTreeMap<(u64, Id), usize>,
    confirmed: Batch,
    set_aside: BTreeMap<Id, Code>,
    unreported: VecDeque<Verdict>,
    rate_wake_us: Option<u64>,
    latest_due_us: u64,
    delivered: u64,
}

impl Outbox {
    /// Takes charge of `queue`, which nothing else may receive from.
    ///
    /// # Errors
    /// [`Error::Malformed`](crate::Error::Malformed) if it holds anything but envelopes.
    pub fn open(queue: &Queue, limits: OutboxLimits, now_us: u64) -> Result<Self> {
        let mut set_aside = BTreeMap::new();
        for record in queue.records() {
            let record = record?;
            Envelope::read(&record)?;
            set_aside.extend(refusal_reason(record.deadline_us()).map(|code| (record.id(), code)));
        }
        let mut outbox = Self {
            limits,
            limiter: limits.max_rate.map(|rate| RateLimiter::new(rate, now_us)),
            lanes: Vec::new(),
            lane_of_topic: HashMap::default(),
            busy: VecDeque::new(),
            premature: BTreeMap::new(),
            confirmed: Batch::new(),
            set_aside,
            unreported: VecDeque::new(),
            rate_wake_us: None,
            latest_due_us: 0,
            delivered: 0,
        };
        // The order of a backlog is known only once all of it is seen, so no writer may cut in.
        outbox.take_due(queue, now_us)?;
        Ok(outbox)
    }

    /// Writes down the answers so far, then passes what may go now to `send`, with a ticket for
    /// the answer. The ticket also names the [`Channel`]. `send` fails if the client refuses the
    /// record on the spot.
    ///
    /// # Errors
    /// If the queue fails.
    pub fn poll(
        &mut self,
        queue: &Queue,
        now_us: u64,
        mut send: impl FnMut(usize, &Envelope<'_>) -> Result<(), Code>,
    ) -> Result<()> {
        self.settle(queue, now_us)?;
        self.take_due(queue, now_us)?;
        let available = self
            .limiter
            .as_mut()
            .map_or(usize::MAX, |rate| rate.available(now_us));
        let mut left = available;
        let mut total_bytes: usize = self.busy_lanes().map(Lane::flight_bytes).sum();
        let crowded_bytes = self
            .limits
            .max_in_flight_bytes
            .saturating_mul(CROWDED_WINDOWS);
        // Each lane is offered an equal share. One that gets none is first in the next poll.
        for unserved in (1..=self.busy.len()).rev() {
            if left == 0 {
                break;
            }
            let index = self.busy[0];
            self.busy.rotate_left(1);
            let turn = Turn {
                records: left.div_ceil(unserved),
                flight_bytes: if total_bytes < crowded_bytes {
                    usize::MAX
                } else {
                    CROWDED_BYTES
                },
                now_us,
            };
            total_bytes -= self.lanes[index].flight_bytes();
            left -= self.serve(queue, index, turn, &mut send)?;
            total_bytes += self.lanes[index].flight_bytes();
        }
        self.spend(available - left, left == 0, now_us);
        self.settle(queue, now_us)
    }

    /// Takes the broker's answer to one record.
    pub fn handle_report(&mut self, ticket: usize, outcome: Result<(), Code>) {
        let Ticket { lane, sequence, .. } = ticket.into();
        if let Some(id) = self
            .lanes
            .get_mut(lane)
            .and_then(|lane| lane.answered(sequence, outcome))
        {
            self.confirmed.cancel(id);
            self.delivered += 1;
        }
    }

    /// The clients are gone, and what they had not answered must be sent again.
    pub fn handle_client_lost(&mut self) {
        self.lanes.iter_mut().for_each(Lane::abandon);
    }

    /// The same for the client of one channel.
    pub fn handle_channel_lost(&mut self, channel: Channel) {
        let lanes = self.lanes.iter_mut();
        lanes
            .filter(|lane| lane.channel() == channel)
            .for_each(Lane::abandon);
    }

    /// Writes down the answers so far, and sends nothing.
    ///
    /// # Errors
    /// If the queue fails.
    pub fn settle(&mut self, queue: &Queue, now_us: u64) -> Result<()> {
        if !self.confirmed.is_empty() {
            queue.commit(&mut self.confirmed)?;
        }
        for position in 0..self.busy.len() {
            match self.lanes[self.busy[position]].settle(now_us) {
                Some(Verdict::Record(id, code)) => self.put_aside(queue, id, code)?,
                verdict => self.unreported.extend(verdict),
            }
        }
        self.busy.retain(|index| !self.lanes[*index].is_idle());
        Ok(())
    }

    /// When to poll, if no report and no new record comes first. May be early, never late.
    pub fn next_wake(&self, queue: &Queue) -> Option<u64> {
        queue
            .next_wake()
            .into_iter()
            .chain(self.resumes_at_us())
            .min()
    }

    /// The next refusal that has not been returned before.
    ///
    /// # Errors
    /// If the queue fails.
    pub fn poll_refusal(&mut self, queue: &Queue) -> Result<Option<Refusal>> {
        while let Some(verdict) = self.unreported.pop_front() {
            if let Some(refusal) = Refusal::read(queue, verdict)? {
                return Ok(Some(refusal));
            }
        }
        Ok(None)
    }

    /// Removes a record unless it is with the broker. Returns whether it did.
    ///
    /// # Errors
    /// If the queue fails.
    pub fn cancel(&mut self, queue: &Queue, id: Id) -> Result<bool> {
        queue.commit(&mut self.confirmed)?;
        let Some(record) = queue.get(id)? else {
            return Ok(false);
        };
        let lane = self.lane_of_topic.get(Label::read(&record)?.topic);
        if lane.is_some_and(|index| self.lanes[*index].is_in_flight(id)) {
            return Ok(false);
        }
        let mut batch = Batch::new();
        batch.cancel(id);
        let receipt = queue.commit(&mut batch)?;
        self.set_aside.remove(&id);
        Ok(receipt.found() != [Found::Nothing])
    }

    /// Makes a record that was set aside due again. Returns whether `id` was one.
    ///
    /// # Errors
    /// If the queue fails.
    pub fn resend(&mut self, queue: &Queue, id: Id, now_us: u64) -> Result<bool> {
        if !self.set_aside.contains_key(&id) {
            return Ok(false);
        }
        reschedule(queue, id, now_us.max(1))?;
        Ok(self.set_aside.remove(&id).is_some())
    }

    /// The records that hold a topic, then those set aside. Each is read when it is asked for.
    pub fn refusals<'q>(
        &self,
        queue: &'q Queue,
    ) -> impl Iterator<Item = Result<Refusal>> + use<'q> {
        let holding = self.busy_lanes().filter_map(|lane| lane.held_by);
        let set_aside = self
            .set_aside
            .iter()
            .map(|(id, code)| Verdict::Record(*id, *code));
        let verdicts: Vec<_> = holding.chain(set_aside).collect();
        verdicts
            .into_iter()
            .filter_map(|verdict| Refusal::read(queue, verdict).transpose())
    }

    /// A record that holds its topic, if there is one and it can be read.
    pub(super) fn holding(&self, queue: &Queue) -> Option<Refusal> {
        (self.busy_lanes()).find_map(|lane| Refusal::read(queue, lane.held_by?).ok()?)
    }

    /// When a record that has left the queue may go. Paused or not, none can before the rate allows.
    pub(super) fn resumes_at_us(&self) -> Option<u64> {
        let pauses = self.busy_lanes().filter_map(Lane::resumes_at_us);
        let premature = self.premature.keys().next().map(|&(due_us, _)| due_us);
        self.rate_wake_us.or_else(|| pauses.chain(premature).min())
    }

    /// The latest time at which any record fell due.
    pub(super) fn latest_due_us(&self) -> u64 {
        self.latest_due_us
    }

    /// Since when the longest-waiting record has been due.
    pub(super) fn oldest_due_us(&self) -> Option<u64> {
        self.busy_lanes().filter_map(Lane::oldest_us).min()
    }

    pub(super) fn in_flight(&self) -> usize {
        self.busy_lanes().map(Lane::unanswered).sum()
    }

    pub(super) fn set_aside(&self) -> usize {
        self.set_aside.len()
    }

    pub(super) fn delivered(&self) -> u64 {
        self.delivered
    }

    fn busy_lanes(&self) -> impl Iterator<Item = &Lane> {
        self.busy.iter().map(|index| &self.lanes[*index])
    }

    /// Sends what one lane may, and returns how many records that was.
    fn serve(
        &mut self,
        queue: &Queue,
        index: usize,
        turn: Turn,
        send: &mut impl FnMut(usize, &Envelope<'_>) -> Result<(), Code>,
    ) -> Result<usize> {
        let lane = &mut self.lanes[index];
        let Some(allowance_bytes) = lane.allowance(turn.now_us) else {
            return Ok(0);
        };
        // What is in flight during an outage arrives at once when it ends, so the rate caps it.
        let most = self
            .limits
            .max_rate
            .map_or(usize::MAX, |rate| rate.get() as usize / 10 + 1);
        let records = turn.records.min(most.saturating_sub(lane.flight_len()));
        let mut sent = 0;
        while sent < records {
            let lane = &mut self.lanes[index];
            let Some(due) = lane.backlog.pop() else { break };
            if due.is_premature(turn.now_us) {
                self.hold_back(index, due, turn.now_us);
                continue;
            }
            let Some(record) = queue.get(due.id)? else {
                continue;
            };
            let envelope = Envelope::read(&record)?;
            if !lane.admits(&envelope, allowance_bytes.min(turn.flight_bytes)) {
                lane.backlog.put_back(due);
                break;
            }
            let ticket = Ticket {
                lane: index,
                sequence: lane.next_sequence(),
                channel: lane.channel_for(&envelope),
            };
            match send(ticket.into(), &envelope) {
                Ok(()) => lane.sent(due, &envelope),
                // Refused on the spot, it was in no batch and is itself to blame.
                Err(code) if failure_of(code, envelope.partition.is_some()) == Failure::Record => {
                    self.put_aside(queue, due.id, code)?;
                    continue;
                }
                Err(code) => {
                    lane.sent(due, &envelope);
                    lane.answered(ticket.sequence, Err(code));
                    break;
                }
            }
            sent += 1;
        }
        Ok(sent)
    }

    fn spend(&mut self, records: usize, is_exhausted: bool, now_us: u64) {
        self.rate_wake_us = self.limiter.as_mut().and_then(|limiter| {
            limiter.take(records);
            is_exhausted.then(|| {
                limiter
                    .next_at_us()
                    .max(now_us.saturating_add(RATE_STEP_US))
            })
        });
    }

    fn put_aside(&mut self, queue: &Queue, id: Id, reason: Code) -> Result<()> {
        self.set_aside.insert(id, reason);
        self.unreported.push_back(Verdict::Record(id, reason));
        match reschedule(queue, id, refused_deadline_us(reason)) {
            // It stays in hand, and the next start finds out again that it is refused.
            Err(error) if error.is_full() => Ok(()),
            result => Ok(result?),
        }
    }
}

fn reschedule(queue: &Queue, id: Id, deadline_us: u64) -> Result<(), tourbillon::Error> {
    let mut batch = Batch::new();
    batch.reschedule(id, deadline_us);
    queue.commit(&mut batch).map(drop)
}
