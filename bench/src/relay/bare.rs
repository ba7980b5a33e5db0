//! What the same broker and client allow with no daemon in between.

use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use rdkafka::consumer::Consumer as _;
use rdkafka::producer::Producer as _;
use rdkafka::{Offset, TopicPartitionList};
use tourbillon::Alarm;

use super::reader::Reader;
use super::{PARTITIONS, SECOND_US};
use crate::clock::{now_us, until};
use crate::cluster::{Cluster, TIMEOUT, Topic};
use crate::frame::Lags;
use crate::writer::Writer;

/// Enough to open every connection and to let the broker compile its path.
pub const WARM_UP_RECORDS: u64 = 500;

/// The time from send to read.
pub fn hop_lags(cluster: &Cluster, rate: u64, count: u64) -> Result<Lags> {
    let topic = cluster.topic("hop", PARTITIONS)?;
    let mut writer = Writer::new(&Writer::settings(cluster, 0), &topic, None)?;
    let mut reader = Reader::new(&topic)?;
    let mut measure = |rate, count| reader.collect_while(count, || writer.pace(rate, count, || 0));
    measure(1_000, WARM_UP_RECORDS)?;
    Ok(measure(rate, count)?.lags)
}

/// Records a second from producer to consumer.
pub fn hop_rate(cluster: &Cluster, count: u64) -> Result<f64> {
    let topic = cluster.topic("hop", PARTITIONS)?;
    let mut writer = Writer::new(&Writer::settings(cluster, 5), &topic, None)?;
    let mut reader = Reader::new(&topic)?;
    let mut measure = |count| {
        let start_us = now_us();
        let arrivals = reader.collect_while(count, || writer.flood(count, || start_us))?;
        Ok(arrivals.rate_since(start_us))
    };
    measure(count / 10)?;
    measure(count)
}

/// The time from when a record is due until it is read, if a loop writes all that is due in one
/// transaction with an offset.
pub fn transaction_lags(cluster: &Cluster, rate: u64, count: u64) -> Result<Lags> {
    let topic = cluster.topic("transactions", PARTITIONS)?;
    let settings = Writer::settings(cluster, 0)
        .set("transactional.id", &*topic)
        .set("retry.backoff.ms", 1);
    let mut writer = Writer::new(&settings, &topic, None)?;
    writer.sender().producer().init_transactions(TIMEOUT)?;
    let mut reader = Reader::new(&topic)?;
    let group = topic
        .reader()?
        .group_metadata()
        .context("the reader has no group")?;
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(&topic, 0, Offset::Offset(0))?;

    let mut measure = |rate: u64, count| {
        reader.collect_while(count, || {
            let (start_us, clock) = (now_us(), Alarm::new());
            let mut due = (0..count)
                .map(|index| start_us + index * SECOND_US / rate)
                .peekable();
            while let Some(&next_us) = due.peek() {
                clock.wait(until(next_us));
                writer.sender().producer().begin_transaction()?;
                let begun_us = now_us().max(next_us);
                while let Some(due_us) = due.next_if(|&due_us| due_us <= begun_us) {
                    writer.send(None, due_us)?;
                }
                let producer = writer.sender().producer();
                producer.send_offsets_to_transaction(&offsets, &group, TIMEOUT)?;
                // Left to the commit, the flush would wait in slices of 100 ms.
                writer.flush()?;
                writer.sender().producer().commit_transaction(TIMEOUT)?;
            }
            Ok(())
        })
    };
    measure(1_000, WARM_UP_RECORDS)?;
    Ok(measure(rate, count)?.lags)
}

/// The seconds that a new consumer takes to read the first `count` records of `topic`.
pub fn read_seconds(topic: &Topic, count: u64) -> Result<f64> {
    let start = Instant::now();
    let consumer = topic.reader()?;
    let mut read = 0;
    while read < count {
        match consumer.poll(TIMEOUT).transpose()? {
            Some(_) => read += 1,
            None => ensure!(start.elapsed() < TIMEOUT * 4, "read only {read} of {count}"),
        }
    }
    Ok(start.elapsed().as_secs_f64())
}
