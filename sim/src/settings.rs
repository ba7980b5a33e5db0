//! What a run is made of, and the flags that change it.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use bytesize::ByteSize;
use clap::{Args, ValueEnum, value_parser};
use tourbillon::Limits;
use tourbillon_kafka::machines::consumer::{self, RouteRules, Rules};
use tourbillon_kafka::wire;

use crate::report::Span;
use crate::world::{MS, SECOND, micros};

const GROUP: &str = "group";

/// A run keeps a few hundred bytes for each record.
const MOST_RECORDS: u64 = 10_000_000;
const LARGEST: ByteSize = ByteSize::gib(64);
const LONGEST_US: u64 = 3650 * 86_400 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Protocol {
    Eager,
    Cooperative,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub seed: u64,
    pub members: usize,
    pub partitions: i32,
    pub rate: u64,
    pub duration_us: u64,
    pub delay_us: u64,
    pub handler_us: u64,
    pub protocol: Protocol,
    pub session_timeout_us: u64,
    pub heartbeat_us: u64,
    pub max_poll_interval_us: u64,
    pub max_poll_records: usize,
    pub commit_interval_us: u64,
    pub shutdown_timeout_us: u64,
    pub look_ahead_bytes: usize,
    pub max_wait_us: u64,
    pub fetch_min_bytes: usize,
    /// For each partition.
    pub fetch_max_bytes: usize,
    pub network_us: u64,
    pub wake_up_us: u64,
    pub clock_skew_us: u64,
}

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

impl Settings {
    /// The group's settings are the consumer's defaults. The delays are those of one machine.
    pub fn new(seed: u64) -> Self {
        let defaults = Rules::new(GROUP, Vec::new());
        Self {
            seed,
            members: 1,
            partitions: 6,
            rate: 200,
            duration_us: 60 * SECOND,
            delay_us: 10 * SECOND,
            handler_us: 100,
            protocol: Protocol::Cooperative,
            session_timeout_us: micros(consumer::LONGEST_SESSION),
            heartbeat_us: micros(consumer::LONGEST_HEARTBEAT),
            max_poll_interval_us: micros(defaults.max_poll_interval),
            max_poll_records: defaults.max_poll_records,
            commit_interval_us: micros(defaults.commit_interval),
            shutdown_timeout_us: micros(defaults.shutdown_timeout),
            look_ahead_bytes: defaults.look_ahead_bytes,
            max_wait_us: micros(consumer::DEFAULT_MAX_WAIT),
            fetch_min_bytes: 1,
            fetch_max_bytes: 64 << 10,
            network_us: 130,
            wake_up_us: 10,
            clock_skew_us: 0,
        }
    }

    /// A consumer of these routes.
    pub fn rules(&self, routes: Vec<RouteRules>) -> Rules {
        Rules {
            max_poll_interval: Duration::from_micros(self.max_poll_interval_us),
            max_poll_records: self.max_poll_records,
            commit_interval: Duration::from_micros(self.commit_interval_us),
            shutdown_timeout: Duration::from_micros(self.shutdown_timeout_us),
            look_ahead_bytes: self.look_ahead_bytes,
            ..Rules::new(GROUP, routes)
        }
    }

    /// A queue whose segments are so small that this run rolls and compacts dozens of them.
    pub fn limits(&self) -> Limits {
        Limits {
            segment_bytes: (4 * self.records()).next_multiple_of(4096),
            ..Limits::default()
        }
    }

    pub fn records(&self) -> u64 {
        (self.rate.saturating_mul(self.duration_us) / SECOND).max(1)
    }

    /// The time at which this many hundredths of the records have been produced.
    pub fn at_percent(&self, percent: u64) -> u64 {
        self.duration_us * percent / 100
    }

    /// `fetch.wait.max.ms`, as the consumer sets it.
    pub fn fetch_wait_us(&self) -> u64 {
        let max_wait = Duration::from_micros(self.max_wait_us);
        micros(consumer::fetch_wait(max_wait, self.fetch_min_bytes))
    }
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
    ensure!(
        settings.session_timeout_us <= settings.max_poll_interval_us,
        "--session-timeout must not exceed --max-poll-interval"
    );
    ensure!(
        settings.network_us.max(settings.wake_up_us) <= SECOND,
        "--network-delay and --wake-up-delay may be 1s at most"
    );
    ensure!(
        settings.max_wait_us <= 300 * SECOND,
        "--max-wait may be 5m at most, as a consumer's is"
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

/// The inputs in words, a line at a time, so that a run shows only those that affect it.
impl Settings {
    pub fn traffic(&self) -> String {
        let (duration, delay) = (Span(self.duration_us), Span(self.delay_us));
        format!("{} records/s for {duration}, delay {delay}", self.rate)
    }

    pub fn group(&self) -> String {
        format!(
            "members {}, partitions {}, {} group, session {}, heartbeat {}, max poll interval {}",
            self.members,
            self.partitions,
            format!("{:?}", self.protocol).to_lowercase(),
            Span(self.session_timeout_us),
            Span(self.heartbeat_us),
            Span(self.max_poll_interval_us),
        )
    }

    pub fn consumer(&self) -> String {
        format!(
            "handler {}, batches of {}, commit interval {}, shutdown timeout {}\n\
             look-ahead {} B, max-wait {}, fetch.min.bytes {}",
            Span(self.handler_us),
            self.max_poll_records,
            Span(self.commit_interval_us),
            Span(self.shutdown_timeout_us),
            self.look_ahead_bytes,
            Span(self.max_wait_us),
            self.fetch_min_bytes,
        )
    }

    pub fn assumptions(&self) -> String {
        format!(
            "assumed: network {} one way, wake-up {}, clocks off by up to {}",
            Span(self.network_us),
            Span(self.wake_up_us),
            Span(self.clock_skew_us),
        )
    }
}
