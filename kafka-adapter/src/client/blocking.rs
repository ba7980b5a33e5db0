//! Writing records in order, in bounded memory, on the caller's thread.

use std::time::Duration;

use rdkafka::error::RDKafkaErrorCode as Code;
use tourbillon::Alarm;

use super::{Report, Sender, Settings};
use crate::{Message, Result};

/// A report cuts the wait short.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// A [`Sender`] that waits for room in librdkafka's queue, and stops at the first failure.
#[derive(Debug)]
pub struct BlockingSender {
    sender: Sender,
    reported: Alarm,
    reports: Vec<Report>,
    in_flight: usize,
    confirmed: u64,
    failure: Option<(usize, Code)>,
}

impl BlockingSender {
    /// Creates the producer. `settings` must leave `delivery.report.only.error` off.
    ///
    /// # Errors
    /// As [`Settings::create`].
    pub fn new(settings: &Settings) -> Result<Self> {
        let reported = Alarm::new();
        let bell = reported.clone();
        Ok(Self {
            sender: Sender::new(settings, move || bell.ring())?,
            reported,
            reports: Vec::new(),
            in_flight: 0,
            confirmed: 0,
            failure: None,
        })
    }

    /// Queues a copy of `message`. An error names it by `ticket`.
    ///
    /// # Errors
    /// Once a record has failed, it waits for the rest and fails as [`flush`](Self::flush) does.
    pub fn send(
        &mut self,
        topic: &str,
        partition: Option<i32>,
        message: &Message,
        ticket: usize,
    ) -> Result<(), (usize, Code)> {
        while self.failure.is_none() {
            match self.sender.send(topic, partition, message, ticket) {
                Ok(()) => {
                    self.in_flight += 1;
                    return Ok(());
                }
                Err(Code::QueueFull) if self.in_flight > 0 => self.collect_reports(LONGEST_WAIT),
                Err(code) => self.failure = Some((ticket, code)),
            }
        }
        self.flush()
    }

    /// Waits for the outcome of every record, which comes within the message timeout.
    ///
    /// # Errors
    /// The lowest ticket that failed, and why.
    pub fn flush(&mut self) -> Result<(), (usize, Code)> {
        while self.in_flight > 0 {
            self.collect_reports(LONGEST_WAIT);
        }
        self.failure.map_or(Ok(()), Err)
    }

    /// For librdkafka's other calls, such as those of transactions.
    pub fn sender(&self) -> &Sender {
        &self.sender
    }

    /// How many records Kafka has confirmed, by the reports collected so far.
    pub fn confirmed(&self) -> u64 {
        self.confirmed
    }

    /// Takes in the reports that have come, waiting up to `wait` for one. That frees their records'
    /// memory, which otherwise happens only when the queue is full.
    pub fn collect_reports(&mut self, wait: Duration) {
        self.reported.wait(wait);
        self.sender.take_reports(&mut self.reports);
        self.in_flight -= self.reports.len();
        for report in self.reports.drain(..) {
            match report.outcome {
                Ok(()) => self.confirmed += 1,
                Err(_)
                    if self
                        .failure
                        .is_some_and(|(lowest, _)| lowest <= report.ticket) => {}
                Err(code) => self.failure = Some((report.ticket, code)),
            }
        }
    }
}
