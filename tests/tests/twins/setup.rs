//! The settings that both twins get.

use std::time::Duration;

use tourbillon::RetryPolicy;
use tourbillon_kafka::consumer::Builder;
use tourbillon_kafka::{Connection, Consumer, Route};

use crate::outcome::Outcome;

pub const PARTITIONS: usize = 6;
pub const RECORDS: usize = 1200;
pub const DELAY: Duration = Duration::from_secs(2);
pub const HANDLER_TIME: Duration = Duration::from_millis(10);

const DURATION_S: usize = 12;
const HEARTBEAT: Duration = Duration::from_millis(100);

/// So long that every commit is a rebalance's or a shutdown's, and one that is missed shows.
const COMMIT_INTERVAL: Duration = Duration::from_secs(3600);

/// So small that a partition is paused whenever a record of it waits.
const LOOK_AHEAD_BYTES: usize = 1;

#[derive(Clone, Copy)]
pub struct Setup {
    pub scenario: &'static str,
    /// Which of the scenario's runs.
    pub title: &'static str,
    pub session_timeout: Duration,
    pub shutdown_timeout: Duration,
    pub has_batch_handler: bool,
}

impl Setup {
    /// The timeouts are the consumer's defaults, which a loaded machine does not reach.
    pub const fn new(scenario: &'static str, title: &'static str) -> Self {
        Self {
            scenario,
            title,
            session_timeout: Duration::from_secs(45),
            shutdown_timeout: Duration::from_secs(20),
            has_batch_handler: false,
        }
    }

    pub fn simulate(&self) -> Outcome {
        let report = tourbillon_sim::simulate(&format!(
            "{} --partitions {PARTITIONS} --rate {} --duration {DURATION_S}s --delay {DELAY:?} \
             --handler-time {HANDLER_TIME:?} --heartbeat-interval {HEARTBEAT:?} \
             --commit-interval {COMMIT_INTERVAL:?} --look-ahead-bytes {LOOK_AHEAD_BYTES} \
             --session-timeout {:?} --shutdown-timeout {:?}",
            self.scenario,
            RECORDS / DURATION_S,
            self.session_timeout,
            self.shutdown_timeout,
        ));
        let runs = report.unwrap().runs;
        Outcome::simulated(runs.iter().find(|run| run.title == self.title).unwrap())
    }

    /// The group is named after the topic.
    pub fn consumer(&self, connection: &Connection, topic: &str) -> Builder {
        let retry = RetryPolicy::ladder([Duration::from_secs(5)]);
        Consumer::builder(connection, topic)
            .route(Route::new(topic).delay(DELAY).retry(retry))
            .heartbeat_interval(HEARTBEAT)
            .commit_interval(COMMIT_INTERVAL)
            .look_ahead_bytes(LOOK_AHEAD_BYTES)
            .session_timeout(self.session_timeout)
            .shutdown_timeout(self.shutdown_timeout)
    }
}
