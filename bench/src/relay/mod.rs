//! The relay as a black box: records go in with two headers, and a reader times what comes out.
//!
//! Any daemon that speaks kafka-timebridge's headers and variables can take the relay's place.

mod bare;
mod commands;
mod daemon;
mod footprint;
mod lag;
mod reader;
mod rig;
mod soak;
mod takeover;
mod throughput;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::cluster::{Cluster, ClusterArgs};
use crate::frame::Suite;
use crate::workload::SECOND_US;
use daemon::Program;

/// Of the input, the destination and the bare hop's topic alike.
const PARTITIONS: i32 = 6;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Instead of the targets, watch memory, disk, threads and open files under load for this long
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    soak: Option<Duration>,
    /// The daemon and its arguments [default: `tourbillon relay`, from beside this program]
    #[arg(last = true, value_name = "DAEMON")]
    daemon: Vec<PathBuf>,
}

/// What every case needs.
struct Lab {
    cluster: Cluster,
    program: Program,
}

pub fn run(suite: &mut Suite, args: &Args) -> Result<()> {
    let lab = Lab {
        program: Program::new(&args.daemon)?,
        cluster: args.cluster.connect()?,
    };
    if let Some(length) = args.soak {
        return suite.case("soak", |suite| soak::run(suite, &lab, length));
    }
    lag::run(suite, &lab)?;
    throughput::run(suite, &lab)?;
    footprint::run(suite, &lab)?;
    takeover::run(suite, &lab)?;
    if args.daemon.is_empty() {
        suite.case("commands", |suite| commands::run(suite, &lab))?;
    }
    Ok(())
}

/// How many records wait in the background, or fall due at once.
fn backlog(suite: &Suite) -> u64 {
    suite.size(1_000_000, 20_000)
}
