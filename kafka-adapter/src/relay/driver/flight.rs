//! One round in the producer: hands its writes over and gathers their reports.

use std::collections::BTreeMap;

use rdkafka::error::RDKafkaErrorCode as Code;

use crate::client::{Report, Sender};
use crate::failure::Failure;
use crate::relay::machine::{Ending, Fault, Outcome, Round};

pub(super) struct Flight {
    round: Round,
    /// Added to the round's tickets, to tell them from those of other rounds.
    pub first_ticket: usize,
    pub next_ticket: usize,
    awaited: usize,
    failures: Vec<(usize, Code)>,
    state_ends: BTreeMap<i32, i64>,
}

impl Flight {
    pub fn new(round: Round, first_ticket: usize) -> Self {
        Self {
            round,
            first_ticket,
            next_ticket: first_ticket,
            awaited: 0,
            failures: Vec::new(),
            state_ends: BTreeMap::new(),
        }
    }

    /// With `all_or_none`, the first refusal ends it: the rest would only be aborted.
    pub fn produce(&mut self, sender: &Sender, all_or_none: bool) {
        self.round.for_each_write(|write| {
            if all_or_none && !self.failures.is_empty() {
                return;
            }
            let ticket = self.first_ticket + write.ticket;
            self.next_ticket = ticket + 1;
            let (topic, headers) = (write.topic, write.headers());
            match sender.send_parts(
                topic,
                write.partition,
                write.key,
                write.value,
                headers,
                ticket,
            ) {
                Ok(()) => self.awaited += 1,
                Err(code) => self.failures.push((write.ticket, code)),
            }
        });
    }

    pub fn note(&mut self, report: &Report) {
        let ticket = report.ticket - self.first_ticket;
        self.awaited -= 1;
        match (report.outcome, self.round.state_partition(ticket)) {
            (Err(code), _) => self.failures.push((ticket, code)),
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
        self.awaited == 0
    }

    pub fn has_failed(&self) -> bool {
        !self.failures.is_empty()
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
            faults: self.failures.into_iter().map(fault).collect(),
            state_ends: self.state_ends.into_iter().collect(),
        };
        (self.round, outcome)
    }

    /// Leaves out the writes that failed only because their transaction was doomed. If that is all
    /// of them, a topic could not be added to it, and every destination stays under suspicion.
    fn drop_bystanders(&mut self) {
        let is_bystander =
            |code| matches!(code, Code::PurgeQueue | Code::PurgeInflight | Code::State);
        let has_culprit = self.failures.iter().any(|&(_, code)| !is_bystander(code));
        self.failures.retain(|&(ticket, code)| match has_culprit {
            true => !is_bystander(code),
            false => self.round.state_partition(ticket).is_none(),
        });
    }
}
