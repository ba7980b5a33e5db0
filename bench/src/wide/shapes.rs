//! Scheduling and draining under unusual sizes, delays and counts.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::frame::{Goal, Row, Suite, Unit, format_count, interleave, median, per_second};
use crate::ours::{self, Paused};
use crate::store::{self, Rival};
use crate::synced;
use crate::workload::{BATCH, Delays, HOUR_US, PAYLOAD_BYTES, Workload};

/// Us and, if it is built, the durable peer that schedules fastest. The others drain faster.
const RIVALS: &[Rival] = &[
    ours::RIVAL,
    #[cfg(feature = "peers")]
    crate::peers::durable::fjall::RIVAL,
];
const NEXT_HOUR_US: Range<u64> = HOUR_US..2 * HOUR_US;

pub fn run(suite: &mut Suite) -> Result<()> {
    payloads(suite)?;
    delays(suite)?;
    suite.case("shape/threads", threads)?;
    suite.case("shape/cancelled", cancelled)?;
    suite.case("shape/few", few)?;
    scale(suite)
}

fn race(suite: &mut Suite, shape: &str, workload: &Workload) -> Result<()> {
    for row in store::race(suite, shape, workload, RIVALS)? {
        suite.add(row);
    }
    Ok(())
}

fn payloads(suite: &mut Suite) -> Result<()> {
    for (case, shape, bytes, count) in [
        ("payload/0b", "0 B", 0, 500_000),
        ("payload/4kib", "4 KiB", 4 << 10, 64_000),
        ("payload/1mib", "1 MiB", 1 << 20, 256),
    ] {
        suite.case(case, |suite| {
            let workload = Workload::distant(suite.size(count, count / 100), bytes);
            race(suite, shape, &workload)?;
            let batch = workload.payloads.per_batch();
            let path = format!(
                "Durable schedule, {shape}, synced per {}",
                format_count(batch as f64)
            );
            suite.add(synced::against_bare(suite, &path, &workload, batch)?);
            Ok(())
        })?;
    }
    Ok(())
}

fn delays(suite: &mut Suite) -> Result<()> {
    let count = suite.size(500_000, 5_000);
    for (case, shape, delays, span_us) in [
        (
            "delay/instant",
            "all due in one microsecond",
            Delays::Fixed,
            NEXT_HOUR_US,
        ),
        (
            "delay/descending",
            "descending deadlines",
            Delays::Descending,
            NEXT_HOUR_US,
        ),
        (
            "delay/heavy-tailed",
            "delays from 1 ms to 30 days",
            Delays::HeavyTailed,
            1_000..720 * HOUR_US,
        ),
    ] {
        suite.case(case, |suite| {
            race(
                suite,
                shape,
                &Workload::new(delays.of(count, span_us), PAYLOAD_BYTES),
            )
        })?;
    }
    suite.case("delay/fixed", |suite| {
        // Records that arrive 10 µs apart, each with the same delay.
        let delays_us = (0..count as u64).map(|index| HOUR_US + 10 * index);
        race(
            suite,
            "one fixed delay",
            &Workload::new(delays_us, PAYLOAD_BYTES),
        )
    })
}

fn threads(suite: &mut Suite) -> Result<()> {
    let workload = Workload::distant(suite.size(1_000_000, 16_000), PAYLOAD_BYTES);
    let path = "Durable schedule, synced per 1k, 16 threads";
    suite.add(synced::against_one_thread(suite, path, &workload, BATCH)?);
    Ok(())
}

/// Timeouts, of which nearly all are called off, against records that are all delivered.
fn cancelled(suite: &mut Suite) -> Result<()> {
    let workload = Workload::distant(suite.size(1_000_000, 5_000), PAYLOAD_BYTES);
    let rates = interleave(suite.rounds(), &[99, 0], |&percent| {
        let dir = suite.scratch()?;
        let mut paused = Paused::open(dir.path(), ours::BUFFERED)?;
        let rate = per_second(workload.len(), || {
            let mut ids = ours::fill(&paused.scheduler, &workload)?;
            fastrand::Rng::with_seed(3).shuffle(&mut ids);
            let (cancelled, kept) = ids.split_at(ids.len() / 100 * percent);
            cancelled
                .chunks(BATCH)
                .try_for_each(|ids| ours::cancel(&paused.scheduler, ids))?;
            paused.make_all_due();
            kept.iter().try_for_each(|_| take_one(&paused))
        })?;
        Ok([rate])
    })?;
    let row = Row::new(
        "Buffered: schedule and settle, 99% cancelled",
        Unit::PerSecond,
        rates[0][0],
    );
    suite.add(row.against("none cancelled", rates[1][0]));
    Ok(())
}

/// One record in and one out, with ten between them.
fn few(suite: &mut Suite) -> Result<()> {
    const PENDING: u32 = 10;
    const STEP: Duration = Duration::from_millis(1);
    let count = suite.size(500_000, 2_000);
    let cycle = || {
        let dir = suite.scratch()?;
        let paused = Paused::open(dir.path(), ours::BUFFERED)?;
        per_second(count, || {
            for index in 0..count {
                paused
                    .scheduler
                    .schedule_after(PENDING * STEP, [0x5a; PAYLOAD_BYTES])?;
                paused.clock.advance(STEP);
                if index >= PENDING as usize {
                    take_one(&paused)?;
                }
            }
            Ok(())
        })
    };
    let rate = median(
        (0..suite.rounds())
            .map(|_| cycle())
            .collect::<Result<Vec<_>>>()?,
    );
    suite.add(Row::new(
        "Buffered: schedule, receive and acknowledge, 10 pending",
        Unit::PerSecond,
        rate,
    ));
    Ok(())
}

fn take_one(paused: &Paused) -> Result<()> {
    Ok(paused
        .scheduler
        .try_recv()?
        .context("a due record did not come")?
        .ack()?)
}

/// Payloads are small here, so that the page cache holds 50M records on a modest machine.
fn scale(suite: &mut Suite) -> Result<()> {
    let base = suite.size(1_000_000, 1_000);
    for millions in [10, 50] {
        suite.case(&format!("scale/{millions}m"), |suite| {
            let workloads = [millions * base, base].map(|count| Workload::distant(count, 16));
            let rates = interleave(suite.rounds(), &workloads, |workload| {
                store::fill_and_drain(suite, workload, ours::RIVAL)
            })?;
            let [many, few] = workloads.map(|workload| format_count(workload.len() as f64));
            for (step, name) in ["schedule", "drain"].into_iter().enumerate() {
                let [ours, base] = [0, 1].map(|size| 1e9 / rates[size][step]);
                let row = Row::new(
                    format!("Cost per record to {name} {many}, 16 B"),
                    Unit::Nanoseconds,
                    ours,
                );
                suite.add(
                    row.against(format!("with {few}"), base)
                        .goal(Goal::Times(0.8)),
                );
            }
            Ok(())
        })?;
    }
    Ok(())
}
