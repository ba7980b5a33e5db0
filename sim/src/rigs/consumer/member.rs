//! One consumer: its machine, and the driver and handler threads around it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;

use tourbillon_kafka::Result;
use tourbillon_kafka::machines::consumer as machine;
use tourbillon_kafka::machines::consumer::{
    Action, Fetch, Handout, LONGEST_COMMIT_US, Machine, Rules, Shape, StoreError, Ticket,
    Watermarks,
};

use super::handlers::{Work, number};
use super::parking::Parking;
use super::{ConsumerRig, now};
use crate::checks::{Fact, Number};
use crate::report::Partitions;
use crate::world::client::{Fetched, Fetcher, Membership, Rebalance, Sender};
use crate::world::kafka::Partition;
use crate::world::{Host, NEVER, Sleep, World, micros};

pub struct Member {
    machine: Machine,
    membership: Membership,
    fetcher: Fetcher,
    letters: Sender,
    /// In the order in which they were sent, and will be answered.
    letter_tickets: VecDeque<Ticket>,
    pub parking: Parking,
    work: Vec<Work>,
    receiver: Sleep,
    /// When the driver entered a hook, and when that returns.
    hook_us: Option<(u64, u64)>,
    revoked_at_us: u64,
    hook_returned_at_us: u64,
    /// From when a commit is sent until one has succeeded.
    is_committing: bool,
    failed_at_us: BTreeMap<Number, u64>,
    /// Kept for its capacity.
    fetch: Fetch,
    largest_fetch_bytes: usize,
}

fn ours(partition: machine::Partition) -> Partition {
    Partition {
        topic: partition.route,
        index: partition.index,
    }
}

fn theirs(partition: Partition) -> machine::Partition {
    machine::Partition {
        route: partition.topic,
        index: partition.index,
    }
}

impl Member {
    pub fn start(rules: &Rules, world: &mut World, host: &Host) -> Result<Self> {
        Ok(Self {
            machine: Machine::new(rules.clone(), world.random.u64(..), now(world, host)),
            membership: Membership::default(),
            fetcher: Fetcher::new(world.settings.fetch_wait_us()),
            letters: Sender::default(),
            letter_tickets: VecDeque::new(),
            parking: Parking::open(rules, world, host)?,
            work: Vec::new(),
            receiver: Sleep::default(),
            hook_us: None,
            revoked_at_us: 0,
            hook_returned_at_us: 0,
            is_committing: false,
            failed_at_us: BTreeMap::new(),
            fetch: Fetch::default(),
            largest_fetch_bytes: 0,
        })
    }

    pub fn step(
        &mut self,
        rig: &mut ConsumerRig,
        world: &mut World,
        host: &Host,
    ) -> Result<ControlFlow<()>> {
        let is_online = world.is_online(host);
        if host.stopping_since_us.is_some() {
            self.machine.handle_shutdown(now(world, host));
        }
        if self
            .hook_us
            .take_if(|(_, returns_us)| world.reached(*returns_us))
            .is_some()
        {
            self.hook_returned_at_us = world.now_us();
        }
        let unpolled_since_us = self.hook_us.map(|(since_us, _)| since_us);
        self.membership.step(world, is_online, unpolled_since_us);
        if self.parking.step(&mut self.machine, world, host)? {
            self.receiver.ring(world);
        }
        self.run_handlers(rig, world, host);
        while self.hook_us.is_none() {
            self.collect_notices(rig, world, host, is_online);
            if self.carry_out_actions(rig, world, host).is_break() {
                self.close(rig, world, host, is_online)?;
                return Ok(ControlFlow::Break(()));
            }
            // One at a time, so that a pause takes effect before the next.
            let Some(fetched) = self.fetcher.pop() else {
                break;
            };
            self.hand_in(fetched, &rig.rules, world, host);
        }
        self.fetcher.step(world, is_online);
        self.letters.step(world, is_online);
        Ok(ControlFlow::Continue(()))
    }

    /// The records that handlers are at work on.
    pub fn in_calls(&self) -> impl Iterator<Item = Number> {
        self.work.iter().flat_map(|work| work.call.iter().copied())
    }

    fn run_handlers(&mut self, rig: &mut ConsumerRig, world: &mut World, host: &Host) {
        let (now, shape) = (now(world, host), rig.handler.handling.shape);
        let threads = if shape == Shape::Mixed {
            1
        } else {
            rig.rules.concurrency
        };
        let mut must_look = self.receiver.is_over(world, host);
        loop {
            for work in self
                .work
                .extract_if(.., |work| work.step(&mut rig.handler, world, host))
            {
                self.failed_at_us
                    .extend(work.failed.iter().map(|&number| (number, now.wall_us)));
                self.machine.handle_done(work.handout, now);
                must_look = true;
            }
            if !must_look {
                return;
            }
            if self.work.len() == threads || self.machine.is_shutting_down() {
                return self.receiver.start(world, None);
            }
            let Some(handout) = self.machine.poll_handout(shape, now) else {
                return self
                    .receiver
                    .start(world, self.machine.next_handout_in_us(now));
            };
            self.witness(&handout, rig, world, host);
            self.work.push(Work::new(handout));
        }
    }

    fn witness(
        &mut self,
        handout: &Handout,
        rig: &mut ConsumerRig,
        world: &mut World,
        host: &Host,
    ) {
        let clock_us = world.clock_us(host);
        // In a pass of their own, where the waits for memory overlap.
        let numbers: Vec<_> = handout.records().iter().map(number).collect();
        let entries = &world.audit.ledger.entries;
        let topics: Vec<_> = numbers.iter().map(|&number| entries[number].kind).collect();
        for ((record, number), topic) in handout.records().iter().zip(numbers).zip(topics) {
            let route = &rig.rules.routes[topic];
            // A parked record can have a twin in Kafka, which fails at other times.
            if route.parks && record.attempt() == 1 {
                *rig.fetches.entry(number).or_default() += 1;
            }
            let has_twin = || rig.fetches.get(&number).is_some_and(|&count| count > 1);
            let failed_us = self.failed_at_us.remove(&number).filter(|_| !has_twin());
            let wait = (record.attempt() > 1).then(|| route.retry.delay(record.attempt() - 1, 0));
            let retry_at_us = failed_us
                .zip(wait.flatten())
                .map_or(0, |(at_us, wait)| at_us + micros(wait));
            world.observe(Fact::HandedOver {
                number,
                clock_us,
                retry_at_us,
            });
            let claim = (
                host.index,
                Partition {
                    topic,
                    index: record.partition(),
                },
            );
            rig.spells.hand_over(world, claim, record.offset(), number);
        }
        let (size, bound) = (handout.records().len(), rig.rules.max_poll_records);
        world.observe(Fact::Buffered {
            what: "a batch",
            size,
            bound,
        });
    }

    fn collect_notices(
        &mut self,
        rig: &mut ConsumerRig,
        world: &mut World,
        host: &Host,
        is_online: bool,
    ) {
        let now = now(world, host);
        while let Some(report) = self.letters.poll(world, is_online) {
            let result = report.outcome.map(drop).map_err(|code| StoreError {
                cause: code.to_string(),
                record_refused: false,
            });
            let ticket = self
                .letter_tickets
                .pop_front()
                .expect("one for each letter");
            self.machine.handle_stored(ticket, result, now);
            self.receiver.ring(world);
        }
        if let Some(result) = self.membership.poll_commit(world, is_online) {
            self.is_committing = result.is_err();
            self.machine
                .handle_committed(result.map_err(str::to_owned), now);
            self.receiver.ring(world);
        }
        let (partitions, is_lost) = match self.membership.poll(world, is_online) {
            None => return,
            Some(Rebalance::Assign(partitions)) => {
                return self.assign(&partitions, rig, world, host);
            }
            Some(Rebalance::Revoke(partitions)) => (partitions, false),
            Some(Rebalance::Lose(partitions)) => (partitions, true),
        };
        let verb = if is_lost { "has lost" } else { "must give up" };
        world.note(format!(
            "{host} {verb} {}{}",
            Partitions(partitions.len()),
            self.situation()
        ));
        rig.spells.break_off(world, &rig.topics, |(owner, _), _| {
            is_lost && owner == host.index
        });
        self.revoked_at_us = world.now_us();
        self.machine
            .handle_revoked(partitions.into_iter().map(theirs).collect(), is_lost, now);
        self.receiver.ring(world);
    }

    fn situation(&self) -> String {
        let in_hand: usize = self
            .work
            .iter()
            .map(|work| work.handout.records().len())
            .sum();
        format!(
            " ({} paused, {in_hand} in hand)",
            self.machine.stats().paused
        )
    }

    fn assign(
        &mut self,
        partitions: &[Partition],
        rig: &mut ConsumerRig,
        world: &mut World,
        host: &Host,
    ) {
        let credentials = self.membership.credentials().expect("it has joined");
        for &partition in partitions {
            let committed = world.kafka.committed(partition);
            let from = committed.unwrap_or(world.kafka.log(partition).start);
            self.machine
                .handle_assigned(theirs(partition), committed, now(world, host));
            self.fetcher.seek(partition, from);
            rig.spells
                .begin((host.index, partition), credentials.member, from);
        }
        if !partitions.is_empty() {
            world.note(format!("{host} is given {}", Partitions(partitions.len())));
        }
        self.membership.answer(world);
    }

    fn hand_in(&mut self, fetched: Fetched, rules: &Rules, world: &mut World, host: &Host) {
        let (partition, now) = (theirs(fetched.partition), now(world, host));
        let log = Watermarks {
            low: fetched.low,
            high: fetched.high,
        };
        for record in &fetched.records {
            let (key, value) = (record.message.key(), record.message.value());
            self.fetch.push(
                record.offset,
                record.timestamp_ms,
                key,
                value,
                record.message.headers(),
            );
        }
        let fetch = self.fetch.take();
        self.largest_fetch_bytes = self.largest_fetch_bytes.max(fetch.memory_bytes());
        self.machine.handle_fetched(partition, fetch, log, now);
        self.machine
            .handle_drained(partition, Some(fetched.position), log, now);
        self.receiver.ring(world);
        // Each partition, and each route's parked records, may overshoot by one fetch.
        let overshoots = world.kafka.group.partitions.len() + rules.routes.len();
        world.observe(Fact::Buffered {
            what: "the look-ahead's bytes",
            size: self.machine.stats().look_ahead_bytes,
            bound: rules.look_ahead_bytes + overshoots * self.largest_fetch_bytes,
        });
    }

    /// It asks only when the machine says to, so that a late wake-up shows.
    fn carry_out_actions(
        &mut self,
        rig: &mut ConsumerRig,
        world: &mut World,
        host: &Host,
    ) -> ControlFlow<()> {
        let now = now(world, host);
        while self.hook_us.is_none()
            && let Some(wait_us) = self.machine.next_action_in_us(now)
            && world.reached(now.steady_us.saturating_add(wait_us))
        {
            let Some(action) = self.machine.poll_action(now) else {
                world.time.wake_at(now.steady_us);
                break;
            };
            self.carry_out(action, rig, world, host)?;
        }
        ControlFlow::Continue(())
    }

    fn carry_out(
        &mut self,
        action: Action,
        rig: &mut ConsumerRig,
        world: &mut World,
        host: &Host,
    ) -> ControlFlow<()> {
        match action {
            Action::Pause(partition) => self.fetcher.pause(ours(partition)),
            Action::Resume(partition, offset) => {
                self.fetcher.resume(ours(partition));
                self.fetcher.seek(ours(partition), offset);
            }
            Action::Commit(offsets) => {
                let offsets: Vec<_> = offsets.into_iter().map(|(p, at)| (ours(p), at)).collect();
                for &(partition, offset) in &offsets {
                    let end = world.kafka.log(partition).end;
                    world.observe(Fact::Committing {
                        partition,
                        offset,
                        end,
                    });
                }
                self.is_committing = true;
                self.membership.start_commit(world, offsets);
            }
            Action::DeadLetter {
                ticket,
                topic,
                message,
            } => {
                let topic = world.kafka.find(&topic).expect("the rig created it");
                self.letter_tickets.push_back(ticket);
                self.letters.send(
                    0,
                    Partition { topic, index: 0 },
                    message,
                    world.clock_us(host),
                );
            }
            Action::Disk(route, chore) => self.parking.send(route, chore, world),
            Action::RevokeHook(_) | Action::ShutdownHook(_) => {
                let returns_us = world.now_us() + world.about(rig.handler.handling.hook_us);
                self.hook_us = Some((world.now_us(), returns_us));
                world.time.wake_at(returns_us);
            }
            Action::Release(partitions) => {
                let partitions: Vec<_> = partitions.into_iter().map(ours).collect();
                self.let_go(rig, world, host, |partition| {
                    partitions.contains(&partition)
                });
                partitions
                    .iter()
                    .for_each(|&partition| self.fetcher.unassign(partition));
                self.membership.answer(world);
            }
            Action::Report(_) => {}
            Action::Close(_) => return ControlFlow::Break(()),
        }
        ControlFlow::Continue(())
    }

    /// A departure that runs out of time excuses the calls that are under way. It excuses all that is
    /// uncommitted only if something kept it from committing.
    fn let_go(
        &self,
        rig: &mut ConsumerRig,
        world: &mut World,
        host: &Host,
        is_going: impl Fn(Partition) -> bool,
    ) {
        let (now_us, shutdown_us) = (world.now_us(), world.settings.shutdown_timeout_us);
        let revoked_at_us = self
            .membership
            .awaits_answer()
            .then_some(self.revoked_at_us);
        let departures = [
            host.stopping_since_us.zip(Some(shutdown_us)),
            revoked_at_us.zip(Some(world.settings.max_poll_interval_us)),
        ];
        let has_taken = |most_us: u64| {
            let mut departures = departures.iter().flatten();
            departures.any(|(since_us, patience_us)| {
                now_us - since_us >= most_us.min(patience_us / 10 * 7)
            })
        };
        let is_out_of_time = has_taken(NEVER);
        let has_writes_out = !self.letter_tickets.is_empty() || self.parking.has_chores();
        let could_not_commit = self.is_committing || host.frozen_until_us == now_us;
        let is_late = (could_not_commit && has_taken(LONGEST_COMMIT_US))
            || (is_out_of_time && (has_writes_out || self.hook_returned_at_us == now_us));
        world
            .audit
            .ledger
            .excuse(self.in_calls().filter(|_| is_out_of_time));
        let is_ours = |(owner, partition)| owner == host.index && is_going(partition);
        rig.spells
            .break_off(world, &rig.topics, |claim, _| is_late && is_ours(claim));
        rig.spells.forget(is_ours);
        if is_late && host.stopping_since_us.is_some() {
            self.parking.excuse_unsynced(world);
        }
    }

    fn close(
        &mut self,
        rig: &mut ConsumerRig,
        world: &mut World,
        host: &Host,
        is_online: bool,
    ) -> Result<()> {
        self.parking.close(&mut self.machine, world, host)?;
        self.let_go(rig, world, host, |_| true);
        self.membership.leave(world, is_online);
        world.audit.ledger.cut_short += self.in_calls().count() as u64;
        Ok(())
    }
}
