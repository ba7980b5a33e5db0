//! A backlog that is already due, timed from its first record to its last.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use futures::executor::block_on;
use rdkafka::Message;
use tourbillon_kafka::Route;
use tourbillon_kafka::consumer::Record;

use super::shape::Shape;
use super::{PATIENCE, consume, member};
use crate::cluster::{Cluster, Topic};
use crate::frame::{Goal, Row, Suite, Unit, interleave};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Bare,
    Poll,
    Threads,
    Async,
}

/// The same work for all: check each record's offset and size.
struct Tally {
    shape: Shape,
    partitions: Vec<Progress>,
    unfinished: AtomicUsize,
    misfits: AtomicU64,
    first: OnceLock<Instant>,
    last: OnceLock<Instant>,
}

/// On a cache line of its own, since handlers of different partitions run side by side.
#[repr(align(128))]
struct Progress {
    next: AtomicU64,
    end: u64,
}

pub fn run(suite: &mut Suite, cluster: &Cluster, name: &str, shape: Shape) -> Result<()> {
    let topic = shape.full_topic(cluster)?;
    let forms = [Form::Bare, Form::Poll, Form::Threads, Form::Async];
    let rates = interleave(suite.rounds(), &forms, |&form| {
        let tally = Arc::new(Tally::new(shape));
        match form {
            Form::Bare => bare(&topic, &tally)?,
            _ => ours(cluster, &topic, form, &tally)?,
        }
        Ok([tally.rate()?])
    })?;
    for (form, [rate]) in ["poll loop", "`run`", "`run_async`"]
        .iter()
        .zip(&rates[1..])
    {
        let row = Row::new(
            format!("Consume a due backlog, {name}: {form}"),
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

fn bare(topic: &Topic, tally: &Tally) -> Result<()> {
    let consumer = topic.reader()?;
    loop {
        let record = consumer
            .poll(PATIENCE)
            .context("records stopped coming")??;
        if tally.add(record.partition(), record.offset(), record.payload()) {
            return Ok(());
        }
    }
}

fn ours(cluster: &Cluster, topic: &str, form: Form, tally: &Arc<Tally>) -> Result<()> {
    let route = Route::new(topic).delay(Duration::from_millis(1));
    let consumer = member(cluster).route(route).build()?;
    let (records, tally, handle) = (tally.shape.records, Arc::clone(tally), consumer.handle());
    let handler = move |record: &Record| {
        if tally.add(record.partition(), record.offset(), record.value()) {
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
        Form::Poll | Form::Bare => consume(&consumer, records, handler)?,
    }
    Ok(())
}

impl Tally {
    fn new(shape: Shape) -> Self {
        let progress = |partition| Progress {
            next: AtomicU64::new(0),
            end: shape.records_in(partition),
        };
        Self {
            shape,
            partitions: (0..shape.partitions).map(progress).collect(),
            unfinished: AtomicUsize::new(shape.partitions as usize),
            misfits: AtomicU64::new(0),
            first: OnceLock::new(),
            last: OnceLock::new(),
        }
    }

    /// True for the last record of all.
    fn add(&self, partition: i32, offset: i64, value: Option<&[u8]>) -> bool {
        self.first.get_or_init(Instant::now);
        let (Progress { next, end }, offset) =
            (&self.partitions[partition as usize], offset as u64);
        if offset != next.load(Relaxed) || value.map(<[u8]>::len) != Some(self.shape.value_bytes) {
            self.misfits.fetch_add(1, Relaxed);
        }
        next.store(offset + 1, Relaxed);
        offset + 1 == *end
            && self.unfinished.fetch_sub(1, Relaxed) == 1
            && self.last.set(Instant::now()).is_ok()
    }

    fn rate(&self) -> Result<f64> {
        ensure!(
            self.misfits.load(Relaxed) == 0,
            "records were lost, repeated or cut"
        );
        let (first, last) =
            (self.first.get().zip(self.last.get())).context("the backlog was not read")?;
        Ok(self.shape.records as f64 / (*last - *first).as_secs_f64())
    }
}
