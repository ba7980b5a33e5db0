//! The durable queue against embedded databases that are used as one.
//!
//! Each peer keys a record by (deadline, arrival), and has no index by id: it could not cancel.

pub mod fjall;
mod redb;
mod sqlite;

use anyhow::Result;

use crate::frame::{Goal, Suite};
use crate::workload::{PAYLOAD_BYTES, Workload};
use crate::{ours, store, synced};

/// Enough that no peer ever reads from the disk.
const CACHE_BYTES: usize = 1 << 30;

pub fn run(suite: &mut Suite) -> Result<()> {
    suite.case("durable/batch", |suite| {
        let workload = Workload::distant(suite.size(500_000, 5_000), PAYLOAD_BYTES);
        let rivals = [ours::RIVAL, fjall::RIVAL, redb::RIVAL, sqlite::RIVAL];
        for row in store::race(suite, "100 B, 1,000 at a time", &workload, &rivals)? {
            suite.add(row.goal(Goal::Times(3.0)));
        }
        Ok(())
    })?;
    suite.case("durable/single", |suite| {
        let workload = Workload::distant(suite.size(8_000, 160), PAYLOAD_BYTES);
        let path = "One record per sync";
        suite.add(synced::against_bare(suite, path, &workload, 1)?);
        let path = "One record per sync, 16 threads";
        suite.add(synced::against_one_thread(suite, path, &workload, 1)?.goal(Goal::Times(5.0)));
        Ok(())
    })
}

/// A key that sorts by deadline and then by arrival.
fn key(deadline_us: u64, arrival: usize) -> u128 {
    u128::from(deadline_us) << 64 | arrival as u128
}

fn deadline_us(key: u128) -> u64 {
    (key >> 64) as u64
}
