//! A plain producer of numbered 100-byte records.

use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use tourbillon::Alarm;
use tourbillon_kafka::client::{BlockingSender, Sender, Settings};
use tourbillon_kafka::{Header, Message, wire};

use crate::clock::{now_us, until};
use crate::cluster::Cluster;
use crate::workload::SECOND_US;

const VALUE_BYTES: usize = 100;

/// What a record's value says about it.
pub struct Stamp {
    pub number: u64,
    pub due_us: u64,
}

impl Stamp {
    /// The rest is random, so that compression helps nobody.
    fn encode(&self) -> [u8; VALUE_BYTES] {
        let mut value = [0; VALUE_BYTES];
        value[..8].copy_from_slice(&self.number.to_le_bytes());
        value[8..16].copy_from_slice(&self.due_us.to_le_bytes());
        fastrand::fill(&mut value[16..]);
        value
    }

    pub fn decode(value: &[u8]) -> Option<Self> {
        let (number, rest) = value.split_first_chunk()?;
        (value.len() == VALUE_BYTES).then_some(Self {
            number: u64::from_le_bytes(*number),
            due_us: u64::from_le_bytes(*rest.first_chunk()?),
        })
    }
}

pub struct Writer {
    sender: BlockingSender,
    /// Whether each record gets a key and an id of its own.
    pub with_ids: bool,
    topic: String,
    /// Where the daemon is to deliver. With none, records carry no headers.
    destination: Option<String>,
    sent: u64,
}

impl Writer {
    /// As durable as the relay's own writes.
    pub fn settings(cluster: &Cluster, linger_ms: u32) -> Settings {
        (cluster.settings.clone())
            .set("enable.idempotence", true)
            .set("linger.ms", linger_ms)
    }

    pub fn new(settings: &Settings, topic: &str, destination: Option<&str>) -> Result<Self> {
        Ok(Self {
            sender: BlockingSender::new(settings)?,
            with_ids: false,
            topic: topic.to_owned(),
            destination: destination.map(str::to_owned),
            sent: 0,
        })
    }

    pub fn send(&mut self, partition: Option<i32>, due_us: u64) -> Result<()> {
        let message = self.message(due_us)?;
        if self
            .sender
            .send(&self.topic, partition, &message, 0)
            .is_err()
        {
            return self.flush();
        }
        self.sent += 1;
        if self.sent.is_multiple_of(4096) {
            self.sender.collect_reports(Duration::ZERO);
        }
        Ok(())
    }

    /// Sends `count` records as fast as the broker takes them.
    pub fn flood(&mut self, count: u64, mut due_us: impl FnMut() -> u64) -> Result<()> {
        (0..count).try_for_each(|_| self.send(None, due_us()))?;
        self.flush()
    }

    /// Sends `count` records at `rate` a second, each due `delay_us` after it is sent.
    pub fn pace(&mut self, rate: u64, count: u64, mut delay_us: impl FnMut() -> u64) -> Result<()> {
        let (start_us, clock) = (now_us(), Alarm::new());
        for index in 0..count {
            let turn_us = start_us + index * SECOND_US / rate;
            if turn_us > now_us() {
                // Above this pace, a wake-up for each record would cost more than the record.
                clock.wait(until(turn_us).max(Duration::from_micros(500)));
            }
            self.send(None, now_us() + delay_us())?;
        }
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        let flushed = self.sender.flush();
        flushed.map_err(|(_, code)| anyhow!("a write to {} failed: {code}", self.topic))
    }

    pub fn sender(&self) -> &Sender {
        self.sender.sender()
    }

    fn message(&self, due_us: u64) -> Result<Message> {
        let number = self.sent;
        let value = Stamp { number, due_us }.encode();
        let Some(destination) = &self.destination else {
            return Ok(Message::new(value));
        };
        let when = Timestamp::from_microsecond(due_us as i64)?.to_string();
        let id = self.with_ids.then(|| format!("order-{number:010}"));
        let headers = [
            (wire::TIMEBRIDGE_WHEN, Some(&when)),
            (wire::TIMEBRIDGE_WHERE, Some(destination)),
            (wire::ID, id.as_ref()),
        ];
        let headers = headers.into_iter().filter_map(|(name, value)| {
            Some(Header {
                name: name.as_bytes(),
                value: Some(value?.as_bytes()),
            })
        });
        let key = id.as_ref().map(String::as_bytes);
        Ok(Message::from_parts(key, Some(&value), headers))
    }
}
