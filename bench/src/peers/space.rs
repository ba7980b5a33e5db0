//! What pending records cost: heap, time to reopen, and disk.

use std::time::Duration;

use anyhow::{Result, ensure};
use tourbillon::{Batch, Scheduler};

use crate::frame::{Goal, HeapMeter, Row, Suite, Unit, format_count, median, per_second};
use crate::workload::{BATCH, PAYLOAD_BYTES, Workload};
use crate::{footprint, ours};

/// Small, so that the allowance for spare segments cannot hide a poor compaction.
const SEGMENT_BYTES: u64 = 8 << 20;
const SPARE_SEGMENTS: u64 = 4;

pub fn run(suite: &mut Suite) -> Result<()> {
    suite.case("memory", memory)?;
    suite.case("reopen", reopen)?;
    suite.case("disk", disk)
}

fn memory(suite: &mut Suite) -> Result<()> {
    for (shape, count, payload_bytes, keyed, goal_bytes) in [
        ("100 B", 2_000_000, PAYLOAD_BYTES, false, 48.0),
        ("1 KiB", 1_000_000, 1024, false, 48.0),
        (
            "100 B with a key",
            2_000_000,
            PAYLOAD_BYTES,
            true,
            48.0 + 32.0,
        ),
    ] {
        let workload = Workload::distant(suite.size(count, 20_000), payload_bytes);
        let bytes = heap_per_record(suite, &workload, keyed)?;
        let row = Row::new(
            format!("Heap per pending record, {shape}"),
            Unit::Bytes,
            bytes,
        );
        suite.add(row.goal(Goal::Reach(goal_bytes)));
    }
    Ok(())
}

/// The worst figure while the count doubles, since a table that has just grown is half empty.
fn heap_per_record(suite: &Suite, workload: &Workload, keyed: bool) -> Result<f64> {
    let dir = suite.scratch()?;
    let scheduler = Scheduler::builder()
        .durability(ours::BUFFERED)
        .open(dir.path())?;
    let meter = HeapMeter::start();
    let mut worst = 0_f64;
    for range in workload.batches() {
        let pending = range.end;
        if keyed {
            ours::schedule_keyed(&scheduler, workload, range)?;
        } else {
            ours::schedule(&scheduler, workload, range)?;
        }
        if pending >= workload.len() / 2 {
            worst = worst.max(meter.bytes() / pending as f64);
        }
    }
    Ok(worst)
}

fn reopen(suite: &mut Suite) -> Result<()> {
    let count = suite.size(10_000_000, 10_000);
    let dir = suite.scratch()?;
    let scheduler = Scheduler::open(dir.path())?;
    ours::fill(&scheduler, &Workload::distant(count, PAYLOAD_BYTES))?;
    drop(scheduler);
    let mut rates = Vec::new();
    for _ in 0..suite.rounds() {
        let mut reopened = None;
        rates.push(per_second(count, || {
            let pending = reopened.insert(Scheduler::open(dir.path())?).len();
            ensure!(pending == count, "{pending} of {count} records were there");
            Ok(())
        })?);
    }
    let path = format!("Reopen with {} pending", format_count(count as f64));
    suite.add(Row::new(path, Unit::PerSecond, median(rates)).goal(Goal::Reach(5e6)));
    Ok(())
}

/// Churns as fast as syncs allow, and reports the moment that came closest to the allowance.
fn disk(suite: &mut Suite) -> Result<()> {
    let dir = suite.scratch()?;
    let scheduler = Scheduler::builder()
        .segment_bytes(SEGMENT_BYTES)
        .open(dir.path())?;
    let workload = Workload::distant(suite.size(5_000_000, 50_000), PAYLOAD_BYTES);
    let mut batch = Batch::new();
    let (mut used, mut allowed) = (0.0, 1.0);
    for range in workload.batches() {
        for (index, (distant_us, payload)) in workload.records(range).enumerate() {
            batch.schedule(if index % 100 == 0 { distant_us } else { 0 }, payload);
        }
        scheduler.commit(&mut batch)?;
        for delivery in scheduler.recv_batch(BATCH, Duration::ZERO)? {
            delivery.ack()?;
        }
        let live_bytes = scheduler.queue().usage().live_bytes;
        let now_allowed = (2 * live_bytes + SPARE_SEGMENTS * SEGMENT_BYTES) as f64;
        let now_used = footprint::disk_bytes(dir.path())?;
        if now_used / now_allowed > used / allowed {
            (used, allowed) = (now_used, now_allowed);
        }
    }
    ensure!(
        scheduler.len() == workload.len() / 100,
        "the distant records are not what is left"
    );
    let path = "Disk under churn with 1% far-future records; the goal is twice the live bytes and 4 segments";
    suite.add(Row::new(path, Unit::Bytes, used).goal(Goal::Reach(allowed)));
    Ok(())
}
