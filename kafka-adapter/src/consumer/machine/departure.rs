//! Giving up partitions, in a rebalance or at shutdown: wait for what is in hand, run the hook,
//! commit, let go. Each wait has a deadline.

use super::lane::{LaneId, State};
use super::rules::micros;
use super::{Action, Leftovers, Machine, Now, Partition};
use crate::consumer::{Event, Progress, TopicPartition};

const RECOMMIT_AFTER_US: u64 = 100_000;

/// A commit that has failed for this long is not worth holding up the group for.
pub const LONGEST_COMMIT_US: u64 = 10_000_000;

pub(super) struct Departure {
    lanes: Vec<LaneId>,
    /// What to answer the group with. `None` for the shutdown.
    revoked: Option<Vec<Partition>>,
    has_run_hook: bool,
    /// On the steady clock.
    handlers_until_us: u64,
    commit_until_us: u64,
}

impl Machine {
    /// The group wants these partitions back, and waits for `Action::Release`. If they are `lost`,
    /// it has dropped this member already and nothing more is committed for them.
    pub fn handle_revoked(&mut self, partitions: Vec<Partition>, lost: bool, now: Now) {
        let lanes = partitions
            .iter()
            .filter_map(|partition| self.owned.get(partition));
        let lanes: Vec<_> = lanes.copied().collect();
        for &id in &lanes {
            self.reader(id).is_lost |= lost;
        }
        self.depart(
            lanes,
            Some(partitions),
            micros(self.rules.max_poll_interval),
            now,
        );
    }

    /// Starts the shutdown, which ends with `Action::Close` within the shutdown timeout.
    pub fn handle_shutdown(&mut self, now: Now) {
        if std::mem::replace(&mut self.shutting_down, true) {
            return;
        }
        let lanes = self.lanes.keys().copied().collect();
        self.depart(lanes, None, micros(self.rules.shutdown_timeout), now);
    }

    fn depart(
        &mut self,
        lanes: Vec<LaneId>,
        revoked: Option<Vec<Partition>>,
        patience_us: u64,
        now: Now,
    ) {
        for &id in &lanes {
            self.stop_lane(id, now);
        }
        self.recall.sound();
        // The last tenth is for telling the group.
        let after_tenths = |tenths: u64| now.steady_us.saturating_add(patience_us / 10 * tenths);
        let (handlers_until_us, commit_until_us) = (after_tenths(7), after_tenths(9));
        for earlier in &mut self.departures {
            earlier.handlers_until_us = earlier.handlers_until_us.min(handlers_until_us);
            earlier.commit_until_us = earlier.commit_until_us.min(after_tenths(8));
        }
        self.departures.push_back(Departure {
            lanes,
            revoked,
            has_run_hook: false,
            handlers_until_us,
            commit_until_us,
        });
    }

    fn stop_lane(&mut self, id: LaneId, now: Now) {
        let lane = self.lanes.get_mut(&id).expect("the lane exists");
        lane.is_leaving = true;
        let share = &mut self.shares.routes[lane.route];
        share.expect(id, None, now);
        match lane.state {
            State::Waiting(timer) => drop(self.wheel.cancel(timer)),
            State::Ready => share.ready.retain(|&ready| ready != id),
            _ => return,
        }
        lane.state = State::Idle;
    }

    /// When the first departure can take its next step without an answer from anyone.
    pub(super) fn departure_wake_us(&self) -> Option<u64> {
        let departure = self.departures.front()?;
        let mut lanes = departure.lanes.iter().filter_map(|id| self.lanes.get(id));
        Some(if !departure.has_run_hook {
            // The new owner of a lost partition is at work already: there is nothing to wait for.
            let is_awaited = lanes.any(|lane| lane.is_busy() && !lane.is_lost());
            if is_awaited {
                departure.handlers_until_us
            } else {
                0
            }
        } else if lanes.all(|lane| lane.uncommitted().is_none()) {
            0
        } else if self.commits.is_in_flight() {
            departure.commit_until_us
        } else {
            let failed_at_us = self.commits.failed_at_us;
            let again_us = failed_at_us.map_or(0, |at_us| at_us.saturating_add(RECOMMIT_AFTER_US));
            again_us.min(departure.commit_until_us)
        })
    }

    pub(super) fn advance_departure(&mut self, now: Now) {
        if self
            .departure_wake_us()
            .is_none_or(|wake_us| wake_us > now.steady_us)
        {
            return;
        }
        let mut departure = self.departures.pop_front().expect("it has a wake time");
        departure.lanes.retain(|id| self.lanes.contains_key(id));
        let is_dirty = |id: &&LaneId| self.lanes[*id].uncommitted().is_some();
        let uncommitted = departure.lanes.iter().filter(is_dirty).count();
        if !departure.has_run_hook {
            self.run_hook(&mut departure);
        } else if uncommitted > 0 && now.steady_us < departure.commit_until_us {
            // Counted from the first try, so that a long hook does not use it up.
            let longest_us = now.steady_us.saturating_add(LONGEST_COMMIT_US);
            departure.commit_until_us = departure.commit_until_us.min(longest_us);
            self.commit(now);
        } else {
            return self.let_go(departure, uncommitted);
        }
        self.departures.push_front(departure);
    }

    fn run_hook(&mut self, departure: &mut Departure) {
        departure.has_run_hook = true;
        let lanes = departure.lanes.iter().map(|id| &self.lanes[id]);
        let progress = lanes.filter(|lane| lane.reader().is_some()).map(|lane| {
            let mark = lane.tenure.mark();
            let is_ahead = mark.records > lane.backlog.settled();
            Progress {
                partition: TopicPartition::from(&*lane.tenure),
                last_handled: is_ahead.then(|| mark.next_offset - 1).or(lane.last_handled),
                lost: lane.is_lost(),
            }
        });
        let progress: Vec<_> = progress.collect();
        match departure.revoked {
            Some(_) if progress.is_empty() => {}
            Some(_) => self.actions.push_back(Action::RevokeHook(progress)),
            None => self.actions.push_back(Action::ShutdownHook(progress)),
        }
    }

    fn let_go(&mut self, departure: Departure, uncommitted: usize) {
        if uncommitted > 0 {
            let action = "commit before giving up partitions, so handled records may come again";
            self.report(Event::trouble(action, self.commits.obstacle()));
        }
        let mut unfinished = self.abandoned.len();
        for id in departure.lanes {
            let lane = &self.lanes[&id];
            if lane.is_busy() {
                unfinished += 1;
                self.report(Event::Abandoned(TopicPartition::from(&*lane.tenure)));
            }
            match self.lanes[&id].partition() {
                Some(partition) => self.drop_partition(id, partition),
                None => self.unpark(id),
            }
        }
        if let Some(partitions) = departure.revoked {
            return self.actions.push_back(Action::Release(partitions));
        }
        self.return_kept_leases();
        self.departures.clear();
        self.resends.clear();
        self.commits.disarm();
        self.actions.push_back(Action::Close(Leftovers {
            uncommitted,
            unfinished,
        }));
    }

    fn drop_partition(&mut self, id: LaneId, partition: Partition) {
        // librdkafka would keep it paused for its next assignment.
        self.resume(id);
        self.owned.remove(&partition);
        let lane = self.lanes.remove(&id).expect("an owned lane exists");
        if lane.in_hand() > 0 {
            self.abandoned.insert(id, partition);
        }
        self.loads[partition.route].partitions -= 1;
        self.refill(id, partition.route, lane.backlog.bytes());
    }
}
