//! The coordinator of one consumer group, under the classic protocol.

use std::collections::BTreeMap;

use super::Partition;
use crate::settings::Settings;
use crate::world::{Time, next_beat};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemberId(u32);

/// What a commit must show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub member: MemberId,
    pub generation: u32,
}

pub struct Group {
    /// What the members subscribe to.
    pub partitions: Vec<Partition>,
    pub offsets: BTreeMap<Partition, i64>,
    /// Members that were thrown out, for whoever keeps track.
    pub evicted: Vec<MemberId>,
    seats: BTreeMap<MemberId, Seat>,
    generation: u32,
    rebalancing_since_us: Option<u64>,
    members_named: u32,
    heartbeat_us: u64,
    session_timeout_us: u64,
    max_poll_interval_us: u64,
}

#[derive(Default)]
struct Seat {
    beating_since_us: u64,
    is_heard: bool,
    last_heartbeat_us: Option<u64>,
    /// Set once it has joined this rebalance, to what it still owns.
    joined_with: Option<Vec<Partition>>,
    assignment: Option<Vec<Partition>>,
}

impl Group {
    pub fn new(settings: &Settings) -> Self {
        Self {
            partitions: Vec::new(),
            offsets: BTreeMap::new(),
            evicted: Vec::new(),
            seats: BTreeMap::new(),
            generation: 0,
            rebalancing_since_us: None,
            members_named: 0,
            heartbeat_us: settings.heartbeat_us,
            session_timeout_us: settings.session_timeout_us,
            max_poll_interval_us: settings.max_poll_interval_us,
        }
    }

    /// Seats a newcomer, which has yet to join.
    pub fn admit(&mut self, now_us: u64) -> MemberId {
        self.members_named += 1;
        let seat = Seat {
            beating_since_us: now_us,
            is_heard: true,
            ..Seat::default()
        };
        self.seats.insert(MemberId(self.members_named), seat);
        MemberId(self.members_named)
    }

    /// Notes that a member's heartbeats get through, and says whether it still has its seat.
    pub fn hear(&mut self, member: MemberId) -> bool {
        let seat = self.seats.get_mut(&member);
        seat.map(|seat| seat.is_heard = true).is_some()
    }

    pub fn is_seated(&self, member: MemberId) -> bool {
        self.seats.contains_key(&member)
    }

    pub fn is_rebalancing(&self) -> bool {
        self.rebalancing_since_us.is_some()
    }

    pub fn join(&mut self, member: MemberId, owned: Vec<Partition>, now_us: u64) {
        if let Some(seat) = self.seats.get_mut(&member) {
            seat.joined_with = Some(owned);
            self.rebalancing_since_us.get_or_insert(now_us);
        }
    }

    pub fn leave(&mut self, member: MemberId, now_us: u64) {
        if self.seats.remove(&member).is_some() {
            self.rebalancing_since_us.get_or_insert(now_us);
        }
    }

    /// The result of the rebalance that the member joined, once there is one.
    pub fn take_assignment(&mut self, member: MemberId) -> Option<(Credentials, Vec<Partition>)> {
        let assignment = self.seats.get_mut(&member)?.assignment.take()?;
        let generation = self.generation;
        Some((Credentials { member, generation }, assignment))
    }

    /// Kafka checks the generation, and not who owns the partition.
    pub fn accepts(&self, credentials: Option<Credentials>) -> bool {
        credentials.is_some_and(|shown| {
            shown.generation == self.generation && self.is_seated(shown.member)
        })
    }

    /// A coordinator that comes back gives everyone a fresh session.
    pub fn restart_at(&mut self, at_us: u64) {
        for seat in self.seats.values_mut() {
            seat.last_heartbeat_us = Some(at_us);
        }
        if let Some(since_us) = &mut self.rebalancing_since_us {
            *since_us = at_us;
        }
    }

    /// Runs after the members' steps. Returns whether they have something new to find.
    pub fn step(&mut self, time: &mut Time) -> bool {
        let (now_us, evicted_before) = (time.now_us(), self.evicted.len());
        let patience_us = self.max_poll_interval_us;
        let is_overdue =
            (self.rebalancing_since_us).is_some_and(|at| time.reached(at + patience_us));
        self.seats.retain(|&member, seat| {
            let has_expired = seat
                .silent_since_us(self.heartbeat_us, now_us)
                .is_some_and(|since_us| time.reached(since_us + self.session_timeout_us));
            let is_out = has_expired || (is_overdue && seat.joined_with.is_none());
            self.evicted.extend(is_out.then_some(member));
            !is_out
        });
        let has_evicted = self.evicted.len() > evicted_before;
        if has_evicted {
            self.rebalancing_since_us.get_or_insert(now_us);
        }
        let is_complete =
            self.is_rebalancing() && self.seats.values().all(|seat| seat.joined_with.is_some());
        if is_complete {
            self.begin_generation();
        }
        has_evicted || is_complete
    }

    fn begin_generation(&mut self) {
        self.generation += 1;
        self.rebalancing_since_us = None;
        let seats = self.seats.values_mut();
        let owned: Vec<_> = seats.filter_map(|seat| seat.joined_with.take()).collect();
        for (seat, share) in self
            .seats
            .values_mut()
            .zip(assign(&self.partitions, &owned))
        {
            seat.assignment = Some(share);
        }
    }
}

impl Seat {
    fn silent_since_us(&mut self, heartbeat_us: u64, now_us: u64) -> Option<u64> {
        self.last_heartbeat_us = match std::mem::take(&mut self.is_heard) {
            true => None,
            false => self.last_heartbeat_us.or_else(|| {
                Some(next_beat(self.beating_since_us, heartbeat_us, now_us) - heartbeat_us)
            }),
        };
        self.last_heartbeat_us
    }
}

/// Even and sticky. A partition that has to move goes to nobody until its owner has let it go.
fn assign(partitions: &[Partition], owned: &[Vec<Partition>]) -> Vec<Vec<Partition>> {
    let Some(least) = partitions.len().checked_div(owned.len()) else {
        return Vec::new();
    };
    let mut odd_ones = partitions.len() % owned.len();
    let keep = |owned: &Vec<Partition>| {
        let odd = usize::from(owned.len() > least && odd_ones > 0);
        odd_ones -= odd;
        owned.iter().copied().take(least + odd).collect()
    };
    let mut shares: Vec<Vec<_>> = owned.iter().map(keep).collect();
    for partition in partitions {
        if !owned.iter().any(|owned| owned.contains(partition)) {
            let smallest = shares.iter_mut().min_by_key(|share| share.len());
            smallest.expect("there is a member").push(*partition);
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_moves_in_two_rounds_and_never_has_two_owners() {
        let all = [0, 1, 2].map(|index| Partition { topic: 0, index });
        let first = assign(&all, &[all.to_vec(), Vec::new()]);
        assert_eq!(first, [&all[..2], &[]]);
        assert_eq!(assign(&all, &first), [&all[..2], &all[2..]]);
    }
}
