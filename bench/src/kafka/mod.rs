//! The consumer on a real broker, beside plain rdkafka consumers.

mod lag;
mod neighbour;
mod pausing;
mod shares;
mod throughput;

use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use tourbillon_kafka::consumer::{Builder, Record};
use tourbillon_kafka::{Connection, Consumer};

use crate::cluster::{Cluster, ClusterArgs, TIMEOUT, Topic, wait_until};
use crate::frame::Suite;
use crate::relay::writer::Writer;

/// Longer than any case waits for its next record.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn run(suite: &mut Suite, args: &ClusterArgs) -> Result<()> {
    let cluster = args.connect()?;
    lag::run(suite, &cluster)?;
    suite.case("throughput", |suite| throughput::run(suite, &cluster))?;
    suite.case("neighbour", |suite| neighbour::run(suite, &cluster))?;
    suite.case("shares", |suite| shares::run(suite, &cluster))
}

/// The only member of a new group, with default settings.
fn member(cluster: &Cluster) -> Builder {
    let group = format!("bench-{:08x}", fastrand::u32(..));
    Consumer::builder(&Connection::new(&cluster.brokers), group)
}

fn wait_to_own(consumer: &Consumer, partitions: usize) -> Result<()> {
    let handle = consumer.handle();
    wait_until("the group to form", TIMEOUT, || {
        Ok(handle.stats().partitions == partitions)
    })
}

fn writer(cluster: &Cluster, topic: &str, linger_ms: u32) -> Result<Writer> {
    Writer::new(&Writer::settings(cluster, linger_ms), topic, None)
}

/// A topic that holds `records`, spread evenly.
fn backlog<'a>(
    cluster: &'a Cluster,
    name: &str,
    partitions: i32,
    records: u64,
) -> Result<Topic<'a>> {
    let topic = cluster.topic(name, partitions)?;
    let mut writer = writer(cluster, &topic, 50)?;
    for number in 0..records {
        writer.send(Some((number % partitions as u64) as i32), 0)?;
    }
    writer.flush()?;
    Ok(topic)
}

/// Polls until `handler` has seen at least `count` records.
fn consume(consumer: &Consumer, count: u64, mut handler: impl FnMut(&Record)) -> Result<()> {
    let mut seen = 0;
    while seen < count {
        let batch = consumer.poll(PATIENCE)?.context("records stopped coming")?;
        batch.each(|record| {
            handler(record);
            seen += 1;
            Ok(())
        });
    }
    Ok(())
}

/// How long after its timestamp plus `delay` a record is in hand. Being early is an error.
fn extra_lag_ns(timestamp: Option<SystemTime>, delay: Duration) -> Result<u64> {
    let due = timestamp.context("a record has no timestamp")? + delay;
    Ok(due.elapsed().context("a record came early")?.as_nanos() as u64)
}
