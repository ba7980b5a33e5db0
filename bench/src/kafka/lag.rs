//! Extra lag of a delayed topic. One consumer for each max-wait reads the same live topic.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use tourbillon_kafka::Route;

use super::pausing::{self, Resume};
use super::{consume, extra_lag_ns, member, wait_to_own, writer};
use crate::cluster::{Cluster, Topic};
use crate::frame::{Goal, Lags, Plot, Row, Suite, Unit};

const MAX_WAITS: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_secs(1),
    Duration::from_secs(5),
];

const RIVAL: &str = "pause and resume";
const TUNED_RIVAL: &str = "the same, tuned";

#[derive(Clone, Copy)]
pub struct Load {
    pub delay: Duration,
    /// How many records are measured. Writing goes on until the last of them is due.
    pub count: u64,
    rate: u64,
}

type Reader = Box<dyn FnOnce() -> Result<Lags> + Send>;

pub fn run(suite: &mut Suite, cluster: &Cluster) -> Result<()> {
    for (rate, seconds) in [(10, 30), (10_000, 5)] {
        suite.case(&format!("lag/{rate}"), |suite| {
            let load = Load {
                delay: Duration::from_secs(suite.size(10, 1)),
                count: rate * suite.size(seconds, 1),
                rate,
            };
            // At the high rate the rival refetches enough to disturb its neighbours.
            let lags = if rate < 1000 {
                measure(cluster, load, &[ours, rival, tuned_rival])?
            } else {
                [
                    measure(cluster, load, &[ours])?,
                    measure(cluster, load, &[rival])?,
                    measure(cluster, load, &[tuned_rival])?,
                ]
                .concat()
            };
            report(suite, rate, &lags);
            Ok(())
        })?;
    }
    Ok(())
}

type Contender = fn(&Cluster, &Topic, Duration, Load) -> Result<Reader>;

fn measure(cluster: &Cluster, load: Load, contenders: &[Contender]) -> Result<Vec<Lags>> {
    let topic = cluster.topic("lag", 1)?;
    let mut readers = Vec::new();
    for contender in contenders {
        for max_wait in MAX_WAITS {
            readers.push(contender(cluster, &topic, max_wait, load)?);
        }
    }
    let mut writer = writer(cluster, &topic, 5)?;
    thread::scope(|scope| {
        let readers: Vec<_> = readers.into_iter().map(|read| scope.spawn(read)).collect();
        writer.pace(
            load.rate,
            load.count + load.rate * load.delay.as_secs(),
            || 0,
        )?;
        let lags = readers
            .into_iter()
            .map(|reader| reader.join().expect("a reader panicked"));
        lags.collect()
    })
}

fn ours(cluster: &Cluster, topic: &Topic, max_wait: Duration, load: Load) -> Result<Reader> {
    let route = Route::new(&**topic).delay(load.delay);
    let consumer = member(cluster).route(route).max_wait(max_wait).build()?;
    wait_to_own(&consumer, 1)?;
    Ok(Box::new(move || {
        let mut samples = Vec::with_capacity(2 * load.count as usize);
        consume(&consumer, load.count, |record| {
            samples.push(extra_lag_ns(record.timestamp(), load.delay));
        })?;
        let mut lags = Lags::new();
        for sample in samples {
            lags.record_ns(sample?);
        }
        Ok(lags)
    }))
}

fn rival(_: &Cluster, topic: &Topic, max_wait: Duration, load: Load) -> Result<Reader> {
    let consumer = topic.reader()?;
    Ok(Box::new(move || {
        pausing::measure(&consumer, Resume::Plainly, max_wait, load)
    }))
}

fn tuned_rival(_: &Cluster, topic: &Topic, max_wait: Duration, load: Load) -> Result<Reader> {
    let consumer = topic.impatient_reader(50)?;
    Ok(Box::new(move || {
        pausing::measure(&consumer, Resume::WithSeek, max_wait, load)
    }))
}

/// `lags` has each max-wait of ours, then of the rival, then of the tuned rival.
fn report(suite: &mut Suite, rate: u64, lags: &[Lags]) {
    let [ours, theirs, tuned] = [0, 1, 2].map(|nth| &lags[nth * MAX_WAITS.len()..]);
    let at = |lags: &Lags, quantile| lags.at_ns(quantile) as f64;
    for (index, max_wait) in MAX_WAITS.iter().enumerate() {
        let (ours, theirs, tuned) = (&ours[index], &theirs[index], &tuned[index]);
        let row = |figure: &str, quantile| {
            let path = format!("10 s delayed topic, {rate}/s, max-wait {max_wait:?}: {figure}");
            Row::new(path, Unit::Nanoseconds, at(ours, quantile))
        };
        suite.add(row("extra lag p50", 0.5).against(RIVAL, at(theirs, 0.5)));
        suite.add(row("extra lag p99", 0.99).goal(Goal::Reach(1e6)));
        let raced = row("p99 beside a plain consumer", 0.99).against(RIVAL, at(theirs, 0.99));
        let raced = raced.beside(TUNED_RIVAL, at(tuned, 0.99));
        suite.add(raced.goal(Goal::Times(1000.0)));
    }
    let curve = |lags: &[Lags]| {
        let points = MAX_WAITS.iter().zip(lags);
        points
            .map(|(wait, lags)| (wait.as_nanos() as f64, at(lags, 0.99)))
            .collect()
    };
    suite.plot(Plot::against_max_wait(
        format!("Extra lag p99 of a 10 s delayed topic at {rate} records a second"),
        [
            ("Tourbillon", curve(ours)),
            (RIVAL, curve(theirs)),
            (TUNED_RIVAL, curve(tuned)),
        ],
    ));
}
