//! Tourbillon's own queue, producer, consumer and relay, on one thread against a simulated clock,
//! disk and Kafka. One seed always gives one result.
//!
//! | Module | Holds |
//! |---|---|
//! | `world` | Time, clocks, disks, the broker and its client |
//! | `rigs` | For each part of the product, a workload and a stand-in for its driver |
//! | `faults` | What can be done to the world |
//! | `run` | The loop that steps it all |
//! | `checks` | The promises |
//! | `scenarios` | Which rig meets which faults |
//!
//! ```
//! let report = tourbillon_sim::simulate("shutdown --seed 7")?;
//! assert!(report.has_passed());
//! assert_eq!(report.runs[0].counts.duplicated, 0);
//! # Ok::<(), anyhow::Error>(())
//! ```

mod checks;
mod cli;
mod faults;
mod flags;
mod report;
mod rigs;
mod run;
mod scenarios;
mod settings;
mod world;

pub use cli::{Cli, simulate};
pub use report::{Counts, Report, Run, Verdict};
