//! What the daemon costs while records wait.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::rig::{EXACTLY_ONCE, Rig};
use super::{Lab, PARTITIONS, backlog};
use crate::frame::{Goal, Row, Suite, Unit, format_count};

const FIXED_BYTES: u64 = 150_000_000;

pub fn run(suite: &mut Suite, lab: &Lab) -> Result<()> {
    suite.case("memory/plain", |suite| memory(suite, lab, false))?;
    suite.case("memory/ids", |suite| memory(suite, lab, true))?;
    suite.case("idle", |suite| idle(suite, lab))
}

/// The peak of a daemon's memory with `count` records pending, against what it is allowed.
pub fn memory_row(activity: &str, count: u64, with_ids: bool, peak_bytes: f64) -> Row {
    let (kind, bytes_each) = match with_ids {
        true => ("with ids", 96),
        false => ("with no id", 64),
    };
    let records = format_count(count as f64);
    let path = format!("Relay memory outside the log, {activity} {records} {kind}");
    let allowed = (FIXED_BYTES + count * bytes_each) as f64;
    Row::new(path, Unit::Bytes, peak_bytes).goal(Goal::Reach(allowed))
}

fn memory(suite: &mut Suite, lab: &Lab, with_ids: bool) -> Result<()> {
    let count = backlog(suite);
    let mut rig = Rig::new(suite, lab, EXACTLY_ONCE, PARTITIONS)?;
    let daemon = rig.start("only")?;
    rig.writer.with_ids = with_ids;
    let ((), peak_bytes) = daemon.peak_memory_during(|| rig.load(count))?;
    suite.add(memory_row("accepting", count, with_ids, peak_bytes));
    daemon.stop()?;
    let daemon = rig.spawn("wiped")?;
    let ((), peak_bytes) = daemon.peak_memory_during(|| rig.settle())?;
    suite.add(memory_row("restoring", count, with_ids, peak_bytes));
    Ok(())
}

fn idle(suite: &mut Suite, lab: &Lab) -> Result<()> {
    let partitions = suite.size(100, 10);
    let mut rig = Rig::new(suite, lab, EXACTLY_ONCE, partitions)?;
    let daemon = rig.start("only")?;
    rig.writer.with_ids = true;
    rig.load(10_000)?;
    let span = Duration::from_secs(suite.size(15, 1));
    let before = daemon.cpu_time()?;
    thread::sleep(span);
    let percent = 100.0 * (daemon.cpu_time()? - before).div_duration_f64(span);
    let path = format!("Relay idle on {partitions} partitions, share of a core");
    suite.add(Row::new(path, Unit::Percent, percent).goal(Goal::Reach(5.0)));
    Ok(())
}
