//! An idempotent producer: it tries until it is told to give up, and a retry writes nothing twice.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tourbillon_kafka::Message;
use tourbillon_kafka::rdkafka::error::RDKafkaErrorCode as Code;

use crate::world::kafka::{Partition, TransactionId};
use crate::world::{SECOND, World};

/// How much later a report comes if the first answer was lost.
const RETRY_US: u64 = SECOND;

pub struct Report {
    pub ticket: usize,
    /// The record's offset.
    pub outcome: Result<i64, Code>,
}

#[derive(Default)]
pub struct Sender {
    /// What is sent from now on belongs to it.
    pub transaction: Option<TransactionId>,
    staged: Vec<Write>,
    requests: VecDeque<(u64, Vec<Write>)>,
    reports: VecDeque<(u64, Report)>,
    /// What the client has failed by itself.
    given_up: VecDeque<Report>,
    /// `enable.gapless.guarantee`. Without it, later batches overtake one that is refused.
    is_gapless: bool,
    /// Partitions with a refused batch. A gapless client is dead while there are any.
    gaps: BTreeSet<Partition>,
}

struct Write {
    ticket: usize,
    partition: Partition,
    message: Message,
    clock_us: u64,
}

impl Sender {
    /// One that dies at a refused batch, and is replaced once all in flight has been answered.
    pub fn gapless() -> Self {
        Self {
            is_gapless: true,
            ..Self::default()
        }
    }

    /// `clock_us` becomes the record's timestamp.
    pub fn send(&mut self, ticket: usize, partition: Partition, message: Message, clock_us: u64) {
        if self.requests.is_empty() && self.reports.is_empty() {
            self.gaps.clear();
        }
        if !self.gaps.is_empty() {
            let outcome = Err(Code::Fatal);
            return self.given_up.push_back(Report { ticket, outcome });
        }
        self.staged.push(Write {
            ticket,
            partition,
            message,
            clock_us,
        });
    }

    /// Fails all that is unanswered, written or not.
    pub fn time_out(&mut self) {
        let written = self.reports.drain(..).map(|(_, report)| report.ticket);
        let requests = self.requests.drain(..).flat_map(|(_, request)| request);
        let unwritten = requests
            .chain(self.staged.drain(..))
            .map(|write| write.ticket);
        let outcome = Err(Code::MessageTimedOut);
        self.given_up.extend(
            written
                .chain(unwritten)
                .map(|ticket| Report { ticket, outcome }),
        );
    }

    pub fn poll(&mut self, world: &mut World, is_online: bool) -> Option<Report> {
        if !self.given_up.is_empty() {
            return self.given_up.pop_front();
        }
        let has_come = |(at_us, _): &mut _| is_online && world.reached(*at_us);
        self.reports
            .pop_front_if(has_come)
            .map(|(_, report)| report)
    }

    /// Call it last in a step. What was sent in one step is one request.
    pub fn step(&mut self, world: &mut World, is_online: bool) {
        if !self.staged.is_empty() {
            let request = std::mem::take(&mut self.staged);
            self.requests.push_back((world.arrival_us(), request));
        }
        while is_online
            && let Some((_, request)) = self.requests.pop_front_if(|(at, _)| world.reached(*at))
        {
            self.serve(world, request);
        }
    }

    /// The broker takes or refuses each partition's batch as a whole.
    fn serve(&mut self, world: &mut World, request: Vec<Write>) {
        let mut batch_bytes = BTreeMap::<Partition, usize>::new();
        for write in &request {
            *batch_bytes.entry(write.partition).or_default() += write.message.encoded().len();
        }
        let reports_us = world.arrival_us() + RETRY_US * u64::from(world.loses_ack());
        world.time.wake_at(reports_us);
        let earlier_gaps = self.gaps.clone();
        for write in request {
            let topic = &world.kafka.topics[write.partition.topic];
            let outcome = if earlier_gaps.contains(&write.partition) {
                Err(Code::Fatal)
            } else if world.now_us() < topic.forbidden_until_us {
                Err(Code::TopicAuthorizationFailed)
            } else if batch_bytes[&write.partition] > topic.max_bytes {
                Err(Code::MessageSizeTooLarge)
            } else {
                let kafka = &mut world.kafka;
                kafka.append(
                    write.partition,
                    write.message,
                    write.clock_us,
                    self.transaction,
                )
            };
            if self.is_gapless && outcome.is_err() {
                self.gaps.insert(write.partition);
            }
            let ticket = write.ticket;
            self.reports
                .push_back((reports_us, Report { ticket, outcome }));
        }
    }
}
