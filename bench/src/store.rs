//! A durable delay queue, ours or a peer's, and the race between them.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::frame::{Row, Suite, Unit, interleave, per_second};
use crate::workload::Workload;

pub trait Store {
    /// Takes these records of `workload`, and returns once the disk has them.
    fn schedule(&mut self, workload: &Workload, range: Range<usize>) -> Result<()>;

    /// Shows `visit` the earliest records, a batch at most, whatever their deadline, and removes
    /// them. The removal need not wait for the disk.
    fn take(&mut self, visit: &mut dyn FnMut(u64, &[u8])) -> Result<()>;

    /// Returns once the disk has every removal.
    fn sync(&mut self) -> Result<()>;
}

/// A store's name, and how to make one in an empty directory.
pub type Rival = (&'static str, fn(&Path) -> Result<Box<dyn Store>>);

/// Fills and drains each rival. Gives the first one's rows for the two, against the others.
pub fn race(suite: &Suite, shape: &str, workload: &Workload, rivals: &[Rival]) -> Result<[Row; 2]> {
    let rates = interleave(suite.rounds(), rivals, |&rival| {
        fill_and_drain(suite, workload, rival)
    })?;
    Ok(
        [(0, "Durable schedule"), (1, "Drain and acknowledge")].map(|(step, name)| {
            let row = Row::new(format!("{name}, {shape}"), Unit::PerSecond, rates[0][step]);
            let peers = rivals.iter().zip(&rates).skip(1);
            peers.fold(row, |row, (rival, rates)| row.against(rival.0, rates[step]))
        }),
    )
}

/// The rates at which a new store takes `workload` and gives it back.
pub fn fill_and_drain(suite: &Suite, workload: &Workload, (_, open): Rival) -> Result<[f64; 2]> {
    let dir = suite.scratch()?;
    let mut store = open(dir.path())?;
    let filled = per_second(workload.len(), || {
        workload
            .batches()
            .try_for_each(|range| store.schedule(workload, range))
    })?;
    let records = workload.records(0..workload.len());
    let expected = records.fold(0, |sum, (deadline_us, payload)| {
        add(sum, deadline_us, payload)
    });
    let drained = per_second(workload.len(), || {
        drain(&mut *store, workload.len(), expected)
    })?;
    Ok([filled, drained])
}

fn drain(store: &mut dyn Store, count: usize, expected: u64) -> Result<()> {
    let (mut taken, mut sum, mut latest_us, mut in_order) = (0, 0, 0, true);
    while taken < count {
        let before = taken;
        store.take(&mut |deadline_us, payload| {
            in_order &= deadline_us >= latest_us;
            latest_us = deadline_us;
            sum = add(sum, deadline_us, payload);
            taken += 1;
        })?;
        ensure!(taken > before, "only {taken} of {count} records came back");
    }
    ensure!(in_order, "records came out of order");
    ensure!(sum == expected, "other records came back than went in");
    store.sync()
}

/// Reads both ends of the payload, so that a store that lends its bytes pays for fetching them.
fn add(sum: u64, deadline_us: u64, payload: &[u8]) -> u64 {
    let ends = [payload.first(), payload.last()].map(|end| end.copied().unwrap_or(0));
    sum.wrapping_add(deadline_us ^ u64::from(u16::from_le_bytes(ends)))
}
