//! The flags that change a scenario's settings, and their limits.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use bytesize::ByteSize;
use clap::{Args, value_parser};
use tourbillon_kafka::machines::check_group;
use tourbillon_kafka::wire;

use crate::settings::{Protocol, Settings};
use crate::world::{MS, SECOND};

/// A run keeps a few hundred bytes for each record.
const MOST_RECORDS: u64 = 10_000_000;
const LARGEST: ByteSize = ByteSize::gib(64);
const LONGEST_US: u64 = 3650 * 86_400 * SECOND;

/// Each flag overrides what the scenario would choose.
#[derive(Args, Clone, Debug, Default)]
pub struct Flags {
    /// Members of the group
    #[arg(long, value_parser = value_parser!(u8).range(1..=100))]
    members: Option<u8>,
    /// Partitions of each topic
    #[arg(long, value_parser = value_parser!(i32).range(1..=1000))]
    partitions: Option<i32>,
    /// Records produced each second
    #[arg(long, value_parser = value_parser!(u64).range(1..=MOST_RECORDS))]
    rate: Option<u64>,
    /// How long records are produced for, such as 90s. Faults are spread over it
    #[arg(long, value_parser = positive_us)]
    duration: Option<u64>,
    /// How long a record waits, such as 250ms or 7d
    #[arg(long, value_parser = span_us)]
    delay: Option<u64>,
    /// How long a handler takes for a record
    #[arg(long, value_parser = span_us)]
    handler_time: Option<u64>,
    /// How the group moves partitions
    #[arg(long, ignore_case = true)]
    protocol: Option<Protocol>,
    /// How long the group waits for a heartbeat
    #[arg(long, value_parser = positive_us)]
    session_timeout: Option<u64>,
    /// How often a member sends one [default: a third of the session timeout, 3s at most]
    #[arg(long, value_parser = positive_us)]
    heartbeat_interval: Option<u64>,
    /// How long a rebalance waits for a member
    #[arg(long, value_parser = positive_us)]
    max_poll_interval: Option<u64>,
    /// The most records in a consumer's batch
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    max_poll_records: Option<u32>,
    /// How often a consumer commits
    #[arg(long, value_parser = positive_us)]
    commit_interval: Option<u64>,
    /// The longest that a consumer's shutdown takes
    #[arg(long, value_parser = positive_us)]
    shutdown_timeout: Option<u64>,
    /// A consumer's memory for records that are fetched ahead, such as 64MiB
    #[arg(long, value_parser = size_bytes)]
    look_ahead_bytes: Option<usize>,
    /// The longest that a wait blocks before it looks at the world again
    #[arg(long, value_parser = positive_us)]
    pub max_wait: Option<u64>,
    /// How much the broker gathers before it answers a fetch, such as 1000 or 16KiB
    #[arg(long, value_parser = size_bytes)]
    fetch_min_bytes: Option<usize>,
    /// The mean time that a packet takes, one way
    #[arg(long, value_parser = span_us)]
    network_delay: Option<u64>,
    /// The mean time that a thread takes to wake
    #[arg(long, value_parser = span_us)]
    wake_up_delay: Option<u64>,
    /// How far each member's clock may be off. Clocks that are off also drift
    #[arg(long, value_parser = span_us)]
    clock_skew: Option<u64>,
}

impl Flags {
    pub fn apply(&self, base: Settings) -> anyhow::Result<Settings> {
        let max_poll_interval_us = self.max_poll_interval.unwrap_or(
            base.max_poll_interval_us
                .max(self.session_timeout.unwrap_or(0)),
        );
        let session_timeout_us =
            (self.session_timeout).unwrap_or(base.session_timeout_us.min(max_poll_interval_us));
        let heartbeat_us = base.heartbeat_us.min(session_timeout_us / 3);
        let settings = Settings {
            members: self.members.map_or(base.members, usize::from),
            partitions: self.partitions.unwrap_or(base.partitions),
            rate: self.rate.unwrap_or(base.rate),
            duration_us: self.duration.unwrap_or(base.duration_us),
            delay_us: self.delay.unwrap_or(base.delay_us),
            handler_us: self.handler_time.unwrap_or(base.handler_us),
            protocol: self.protocol.unwrap_or(base.protocol),
            session_timeout_us,
            heartbeat_us: self.heartbeat_interval.unwrap_or(heartbeat_us),
            max_poll_interval_us,
            max_wait_us: self.max_wait.unwrap_or(base.max_wait_us),
            max_poll_records: (self.max_poll_records)
                .map_or(base.max_poll_records, |most| most as usize),
            commit_interval_us: self.commit_interval.unwrap_or(base.commit_interval_us),
            shutdown_timeout_us: self.shutdown_timeout.unwrap_or(base.shutdown_timeout_us),
            look_ahead_bytes: self.look_ahead_bytes.unwrap_or(base.look_ahead_bytes),
            fetch_min_bytes: self.fetch_min_bytes.unwrap_or(base.fetch_min_bytes),
            network_us: self.network_delay.unwrap_or(base.network_us),
            wake_up_us: self.wake_up_delay.unwrap_or(base.wake_up_us),
            clock_skew_us: self.clock_skew.unwrap_or(base.clock_skew_us),
            ..base
        };
        check(&settings).map(|()| settings)
    }
}

fn check(settings: &Settings) -> anyhow::Result<()> {
    ensure!(
        settings.records() <= MOST_RECORDS,
        "a run holds {MOST_RECORDS} records at most: lower --rate or --duration"
    );
    ensure!(
        settings.heartbeat_us + 3 * settings.network_us < settings.session_timeout_us,
        "the session would expire between heartbeats: lower --heartbeat-interval or --network-delay"
    );
    check_group(
        &settings.rules(Vec::new()),
        Duration::from_micros(settings.max_wait_us),
        settings.fetch_min_bytes,
        Duration::from_micros(settings.session_timeout_us),
    )?;
    ensure!(
        settings.network_us.max(settings.wake_up_us) <= SECOND,
        "--network-delay and --wake-up-delay may be 1s at most"
    );
    ensure!(
        settings.clock_skew_us <= 600 * SECOND,
        "--clock-skew may be 10m at most"
    );
    ensure!(
        settings.handler_us <= 3600 * SECOND,
        "--handler-time may be 1h at most"
    );
    Ok(())
}

fn span_us(text: &str) -> anyhow::Result<u64> {
    let span_us = wire::parse_duration(text.trim())?.as_micros();
    ensure!(span_us <= LONGEST_US.into(), "it may be ten years at most");
    Ok(span_us as u64)
}

fn positive_us(text: &str) -> anyhow::Result<u64> {
    let span_us = span_us(text)?;
    ensure!(span_us >= MS, "it must be 1ms at least");
    Ok(span_us)
}

fn size_bytes(text: &str) -> anyhow::Result<usize> {
    let size = text.trim().parse::<ByteSize>();
    let size = size.map_err(|_| anyhow!("it must be a size such as 4096, 500kB or 64MiB"))?;
    ensure!(
        (ByteSize(1)..=LARGEST).contains(&size),
        "it must be from 1 B to {LARGEST}"
    );
    Ok(size.as_u64().try_into()?)
}
