//! Whose turn it is: start-time fair queueing over routes, counted in records.
//!
//! Each route has a *pass* that grows by `1 / weight` per record, and the least pass goes next. A
//! route with nothing to offer is pulled along, so it saves up no credit and others use its share.
//!
//! That alone would split a backlog by whatever limits the supply: partitions are fetched equally,
//! and each can keep only one handler busy. So a route that is merely between two fetches, or two
//! handouts, keeps its turn for a moment.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU32;

use super::lane::LaneId;
use super::{Now, Rules};
use crate::rate_limiter::RateLimiter;

/// The longest that a route keeps its turn while its handlers are at work.
pub(super) const GRACE_US: u64 = 250_000;

/// The same while its backlog is being fetched. That fetch queues behind those of all other
/// partitions, and behind what librdkafka holds of them.
pub(super) const FETCH_GRACE_US: u64 = 2_000_000;

const STRIDE_AT_WEIGHT_ONE: u128 = 1 << 48;

pub(super) struct Shares {
    pub routes: Vec<Share>,
    /// The pass at which the latest turn began.
    floor: u128,
    strict: bool,
    concurrency: usize,
}

#[derive(Default)]
pub(super) struct Share {
    pub weight: u32,
    /// Lanes whose first record is due, served in rotation.
    pub ready: VecDeque<LaneId>,
    /// Handlers at work, not counting mixed handouts.
    pub handlers: usize,
    /// Handling time per record. It rises at once and falls by halves.
    pub cost_ns: Option<u64>,
    /// The last two measurements. The lesser is taken as usual: any one can include a preemption.
    recent_ns: [u64; 2],
    pass: u128,
    limiter: Option<RateLimiter>,
    /// Lanes that will soon have records again, and until when that is believed.
    expected: BTreeMap<LaneId, (Awaiting, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Awaiting {
    Fetch,
    Handler { since_us: u64 },
}

/// A route's right to hand over records now.
pub(super) struct Turn {
    pub route: usize,
    /// What its rate limit allows.
    pub allowance: usize,
    weight: u64,
    /// The weights of all routes that it shares with now, and its own.
    total_weight: u64,
}

impl Turn {
    pub fn is_contested(&self) -> bool {
        self.total_weight > self.weight
    }

    /// Its part of `records`, and at least one.
    pub fn share_of(&self, records: usize) -> usize {
        let share = records as u128 * u128::from(self.weight) / u128::from(self.total_weight);
        (share as usize).max(1)
    }
}

impl Shares {
    pub fn new(rules: &Rules, now: Now) -> Self {
        let routes = rules.routes.iter().map(|route| Share {
            weight: route.weight,
            limiter: route
                .rate_limit
                .map(|rate| RateLimiter::new(rate, now.steady_us)),
            ..Share::default()
        });
        Self {
            routes: routes.collect(),
            floor: 0,
            strict: rules.strict_priority,
            concurrency: rules.concurrency,
        }
    }

    /// Whether any lane's first record is due.
    pub fn has_ready(&self) -> bool {
        self.routes.iter().any(|share| !share.ready.is_empty())
    }

    /// Whether a route has due records, and neither its rate limit nor busy handlers hold them.
    pub fn any_can_go(&self, now: Now) -> bool {
        (self.routes.iter()).any(|share| self.can_go(share, true, now))
    }

    /// Picks the route to serve, out of those that have a handler free if one is needed.
    pub fn next_turn(&mut self, needs_handler: bool, now: Now) -> Option<Turn> {
        for share in &mut self.routes {
            share.pass = share.pass.max(self.floor);
        }
        let can_go = |route: usize| self.can_go(&self.routes[route], needs_handler, now);
        let must_wait = |share: &Share| {
            (0..self.routes.len())
                .any(|other| !can_go(other) && self.yields_to(share, &self.routes[other], now))
        };
        let rank = |share: &Share| Reverse(if self.strict { share.weight } else { 0 });
        let (route, share) = (self.routes.iter().enumerate())
            .filter(|&(route, share)| can_go(route) && !must_wait(share))
            .min_by_key(|(_, share)| (rank(share), share.pass, Reverse(share.weight)))?;
        let rivals = (self.routes.iter())
            .filter(|other| rank(other) == rank(share) && other.has_backlog(now));
        Some(Turn {
            route,
            weight: share.weight.into(),
            total_weight: rivals.map(|other| u64::from(other.weight)).sum(),
            allowance: (self.routes[route].limiter.as_mut())
                .map_or(usize::MAX, |limiter| limiter.available(now.steady_us)),
        })
    }

    pub fn charge(&mut self, turn: &Turn, records: usize) {
        let share = &mut self.routes[turn.route];
        // A route owes nothing for a turn that nobody else wanted, apart from going second next.
        let owed = if turn.is_contested() { records } else { 1 };
        self.floor = share.pass;
        share.pass += owed as u128 * STRIDE_AT_WEIGHT_ONE / u128::from(share.weight);
        if let Some(limiter) = &mut share.limiter {
            limiter.take(records);
        }
    }

    /// When time alone may give a ready route its turn, on the steady clock.
    pub fn wake_us(&self, now: Now) -> Option<u64> {
        let mut waiting = self
            .routes
            .iter()
            .filter(|share| !share.ready.is_empty())
            .peekable();
        waiting.peek()?;
        let limits = waiting.filter_map(|share| Some(share.limiter.as_ref()?.next_at_us()));
        let graces = (self.routes.iter())
            .flat_map(|share| share.expected.values().map(|&(_, until_us)| until_us));
        limits
            .chain(graces)
            .filter(|&at_us| at_us > now.steady_us)
            .min()
    }

    fn can_go(&self, share: &Share, needs_handler: bool, now: Now) -> bool {
        !share.ready.is_empty()
            && !share.is_limited(now)
            && (!needs_handler || self.has_handler_for(share))
    }

    /// One handler is kept for each route that has none, so that a slow route cannot take them all.
    fn has_handler_for(&self, share: &Share) -> bool {
        let busy: usize = self.routes.iter().map(|share| share.handlers).sum();
        let kept = match share.handlers {
            0 => 0,
            _ => self
                .routes
                .iter()
                .filter(|share| share.handlers == 0)
                .count(),
        };
        busy + kept < self.concurrency
    }

    /// Whether `share` must leave the turn to `other`, which cannot take it just now.
    fn yields_to(&self, share: &Share, other: &Share, now: Now) -> bool {
        let is_lighter = share.weight < other.weight;
        let is_others_turn = if self.strict {
            is_lighter
        } else {
            share.weight != other.weight && other.pass < share.pass
        };
        // Keeping pace with a much slower handler would let it stall this route.
        let cost_ns = |share: &Share| share.recent_ns[0].min(share.recent_ns[1]);
        let keeps_up = cost_ns(other) / 4 <= cost_ns(share).saturating_add(25_000);
        is_others_turn
            && !other.is_limited(now)
            && other.awaited(now).any(|awaiting| match awaiting {
                Awaiting::Fetch => true,
                Awaiting::Handler { .. } => is_lighter && keeps_up,
            })
    }
}

impl Share {
    pub fn set_rate_limit(&mut self, per_second: Option<NonZeroU32>, now: Now) {
        match (&mut self.limiter, per_second) {
            (Some(limiter), Some(rate)) => limiter.set_rate(rate, now.steady_us),
            (limiter, rate) => *limiter = rate.map(|rate| RateLimiter::new(rate, now.steady_us)),
        }
    }

    /// Notes what a lane waits for. Waiting on for the same thing earns no new grace.
    pub fn expect(&mut self, lane: LaneId, awaiting: Option<Awaiting>, now: Now) {
        let Some(awaiting) = awaiting else {
            self.expected.remove(&lane);
            return;
        };
        if self
            .expected
            .get(&lane)
            .is_none_or(|&(known, _)| known != awaiting)
        {
            let until_us = match awaiting {
                Awaiting::Fetch => now.steady_us.saturating_add(FETCH_GRACE_US),
                Awaiting::Handler { since_us } => since_us.saturating_add(GRACE_US),
            };
            self.expected.insert(lane, (awaiting, until_us));
        }
    }

    pub fn observe_cost(&mut self, measured_ns: u64) {
        self.recent_ns = [measured_ns, self.recent_ns[0]];
        self.cost_ns = Some(measured_ns.max(self.cost_ns.unwrap_or(0) / 2));
    }

    fn awaited(&self, now: Now) -> impl Iterator<Item = Awaiting> {
        (self.expected.values())
            .filter(move |&&(_, until_us)| until_us > now.steady_us)
            .map(|&(awaiting, _)| awaiting)
    }

    fn is_limited(&self, now: Now) -> bool {
        (self.limiter.as_ref()).is_some_and(|limiter| limiter.next_at_us() > now.steady_us)
    }

    fn has_backlog(&self, now: Now) -> bool {
        !self.is_limited(now) && (!self.ready.is_empty() || self.awaited(now).next().is_some())
    }
}
