//! Extra lag against the sleeping peers, when spinning, and what waiting costs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::time::{ClockId, clock_gettime};
use tourbillon::{Scheduler, Wait};

use super::delay_queue::TokioTimer;
use crate::bare::{HeapTimer, Waiting};
use crate::flow::{self, Flow, Lagged};
use crate::frame::{Goal, Row, Suite, Unit, format_count};
use crate::ours;
use crate::workload::{PAYLOAD_BYTES, Workload};

pub fn run(suite: &mut Suite) -> Result<()> {
    suite.case("lag/sleep", sleeping)?;
    suite.case("lag/spin", spinning)?;
    suite.case("lag/idle", idle)
}

/// The records that stay pending throughout, and how to say so.
fn backlog(suite: &Suite) -> (Workload, String) {
    let count = suite.size(10_000_000, 10_000);
    let name = format!("{} pending", format_count(count as f64));
    (Workload::distant(count, PAYLOAD_BYTES), name)
}

fn sleeping(suite: &mut Suite) -> Result<()> {
    let (backlog, pending) = backlog(suite);
    let dir = suite.scratch()?;
    let scheduler = Scheduler::open(dir.path())?;
    ours::fill(&scheduler, &backlog)?;
    let pending_us = &backlog.deadlines_us;
    let race = Flow::standard(suite).race(
        suite,
        &[
            (ours::NAME, &scheduler),
            (
                "BinaryHeap + Condvar",
                &HeapTimer::new(pending_us, Waiting::Timed),
            ),
            ("DelayQueue", &TokioTimer::new(pending_us)?),
            (
                "BinaryHeap with 1 ns timer slack",
                &HeapTimer::new(pending_us, Waiting::Precise),
            ),
        ],
    )?;
    let row = |percentile: &str, lag_ns: fn(&Lagged) -> f64| {
        let path = format!("Extra lag, {percentile}, 100k/s, {pending}");
        Row::new(path, Unit::Nanoseconds, lag_ns(&race[0]))
            .against(race[1].name, lag_ns(&race[1]))
            .against(race[2].name, lag_ns(&race[2]))
            .beside(race[3].name, lag_ns(&race[3]))
    };
    suite.add(row("p50", |timer| timer.p50_ns).goal(Goal::Times(2.0)));
    suite.add(row("p99", |timer| timer.p99_ns).goal(Goal::Times(2.0)));
    suite.add(row("p99.9", |timer| timer.p999_ns));
    suite.plot(flow::plot(
        format!("Extra lag at 100k records/s, {pending}"),
        race,
    ));
    Ok(())
}

fn spinning(suite: &mut Suite) -> Result<()> {
    let (backlog, pending) = backlog(suite);
    let dir = suite.scratch()?;
    let scheduler = Scheduler::builder().wait(Wait::Spin).open(dir.path())?;
    ours::fill(&scheduler, &backlog)?;
    let bare = HeapTimer::new(&[], Waiting::Spinning);
    let race =
        Flow::standard(suite).race(suite, &[(ours::NAME, &scheduler), ("bare spin", &bare)])?;
    let row = |percentile: &str, lag_ns: fn(&Lagged) -> f64| {
        let path = format!("Extra lag when spinning, {percentile}, 100k/s, {pending}");
        Row::new(path, Unit::Nanoseconds, lag_ns(&race[0])).beside(race[1].name, lag_ns(&race[1]))
    };
    suite.add(row("p50", |timer| timer.p50_ns));
    suite.add(row("p99", |timer| timer.p99_ns).goal(Goal::Reach(10_000.0)));
    suite.plot(flow::plot(
        format!("Extra lag when spinning, {pending}"),
        race,
    ));
    Ok(())
}

fn idle(suite: &mut Suite) -> Result<()> {
    let (backlog, pending) = backlog(suite);
    let dir = suite.scratch()?;
    let scheduler = Scheduler::open(dir.path())?;
    ours::fill(&scheduler, &backlog)?;
    let wait = |length| {
        ensure!(
            scheduler.recv_timeout(length)?.is_none(),
            "a record came early"
        );
        Ok(())
    };
    let length = Duration::from_millis(suite.size(3_000, 300));
    // Work that the filling left behind is not idling.
    wait(length / 3)?;
    let (start, used) = (Instant::now(), processor_time()?);
    wait(length)?;
    let percent = 100.0 * (processor_time()? - used).div_duration_f64(start.elapsed());
    let path = format!("Share of a core while waiting, {pending}");
    suite.add(Row::new(path, Unit::Percent, percent).goal(Goal::Reach(0.5)));
    Ok(())
}

fn processor_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}
