//! Extra lag while the log is busy, and at each max-wait.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};
use tourbillon::Scheduler;

use crate::bare::{HeapTimer, Waiting};
use crate::clock::{now_us, sleep_until};
use crate::flow::{self, Flow};
use crate::frame::{Goal, Plot, Row, Suite, Unit, format_count, format_ns};
use crate::workload::{SECOND_US, Workload};
use crate::{footprint, ours};

/// Garbage comes as one synced batch of this many records of 4 KiB, which are then cancelled.
const GARBAGE_RECORDS: usize = 64;
const GARBAGE_BYTES_PER_SECOND: u64 = 50 << 20;

pub fn run(suite: &mut Suite) -> Result<()> {
    suite.case("lag/busy", busy)?;
    suite.case("lag/max-wait", max_wait)
}

/// The bare loop has the same garbage written, synced and compacted beside it.
fn busy(suite: &mut Suite) -> Result<()> {
    let backlog = Workload::distant(suite.size(10_000_000, 10_000), 16);
    let garbage = Workload::distant(GARBAGE_RECORDS, 4 << 10);
    let dir = suite.scratch()?;
    let scheduler = Scheduler::open(dir.path())?;
    ours::fill(&scheduler, &backlog)?;
    litter_until_compacting(&scheduler, dir.path(), &garbage)?;

    let before = files(dir.path())?;
    let bare = HeapTimer::new(&[], Waiting::Precise);
    let race = beside_litter(&scheduler, &garbage, || {
        Flow::standard(suite).race(
            suite,
            &[(ours::NAME, &scheduler), ("bare timed wait", &bare)],
        )
    })?;
    let compacted = before.difference(&files(dir.path())?).count();
    ensure!(
        compacted >= suite.size(1, 0),
        "no segment was compacted during the race"
    );

    let load = format!("{} pending, compacting", format_count(backlog.len() as f64));
    let row = |percentile: &str, ours_ns, bare_ns| {
        let path = format!("Extra lag, {percentile}, 100k/s, {load}");
        Row::new(path, Unit::Nanoseconds, ours_ns).against(race[1].name, bare_ns)
    };
    suite.add(row("p50", race[0].p50_ns, race[1].p50_ns));
    suite.add(row("p99", race[0].p99_ns, race[1].p99_ns));
    suite.add(row("p99.9", race[0].p999_ns, race[1].p999_ns).goal(Goal::Times(1.0 / 3.0)));
    suite.add(Row::new(
        "Segments compacted meanwhile",
        Unit::Count,
        compacted as f64,
    ));
    suite.plot(flow::plot(
        format!("Extra lag at 100k records/s, {load}"),
        race,
    ));
    Ok(())
}

/// Compaction waits for enough dead bytes, and then has the whole backlog to move.
fn litter_until_compacting(scheduler: &Scheduler, dir: &Path, garbage: &Workload) -> Result<()> {
    let first = files(dir)?;
    while files(dir)?.is_superset(&first) {
        ensure!(footprint::disk_bytes(dir)? < 4e9, "compaction never began");
        litter(scheduler, garbage)?;
    }
    Ok(())
}

fn files(dir: &Path) -> Result<BTreeSet<OsString>> {
    fs::read_dir(dir)?
        .map(|file| Ok(file?.file_name()))
        .collect()
}

fn litter(scheduler: &Scheduler, garbage: &Workload) -> Result<()> {
    ours::cancel(
        scheduler,
        &ours::schedule(scheduler, garbage, 0..garbage.len())?,
    )
}

/// Does `work` while another thread litters the log at a steady rate.
fn beside_litter<T>(
    scheduler: &Scheduler,
    garbage: &Workload,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let batch_bytes = (garbage.len() * garbage.payloads.get(0).len()) as u64;
    let every_us = batch_bytes * SECOND_US / GARBAGE_BYTES_PER_SECOND;
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        let litterer = scope.spawn(|| {
            let plan_us = (now_us()..).step_by(every_us as usize);
            plan_us
                .take_while(|_| !done.load(Relaxed))
                .try_for_each(|planned_us| {
                    sleep_until(planned_us);
                    litter(scheduler, garbage)
                })
        });
        let outcome = work();
        done.store(true, Relaxed);
        litterer.join().expect("the litterer panicked").and(outcome)
    })
}

/// A sparse flow, so that the receiver really waits. The poller sleeps max-wait when it is idle.
fn max_wait(suite: &mut Suite) -> Result<()> {
    let flow = Flow {
        per_second: 1_000,
        length_ms: suite.size(2_000, 50),
    };
    let names = [
        "Tourbillon, p50",
        "Tourbillon, p99",
        "poller, p50",
        "poller, p99",
    ];
    let mut curves = names.map(|name| (name, Vec::new()));
    for max_wait in [1, 10, 100, 1_000].map(Duration::from_millis) {
        let dir = suite.scratch()?;
        let scheduler = Scheduler::builder().max_wait(max_wait).open(dir.path())?;
        let poller = HeapTimer::new(&[], Waiting::Polling(max_wait));
        let both = [flow.through(&scheduler)?, flow.through(&poller)?];
        let lags_ns = both.map(|lags| [0.5, 0.99].map(|quantile| lags.at_ns(quantile) as f64));
        let max_wait_ns = max_wait.as_nanos() as f64;
        for ((_, points), &lag_ns) in curves.iter_mut().zip(lags_ns.as_flattened()) {
            points.push((max_wait_ns, lag_ns));
        }
        let path = format!("Extra lag, p50, 1k/s, max-wait {}", format_ns(max_wait_ns));
        suite
            .add(Row::new(path, Unit::Nanoseconds, lags_ns[0][0]).against("poller", lags_ns[1][0]));
    }
    suite.plot(Plot::against_max_wait("Extra lag against max-wait", curves));
    Ok(())
}
