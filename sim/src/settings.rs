//! What a run is made of.

use std::time::Duration;

use clap::ValueEnum;
use tourbillon::Limits;
use tourbillon_kafka::machines::consumer::{self, RouteRules, Rules};

use crate::report::Span;
use crate::world::{SECOND, micros};

const GROUP: &str = "group";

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
