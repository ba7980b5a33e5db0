//! The log by itself, with no thread to prepare its segments.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use tourbillon::wal::{Batch, Directory, Log, Options};

use crate::frame::{Row, Suite, Unit, interleave, per_second};
use crate::workload::{BATCH, PAYLOAD_BYTES, Workload};

pub fn run(suite: &mut Suite) -> Result<()> {
    suite.case("log", |suite| {
        let workload = Workload::distant(suite.size(1_000_000, 5_000), PAYLOAD_BYTES);
        let rates = interleave(suite.rounds(), &[1, BATCH], |&batch| {
            append_and_replay(suite.scratch()?.path(), &workload, batch)
        })?;
        for (shape, [append, replay]) in ["single entries", "batches of 1,000"].iter().zip(rates) {
            suite.add(Row::new(
                format!("Log: append {shape}, unsynced"),
                Unit::PerSecond,
                append,
            ));
            suite.add(Row::new(
                format!("Log: replay {shape}"),
                Unit::PerSecond,
                replay,
            ));
        }
        Ok(())
    })
}

fn append_and_replay(dir: &Path, workload: &Workload, batch_size: usize) -> Result<[f64; 2]> {
    let log = open(dir, 0)?;
    let mut batch = Batch::new();
    let appended = per_second(workload.len(), || {
        for range in workload.batches_of(batch_size) {
            batch.clear();
            workload
                .records(range)
                .for_each(|(_, payload)| batch.push(&[payload]));
            log.append(&mut batch, 0)?;
        }
        Ok(())
    })?;
    log.close()?;
    drop(log);
    let replayed = per_second(workload.len(), || open(dir, workload.len()).map(drop))?;
    Ok([appended, replayed])
}

fn open(dir: &Path, expected: usize) -> Result<Log> {
    let mut entries = 0;
    let log = Log::open(
        Arc::new(Directory::create(dir)?),
        Options::default(),
        |_, _| {
            entries += 1;
            Ok(())
        },
    )?;
    ensure!(
        entries == expected,
        "{entries} of {expected} entries were there"
    );
    Ok(log)
}
