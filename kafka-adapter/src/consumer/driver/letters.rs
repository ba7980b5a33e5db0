use std::collections::HashMap;

use rdkafka::error::RDKafkaErrorCode;

use crate::client::{Sender, Settings};
use crate::consumer::machine::{StoreError, Ticket};
use crate::consumer::shared::Shared;
use crate::failure::Failure;
use crate::{Message, Result};

/// The producer of dead letters.
pub(super) struct Letters {
    sender: Sender,
    in_flight: HashMap<usize, Ticket>,
    sent: usize,
}

impl Letters {
    pub fn new(settings: &Settings, shared: &Shared) -> Result<Self> {
        let alarm = shared.driver_alarm.clone();
        Ok(Self {
            sender: Sender::new(settings, move || alarm.ring())?,
            in_flight: HashMap::new(),
            sent: 0,
        })
    }

    pub fn send(&mut self, ticket: Ticket, topic: &str, message: &Message, shared: &Shared) {
        self.sent = self.sent.wrapping_add(1);
        match self.sender.send(topic, None, message, self.sent) {
            Ok(()) => drop(self.in_flight.insert(self.sent, ticket)),
            refused => answer(ticket, refused, shared),
        }
    }

    pub fn collect_reports(&mut self, shared: &Shared) {
        let mut reports = Vec::new();
        self.sender.take_reports(&mut reports);
        for report in reports {
            if let Some(ticket) = self.in_flight.remove(&report.ticket) {
                answer(ticket, report.outcome, shared);
            }
        }
    }
}

fn answer(ticket: Ticket, outcome: Result<(), RDKafkaErrorCode>, shared: &Shared) {
    let result = outcome.map_err(|code| StoreError {
        cause: code.to_string(),
        record_refused: Failure::of(code) == Failure::Record,
    });
    shared.with(|machine, now| machine.handle_stored(ticket, result, now));
}
