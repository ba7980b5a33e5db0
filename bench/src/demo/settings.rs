//! The default run's flags.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{ValueEnum, value_parser};
use humantime::parse_duration;
use tourbillon::Scheduler;

use crate::ours;
use crate::workload::Delays;

const LONGEST_DELAY: Duration = Duration::from_hours(24);

#[derive(Debug, PartialEq, clap::Args)]
#[command(next_help_heading = "Options of the default run")]
pub struct Settings {
    /// How many records to schedule [default: 2000000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000_000))]
    pub count: Option<u32>,
    /// Records to schedule each second
    #[arg(long, value_name = "N", default_value_t = 200_000, value_parser = value_parser!(u32).range(1..))]
    pub rate: u32,
    /// The size of each payload
    #[arg(long, value_name = "BYTES", default_value_t = 100, value_parser = value_parser!(u32).range(..=16 << 20))]
    pub payload: u32,
    /// How delays are spread between the shortest and the longest
    #[arg(long, value_enum, ignore_case = true, default_value_t = Delays::Uniform)]
    pub delays: Delays,
    /// The shortest delay [default: a tenth of the longest]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    min_delay: Option<Duration>,
    /// The longest delay [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    max_delay: Option<Duration>,
    /// What a confirmed record survives
    #[arg(long, value_enum, ignore_case = true, default_value_t = Durability::Synced)]
    pub durability: Durability,
    /// How the receiver passes the time until a deadline
    #[arg(long, value_enum, ignore_case = true, default_value_t = Wait::Sleep)]
    pub wait: Wait,
    /// The longest that any wait blocks before it looks at the clock again [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    max_wait: Option<Duration>,
    /// Save the lag histogram in HdrHistogram's text format, in microseconds
    #[arg(long, value_name = "FILE")]
    pub hgrm: Option<PathBuf>,
    /// Save a plot of the lag's percentiles
    #[arg(long, value_name = "FILE")]
    pub svg: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Durability {
    /// A power cut
    Synced,
    /// A killed process
    Buffered,
    /// Nothing
    Memory,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Wait {
    /// In a timed wait
    Sleep,
    /// Busy, on a whole core
    Spin,
}

impl Settings {
    /// From the shortest delay to the longest.
    pub fn delays_us(&self, default_longest: Duration) -> Result<Range<u64>> {
        let longest = self
            .max_delay
            .unwrap_or(default_longest.max(self.min_delay.unwrap_or_default()));
        let shortest = self.min_delay.unwrap_or(longest / 10);
        ensure!(
            shortest <= longest,
            "--min-delay is longer than --max-delay"
        );
        ensure!(
            longest <= LONGEST_DELAY,
            "the run waits out every delay, so none may be over 24h"
        );
        Ok(shortest.as_micros() as u64..longest.as_micros() as u64)
    }

    pub fn open(&self, dir: &Path) -> Result<Scheduler> {
        let mut builder = Scheduler::builder().wait(match self.wait {
            Wait::Sleep => tourbillon::Wait::Sleep,
            Wait::Spin => tourbillon::Wait::Spin,
        });
        if let Some(max_wait) = self.max_wait {
            builder = builder.max_wait(max_wait);
        }
        let durability = match self.durability {
            Durability::Synced => tourbillon::Durability::Synced,
            Durability::Buffered => ours::BUFFERED,
            Durability::Memory => tourbillon::Durability::Memory,
        };
        Ok(builder.durability(durability).open(dir)?)
    }
}
