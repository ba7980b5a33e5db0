//! Writes the machine's rounds: each as a transaction, or several at once without.

use std::collections::{BTreeMap, VecDeque};

use tourbillon_kafka::Message;
use tourbillon_kafka::machines::Failure;
use tourbillon_kafka::machines::relay::{Ending, Fault, Outcome, Round, TRANSACTION_TIMEOUT};
use tourbillon_kafka::rdkafka::error::RDKafkaErrorCode as Code;

use super::input;
use crate::world::client::Sender;
use crate::world::kafka::{Credentials, Partition, TransactionId};
use crate::world::{Host, World, micros};

/// The relay's `message.timeout.ms`. It stands for the timeouts of the other steps too.
const TIMEOUT_US: u64 = micros(TRANSACTION_TIMEOUT) * 4 / 5;

pub struct Writer {
    /// `None` without transactions.
    transactional_id: Option<u64>,
    /// Whether the producer is new, and has yet to abort what its predecessor left open.
    is_fresh: bool,
    sender: Sender,
    flights: VecDeque<Flight>,
    fatal_errors: u32,
}

struct Flight {
    round: Round,
    fence: Option<Credentials>,
    stage: Stage,
    /// When the stage's request or answer arrives.
    at_us: u64,
    awaited: usize,
    faults: Vec<Fault>,
    state_ends: BTreeMap<i32, i64>,
}

#[derive(Clone, Copy)]
enum Stage {
    Beginning,
    Begun(TransactionId),
    Writing,
    Ending(TransactionId),
    Ended(Ending),
}

impl Writer {
    pub fn new(transactional_id: Option<u64>, host: &Host) -> Self {
        Self {
            transactional_id,
            is_fresh: true,
            sender: Sender::default(),
            flights: VecDeque::new(),
            fatal_errors: host.fatal_errors,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.flights.is_empty()
    }

    pub fn write(
        &mut self,
        round: Round,
        fence: Option<Credentials>,
        world: &mut World,
        host: &Host,
    ) {
        let mut flight = Flight {
            round,
            fence,
            stage: Stage::Beginning,
            at_us: world.arrival_us(),
            awaited: 0,
            faults: Vec::new(),
            state_ends: BTreeMap::new(),
        };
        if self.transactional_id.is_none() {
            flight.stage = flight.produce(&mut self.sender, world, host);
        }
        world.time.wake_at(world.now_us());
        self.flights.push_back(flight);
    }

    /// The next round that has ended.
    pub fn poll(&mut self, world: &mut World, host: &Host) -> Option<(Round, Outcome)> {
        let is_online = world.is_online(host);
        if is_online && std::mem::take(&mut self.is_fresh) {
            self.transactional_id.inspect(|&id| world.kafka.fence(id));
        }
        let is_broken =
            std::mem::replace(&mut self.fatal_errors, host.fatal_errors) != host.fatal_errors;
        let at_us = self.flights.front()?.at_us;
        let gives_up = is_broken || (!is_online && world.reached(at_us + TIMEOUT_US));
        if gives_up {
            self.sender.time_out();
        }
        while let Some(report) = self.sender.poll(world, is_online) {
            let flight = self.flights.iter_mut().find(|flight| flight.awaited > 0);
            flight
                .expect("reports come in order")
                .note(report.ticket, report.outcome);
        }
        while let Some(stage) = self.next_stage(world, host, gives_up) {
            self.flights[0].stage = stage;
            self.flights[0].at_us = world.arrival_us();
        }
        self.sender.step(world, is_online);
        let Flight {
            stage: Stage::Ended(ending),
            at_us,
            ..
        } = self.flights[0]
        else {
            return None;
        };
        let is_heard = self.transactional_id.is_none() || world.reached(at_us);
        let Flight {
            round,
            faults,
            state_ends,
            ..
        } = self.flights.pop_front_if(|_| is_heard)?;
        let state_ends = state_ends.into_iter().collect();
        Some((
            round,
            Outcome {
                ending,
                faults,
                state_ends,
            },
        ))
    }

    fn next_stage(&mut self, world: &mut World, host: &Host, gives_up: bool) -> Option<Stage> {
        let flight = &mut self.flights[0];
        let has_arrived = world.is_online(host) && world.reached(flight.at_us);
        Some(match flight.stage {
            Stage::Writing if flight.awaited > 0 => return None,
            Stage::Writing => self
                .sender
                .transaction
                .map_or(Stage::Ended(Ending::Committed), Stage::Ending),
            Stage::Ended(_) => return None,
            stage if gives_up => {
                self.is_fresh = true;
                let was_committing = matches!(stage, Stage::Ending(_)) && flight.faults.is_empty();
                Stage::Ended(if was_committing {
                    Ending::Unknown
                } else {
                    Ending::Aborted
                })
            }
            _ if !has_arrived => return None,
            Stage::Beginning => {
                let offsets = flight
                    .round
                    .offsets
                    .iter()
                    .map(|&(index, at)| (input(index), at));
                let (owner, now_us) = (self.transactional_id?, world.now_us());
                let begun = world
                    .kafka
                    .begin(owner, flight.fence, offsets.collect(), now_us);
                begun.map_or(Stage::Ended(Ending::Aborted), Stage::Begun)
            }
            Stage::Begun(transaction) => {
                self.sender.transaction = Some(transaction);
                flight.produce(&mut self.sender, world, host)
            }
            Stage::Ending(transaction) if !flight.faults.is_empty() => {
                world.kafka.end(transaction, false);
                Stage::Ended(Ending::Aborted)
            }
            Stage::Ending(transaction) => {
                // The request may be lost, or its answer, or the transaction may have timed out.
                let is_confirmed =
                    !world.loses_ack() && world.kafka.end(transaction, true) && !world.loses_ack();
                self.is_fresh |= !is_confirmed;
                Stage::Ended(if is_confirmed {
                    Ending::Committed
                } else {
                    Ending::Unknown
                })
            }
        })
    }
}

impl Flight {
    fn produce(&mut self, sender: &mut Sender, world: &mut World, host: &Host) -> Stage {
        self.round.for_each_write(|write| {
            let Some(topic) = world.kafka.find(write.topic) else {
                return self.faults.push(fault(write.ticket, Code::UnknownTopic));
            };
            let index =
                (write.partition).unwrap_or_else(|| world.random.i32(0..world.settings.partitions));
            let message = Message::from_parts(write.key, write.value, write.headers());
            sender.send(
                write.ticket,
                Partition { topic, index },
                message,
                world.clock_us(host),
            );
            self.awaited += 1;
        });
        Stage::Writing
    }

    fn note(&mut self, ticket: usize, outcome: Result<i64, Code>) {
        self.awaited -= 1;
        match outcome {
            Ok(offset) => self
                .state_ends
                .extend(self.round.state_partition(ticket).zip(Some(offset + 1))),
            Err(code) => self.faults.push(fault(ticket, code)),
        }
    }
}

fn fault(ticket: usize, code: Code) -> Fault {
    Fault {
        ticket,
        failure: Failure::of(code),
        reason: code.to_string(),
    }
}
