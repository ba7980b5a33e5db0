//! Durable scheduling against the disk's own limit.

use std::thread;

use anyhow::Result;
use tourbillon::Scheduler;

use crate::frame::{Goal, Row, Suite, Unit, interleave, per_second};
use crate::workload::Workload;
use crate::{bare, ours};

/// Our rate with a sync every `batch` records, which should be 80% of a bare loop's.
pub fn against_bare(suite: &Suite, path: &str, workload: &Workload, batch: usize) -> Result<Row> {
    let payload_bytes = workload.payloads.get(0).len();
    let rates = interleave(suite.rounds(), &[false, true], |&is_bare| {
        Ok([if is_bare {
            bare::synced_writes(
                suite.scratch()?.path(),
                workload.len(),
                batch,
                payload_bytes,
            )?
        } else {
            rate(suite, workload, batch, 1)?
        }])
    })?;
    let row = Row::new(path, Unit::PerSecond, rates[0][0]);
    Ok(row
        .against("pwrite + fdatasync", rates[1][0])
        .goal(Goal::Times(0.8)))
}

/// Our rate with 16 threads that each sync every `batch` records, against one thread's.
pub fn against_one_thread(
    suite: &Suite,
    path: &str,
    workload: &Workload,
    batch: usize,
) -> Result<Row> {
    let rates = interleave(suite.rounds(), &[16, 1], |&threads| {
        Ok([rate(suite, workload, batch, threads)?])
    })?;
    Ok(Row::new(path, Unit::PerSecond, rates[0][0]).against("one thread", rates[1][0]))
}

fn rate(suite: &Suite, workload: &Workload, batch: usize, threads: usize) -> Result<f64> {
    let dir = suite.scratch()?;
    let scheduler = Scheduler::open(dir.path())?;
    per_second(workload.len(), || {
        on_threads(threads, |thread| {
            let mut share = workload.batches_of(batch).skip(thread).step_by(threads);
            share.try_for_each(|range| ours::schedule(&scheduler, workload, range).map(drop))
        })
    })
}

/// Runs `work` on `threads` threads at once, giving each its number.
pub fn on_threads(threads: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let work = &work;
    thread::scope(|scope| {
        let spawn = |thread| scope.spawn(move || work(thread));
        let workers: Vec<_> = (0..threads).map(spawn).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().expect("a worker panicked"))
    })
}
