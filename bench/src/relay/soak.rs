//! A long, steady load, under which nothing may keep growing.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::rig::{EXACTLY_ONCE, Rig};
use super::{Lab, PARTITIONS, SECOND_US};
use crate::frame::{Row, Suite, Unit};
use crate::soak::{add_rows, flags, watch};

const RATE: u64 = 10_000;

pub fn run(suite: &mut Suite, lab: &Lab, length: Duration) -> Result<()> {
    ensure!(
        length >= Duration::from_secs(1),
        "--soak must be at least 1s"
    );
    let mut rig = Rig::new(suite, lab, EXACTLY_ONCE, PARTITIONS)?;
    let daemon = rig.start("only")?;
    let data_dir = rig.data_dir("only");
    rig.writer.with_ids = true;
    // These stay, so the log has to copy them forward to free a segment.
    rig.load(10_000)?;

    let count = RATE * length.as_secs();
    let (arrivals, peaks) = thread::scope(|scope| {
        let flow = scope.spawn(|| rig.flow(RATE, count, || fastrand::u64(..2 * SECOND_US)));
        let peaks = watch(daemon.pid(), &data_dir, length, || flow.is_finished());
        (flow.join().expect("the load panicked"), peaks)
    });
    let lag_ns = arrivals?.lags.at_ns(0.99) as f64;
    let flags = flags("--soak", length);
    add_rows(suite, "Relay", &flags, length, peaks?);
    suite.add(Row::new("Relay soak: p99 lag", Unit::Nanoseconds, lag_ns).measured_with(&flags));
    Ok(())
}
