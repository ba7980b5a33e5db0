//! What follows when a handout comes back: progress, a retry, parking or a dead letter.

use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use super::handout::Claim;
use super::lane::{LaneId, Source, State};
use super::rules::micros;
use super::{Handout, Machine, Now, Shape, StoreError, Ticket};
use crate::consumer::{Event, HandlerError, Next, Record};

/// A record with no attempt left must not keep a handler spinning.
const SHORTEST_KEEP: Duration = Duration::from_secs(1);

impl Machine {
    /// A handout came back.
    pub fn handle_done(&mut self, mut handout: Handout, now: Now) {
        self.observe_cost(&handout, now);
        if handout.shape != Shape::Mixed {
            self.shares.routes[handout.claims[0].route].handlers -= 1;
        }
        (handout.claims).retain_mut(|claim| self.reclaim(claim, &handout.records, now));
        let unhandled = |claim: &Claim| claim.records - claim.handled;
        let suspects: usize = handout.claims.iter().map(unhandled).sum();
        let is_mixed =
            (handout.claims.iter()).any(|claim| (1..suspects).contains(&unhandled(claim)));
        if let Some(error) = &handout.failure {
            let cause = error.cause.clone();
            match (suspects, handout.records.last()) {
                (0, Some(last)) if !handout.claims.is_empty() => self.fail_marked(last, cause),
                (0 | 1, _) => {}
                (records, _) => self.report(Event::BatchFailed { records, cause }),
            }
        }
        for claim in handout.claims {
            let (id, unhandled) = (claim.lane, unhandled(&claim));
            self.counters.handled += claim.handled as u64;
            self.settle(id, claim.handled);
            match (claim.failure, &handout.failure) {
                _ if unhandled == 0 => self.widen(id),
                // The next owner starts afresh with it.
                _ if self.lanes[&id].is_leaving => {}
                (Some(error), _) => self.fail(id, error, now),
                (None, Some(error)) if suspects == 1 => self.fail(id, error.clone(), now),
                (None, Some(_)) if is_mixed => self.separate(id, unhandled),
                (None, Some(error)) => self.narrow(id, unhandled, error, now),
                (None, None) => {}
            }
            self.move_on(id, now);
        }
    }

    /// A dead letter was written, or a parked record synced, or that failed.
    pub fn handle_stored(&mut self, ticket: Ticket, result: Result<(), StoreError>, now: Now) {
        let Ticket(id) = ticket;
        let Some(lane) = self.lanes.get_mut(&id) else {
            return;
        };
        match (std::mem::replace(&mut lane.state, State::Idle), result) {
            (State::Parking, Ok(())) if lane.reader().is_none() => {
                self.remove_parked_lane(id);
            }
            (State::Parking, Ok(())) => {
                self.counters.parked += 1;
                self.pass_over(id);
            }
            // It waits in its lane instead.
            (State::Parking, Err(error)) => {
                self.report(Event::trouble("park a record", error.cause));
            }
            (State::Sending(letter), Ok(())) => {
                self.confirm_dead_letter(id, &letter);
                self.pass_over(id);
            }
            (State::Sending(letter), Err(error)) => self.refuse_dead_letter(id, letter, error, now),
            (other, _) => lane.state = other,
        }
        self.move_on(id, now);
    }

    fn observe_cost(&mut self, handout: &Handout, now: Now) {
        let tried = |claim: &Claim| claim.handled + usize::from(claim.failure.is_some());
        let records = match handout.failure {
            Some(_) => handout.records.len(),
            None => handout.claims.iter().map(tried).sum(),
        };
        let elapsed_ns = now
            .steady_us
            .saturating_sub(handout.since_us)
            .saturating_mul(1000);
        let Some(cost_ns) = elapsed_ns.checked_div(records as u64) else {
            return;
        };
        for (route, share) in self.shares.routes.iter_mut().enumerate() {
            if handout.claims.iter().any(|claim| claim.route == route) {
                share.observe_cost(cost_ns);
            }
        }
    }

    /// Takes a lane out of hand, and counts what the handler marked. False if the lane is gone.
    fn reclaim(&mut self, claim: &mut Claim, records: &[Record], now: Now) -> bool {
        let Some(lane) = self.lanes.get_mut(&claim.lane) else {
            let partition = self.abandoned.remove(&claim.lane);
            if let Some(&successor) = partition.and_then(|partition| self.owned.get(&partition)) {
                self.schedule(successor, now);
            }
            return false;
        };
        lane.state = State::Idle;
        let marked = lane
            .tenure
            .mark()
            .records
            .saturating_sub(lane.backlog.settled());
        if marked > claim.handled as u64 {
            if let Some(error) = claim.failure.take() {
                let tenure = Arc::clone(&lane.tenure);
                let is_ours = |record: &&Record| ptr::eq(record.tenure(), &*tenure);
                let record = records.iter().filter(is_ours).nth(claim.handled);
                self.fail_marked(record.expect("the claim is for it"), error.cause);
            }
            claim.handled = marked.min(claim.records as u64) as usize;
        }
        true
    }

    /// The mark may be committed already, so it cannot be taken back.
    fn fail_marked(&mut self, record: &Record, cause: String) {
        self.counters.failed += 1;
        let record = record.clone();
        self.report(Event::FailedAfterMark { record, cause });
    }

    /// Drops a lane's first `records`, which need nothing more.
    fn settle(&mut self, id: LaneId, records: usize) {
        let lane = self.lane(id);
        let Some(last) = records
            .checked_sub(1)
            .and_then(|last| lane.backlog.entry(last))
        else {
            return;
        };
        lane.last_handled = Some(last.offset);
        (lane.failures, lane.retry_at_us) = (0, 0);
        let (route, freed_bytes) = (lane.route, lane.backlog.settle(records));
        match lane.source {
            Source::Partition(_) => self.refill(id, route, freed_bytes),
            Source::Parked(_) => self.loads[route].parked_bytes -= freed_bytes,
        }
    }

    /// Settles a failed record that is now stored elsewhere.
    fn pass_over(&mut self, id: LaneId) {
        let lane = self.lane(id);
        lane.pass_over();
        lane.narrowed_to = None;
        self.settle(id, 1);
    }

    fn move_on(&mut self, id: LaneId, now: Now) {
        self.commits.arm(&self.rules, now);
        match self.lanes.get(&id) {
            Some(lane) if lane.reader().is_none() && lane.backlog.settled() > 0 => self.unpark(id),
            Some(_) => self.schedule(id, now),
            None => {}
        }
    }

    /// It may be another lane's fault, so this one comes again alone and at once.
    fn separate(&mut self, id: LaneId, unhandled: usize) {
        let lane = self.lane(id);
        (lane.narrowed_to, lane.is_separated) = (Some(unhandled), true);
    }

    /// A record is blamed only when it fails alone, so a failed batch is halved.
    fn narrow(&mut self, id: LaneId, unhandled: usize, error: &HandlerError, now: Now) {
        let lane = self.lanes.get_mut(&id).expect("a reclaimed lane exists");
        let rules = &self.rules.routes[lane.route];
        // Waiting at every halving would multiply the policy's first delay.
        let is_first = std::mem::take(&mut lane.is_separated) || lane.narrowed_to.is_none();
        if is_first && !error.permanent && !rules.parks {
            let wait = rules
                .retry
                .delay(1, self.random.u64(..))
                .unwrap_or_default();
            lane.retry_at_us = now.wall_us.saturating_add(micros(wait));
        }
        lane.narrowed_to = Some(unhandled.div_ceil(2));
    }

    fn widen(&mut self, id: LaneId) {
        let most = self.rules.max_poll_records;
        let lane = self.lane(id);
        let doubled = lane.narrowed_to.map(|records| records.saturating_mul(2));
        let is_cleared = std::mem::take(&mut lane.is_separated);
        lane.narrowed_to = doubled.filter(|&records| records < most && !is_cleared);
    }

    fn fail(&mut self, id: LaneId, error: HandlerError, now: Now) {
        let lane = self.lanes.get_mut(&id).expect("a reclaimed lane exists");
        let rules = &self.rules.routes[lane.route];
        lane.failures = lane.failures.saturating_add(1);
        // The record comes again by itself, so its next failure is its own too.
        (lane.narrowed_to, lane.is_separated) = (Some(1), false);
        let random = self.random.u64(..);
        let next = match rules.retry.delay(lane.failures, random) {
            Some(wait) if !error.permanent => Next::Retry(wait),
            _ if rules.dead_letter_topic.is_some() => Next::DeadLetter,
            _ => {
                let endless = rules.retry.clone().max_attempts(u32::MAX);
                let wait = endless.delay(lane.failures, random).unwrap_or_default();
                Next::Keep(wait.max(SHORTEST_KEEP))
            }
        };
        let (parks, record, cause) = (rules.parks, lane.failed_record(), error.cause.clone());
        self.counters.failed += 1;
        self.report(Event::Failed {
            record,
            cause,
            next,
        });
        match next {
            Next::DeadLetter => self.start_dead_letter(id, error.cause),
            Next::Retry(wait) | Next::Keep(wait) => {
                self.lane(id).retry_at_us = now.wall_us.saturating_add(micros(wait));
                if parks {
                    self.park(id);
                }
            }
        }
    }
}
