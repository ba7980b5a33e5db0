//! Every decision of the consumer, with no clock, thread or I/O.
//!
//! ```text
//!            handle_assigned, handle_fetched         poll_handout
//!   Kafka  ----------------------------------> +---+ ------------> handlers
//!   disk     handle_committed, handle_stored   |   |
//!          <---------------------------------- +---+ <------------
//!                      poll_action                   handle_done
//! ```
//!
//! Records wait in *lanes*: one per owned partition, and one per parked record that is due. A lane
//! is idle, waiting on the wheel for its first record, ready, in hand, or storing that record as a
//! dead letter or on disk. Only a ready lane is handed out, which keeps each partition in order.
//!
//! After any `handle_*` call, both `poll_*` methods may have something new. Once they return
//! `None`, [`Machine::next_handout_in_us`] and [`Machine::next_action_in_us`] say how long the
//! caller may sleep. Nobody should sleep past max-wait, because the system clock can step.
//!
//! ```
//! use tourbillon_kafka::machines::consumer::*;
//!
//! let at = |us| Now { wall_us: us, steady_us: us };
//! let mut route = RouteRules::new("orders");
//! route.delay = std::time::Duration::from_secs(10);
//! let mut machine = Machine::new(Rules::new("group", vec![route]), 1, at(0));
//!
//! let partition = Partition { route: 0, index: 0 };
//! machine.handle_assigned(partition, None, at(0));
//! let mut fetch = Fetch::default();
//! fetch.push(0, 5, None, Some(b"stamped at 5 ms"), []);
//! machine.handle_fetched(partition, fetch, Watermarks { low: 0, high: 1 }, at(6_000));
//!
//! assert!(machine.poll_handout(Shape::Mixed, at(10_004_999)).is_none());
//! let mut handout = machine.poll_handout(Shape::Mixed, at(10_005_000)).unwrap();
//! while let Some(record) = handout.next_record() {
//!     assert_eq!(record.offset(), 0);
//!     handout.finish_record(Ok(()));
//! }
//! machine.handle_done(handout, at(10_005_001));
//! ```

mod action;
mod backlog;
mod commits;
mod dead_letter;
mod departure;
mod dispatch;
mod handout;
mod intake;
mod lane;
mod outcome;
mod parking;
mod rules;
mod shares;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::num::NonZeroU32;

use tourbillon::Wheel;

pub use super::group::{DEFAULT_MAX_WAIT, LONGEST_HEARTBEAT, LONGEST_SESSION, fetch_wait};
pub use super::record::Fetch;
pub use action::{Action, Leftovers, Now, Partition, Reading, StoreError, Ticket, Watermarks};
pub use departure::LONGEST_COMMIT_US;
pub use handout::{Handout, Shape};
pub use parking::Chore;
pub use rules::{RouteRules, Rules};

pub(super) use rules::micros;

use super::{Event, Stats};
use commits::Commits;
use departure::Departure;
use handout::Recall;
use lane::{Lane, LaneId, State};
use parking::KeptLease;
use shares::Shares;

/// The consumer's state machine. The module's page shows how to drive it.
pub struct Machine {
    rules: Rules,
    lanes: BTreeMap<LaneId, Lane>,
    next_lane: LaneId,
    owned: BTreeMap<Partition, LaneId>,
    /// Lanes that were given up while in hand. Their partitions wait for them if they come back.
    abandoned: BTreeMap<LaneId, Partition>,
    /// By route.
    loads: Vec<Load>,
    shares: Shares,
    /// The first record of each waiting lane.
    wheel: Wheel<LaneId>,
    /// When to send refused dead letters again, on the steady clock.
    resends: BTreeSet<(u64, LaneId)>,
    kept_leases: Vec<KeptLease>,
    commits: Commits,
    departures: VecDeque<Departure>,
    recall: Recall,
    shutting_down: bool,
    actions: VecDeque<Action>,
    random: fastrand::Rng,
    counters: Stats,
}

/// What a route holds in memory.
#[derive(Default)]
struct Load {
    partitions: usize,
    bytes: usize,
    paused: BTreeSet<LaneId>,
    parked_lanes: usize,
    parked_bytes: usize,
}

impl Machine {
    /// A member that owns nothing yet. `seed` decides the jitter of retries.
    pub fn new(rules: Rules, seed: u64, now: Now) -> Self {
        Self {
            lanes: BTreeMap::new(),
            next_lane: LaneId::default(),
            owned: BTreeMap::new(),
            abandoned: BTreeMap::new(),
            loads: rules.routes.iter().map(|_| Load::default()).collect(),
            shares: Shares::new(&rules, now),
            wheel: Wheel::new(now.wall_us),
            resends: BTreeSet::new(),
            kept_leases: Vec::new(),
            commits: Commits::default(),
            departures: VecDeque::new(),
            recall: Recall::default(),
            shutting_down: false,
            actions: VecDeque::new(),
            random: fastrand::Rng::with_seed(seed),
            counters: Stats::default(),
            rules,
        }
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self, now: Now) -> Option<Action> {
        if self.actions.is_empty() {
            self.resend_dead_letters(now);
            self.advance_departure(now);
            self.commit_if_due(now);
            self.report_overdue_commit(now);
        }
        let mut action = self.actions.pop_front()?;
        // More records may have come since this was decided, and must not be fetched again.
        if let Action::Resume(partition, offset) = &mut action
            && let Some(&id) = self.owned.get(partition)
        {
            *offset = self.reader(id).next_offset.unwrap_or(*offset);
        }
        Some(action)
    }

    /// How long until [`poll_action`](Self::poll_action) may have something, if nothing else
    /// happens. It can be zero.
    pub fn next_action_in_us(&self, now: Now) -> Option<u64> {
        if !self.actions.is_empty() {
            return Some(0);
        }
        let resend_us = self.resends.first().map(|&(at_us, _)| at_us);
        let group_us = self.departure_wake_us();
        [resend_us, group_us, self.commits.wake_us()]
            .into_iter()
            .flatten()
            .min()
            .map(|at_us| at_us.saturating_sub(now.steady_us))
    }

    /// Changes a route's weight, which must be at least 1.
    pub fn set_weight(&mut self, route: usize, weight: u32) {
        self.shares.routes[route].weight = weight;
    }

    /// Changes or lifts a route's rate limit.
    pub fn set_rate_limit(&mut self, route: usize, per_second: Option<NonZeroU32>, now: Now) {
        self.shares.routes[route].set_rate_limit(per_second, now);
    }

    /// Whether [`handle_shutdown`](Self::handle_shutdown) was called.
    pub fn is_shutting_down(&self) -> bool {
        self.shutting_down
    }

    /// Counters and gauges.
    pub fn stats(&self) -> Stats {
        let sum = |of: fn(&Load) -> usize| self.loads.iter().map(of).sum();
        Stats {
            partitions: self.owned.len(),
            paused: sum(|load| load.paused.len()),
            look_ahead_bytes: sum(|load| load.bytes + load.parked_bytes),
            ..self.counters.clone()
        }
    }

    pub(super) fn report(&mut self, event: Event) {
        if let Event::Trouble { .. } = event {
            self.counters.troubles += 1;
            self.counters.last_trouble = Some(event.to_string());
        }
        self.actions.push_back(Action::Report(event));
    }

    fn add_lane(&mut self, lane: Lane) -> LaneId {
        let id = self.next_lane.advance();
        self.lanes.insert(id, lane);
        id
    }

    /// Only for a lane that is known to exist.
    fn lane(&mut self, id: LaneId) -> &mut Lane {
        self.lanes.get_mut(&id).expect("the lane exists")
    }

    /// Finds an idle lane its place: on the wheel, among the ready, or nowhere.
    fn schedule(&mut self, id: LaneId, now: Now) {
        let lane = self.lanes.get_mut(&id).expect("the lane exists");
        let partition = lane.partition();
        let blocked = lane.is_leaving || self.abandoned.values().any(|&p| Some(p) == partition);
        if matches!(lane.state, State::Idle)
            && !blocked
            && let Some(due_us) = lane.next_due_us()
        {
            lane.state = if due_us <= now.wall_us {
                self.shares.routes[lane.route].ready.push_back(id);
                State::Ready
            } else {
                State::Waiting(self.wheel.insert(due_us, id))
            };
        }
        self.shares.routes[lane.route].expect(id, lane.expectation(now), now);
    }
}

impl fmt::Debug for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Machine")
            .field("stats", &self.stats())
            .finish_non_exhaustive()
    }
}
