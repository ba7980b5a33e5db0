//! The topics that throughput is measured on, and a bare producer that fills them.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::executor::block_on;
use rdkafka::admin::{AdminOptions, AlterConfig, ResourceSpecifier};
use tourbillon_kafka::client::BlockingSender;
use tourbillon_kafka::{Connection, Message};

use crate::cluster::{Cluster, TIMEOUT, Topic, wait_until};
use crate::writer::Writer;

/// Room for a value of 1 MiB, which Kafka's defaults just refuse.
const MAX_MESSAGE_BYTES: &str = "2000000";

#[derive(Clone, Copy)]
pub struct Shape {
    pub partitions: i32,
    pub value_bytes: usize,
    pub records: u64,
}

/// An idempotent producer with no log, which goes through topic handles as ours does.
pub struct BareProducer(BlockingSender);

impl Shape {
    pub const fn new(partitions: i32, value_bytes: usize, records: u64) -> Self {
        Self {
            partitions,
            value_bytes,
            records,
        }
    }

    pub fn message(self) -> Message {
        let mut value = vec![0; self.value_bytes];
        fastrand::fill(&mut value);
        Message::new(value)
    }

    /// Records go round the partitions.
    pub fn partition_of(self, number: u64) -> i32 {
        (number % self.partitions as u64) as i32
    }

    /// How many of the records go to `partition`.
    pub fn records_in(self, partition: i32) -> u64 {
        (self.records + (self.partitions - 1 - partition) as u64) / self.partitions as u64
    }

    pub fn empty_topic(self, cluster: &Cluster) -> Result<Topic<'_>> {
        const LIMIT: &str = "max.message.bytes";
        let topic = cluster.topic("backlog", self.partitions)?;
        let (resource, options) = (ResourceSpecifier::Topic(&topic), AdminOptions::new());
        let change = AlterConfig::new(resource).set(LIMIT, MAX_MESSAGE_BYTES);
        block_on(cluster.admin.alter_configs([&change], &options))?
            .remove(0)
            .map_err(|(_, code)| anyhow!("cannot set {LIMIT}: {code}"))?;
        wait_until("the topic's size limit", TIMEOUT, || {
            let config =
                block_on(cluster.admin.describe_configs([&resource], &options))?.remove(0)?;
            Ok(config.get(LIMIT).and_then(|entry| entry.value.as_deref())
                == Some(MAX_MESSAGE_BYTES))
        })?;
        Ok(topic)
    }

    pub fn full_topic(self, cluster: &Cluster) -> Result<Topic<'_>> {
        let topic = self.empty_topic(cluster)?;
        BareProducer::new(cluster)?.fill(&topic, self)?;
        Ok(topic)
    }
}

/// What our producer connects with.
pub fn connection(cluster: &Cluster) -> Connection {
    Connection::new(&cluster.brokers).set("message.max.bytes", MAX_MESSAGE_BYTES)
}

impl BareProducer {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let settings = Writer::settings(cluster, 5)
            .set("message.max.bytes", MAX_MESSAGE_BYTES)
            .set("queue.buffering.max.kbytes", 64 << 10);
        Ok(Self(BlockingSender::new(&settings)?))
    }

    /// Returns once the broker has confirmed every record.
    pub fn fill(&mut self, topic: &str, shape: Shape) -> Result<()> {
        let message = shape.message();
        for number in 0..shape.records {
            let partition = Some(shape.partition_of(number));
            let sent = self.0.send(topic, partition, &message, 0);
            sent.map_err(|(_, code)| code)?;
            if number % 4096 == 0 {
                self.0.collect_reports(Duration::ZERO);
            }
        }
        Ok(self.0.flush().map_err(|(_, code)| code)?)
    }
}
