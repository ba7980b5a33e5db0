//! The scheduler under steady churn, to see that nothing it holds keeps growing.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{process, thread};

use anyhow::{Result, ensure};
use fastrand::Rng;
use indicatif::ProgressBar;
use tourbillon::{Batch, Error, Scheduler};

use crate::clock::{now_us, sleep_until};
use crate::footprint;
use crate::frame::{Goal, Row, Suite, Unit};
use crate::workload::{HOUR_US, Payloads, SECOND_US, key};

const TICK_US: u64 = 10_000;
/// Each tick has this many each of plain records, replacements, reschedules and cancels.
const PER_TICK: usize = 100;
/// Keyed records are never due, so these many stay and compaction has to keep moving them.
const KEYS: usize = 50_000;
const SEGMENT_BYTES: u64 = 8 << 20;
const SAMPLE_EVERY: Duration = Duration::from_millis(50);
/// Each thing that is watched, and how its peak may compare with its earlier one.
const WATCHED: [(&str, Unit, f64); 4] = [
    ("memory", Unit::Bytes, 0.9),
    ("disk", Unit::Bytes, 0.8),
    ("threads", Unit::Count, 1.0),
    ("open files", Unit::Count, 0.8),
];

#[derive(Debug, clap::Args)]
pub struct Settings {
    /// How long to go on [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    length: Option<Duration>,
}

pub fn run(suite: &mut Suite, settings: &Settings) -> Result<()> {
    suite.case("scheduler", |suite| {
        let length = settings
            .length
            .unwrap_or(Duration::from_secs(suite.size(1_800, 2)));
        ensure!(
            length >= Duration::from_secs(1),
            "--length must be at least 1s"
        );
        let dir = suite.scratch()?;
        let scheduler = Scheduler::builder()
            .segment_bytes(SEGMENT_BYTES)
            .open(dir.path())?;
        let peaks = thread::scope(|scope| {
            let workers = [write, consume].map(|work| {
                let scheduler = &scheduler;
                scope.spawn(move || work(scheduler).inspect_err(|_| drop(scheduler.close())))
            });
            let failed = || workers.iter().any(|worker| worker.is_finished());
            let peaks = watch(process::id(), dir.path(), length, failed);
            let closed = scheduler.close();
            for worker in workers {
                match worker.join().expect("a worker panicked") {
                    Ok(()) | Err(Error::Closed) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            closed?;
            peaks
        })?;
        let flags = flags("--length", length);
        add_rows(suite, "Scheduler", &flags, length, peaks);
        Ok(())
    })
}

/// `flag` with a length, as one word for a shell.
pub fn flags(flag: &str, length: Duration) -> String {
    let length = humantime::format_duration(length).to_string();
    format!("{flag} {}", length.replace(' ', ""))
}

/// Holds the last third of what [`watch`] saw against the middle third.
pub fn add_rows(
    suite: &mut Suite,
    subject: &str,
    flags: &str,
    length: Duration,
    peaks: [[f64; 4]; 3],
) {
    let [_, middle, last] = peaks;
    let length = humantime::format_duration(length);
    for (index, (name, unit, times)) in WATCHED.into_iter().enumerate() {
        let path = format!("{subject} soak of {length}: peak {name} in the last third");
        let row = Row::new(path, unit, last[index]).against("middle third", middle[index]);
        suite.add(row.goal(Goal::Times(times)).measured_with(flags));
    }
}

/// The peaks of what is [`WATCHED`], in each third of `length`. The first third is for warming up.
pub fn watch(
    pid: u32,
    dir: &Path,
    length: Duration,
    failed: impl Fn() -> bool,
) -> Result<[[f64; 4]; 3]> {
    let mut peaks = [[0_f64; 4]; 3];
    let start = Instant::now();
    let bar = ProgressBar::new(length.as_secs());
    while !failed() {
        let third = 3.0 * start.elapsed().div_duration_f64(length);
        let Some(peaks) = peaks.get_mut(third as usize) else {
            break;
        };
        let sample = [
            footprint::memory_bytes(pid)?,
            footprint::disk_bytes(dir)?,
            footprint::threads(pid)?,
            footprint::open_files(pid)?,
        ];
        for (peak, figure) in peaks.iter_mut().zip(sample) {
            *peak = peak.max(figure);
        }
        bar.set_position(start.elapsed().as_secs());
        thread::sleep(SAMPLE_EVERY);
    }
    bar.finish_and_clear();
    Ok(peaks)
}

/// Changes records in every way there is, until the scheduler is closed.
fn write(scheduler: &Scheduler) -> Result<(), Error> {
    let (mut random, payloads, mut batch) = (Rng::with_seed(4), Payloads::new(500), Batch::new());
    for planned_us in (now_us()..).step_by(TICK_US as usize) {
        sleep_until(planned_us);
        for index in 0..PER_TICK {
            let payload = &payloads.get(index)[..random.usize(..=500)];
            let distant_us = planned_us + random.u64(HOUR_US..720 * HOUR_US);
            batch.schedule(planned_us + random.u64(..SECOND_US), payload);
            batch.schedule(distant_us, payload);
            batch.schedule(distant_us, payload);
            batch.schedule_keyed(key(random.usize(..KEYS)), distant_us, payload);
        }
        let ids: Vec<_> = scheduler.commit(&mut batch)?.ids().collect();
        // These go out with the next tick's records.
        for &[_, moved, cancelled, _] in ids.as_chunks().0 {
            batch.reschedule(moved, planned_us + random.u64(..SECOND_US));
            batch.cancel(cancelled);
        }
    }
    Ok(())
}

/// Acknowledges most deliveries, retries some and drops some, until the scheduler is closed.
fn consume(scheduler: &Scheduler) -> Result<(), Error> {
    let mut random = Rng::with_seed(5);
    loop {
        let delivery = scheduler.recv()?;
        match random.u8(..100) {
            0 => drop(delivery),
            1..10 => delivery.retry_after(Duration::from_millis(100))?,
            _ => delivery.ack()?,
        }
    }
}
