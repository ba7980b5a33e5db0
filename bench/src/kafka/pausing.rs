//! The usual way to delay a topic: on a record that is not due, pause its partition and seek back
//! to it, then resume at the first poll after it falls due.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context as _, Result, ensure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset};
use tourbillon_kafka::client::Context;

use super::lag::Load;
use super::{PATIENCE, extra_lag_ns};
use crate::cluster::TIMEOUT;
use crate::frame::Lags;

/// How a paused partition is started again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resume {
    /// librdkafka's fetcher may then idle for up to a second.
    Plainly,
    /// A seek wakes the fetcher.
    WithSeek,
}

/// `consumer` has one partition, numbered 0.
pub fn measure(
    consumer: &BaseConsumer<Context>,
    resume: Resume,
    max_wait: Duration,
    load: Load,
) -> Result<Lags> {
    let partition = consumer.assignment()?;
    let (mut lags, mut paused) = (Lags::new(), None);
    let mut last_polled = Instant::now();
    while lags.count() < load.count {
        let is_due = |(due, ..): &mut (_, String, _)| *due <= SystemTime::now();
        if let Some((_, topic, offset)) = paused.take_if(is_due) {
            consumer.resume(&partition)?;
            if resume == Resume::WithSeek {
                consumer.seek(&topic, 0, offset, TIMEOUT)?;
            }
        }
        let Some(record) = consumer.poll(max_wait).transpose()? else {
            ensure!(last_polled.elapsed() < PATIENCE, "records stopped coming");
            continue;
        };
        last_polled = Instant::now();
        let timestamp_ms = record
            .timestamp()
            .to_millis()
            .context("a record has no timestamp")?;
        let timestamp = UNIX_EPOCH + Duration::from_millis(timestamp_ms as u64);
        if timestamp + load.delay <= SystemTime::now() {
            lags.record_ns(extra_lag_ns(Some(timestamp), load.delay)?);
        } else {
            consumer.pause(&partition)?;
            let offset = Offset::Offset(record.offset());
            consumer.seek(record.topic(), record.partition(), offset, TIMEOUT)?;
            paused = Some((timestamp + load.delay, record.topic().to_owned(), offset));
        }
    }
    Ok(lags)
}
