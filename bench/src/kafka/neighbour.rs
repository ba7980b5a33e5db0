//! Latency of an undelayed topic, alone and beside a delayed one with a large backlog.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use tourbillon_kafka::{Consumer, Route};

use super::shape::Shape;
use super::{consume, member, wait_to_own, writer};
use crate::clock::now_us;
use crate::cluster::{Cluster, TIMEOUT, wait_until};
use crate::frame::{Goal, Lags, Row, Suite, Unit, interleave};
use crate::writer::Stamp;

const RATE: u64 = 1000;
const WAITING_PARTITIONS: i32 = 6;

pub fn run(suite: &mut Suite, cluster: &Cluster) -> Result<()> {
    let records = suite.size(1_000_000, 20_000);
    let waiting = Shape::new(WAITING_PARTITIONS, 100, records).full_topic(cluster)?;
    let count = suite.size(3 * RATE, RATE / 4);
    let figures = interleave(suite.rounds(), &[false, true], |&has_neighbour| {
        let topic = cluster.topic("prompt", 1)?;
        let (mut builder, mut partitions) = (member(cluster).route(Route::new(&*topic)), 1);
        if has_neighbour {
            builder = builder.route(Route::new(&*waiting).delay(Duration::from_secs(3600)));
            partitions += WAITING_PARTITIONS as usize;
        }
        let consumer = builder.build()?;
        wait_to_own(&consumer, partitions)?;
        // A quick run's backlog fits in the look-ahead.
        let paused = suite.size(partitions - 1, 0);
        wait_until("the look-ahead to fill", TIMEOUT, || {
            Ok(consumer.handle().stats().paused >= paused)
        })?;
        let lags = measure(cluster, &consumer, &topic, count)?;
        let held_bytes = consumer.handle().stats().look_ahead_bytes;
        Ok([lags.at_ns(0.5), lags.at_ns(0.99), held_bytes as u64].map(|figure| figure as f64))
    })?;
    let (alone, beside) = (figures[0], figures[1]);
    let row = |name, index: usize| {
        let path = format!("Undelayed topic beside 1M waiting: latency {name}");
        Row::new(path, Unit::Nanoseconds, beside[index]).against("alone", alone[index])
    };
    suite.add(row("p50", 0));
    suite.add(row("p99", 1).goal(Goal::Times(1.0 / 1.1)));
    suite.add(Row::new(
        "Look-ahead held with 1M waiting",
        Unit::Bytes,
        beside[2],
    ));
    Ok(())
}

/// From the send to the handler. Some records before them warm up the connections.
fn measure(cluster: &Cluster, consumer: &Consumer, topic: &str, count: u64) -> Result<Lags> {
    let (mut writer, warm_up) = (writer(cluster, topic, 0)?, count / 4);
    thread::scope(|scope| {
        let writing = scope.spawn(move || writer.pace(RATE, warm_up + count, || 0));
        let mut lags = Lags::new();
        consume(consumer, warm_up + count, |record| {
            if let Some(sent) = record.value().and_then(Stamp::decode)
                && sent.number >= warm_up
            {
                lags.record_us(now_us().saturating_sub(sent.due_us));
            }
        })?;
        writing.join().expect("the writer panicked")?;
        Ok(lags)
    })
}
