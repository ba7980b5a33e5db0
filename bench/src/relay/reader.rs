//! A plain consumer that times arrivals and lets no early or repeated record pass.

use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use rdkafka::Message as _;
use rdkafka::consumer::BaseConsumer;
use tourbillon_kafka::client::Context;

use super::SECOND_US;
use crate::clock::{now_ns, now_us};
use crate::cluster::Topic;
use crate::frame::Lags;
use crate::writer::Stamp;

const LONGEST_SILENCE_US: u64 = 90 * SECOND_US;

pub struct Reader {
    consumer: BaseConsumer<Context>,
    /// One bit for each record's number.
    seen: Vec<u64>,
}

pub struct Arrivals {
    /// From each record's due time until it was read.
    pub lags: Lags,
    pub last_us: u64,
}

impl Arrivals {
    pub fn rate_since(&self, start_us: u64) -> f64 {
        (self.lags.count() * SECOND_US) as f64 / (self.last_us - start_us) as f64
    }
}

impl Reader {
    pub fn new(topic: &Topic) -> Result<Self> {
        Ok(Self {
            consumer: topic.reader()?,
            seen: Vec::new(),
        })
    }

    /// Reads the next `count` records.
    pub fn collect(&mut self, count: u64) -> Result<Arrivals> {
        let (mut lags, mut last_us) = (Lags::new(), now_us());
        while lags.count() < count {
            let Some(record) = self.consumer.poll(Duration::from_millis(100)) else {
                let is_alive = now_us() < last_us + LONGEST_SILENCE_US;
                ensure!(is_alive, "only {} of {count} records arrived", lags.count());
                continue;
            };
            let read_ns = now_ns();
            let stamp = record?.payload().and_then(Stamp::decode);
            let Stamp { number, due_us } = stamp.context("a record's value was changed")?;
            let lag_ns = read_ns.checked_sub(due_us * 1000);
            lags.record_ns(lag_ns.with_context(|| format!("record {number} came early"))?);
            last_us = read_ns / 1000;

            let (word, bit) = ((number / 64) as usize, 1 << (number % 64));
            self.seen.resize(self.seen.len().max(word + 1), 0);
            ensure!(self.seen[word] & bit == 0, "record {number} came twice");
            self.seen[word] |= bit;
        }
        Ok(Arrivals { lags, last_us })
    }

    /// Reads `count` records while `write` runs on another thread.
    pub fn collect_while(
        &mut self,
        count: u64,
        write: impl FnOnce() -> Result<()> + Send,
    ) -> Result<Arrivals> {
        thread::scope(|scope| {
            let writing = scope.spawn(write);
            let arrivals = self.collect(count);
            writing.join().expect("the writer panicked").and(arrivals)
        })
    }
}
