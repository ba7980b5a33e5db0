//! Filling a handout.

use super::handout::Claim;
use super::lane::{LaneId, State};
use super::rules::micros;
use super::shares::Turn;
use super::{Handout, Machine, Now, Shape};

/// How long a record handler stays with one partition while others may be waiting.
const SLICE_US: u64 = 5_000;

/// Records in one round of contested slices. Whatever is in hand may be handled late and out of
/// proportion, so it is kept small.
const ROUND_RECORDS: usize = 100;

/// What a handout still has room for.
struct Room {
    records: usize,
    time_ns: u64,
}

impl Machine {
    /// Records that are due, if there are any and it is their turn.
    pub fn poll_handout(&mut self, shape: Shape, now: Now) -> Option<Handout> {
        while let Some((_, id)) = self.wheel.pop(now.wall_us) {
            self.lane(id).state = State::Idle;
            self.schedule(id, now);
        }
        if !self.shares.has_ready() || self.commits.holds_handouts(now) {
            return None;
        }
        let mut handout = Handout::new(shape, now.steady_us, self.recall.clone());
        self.fill(&mut handout, now);
        let first_route = handout.claims.first()?.route;
        if shape != Shape::Mixed {
            self.shares.routes[first_route].handlers += 1;
        }
        for claim in &handout.claims {
            // A lane stays at the front while a handout is filled from it.
            let ready = &mut self.shares.routes[claim.route].ready;
            ready.pop_front_if(|id| *id == claim.lane);
        }
        self.commits.arm(&self.rules, now);
        Some(handout)
    }

    /// Whether records are known to be due and free to go. It may be another route's turn.
    pub(in crate::consumer) fn may_hand_out(&self, now: Now) -> bool {
        self.shares.any_can_go(now) && !self.commits.holds_handouts(now)
    }

    /// How long until [`poll_handout`](Self::poll_handout), having returned `None`, may have
    /// something if nothing else happens. It can be early, or zero, but is never late.
    pub fn next_handout_in_us(&self, now: Now) -> Option<u64> {
        let due_us = self
            .wheel
            .next_wake()
            .map(|at_us| at_us.saturating_sub(now.wall_us));
        let turn_us = self.shares.wake_us(now).map(|at_us| at_us - now.steady_us);
        due_us.into_iter().chain(turn_us).min()
    }

    fn fill(&mut self, handout: &mut Handout, now: Now) {
        let is_mixed = handout.shape == Shape::Mixed;
        // A rebalance and a shutdown each wait seven tenths of their time for a batch.
        let batch_us =
            micros((self.rules.max_poll_interval / 3).min(self.rules.shutdown_timeout / 2));
        let time_us = match handout.shape {
            Shape::Slice => batch_us.min(SLICE_US),
            Shape::Mixed | Shape::Batch => batch_us,
        };
        let mut room = Room {
            records: self.rules.max_poll_records,
            time_ns: time_us.saturating_mul(1000),
        };
        while room.records > 0
            && let Some(turn) = self.shares.next_turn(!is_mixed, now)
        {
            let share = &self.shares.routes[turn.route];
            let (id, cost_ns) = (share.ready[0], share.cost_ns);
            let narrowed_to = self.lanes[&id].narrowed_to;
            let wanted = room.wanted(&turn, handout.shape, cost_ns);
            if !handout.records.is_empty() && (wanted == 0 || narrowed_to.is_some()) {
                return;
            }
            let most = wanted.clamp(1, narrowed_to.unwrap_or(usize::MAX));
            let taken = self.take(id, most, handout, now);
            self.shares.charge(&turn, taken);
            if taken > 0 && (!is_mixed || narrowed_to.is_some()) {
                return;
            }
            room.records -= taken;
            let spent_ns = cost_ns.unwrap_or(0).saturating_mul(taken as u64);
            room.time_ns = room.time_ns.saturating_sub(spent_ns);
        }
    }

    /// Moves up to `most` due records of the lane at the front of its route into the handout.
    fn take(&mut self, id: LaneId, most: usize, handout: &mut Handout, now: Now) -> usize {
        let lane = self.lanes.get_mut(&id).expect("a ready lane exists");
        let ready = &mut self.shares.routes[lane.route].ready;
        let (start, in_hand) = (handout.records.len(), lane.in_hand());
        if lane.next_due_us().is_none_or(|due_us| due_us > now.wall_us) {
            // The clock has stepped back since the lane became ready.
            ready.pop_front();
            lane.state = State::Idle;
            self.schedule(id, now);
            return 0;
        }
        lane.backlog
            .copy_due(in_hand, most, now.wall_us, &mut handout.records);
        let taken = handout.records.len() - start;
        if in_hand == 0 {
            handout.records[start].set_attempt(lane.failures.saturating_add(1));
            handout.claims.push(Claim {
                lane: id,
                route: lane.route,
                manual_marks: self.rules.routes[lane.route].manual_marks,
                records: 0,
                handled: 0,
                failure: None,
            });
        }
        let claim = handout.claims.iter().rposition(|claim| claim.lane == id);
        let claim = claim.expect("a lane at the front is in no other handout");
        handout.claims[claim].records += taken;
        handout.runs.push((start..start + taken, claim));
        lane.state = State::InHand {
            records: in_hand + taken,
            since_us: now.steady_us,
            is_reported: false,
        };
        if lane.next_due_us().is_none_or(|due_us| due_us > now.wall_us) {
            ready.pop_front();
        }
        self.shares.routes[lane.route].expect(id, lane.expectation(now), now);
        taken
    }
}

impl Room {
    fn wanted(&self, turn: &Turn, shape: Shape, cost_ns: Option<u64>) -> usize {
        let share = match shape {
            // Halving leaves the last places to single records, which even out the rounding.
            Shape::Mixed if turn.is_contested() => turn.share_of(self.records / 2),
            Shape::Slice if turn.is_contested() => turn.share_of(self.records.min(ROUND_RECORDS)),
            _ => turn.share_of(self.records),
        };
        let in_time = match cost_ns {
            Some(cost_ns) => usize::try_from(self.time_ns / cost_ns.max(1)).unwrap_or(usize::MAX),
            None if shape == Shape::Slice => 1,
            None => usize::MAX,
        };
        share.min(in_time).min(turn.allowance)
    }
}
