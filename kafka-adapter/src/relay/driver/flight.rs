//! One round in the producer: hands its writes over and gathers their reports.

use std::collections::BTreeMap;

use rdkafka::error::RDKafkaErrorCode as Code;

use super::convoy::Convoy;
use crate::client::{Report, Sender};
use crate::failure::Failure;
use crate::relay::machine::{Ending, Fault, Outcome, Round};

pub(super) struct Flight {
    round: Round,
    /// Added to the round's tickets, to tell them from those of other rounds.
    pub first_ticket: usize,
    pub next_ticket: usize,
    tally: Tally,
    state_ends: BTreeMap<i32, i64>,
}

#[derive(Default)]
struct Tally {
    awaited: usize,
    failures: Vec<(usize, Code)>,
}

impl Tally {
    fn count(&mut self, ticket: usize, sent: Result<(), Code>) {
        match sent {
            Ok(()) => self.awaited += 1,
            Err(code) => self.failures.push((ticket, code)),
        }
    }
}

impl Flight {
    pub fn new(round: Round, first_ticket: usize) -> Self {
        Self {
            round,
            first_ticket,
            next_ticket: first_ticket,
            tally: Tally::default(),
            state_ends: BTreeMap::new(),
        }
    }

    /// With `all_or_none`, the first refusal ends it: the rest would only be aborted.
    pub fn produce(&mut self, sender: &Sender, all_or_none: bool) {
        let (first_ticket, tally) = (self.first_ticket, &mut self.tally);
        let mut convoy = Convoy::default();
        let send = |convoy: &mut Convoy, tally: &mut Tally| {
            convoy.send(sender, |ticket, sent| {
                tally.count(ticket - first_ticket, sent);
            });
        };
        self.round.for_each_write(|write| {
            let has_headers = write.headers().next().is_some();
            if has_headers || !convoy.has_room_for(&write) {
                send(&mut convoy, tally);
            }
            if all_or_none && !tally.failures.is_empty() {
                return;
            }
            let ticket = first_ticket + write.ticket;
            self.next_ticket = ticket + 1;
            if has_headers {
                let (topic, key, value) = (write.topic, write.key, write.value);
                let sent =
                    sender.send_parts(topic, write.partition, key, value, write.headers(), ticket);
                tally.count(write.ticket, sent);
            } else {
                convoy.push(&write, ticket);
            }
        });
        send(&mut convoy, tally);
    }

    pub fn note(&mut self, report: &Report) {
        let ticket = report.ticket - self.first_ticket;
        self.tally.awaited -= 1;
        match (report.outcome, self.round.state_partition(ticket)) {
            (Err(code), _) => self.tally.failures.push((ticket, code)),
            // A write that was retried may come back with no offset.
            (Ok(()), Some(partition)) if report.offset >= 0 => {
                self.state_ends.insert(partition, report.offset + 1);
            }
            (Ok(()), _) => {}
        }
    }

    pub fn round(&self) -> &Round {
        &self.round
    }

    pub fn has_landed(&self) -> bool {
        self.tally.awaited == 0
    }

    pub fn has_failed(&self) -> bool {
        !self.tally.failures.is_empty()
    }

    pub fn end(mut self, ending: Ending) -> (Round, Outcome) {
        if ending != Ending::Committed {
            self.drop_bystanders();
        }
        let fault = |(ticket, code): (usize, Code)| Fault {
            ticket,
            failure: Failure::of(code),
            reason: code.to_string(),
        };
        let outcome = Outcome {
            ending,
            faults: self.tally.failures.into_iter().map(fault).collect(),
            state_ends: self.state_ends.into_iter().collect(),
        };
        (self.round, outcome)
    }

    /// Leaves out the writes that failed only because their transaction was doomed. If that is all
    /// of them, a topic could not be added to it, and every destination stays under suspicion.
    fn drop_bystanders(&mut self) {
        let is_bystander =
            |code| matches!(code, Code::PurgeQueue | Code::PurgeInflight | Code::State);
        let has_culprit = self
            .tally
            .failures
            .iter()
            .any(|&(_, code)| !is_bystander(code));
        self.tally
            .failures
            .retain(|&(ticket, code)| match has_culprit {
                true => !is_bystander(code),
                false => self.round.state_partition(ticket).is_none(),
            });
    }
}
