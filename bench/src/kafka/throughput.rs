//! A backlog that is already due, timed from its first record to its last.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use futures::executor::block_on;
use rdkafka::Message;
use tourbillon_kafka::Route;
use tourbillon_kafka::consumer::Record;

use super::{PATIENCE, backlog, consume, member};
use crate::cluster::{Cluster, Topic};
use crate::frame::{Goal, Row, Suite, Unit, interleave};
use crate::relay::writer::Stamp;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Bare,
    Poll,
    Threads,
    Async,
}

/// The same work for all: read each record's number, and check their sum at the end.
#[derive(Default)]
struct Tally {
    count: AtomicU64,
    sum: AtomicU64,
    first: OnceLock<Instant>,
    last: OnceLock<Instant>,
}

pub fn run(suite: &mut Suite, cluster: &Cluster) -> Result<()> {
    let count = suite.size(3_000_000, 50_000);
    let topic = backlog(cluster, "backlog", 6, count)?;
    let forms = [Form::Bare, Form::Poll, Form::Threads, Form::Async];
    let rates = interleave(suite.rounds(), &forms, |&form| {
        let tally = Arc::new(Tally::default());
        match form {
            Form::Bare => bare(&topic, count, &tally)?,
            _ => ours(cluster, &topic, form, count, &tally)?,
        }
        Ok([tally.rate(count)?])
    })?;
    for (name, [rate]) in ["poll loop", "`run`", "`run_async`"]
        .iter()
        .zip(&rates[1..])
    {
        let row = Row::new(
            format!("Consume a due backlog: {name}"),
            Unit::PerSecond,
            *rate,
        );
        suite.add(
            row.against("bare BaseConsumer", rates[0][0])
                .goal(Goal::Times(0.8)),
        );
    }
    Ok(())
}

fn bare(topic: &Topic, count: u64, tally: &Tally) -> Result<()> {
    let consumer = topic.reader()?;
    loop {
        let record = consumer
            .poll(PATIENCE)
            .context("records stopped coming")??;
        if tally.add(record.payload(), count) {
            return Ok(());
        }
    }
}

fn ours(cluster: &Cluster, topic: &str, form: Form, count: u64, tally: &Arc<Tally>) -> Result<()> {
    let route = Route::new(topic).delay(Duration::from_millis(1));
    let consumer = member(cluster).route(route).build()?;
    let (tally, handle) = (Arc::clone(tally), consumer.handle());
    let handler = move |record: &Record| {
        if tally.add(record.value(), count) {
            handle.shut_down();
        }
    };
    match form {
        Form::Threads => consumer.run(move |record| {
            handler(record);
            Ok(())
        })?,
        Form::Async => block_on(consumer.run_async(|record| {
            handler(&record);
            async { Ok(()) }
        }))?,
        Form::Poll | Form::Bare => consume(&consumer, count, handler)?,
    }
    Ok(())
}

impl Tally {
    /// True for the last of `count` records.
    fn add(&self, value: Option<&[u8]>, count: u64) -> bool {
        self.first.get_or_init(Instant::now);
        let number = value
            .and_then(Stamp::decode)
            .map_or(0, |stamp| stamp.number);
        self.sum.fetch_add(number, Relaxed);
        self.count.fetch_add(1, Relaxed) + 1 == count && self.last.set(Instant::now()).is_ok()
    }

    fn rate(&self, count: u64) -> Result<f64> {
        ensure!(
            self.sum.load(Relaxed) == count * (count - 1) / 2,
            "records were lost or repeated"
        );
        let (first, last) = self
            .first
            .get()
            .zip(self.last.get())
            .context("the backlog was not read")?;
        Ok(count as f64 / (*last - *first).as_secs_f64())
    }
}
