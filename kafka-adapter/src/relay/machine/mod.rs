//! Every decision of the relay. It is given the time, and does no I/O but on its caches.
//!
//! ```text
//!                 intake                   collect                  plan
//! input ─▶ inbox ───────▶ cache (a Queue) ────────▶ lane of a topic ────▶ round ─▶ settle
//!            │                  │                      ▲                    ▲
//!            │                  └─ has an id: barrier ─┘                    │
//!            └───────────────────── already due ────────────────────────────┘
//! ```

mod arrival;
mod barrier;
mod bundles;
mod checkpoint;
mod collect;
mod destination;
mod destinations;
mod ids;
mod intake;
mod lane;
mod ownership;
mod partition;
mod places;
mod plan;
mod protocol;
mod restore;
mod round;
mod settle;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub use arrival::Input;
pub(super) use arrival::objection;
pub use protocol::{
    Action, Capacity, Ending, Extent, Fault, Outcome, Rules, Source, Survey, Tenure, Verdict,
};
pub use round::{Round, Write};

use self::arrival::Arrival;
use self::destination::Destination;
use self::destinations::Destinations;
use self::ownership::{Phase, Slot};
use self::partition::Partition;
use self::plan::Books;
use super::Status;
use super::format::COPIES_TURN_US;
use crate::Result;
use crate::rate_limiter::RateLimiter;

/// How long a write that no one waits for is put off, so that it can share a round.
const LINGER_US: u64 = 20_000;

/// The most input that is held unaccepted.
const INBOX: Room = Room {
    records: 40_000,
    bytes: 8 << 20,
};

/// A transaction is large, because beginning and ending it takes several round trips.
const TRANSACTION_BYTES: usize = 16 << 20;

/// Other rounds overlap, and all must have landed soon after a rebalance starts.
const PLAIN_ROUND_BYTES: usize = 2 << 20;

/// How many rounds may overlap where they are not transactions.
const MOST_ROUNDS: usize = 16;

/// How often a round's limits may be halved after writes have failed.
const MOST_SHRINKS: u32 = 8;

/// The relay's logic.
///
/// After any `handle_` call, and at [`next_wake`](Self::next_wake), call
/// [`poll_round`](Self::poll_round) until it has no more, and then
/// [`poll_action`](Self::poll_action). An error is the end of the machine: start another.
#[derive(Debug)]
pub struct Machine {
    rules: Arc<Rules>,
    time: Time,
    slots: BTreeMap<i32, Slot>,
    destinations: Destinations,
    limiter: Option<RateLimiter>,
    flights: BTreeMap<u64, Books>,
    actions: VecDeque<Action>,
    /// The counters. Gauges are worked out when asked for.
    figures: Status,
    turns: u64,
    rounds: u64,
    last_was_trial: bool,
    /// The size of a round that has started. Its successor is collected while it is written.
    to_collect: usize,
    shrinks: u32,
    shrunk_until_us: u64,
    /// Until then, rounds grow only after one that was quick.
    wary_until_us: u64,
    aborts_in_a_row: u32,
    paused_until_us: u64,
    /// What the inboxes can still take, as of the last count.
    inbox_room: Room,
    scratch: Vec<u8>,
}

/// Deadlines are on the system clock. Timers are on one that never steps back.
#[derive(Clone, Copy, Debug)]
struct Time {
    wall_us: u64,
    steady_us: u64,
}

impl Time {
    fn set(&mut self, now_us: u64) {
        self.steady_us += now_us.saturating_sub(self.wall_us);
        self.wall_us = now_us;
    }

    fn wall_at(self, steady_us: u64) -> u64 {
        let wait_us = steady_us.saturating_sub(self.steady_us);
        self.wall_us.saturating_add(wait_us)
    }
}

/// A limit in records and in bytes. The last record may overrun it, so that any record fits.
#[derive(Clone, Copy, Debug, Default)]
struct Room {
    records: usize,
    bytes: usize,
}

impl Room {
    fn is_spent(self) -> bool {
        self.records == 0 || self.bytes == 0
    }

    fn spend(&mut self, records: usize, bytes: usize) {
        self.records = self.records.saturating_sub(records);
        self.bytes = self.bytes.saturating_sub(bytes);
    }

    fn split(self, ways: usize) -> Self {
        Self {
            records: self.records.div_ceil(ways.max(1)),
            bytes: self.bytes.div_ceil(ways.max(1)),
        }
    }

    fn shrunk(self, halvings: u32) -> Self {
        self.split(1 << halvings)
    }
}

/// From a tenth of a second up to half a minute.
fn back_off_us(setbacks: u32) -> u64 {
    (100_000 << setbacks.min(9)).min(30_000_000)
}

impl Machine {
    /// A relay that owns no partition yet.
    pub fn new(rules: Rules, now_us: u64) -> Self {
        Self {
            time: Time {
                wall_us: now_us,
                steady_us: 0,
            },
            slots: BTreeMap::new(),
            destinations: Destinations::new(rules.error_topic.clone()),
            limiter: rules.max_rate.map(|rate| RateLimiter::new(rate, now_us)),
            flights: BTreeMap::new(),
            actions: VecDeque::new(),
            figures: Status::default(),
            turns: 0,
            rounds: 0,
            last_was_trial: false,
            to_collect: 0,
            shrinks: 0,
            shrunk_until_us: 0,
            wary_until_us: 0,
            aborts_in_a_row: 0,
            paused_until_us: 0,
            inbox_room: INBOX,
            scratch: Vec::new(),
            rules: Arc::new(rules),
        }
    }

    /// The partitions that it owns.
    pub fn assigned(&self) -> Vec<i32> {
        self.slots.keys().copied().collect()
    }

    /// Each partition that is being read, and the offset up to which it has been accepted.
    pub fn accepted(&self) -> impl Iterator<Item = (i32, i64)> {
        let claimed = self.partitions().filter(|(_, run)| run.is_claimed);
        claimed.map(|(tenure, run)| (tenure.partition, run.accepted_to))
    }

    /// Whether to pass in more input now. Memory is bounded only if this is heeded.
    pub fn wants_input(&self) -> bool {
        !self.inbox_room.is_spent()
    }

    /// Takes a record of the input topic. Those of a partition come in order.
    pub fn handle_input(&mut self, now_us: u64, input: &Input<'_>) {
        self.time.set(now_us);
        let slot = self.slots.get_mut(&input.partition);
        let running = slot.and_then(Slot::running_mut);
        let Some(partition) = running.filter(|run| run.is_claimed && !run.has_read(input.offset))
        else {
            return;
        };
        let arrival = Arrival::new(
            input,
            partition.origin(input.offset),
            now_us,
            partition.survey.max_state_bytes,
            &self.rules,
            &mut self.scratch,
        );
        self.inbox_room.spend(1, arrival.entry.len());
        let is_soon = arrival.deadline_us < now_us.saturating_add(5 * LINGER_US);
        partition.do_chores_by(match is_soon || self.inbox_room.is_spent() {
            true => 0,
            false => self.time.steady_us + LINGER_US,
        });
        partition.receive(arrival);
    }

    /// Whether something waits for [`handle_position`](Self::handle_position) on this topic.
    pub fn awaits_position(&self, source: Source) -> bool {
        self.slots.values().any(|slot| match (&slot.phase, source) {
            (Phase::Running(partition), Source::Input) => partition.awaits_input(),
            (Phase::Restoring(_), Source::State) => true,
            _ => false,
        })
    }

    /// Notes that every record below `position` has been passed in. Transaction markers and
    /// aborted records take offsets, so only this shows that the end has been reached.
    ///
    /// # Errors
    /// If a cache cannot be written.
    pub fn handle_position(&mut self, source: Source, partition: i32, position: i64) -> Result<()> {
        if source == Source::State {
            return self.restored_to(partition, position);
        }
        let running = self.slots.get_mut(&partition).and_then(Slot::running_mut);
        if let Some(running) = running.filter(|running| running.is_claimed)
            && running.skip_to(position)
        {
            running.do_chores_by(self.time.steady_us + LINGER_US);
        }
        Ok(())
    }

    /// Answers [`Action::FindInputEnd`].
    pub fn handle_input_end(&mut self, tenure: Tenure, end: i64) {
        if let Some(partition) = self.running(tenure) {
            partition.barrier.set_end(end);
        }
    }

    /// Answers [`Action::CheckTopic`].
    pub fn handle_topic(&mut self, now_us: u64, topic: &str, verdict: Verdict) {
        self.time.set(now_us);
        self.destinations
            .finish_check(topic, verdict, self.time.steady_us);
    }

    /// Does what is due, and returns the next round to write. Transactions come one at a time.
    /// Other rounds overlap, and must be produced in the order given.
    ///
    /// # Errors
    /// If a cache cannot be read.
    pub fn poll_round(&mut self, now_us: u64) -> Result<Option<Round>> {
        self.time.set(now_us);
        let may_start = self
            .may_start_at_us()
            .is_some_and(|at| at <= self.time.steady_us);
        let room = Room {
            records: self.rules.max_batch_records,
            bytes: match self.rules.is_transactional() {
                true => TRANSACTION_BYTES,
                false => PLAIN_ROUND_BYTES,
            },
        }
        .shrunk(self.shrinks);
        let permits = (self.limiter.as_mut()).map_or(usize::MAX, |rate| rate.available(now_us));
        self.collect()?;
        let round = match may_start {
            true => self.plan(room, permits)?,
            false => None,
        };
        if let Some(round) = &round {
            self.to_collect = round.dispatches.len();
        }
        self.destinations
            .tend(self.time.steady_us, &mut self.actions);
        self.wake_rested();
        self.count_inboxes();
        Ok(round)
    }

    /// In place of [`poll_round`](Self::poll_round) before a stop or a revocation: only what
    /// keeps the next owner from delivering again. It is done when this returns nothing and no
    /// round is in flight.
    ///
    /// # Errors
    /// If a cache cannot be read.
    pub fn poll_closing_round(&mut self, now_us: u64) -> Result<Option<Round>> {
        self.time.set(now_us);
        self.plan_closing()
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When to poll again if nothing else happens. It may be early, and is never late.
    pub fn next_wake(&self) -> Option<u64> {
        let (time, destinations) = (self.time, &self.destinations);
        let permit_us = self.limiter.as_ref().map_or(0, RateLimiter::next_at_us);
        let deliveries = destinations.ready(time.steady_us);
        let deliveries = deliveries.map(|(topic, due_us)| match self.rules.is_metered(topic) {
            true => due_us.max(permit_us),
            false => due_us,
        });
        let chores = self.chores_at_us().map(|at_us| time.wall_at(at_us));
        let round = deliveries.chain(chores).min();
        let round = round.zip(self.may_start_at_us());
        let round = round.map(|(at_us, start_us)| at_us.max(time.wall_at(start_us)));

        let collects = self.collection_quota() > 0;
        let claimed = self.partitions().filter(|(_, run)| run.is_claimed);
        let due = claimed.filter_map(|(_, running)| running.cache.next_wake());
        let due = due.filter(|&due_us| collects || due_us == COPIES_TURN_US);

        let rests = self
            .slots
            .values()
            .filter_map(|slot| self.rest_ends_us(slot));
        let barriers = self
            .partitions()
            .filter_map(|(_, run)| run.barrier.brief_until_us(time.steady_us));
        let timers = rests.chain(barriers).chain(destinations.next_check_us());
        let timers = timers.map(|at_us| time.wall_at(at_us));
        due.chain(timers).chain(round).min()
    }

    /// The figures. `ready` says only that no partition is being taken over.
    pub fn status(&self, now_us: u64) -> Status {
        let mut status = self.figures.clone();
        status.partitions = self.slots.len();
        for slot in self.slots.values() {
            let is_running = slot.running().is_some_and(|running| running.is_claimed);
            status.restoring += usize::from(!is_running);
            let cache = match &slot.phase {
                Phase::Restoring(restore) => {
                    status.restore_remaining += restore.remaining();
                    &restore.cache
                }
                Phase::Running(partition) => &partition.cache,
                Phase::Resting { .. } | Phase::Opening { .. } => continue,
            };
            let usage = cache.usage();
            status.pending += usage.pending as u64;
            status.disk_bytes += usage.disk_bytes;
        }
        status.ready = status.restoring == 0;
        status.parked_destinations = self.destinations.busy().filter(|t| t.is_parked()).count();
        let held = self.partitions().map(|(_, run)| run.barrier.oldest_us());
        let queued = self.destinations.busy().map(Destination::oldest_us);
        let flying = self.flights.values().map(|books| books.oldest_us);
        let oldest_us = held.chain(queued).chain(flying).flatten().min();
        status.oldest_overdue =
            Duration::from_micros(oldest_us.map_or(0, |at_us| now_us.saturating_sub(at_us)));
        status
    }

    fn partitions(&self) -> impl Iterator<Item = (Tenure, &Partition)> {
        let slots = self.slots.values();
        slots.filter_map(|slot| Some((slot.tenure, slot.running()?)))
    }

    fn chores_at_us(&self) -> Option<u64> {
        let partitions = self.partitions();
        partitions.filter_map(|(_, run)| run.chores_at_us()).min()
    }

    /// `None` until a round in flight has ended.
    fn may_start_at_us(&self) -> Option<u64> {
        let most = match self.rules.is_transactional() {
            true => 1,
            false => MOST_ROUNDS,
        };
        (self.flights.len() < most).then_some(self.paused_until_us)
    }

    fn count_inboxes(&mut self) {
        let mut room = INBOX;
        for (_, partition) in self.partitions() {
            room.spend(partition.inbox.len(), partition.inbox_bytes);
        }
        self.inbox_room = room;
    }
}
