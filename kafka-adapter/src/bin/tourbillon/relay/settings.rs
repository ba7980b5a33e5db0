//! From flags and variables to the relay's configuration.

use std::num::{NonZeroU16, NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use tourbillon_kafka::Connection;
use tourbillon_kafka::relay::{Config, Guarantee};

use crate::Misuse;
use crate::command_line::choice;
use crate::kafka::{ConnectionArgs, TopicArgs};

/// kafka-timebridge's users set its poll interval to 0 to cut lag. Here that would only burn CPU.
const SHORTEST_MAX_WAIT: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Settings {
    /// exactly-once holds for read_committed readers; at-least-once has the lowest lag
    #[arg(long, env, value_name = "GUARANTEE", default_value = "exactly-once")]
    #[arg(ignore_case = true, value_parser = choice::<Delivery>())]
    delivery: Delivery,
    /// The local cache of the state topic; each instance needs its own
    #[arg(long, env, value_name = "DIR", default_value = "tourbillon-data")]
    data_dir: PathBuf,
    /// The only destinations allowed, separated by commas; * matches anything [default: all]
    #[arg(long, env, value_name = "PATTERNS", value_delimiter = ',')]
    allow_topics: Vec<String>,
    /// Most deliveries a second by this instance [default: no limit]
    #[arg(long, env, value_name = "COUNT", value_parser = positive::<NonZeroU32>)]
    max_rate: Option<NonZeroU32>,
    /// Most records in one delivery batch [default: 50000]
    #[arg(long, env, value_name = "COUNT", value_parser = positive::<NonZeroUsize>)]
    scheduler_max_batch_size: Option<NonZeroUsize>,
    /// The longest wait before looking at the clock and Kafka again; it adds no lag
    #[arg(long, env, value_name = "SECONDS", default_value = "5", value_parser = max_wait)]
    scheduler_poll_interval_seconds: Duration,
    /// kafka-timebridge's storage; only memory is accepted
    #[arg(long, env, hide = true)]
    backend: Option<String>,

    #[command(flatten)]
    topics: TopicArgs,
    /// The consumer group in which instances share the input
    #[arg(long, env, value_name = "GROUP", help_heading = "Topics")]
    #[arg(default_value = Config::DEFAULT_GROUP_ID)]
    kafka_group_id: String,
    /// Partitions of the input topic, if the relay has to create it [default: 6]
    #[arg(long, env, value_name = "COUNT", help_heading = "Topics")]
    #[arg(value_parser = positive::<NonZeroU16>)]
    kafka_topic_partitions: Option<NonZeroU16>,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Delivery {
    #[value(alias = "exactly_once")]
    ExactlyOnce,
    #[value(alias = "at_least_once")]
    AtLeastOnce,
}

impl Settings {
    /// The real cluster, unless starting on it would strand kafka-timebridge's rows.
    pub fn connection(&self) -> Result<Connection, Misuse> {
        let backend = self
            .backend
            .as_deref()
            .map(|name| name.trim().to_lowercase());
        match backend.as_deref() {
            None | Some("memory") => self.connection.resolve(),
            Some(name @ ("mongodb" | "couchbase")) => Err(Misuse(format!(
                "BACKEND is {name}, but the relay reads no database, so the rows pending there \
                 would never be delivered; follow docs/migrating.md, then unset BACKEND"
            ))),
            Some(name) => Err(Misuse(format!(
                "BACKEND is {name:?}, but the relay keeps its state in Kafka; unset it"
            ))),
        }
    }

    pub fn config(&self, connection: Connection) -> Config {
        let defaults = self.topics.config(connection);
        Config {
            group_id: self.kafka_group_id.trim().to_owned(),
            data_dir: self.data_dir.clone(),
            guarantee: match self.delivery {
                Delivery::ExactlyOnce => Guarantee::ExactlyOnce,
                Delivery::AtLeastOnce => Guarantee::AtLeastOnce,
            },
            allow_topics: patterns(&self.allow_topics),
            max_wait: self.scheduler_poll_interval_seconds,
            max_batch_records: (self.scheduler_max_batch_size)
                .map_or(defaults.max_batch_records, NonZeroUsize::get),
            max_rate: self.max_rate,
            partitions: self.kafka_topic_partitions.unwrap_or(defaults.partitions),
            ..defaults
        }
    }
}

fn positive<T: FromStr>(text: &str) -> Result<T, &'static str> {
    text.trim()
        .parse()
        .map_err(|_| "expected a whole number from 1 up, and not a huge one")
}

fn max_wait(text: &str) -> Result<Duration, &'static str> {
    match text.trim().parse() {
        Ok(seconds @ 0.0..=3600.0) => Ok(Duration::from_secs_f64(seconds).max(SHORTEST_MAX_WAIT)),
        _ => Err("expected a number of seconds from 0 to 3600"),
    }
}

/// Drops the blank after a trailing comma, but never all of them: an empty list allows everything.
fn patterns(typed: &[String]) -> Vec<String> {
    let trimmed = typed.iter().map(|pattern| pattern.trim().to_owned());
    let patterns: Vec<_> = trimmed.filter(|pattern| !pattern.is_empty()).collect();
    if patterns.is_empty() {
        typed.to_vec()
    } else {
        patterns
    }
}
