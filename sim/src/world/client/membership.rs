//! A client's side of the group: heartbeats, rebalances and commits.

use std::collections::VecDeque;

use crate::settings::Protocol;
use crate::world::kafka::{Credentials, MemberId, Partition};
use crate::world::{World, next_beat};

/// What the application is told. The group waits until it answers.
pub enum Rebalance {
    Assign(Vec<Partition>),
    Revoke(Vec<Partition>),
    /// The group has gone on without this member.
    Lose(Vec<Partition>),
}

#[derive(Default)]
pub struct Membership {
    /// Its seat, and when its heartbeats began.
    seat: Option<(MemberId, u64)>,
    credentials: Option<Credentials>,
    owned: Vec<Partition>,
    phase: Phase,
    notices: VecDeque<Rebalance>,
    awaits_answer: bool,
    offline_since_us: Option<u64>,
    commit: Option<Commit>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    MustJoin,
    Joining {
        arrives_us: u64,
    },
    Joined,
    Stable,
}

struct Commit {
    credentials: Option<Credentials>,
    offsets: Vec<(Partition, i64)>,
    arrives_us: u64,
    answer: Option<Result<(), &'static str>>,
}

impl Membership {
    pub fn credentials(&self) -> Option<Credentials> {
        self.credentials
    }

    /// The background thread's work, which goes on while the application is busy.
    pub fn step(&mut self, world: &mut World, is_online: bool, unpolled_since_us: Option<u64>) {
        let Some((member, beating_since_us)) = self.seat else {
            return;
        };
        let (now_us, patience_us) = (world.now_us(), world.settings.max_poll_interval_us);
        if unpolled_since_us.is_some_and(|since_us| world.reached(since_us + patience_us)) {
            self.leave(world, is_online);
            world.kafka.group.evicted.push(member);
            return self.lose();
        }
        if !is_online {
            let since_us = *self.offline_since_us.get_or_insert(now_us);
            if world.reached(since_us + world.settings.session_timeout_us) {
                self.lose();
            }
            return;
        }
        self.offline_since_us = None;
        let is_seated = world.kafka.group.hear(member);
        let must_rejoin = self.phase == Phase::Stable && world.kafka.group.is_rebalancing();
        let beat_us = || next_beat(beating_since_us, world.settings.heartbeat_us, now_us);
        if (!is_seated || must_rejoin) && world.time.reached(beat_us()) {
            match is_seated {
                true => self.phase = Phase::MustJoin,
                false => self.lose(),
            }
        }
    }

    /// The next notice, once the one before is [answered](Self::answer).
    pub fn poll(&mut self, world: &mut World, is_online: bool) -> Option<Rebalance> {
        if self.awaits_answer {
            return None;
        }
        while self.notices.is_empty()
            && is_online
            && let Some(phase) = self.next_phase(world)
        {
            self.phase = phase;
        }
        // An assignment starts with a request for the group's offsets.
        let can_go = |notice: &mut _| is_online || !matches!(notice, Rebalance::Assign(_));
        let notice = self.notices.pop_front_if(can_go)?;
        match &notice {
            Rebalance::Assign(added) => self.owned.extend(added),
            Rebalance::Revoke(gone) | Rebalance::Lose(gone) => {
                self.owned.retain(|partition| !gone.contains(partition));
            }
        }
        self.awaits_answer = true;
        Some(notice)
    }

    pub fn awaits_answer(&self) -> bool {
        self.awaits_answer
    }

    pub fn answer(&mut self, world: &mut World) {
        self.awaits_answer = false;
        world.time.wake_at(world.now_us());
    }

    pub fn leave(&mut self, world: &mut World, is_online: bool) {
        if let Some((member, _)) = self.seat.filter(|_| is_online) {
            world.kafka.group.leave(member, world.time.now_us());
            world.kafka.announce();
        }
    }

    /// Takes the place of a commit that is still on its way.
    pub fn start_commit(&mut self, world: &mut World, offsets: Vec<(Partition, i64)>) {
        let arrives_us = world.arrival_us();
        world.time.wake_at(arrives_us);
        self.commit = Some(Commit {
            credentials: self.credentials,
            offsets,
            arrives_us,
            answer: None,
        });
    }

    pub fn poll_commit(
        &mut self,
        world: &mut World,
        is_online: bool,
    ) -> Option<Result<(), &'static str>> {
        let commit = self.commit.as_mut()?;
        if !is_online {
            let gives_up_us = commit.arrives_us + world.settings.session_timeout_us;
            self.commit.take_if(|_| world.reached(gives_up_us))?;
            return Some(Err("no coordinator"));
        }
        world.reached(commit.arrives_us).then_some(())?;
        if commit.answer.is_some() {
            return self.commit.take()?.answer;
        }
        commit.answer = Some(if world.kafka.group.accepts(commit.credentials) {
            world.kafka.group.offsets.extend(commit.offsets.drain(..));
            if world.loses_ack() {
                Err("timed out")
            } else {
                Ok(())
            }
        } else {
            Err("illegal generation")
        });
        commit.arrives_us = world.arrival_us();
        world.time.wake_at(commit.arrives_us);
        None
    }

    fn lose(&mut self) {
        (self.seat, self.credentials, self.offline_since_us) = (None, None, None);
        self.phase = Phase::MustJoin;
        self.notices.clear();
        if !self.owned.is_empty() {
            self.notices.push_back(Rebalance::Lose(self.owned.clone()));
        }
    }

    fn next_phase(&mut self, world: &mut World) -> Option<Phase> {
        let now_us = world.now_us();
        match self.phase {
            Phase::MustJoin
                if world.settings.protocol == Protocol::Eager && !self.owned.is_empty() =>
            {
                self.notices
                    .push_back(Rebalance::Revoke(self.owned.clone()));
                None
            }
            Phase::MustJoin => Some(Phase::Joining {
                arrives_us: world.arrival_us(),
            }),
            Phase::Joining { arrives_us } => world.reached(arrives_us).then(|| {
                let group = &mut world.kafka.group;
                let (member, _) = *self
                    .seat
                    .get_or_insert_with(|| (group.admit(now_us), now_us));
                group.join(member, self.owned.clone(), now_us);
                world.kafka.announce();
                Phase::Joined
            }),
            Phase::Joined => {
                let (credentials, share) = world.kafka.group.take_assignment(self.seat?.0)?;
                self.credentials = Some(credentials);
                Some(self.adopt(&share))
            }
            Phase::Stable => None,
        }
    }

    /// A member that gives something up joins again, so that it can be handed on.
    fn adopt(&mut self, share: &[Partition]) -> Phase {
        let without = |all: &[Partition], some: &[Partition]| -> Vec<_> {
            all.iter().copied().filter(|p| !some.contains(p)).collect()
        };
        let (gone, added) = (without(&self.owned, share), without(share, &self.owned));
        let phase = if gone.is_empty() {
            Phase::Stable
        } else {
            self.notices.push_back(Rebalance::Revoke(gone));
            Phase::MustJoin
        };
        self.notices.push_back(Rebalance::Assign(added));
        phase
    }
}
