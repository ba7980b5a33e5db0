//! Kafka as the short commands see it: no wait is longer than `--timeout`.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;
use tourbillon_kafka::client::{Context, Sender, Settings};
use tourbillon_kafka::relay::{Pending, read_pending};
use tourbillon_kafka::{Connection, wire};

use super::ConnectionArgs;
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka")]
pub struct ClusterArgs {
    #[command(flatten)]
    connection: ConnectionArgs,
    /// Give up when Kafka has not answered for this long
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = timeout)]
    timeout: Duration,
}

pub struct Cluster {
    pub connection: Connection,
    pub settings: Settings,
    pub timeout: Duration,
    /// Only asks about topics, so it needs no permission to write.
    inquirer: Sender,
    partition_counts: HashMap<String, i32>,
}

impl ClusterArgs {
    pub fn open(&self) -> Result<Cluster> {
        let connection = self.connection.resolve()?;
        // A mistyped topic that came into being would swallow records.
        let settings = Settings::new(&connection)?
            .set("allow.auto.create.topics", false)
            .forbid("transactional.id", "this command writes no transactions")?;
        Ok(Cluster {
            inquirer: Sender::new(&settings.clone().set("enable.idempotence", false), || {})?,
            connection,
            settings,
            timeout: self.timeout,
            partition_counts: HashMap::new(),
        })
    }
}

impl Cluster {
    /// How many partitions `topic` has. If it does not exist, the error ends with `remedy`.
    pub fn partitions(&mut self, topic: &str, remedy: &str) -> Result<i32> {
        if let Some(&count) = self.partition_counts.get(topic) {
            return Ok(count);
        }
        let _spinner = terminal::spinner("Waiting for Kafka");
        let client = self.inquirer.producer().client();
        let metadata = client
            .fetch_metadata(Some(topic), self.timeout)
            .map_err(|error| self.no_answer(error))?;
        let found = metadata.topics().first();
        let count = found.map_or(0, |found| found.partitions().len() as i32);
        match found.and_then(|found| found.error()).map(Code::from) {
            None if count > 0 => {}
            None | Some(Code::UnknownTopicOrPartition) => {
                bail!("the topic {topic} does not exist; {remedy}")
            }
            Some(Code::TopicAuthorizationFailed) => {
                bail!("this user lacks the Describe permission on the topic {topic}")
            }
            Some(code) => bail!("the topic {topic} cannot be used: {code}"),
        }
        self.partition_counts.insert(topic.to_owned(), count);
        Ok(count)
    }

    /// The topic's `max.message.bytes`, if this user may read it.
    pub fn max_message_bytes(&self, topic: &str) -> Option<usize> {
        let client = self.inquirer.producer().client();
        // A mock broker, as in `relay --dev`, would let the request time out.
        if client
            .fetch_cluster_id(self.timeout)?
            .starts_with("mockCluster")
        {
            return None;
        }
        let admin: AdminClient<Context> = self.settings.create(()).ok()?;
        let options = AdminOptions::new().request_timeout(Some(self.timeout));
        let resource = ResourceSpecifier::Topic(topic);
        let runtime = tokio::runtime::Builder::new_current_thread().build().ok()?;
        let found = runtime.block_on(admin.describe_configs([&resource], &options));
        let settings = found.ok()?.pop()?.ok()?;
        settings
            .get("max.message.bytes")?
            .value
            .as_ref()?
            .parse()
            .ok()
    }

    /// What is pending in a relay's state topic, as far as `keep` accepts it.
    pub fn pending(
        &mut self,
        state_topic: &str,
        remedy: &str,
        keep: impl FnMut(&Pending) -> bool,
    ) -> Result<Vec<Pending>> {
        self.partitions(state_topic, remedy)?;
        let bar = terminal::progress("Reading", 0);
        let progress = |done, total| {
            bar.set_length(total);
            bar.set_position(done);
        };
        Ok(read_pending(
            &self.connection,
            state_topic,
            self.timeout,
            keep,
            progress,
        )?)
    }

    /// Says why Kafka is silent, in librdkafka's words if it has any.
    pub fn no_answer(&self, fallback: impl ToString) -> anyhow::Error {
        self.inquirer.take_reports(&mut Vec::new());
        let cause = self.inquirer.producer().context().last_error();
        anyhow!(
            "no answer from Kafka at {} within {:?}: {}; check --kafka-brokers and the security \
             settings, or raise --timeout",
            self.settings.get("bootstrap.servers").unwrap_or_default(),
            self.timeout,
            cause.unwrap_or_else(|| fallback.to_string()),
        )
    }
}

fn timeout(text: &str) -> Result<Duration> {
    let timeout = wire::parse_duration(text)?;
    if !(Duration::from_millis(100)..=Duration::from_hours(24)).contains(&timeout) {
        bail!("it must be from 100ms to 24h");
    }
    Ok(timeout)
}
