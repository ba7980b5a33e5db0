//! One relay: its machine, and the event loop around it.

use std::ops::ControlFlow;

use tourbillon_kafka::machines::relay::{
    Action, Input, Machine, Round, Rules, SETTLE_BEFORE_REVOKE, SETTLE_BEFORE_STOP, Source,
};
use tourbillon_kafka::relay::Guarantee;
use tourbillon_kafka::{Message, Result};

use super::caches::Caches;
use super::questions::{Answer, Question, Questions};
use super::writer::Writer;
use super::{ERRORS, INPUT, STATE, TOPICS, input};
use crate::checks::{Fact, Number};
use crate::report::Partitions;
use crate::rigs::number_in;
use crate::world::client::{Fetched, Fetcher, Membership, Rebalance};
use crate::world::kafka::{Credentials, MemberId, Partition};
use crate::world::{Host, Sleep, World, micros};

pub struct Instance {
    machine: Machine,
    rules: Rules,
    membership: Membership,
    /// The group's metadata as of the last assignment.
    fence: Option<Credentials>,
    /// For the input and the state topic.
    readers: [Fetcher; 2],
    writer: Writer,
    caches: Caches,
    questions: Questions,
    sleep: Sleep,
    /// Partitions that go once their rounds have ended, or at this time.
    revoked: Option<(Vec<Partition>, u64)>,
    pub news: News,
}

/// What has happened since the rig last took this.
#[derive(Default)]
pub struct News {
    /// The records of the rounds that it has started.
    pub sent: Vec<Number>,
    /// It cannot tell what was written, or has to take a partition over again.
    pub has_lost_track: bool,
    /// It has let partitions go with rounds in flight.
    pub has_left_rounds_behind: bool,
    /// Its seat or its partitions may have changed.
    pub has_regrouped: bool,
}

impl Instance {
    pub fn new(rules: Rules, transactional_id: u64, world: &World, host: &Host) -> Self {
        let is_transactional = rules.guarantee == Guarantee::ExactlyOnce;
        Self {
            machine: Machine::new(rules.clone(), world.clock_us(host)),
            rules,
            membership: Membership::default(),
            fence: None,
            readers: [(); 2].map(|()| Fetcher::new(world.settings.fetch_wait_us())),
            writer: Writer::new(is_transactional.then_some(transactional_id), host),
            caches: Caches::default(),
            questions: Questions::default(),
            sleep: Sleep::default(),
            revoked: None,
            news: News::default(),
        }
    }

    pub fn member(&self) -> Option<MemberId> {
        self.fence.map(|fence| fence.member)
    }

    pub fn partitions(&self) -> Vec<i32> {
        self.machine.assigned()
    }

    /// Whether it has a seat, and nothing in flight from a time when it had none.
    pub fn is_at_rest(&self, world: &World) -> bool {
        let is_seated = |member| world.kafka.group.is_seated(member);
        self.writer.is_idle() && self.revoked.is_none() && self.member().is_some_and(is_seated)
    }

    pub fn step(&mut self, world: &mut World, host: &Host) -> Result<ControlFlow<()>> {
        let is_online = world.is_online(host);
        self.membership.step(world, is_online, None);
        let mut has_news = self.questions.step(&mut self.machine, world, host)?;
        has_news |= self.end_rounds(world, host)?;
        if let Some(since_us) = host.stopping_since_us {
            if !self.settle(since_us + micros(SETTLE_BEFORE_STOP), world, host)? {
                return Ok(ControlFlow::Continue(()));
            }
            self.news.has_lost_track |= !self.writer.is_idle();
            self.membership.leave(world, is_online);
            self.caches.close_all()?;
            return Ok(ControlFlow::Break(()));
        }
        self.news.has_regrouped = self.follow_group(world, host)?;
        has_news |= self.news.has_regrouped;
        if self.revoked.is_none() {
            has_news |= self.read(world, host)?;
            if self.sleep.is_over(world, host) || has_news {
                self.turn(world, host)?;
            }
        }
        self.readers
            .iter_mut()
            .for_each(|reader| reader.step(world, is_online));
        Ok(ControlFlow::Continue(()))
    }

    fn turn(&mut self, world: &mut World, host: &Host) -> Result<()> {
        self.caches.maintain(&mut self.machine, world)?;
        let wanted_input = self.machine.wants_input();
        while let Some(round) = self.machine.poll_round(world.clock_us(host))? {
            self.write(round, world, host);
        }
        while let Some(action) = self.machine.poll_action() {
            self.perform(action, world, host)?;
        }
        self.sleep
            .start_until(world, host, self.machine.next_wake());
        if self.machine.wants_input() && !wanted_input {
            self.sleep.ring(world);
        }
        Ok(())
    }

    fn end_rounds(&mut self, world: &mut World, host: &Host) -> Result<bool> {
        let mut has_ended = false;
        while let Some((round, outcome)) = self.writer.poll(world, host) {
            self.news.has_lost_track |= outcome.faults.iter().any(|fault| {
                !fault.failure.is_for_good() || round.state_partition(fault.ticket).is_some()
            });
            if self.rules.guarantee == Guarantee::AtLeastOnce && outcome.faults.is_empty() {
                let offsets = round.offsets.iter().map(|&(index, at)| (input(index), at));
                self.membership.start_commit(world, offsets.collect());
            }
            self.machine
                .handle_outcome(world.clock_us(host), round, &outcome)?;
            has_ended = true;
        }
        // Progress records decide where to read, so nobody minds how a commit went.
        let is_online = world.is_online(host);
        self.membership.poll_commit(world, is_online);
        Ok(has_ended)
    }

    /// Returns whether the machine was told anything.
    fn follow_group(&mut self, world: &mut World, host: &Host) -> Result<bool> {
        let is_online = world.is_online(host);
        if let Some((_, until_us)) = self.revoked {
            if self.rules.guarantee == Guarantee::AtLeastOnce {
                if !self.settle(until_us, world, host)? {
                    return Ok(false);
                }
                self.news.has_left_rounds_behind |= !self.writer.is_idle();
            }
            let gone = self.revoked.take().into_iter().flat_map(|(gone, _)| gone);
            gone.for_each(|partition| self.machine.handle_revoked(partition.index));
            world.time.wake_at(world.now_us());
            return Ok(true);
        }
        let Some(notice) = self.membership.poll(world, is_online) else {
            return Ok(false);
        };
        self.membership.answer(world);
        match notice {
            Rebalance::Assign(added) => {
                self.fence = self.membership.credentials();
                added
                    .iter()
                    .for_each(|partition| self.machine.handle_assigned(partition.index));
                if !added.is_empty() {
                    world.note(format!("{host} is given {}", Partitions(added.len())));
                }
            }
            Rebalance::Revoke(gone) | Rebalance::Lose(gone) => {
                world.note(format!("{host} gives up {}", Partitions(gone.len())));
                self.revoked = Some((gone, world.now_us() + micros(SETTLE_BEFORE_REVOKE)));
            }
        }
        Ok(true)
    }

    /// Writes what would otherwise be done twice. Returns whether that is done, or time is up.
    fn settle(&mut self, until_us: u64, world: &mut World, host: &Host) -> Result<bool> {
        while let Some(round) = self.machine.poll_closing_round(world.clock_us(host))? {
            self.write(round, world, host);
        }
        Ok(self.writer.is_idle() || world.reached(until_us))
    }

    fn read(&mut self, world: &mut World, host: &Host) -> Result<bool> {
        let mut has_read = false;
        for (source, topic) in [(Source::State, STATE), (Source::Input, INPUT)] {
            while (source == Source::State || self.machine.wants_input())
                && let Some(fetched) = self.readers[topic].pop()
            {
                has_read = true;
                self.hand_in(source, &fetched, world.clock_us(host))?;
            }
        }
        Ok(has_read)
    }

    fn hand_in(&mut self, source: Source, fetched: &Fetched, clock_us: u64) -> Result<()> {
        let partition = fetched.partition.index;
        if fetched.asked < fetched.low {
            (self.news.has_lost_track, self.news.has_regrouped) = (true, true);
            self.machine.handle_assigned(partition);
            return Ok(());
        }
        for record in &fetched.records {
            let (offset, message) = (record.offset, &record.message);
            if source == Source::State {
                self.machine
                    .handle_state(partition, offset, message.key(), message.value())?;
            } else {
                let (timestamp_ms, message) = (
                    Some(record.timestamp_ms),
                    Message::decode(message.encoded())?,
                );
                self.machine.handle_input(
                    clock_us,
                    &Input {
                        partition,
                        offset,
                        timestamp_ms,
                        message,
                    },
                );
            }
        }
        self.machine
            .handle_position(source, partition, fetched.position)
    }

    fn perform(&mut self, action: Action, world: &mut World, host: &Host) -> Result<()> {
        let topic_of = |source| {
            if source == Source::Input {
                INPUT
            } else {
                STATE
            }
        };
        match action {
            Action::OpenCache { tenure, wipe } => {
                self.news.has_lost_track |= wipe;
                let queue = self.caches.open(tenure.partition, wipe, world, host)?;
                self.questions
                    .ask(Question::Answered(Answer::Cache(tenure, queue)), world);
            }
            Action::CloseCache(partition) => self.caches.close(partition),
            Action::Survey(tenure) => self.questions.ask(Question::Committed(tenure), world),
            Action::FindInputEnd(tenure) => self.questions.ask(Question::InputEnd(tenure), world),
            Action::CheckTopic(topic) => self.questions.ask(Question::Topic(topic), world),
            Action::Read {
                source,
                partition: index,
                offset,
            } => {
                let topic = topic_of(source);
                self.readers[topic].seek(Partition { topic, index }, offset);
            }
            Action::StopReading(source, index) => {
                let topic = topic_of(source);
                self.readers[topic].unassign(Partition { topic, index });
            }
        }
        Ok(())
    }

    fn write(&mut self, round: Round, world: &mut World, host: &Host) {
        let (clock_us, mut size) = (world.clock_us(host), 0);
        round.for_each_delivery(clock_us, |_, delivery| {
            let number = number_in(delivery.value.unwrap_or_default());
            self.news.sent.extend(number);
            if let Some(number) = number.filter(|_| delivery.topic != TOPICS[ERRORS].0) {
                world.hand_over(number, clock_us);
                size += 1;
            }
        });
        let bound = self.rules.max_batch_records;
        world.observe(Fact::Buffered {
            what: "a round",
            size,
            bound,
        });
        self.writer.write(round, self.fence, world, host);
    }
}
