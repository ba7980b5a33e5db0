//! The broker that the Kafka runs measure against, and scratch topics on it.

use std::ops::Deref;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::{Offset, TopicPartitionList};
use tourbillon_kafka::Connection;
use tourbillon_kafka::client::{Context, Settings};

/// The longest wait for the broker to answer a request.
pub const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, clap::Args)]
pub struct ClusterArgs {
    /// A broker on which topics may be made and deleted; `tests/kafka.sh --run` provides one
    #[arg(long, env = "KAFKA_BROKERS", value_name = "HOST:PORT")]
    brokers: String,
}

pub struct Cluster {
    pub brokers: String,
    pub settings: Settings,
    pub admin: AdminClient<Context>,
}

/// A topic that is deleted when this is dropped.
pub struct Topic<'a> {
    cluster: &'a Cluster,
    name: String,
    pub partitions: i32,
}

impl ClusterArgs {
    pub fn connect(&self) -> Result<Cluster> {
        let settings = Settings::new(&Connection::new(&self.brokers))?;
        let admin: AdminClient<Context> = settings.create(())?;
        let answer = admin.inner().fetch_metadata(None, TIMEOUT);
        answer.with_context(|| format!("no broker answers at {}", self.brokers))?;
        Ok(Cluster {
            brokers: self.brokers.clone(),
            settings,
            admin,
        })
    }
}

impl Cluster {
    /// Makes a topic whose name starts with `prefix`, and waits until every partition serves.
    pub fn topic(&self, prefix: &str, partitions: i32) -> Result<Topic<'_>> {
        let name = format!("bench-{prefix}-{:08x}", fastrand::u32(..));
        let order = NewTopic::new(&name, partitions, TopicReplication::Fixed(-1));
        block_on(self.admin.create_topics([&order], &options()))?
            .remove(0)
            .map_err(|(_, code)| anyhow!("cannot create the topic {name}: {code}"))?;
        let topic = self.adopt(name, partitions);
        let client = self.admin.inner();
        for partition in 0..partitions {
            wait_until("a new topic to have leaders", TIMEOUT, || {
                let metadata = client.fetch_metadata(Some(&topic), TIMEOUT)?;
                Ok(metadata.topics()[0].error().is_none()
                    && client.fetch_watermarks(&topic, partition, TIMEOUT).is_ok())
            })?;
        }
        Ok(topic)
    }

    /// Takes on the deletion of a topic that something else makes.
    pub fn adopt(&self, name: String, partitions: i32) -> Topic<'_> {
        Topic {
            cluster: self,
            name,
            partitions,
        }
    }
}

impl Topic<'_> {
    /// A plain `read_committed` consumer at the topic's start, which never idles on a full queue.
    pub fn reader(&self) -> Result<BaseConsumer<Context>> {
        self.reader_with(self.cluster.settings.clone())
    }

    /// A [`reader`](Self::reader) whose fetches wait this long at most.
    pub fn impatient_reader(&self, fetch_wait_ms: u32) -> Result<BaseConsumer<Context>> {
        let settings = self.cluster.settings.clone();
        self.reader_with(settings.set("fetch.wait.max.ms", fetch_wait_ms))
    }

    fn reader_with(&self, settings: Settings) -> Result<BaseConsumer<Context>> {
        let reader: BaseConsumer<Context> = settings
            .set("group.id", &self.name)
            .set("enable.auto.commit", false)
            .set("enable.auto.offset.store", false)
            .set("isolation.level", "read_committed")
            .set("fetch.queue.backoff.ms", 1)
            .create(())?;
        let mut partitions = TopicPartitionList::new();
        for partition in 0..self.partitions {
            partitions.add_partition_offset(&self.name, partition, Offset::Offset(0))?;
        }
        reader.assign(&partitions)?;
        Ok(reader)
    }
}

impl Deref for Topic<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.name
    }
}

impl Drop for Topic<'_> {
    fn drop(&mut self) {
        // A topic that stays behind spoils no figure.
        let _ = block_on(self.cluster.admin.delete_topics(&[&self.name], &options()));
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT))
}

pub fn wait_until(
    what: &str,
    patience: Duration,
    mut condition: impl FnMut() -> Result<bool>,
) -> Result<()> {
    let start = Instant::now();
    while !condition()? {
        ensure!(start.elapsed() < patience, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
