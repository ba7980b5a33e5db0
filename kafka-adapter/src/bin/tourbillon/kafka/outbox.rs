//! Writes records in order, in bounded memory, and accounts for each of them.

use std::time::Duration;

use anyhow::{Result, anyhow};
use rdkafka::error::RDKafkaErrorCode as Code;
use tourbillon::Alarm;
use tourbillon_kafka::Message;
use tourbillon_kafka::client::{Report, Sender};

use super::Cluster;
use crate::terminal::count;

/// The largest record that the relay takes. The broker's own limit is usually lower.
pub const MAX_RECORD_BYTES: usize = 17 << 20;
const MAX_QUEUED_KIB: usize = 32 << 10;

pub struct Outbox {
    sender: Sender,
    reported: Alarm,
    reports: Vec<Report>,
    /// The number of the latest record, and what such numbers count.
    handed_over: usize,
    unit: &'static str,
    in_flight: usize,
    confirmed: u64,
    /// The earliest record that failed, counted from 1.
    failure: Option<(usize, Code)>,
}

impl Outbox {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let settings = (cluster.settings.clone())
            .require(
                "enable.idempotence",
                true,
                "a retry could duplicate a record",
            )?
            .require(
                "delivery.report.only.error",
                false,
                "confirmations are counted",
            )?
            .set("message.timeout.ms", cluster.timeout.as_millis())
            .default("message.max.bytes", MAX_RECORD_BYTES)
            .default("queue.buffering.max.kbytes", MAX_QUEUED_KIB);
        let reported = Alarm::new();
        let bell = reported.clone();
        Ok(Self {
            sender: Sender::new(&settings, move || bell.ring())?,
            reported,
            reports: Vec::new(),
            handed_over: 0,
            unit: "record",
            in_flight: 0,
            confirmed: 0,
            failure: None,
        })
    }

    /// Has an error name the next record by this line of a file.
    pub fn at_line(&mut self, number: u64) {
        (self.unit, self.handed_over) = ("line", number as usize - 1);
    }

    /// Queues a record. Once one has failed, waits for the rest and gives the error of [`Self::flush`].
    pub fn send(&mut self, topic: &str, partition: Option<i32>, message: &Message) -> Result<()> {
        self.handed_over += 1;
        while self.failure.is_none() {
            match self
                .sender
                .send(topic, partition, message, self.handed_over)
            {
                Ok(()) => {
                    self.in_flight += 1;
                    return Ok(());
                }
                Err(Code::QueueFull) if self.in_flight > 0 => self.await_reports(),
                Err(code) => self.failure = Some((self.handed_over, code)),
            }
        }
        self.flush().map(drop)
    }

    /// Waits for the outcome of every record, and returns how many Kafka has confirmed in all.
    pub fn flush(&mut self) -> Result<u64> {
        // Each record gets a report within the message timeout.
        while self.in_flight > 0 {
            self.await_reports();
        }
        let Some((number, code)) = self.failure else {
            return Ok(self.confirmed);
        };
        let cause = match code {
            Code::MessageTimedOut => "Kafka did not answer in time, and may yet have it".into(),
            Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => {
                "this user lacks the Write permission on the topic".into()
            }
            Code::MessageSizeTooLarge => "it exceeds the topic's max.message.bytes".into(),
            _ => code.to_string(),
        };
        let confirmed = count(self.confirmed, "record");
        Err(anyhow!(
            "{} {number} failed: {cause}; Kafka confirmed {confirmed}",
            self.unit
        ))
    }

    fn await_reports(&mut self) {
        self.reported.wait(Duration::from_millis(100));
        self.sender.take_reports(&mut self.reports);
        for Report {
            ticket, outcome, ..
        } in self.reports.drain(..)
        {
            self.in_flight -= 1;
            match outcome {
                Ok(()) => self.confirmed += 1,
                Err(code) if self.failure.is_none_or(|(earliest, _)| ticket < earliest) => {
                    self.failure = Some((ticket, code));
                }
                Err(_) => {}
            }
        }
    }
}
