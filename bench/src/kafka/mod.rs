//! The consumer and the producer on a real broker, beside plain rdkafka clients.

mod lag;
mod neighbour;
mod pausing;
mod producing;
mod shape;
mod shares;
mod throughput;

use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use tourbillon_kafka::consumer::{Builder, Record};
use tourbillon_kafka::{Connection, Consumer};

use crate::cluster::{Cluster, ClusterArgs, TIMEOUT, wait_until};
use crate::frame::Suite;
use crate::writer::Writer;
use shape::Shape;

/// Longer than any case waits for its next record.
const PATIENCE: Duration = Duration::from_secs(60);

/// The case's name, the row's name and the topic. The first is the plain one.
const SHAPES: [(&str, &str, Shape); 5] = [
    ("plain", "100 B", Shape::new(6, 100, 2_000_000)),
    (
        "wide/partitions",
        "200 partitions",
        Shape::new(200, 100, 1_000_000),
    ),
    ("wide/0b", "0 B", Shape::new(6, 0, 1_000_000)),
    ("wide/4kib", "4 KiB", Shape::new(6, 4 << 10, 60_000)),
    ("wide/1mib", "1 MiB", Shape::new(6, 1 << 20, 240)),
];

pub fn run(suite: &mut Suite, args: &ClusterArgs) -> Result<()> {
    let cluster = args.connect()?;
    lag::run(suite, &cluster)?;
    for (case, name, mut shape) in SHAPES {
        shape.records /= suite.size(1, 20);
        suite.case(&format!("{case}/consume"), |suite| {
            throughput::run(suite, &cluster, name, shape)
        })?;
        // Writing is the slower direction.
        shape.records /= 2;
        suite.case(&format!("{case}/produce"), |suite| {
            producing::run(suite, &cluster, name, shape)
        })?;
    }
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
