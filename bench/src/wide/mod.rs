//! Every way into the log and the scheduler, on shapes that nothing was tuned to.

mod calls;
mod lag;
mod log;
mod shapes;

use anyhow::Result;

use crate::frame::{Suite, format_count};
use crate::synced;
use crate::workload::{PAYLOAD_BYTES, Workload};

pub fn run(suite: &mut Suite) -> Result<()> {
    log::run(suite)?;
    batch_sizes(suite)?;
    calls::run(suite)?;
    shapes::run(suite)?;
    lag::run(suite)
}

fn batch_sizes(suite: &mut Suite) -> Result<()> {
    for (batch, syncs) in [
        (1, 4_000),
        (10, 4_000),
        (100, 3_000),
        (1_000, 1_500),
        (20_000, 100),
    ] {
        suite.case(&format!("sync/{batch}"), |suite| {
            let workload = Workload::distant(batch * suite.size(syncs, 3), PAYLOAD_BYTES);
            let path = format!(
                "Durable schedule, synced per {}",
                format_count(batch as f64)
            );
            suite.add(synced::against_bare(suite, &path, &workload, batch)?);
            Ok(())
        })?;
    }
    Ok(())
}
