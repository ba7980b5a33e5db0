//! Writes a command's records, and says which one failed and why.

use anyhow::{Result, anyhow};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;
use tourbillon_kafka::Message;
use tourbillon_kafka::client::BlockingSender;
use tourbillon_kafka::relay::MAX_RECORD_BYTES;

use super::Cluster;
use crate::terminal::count;

const MAX_QUEUED_KIB: usize = 32 << 10;

pub struct Outbox {
    sender: BlockingSender,
    /// The number of the latest record, and what such numbers count.
    handed_over: usize,
    unit: &'static str,
}

impl Outbox {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let settings = (cluster.settings.clone())
            .require(
                "enable.idempotence",
                true,
                "a retry could duplicate a record",
            )?
            .require(
                "delivery.report.only.error",
                false,
                "confirmations are counted",
            )?
            .set("message.timeout.ms", cluster.timeout.as_millis())
            .default("message.max.bytes", MAX_RECORD_BYTES)
            .default("queue.buffering.max.kbytes", MAX_QUEUED_KIB);
        let sender = BlockingSender::new(&settings)?;
        // librdkafka asks for its producer id when a broker answers, and otherwise waits 500 ms.
        // The first answer does not count, so it must come before the one about the topic.
        let client = sender.sender().producer().client();
        client.fetch_cluster_id(cluster.timeout);
        Ok(Self {
            sender,
            handed_over: 0,
            unit: "record",
        })
    }

    /// Has an error name the next record by this line of a file.
    pub fn at_line(&mut self, number: u64) {
        (self.unit, self.handed_over) = ("line", number as usize - 1);
    }

    /// Queues a record. Once one has failed, waits for the rest and gives the error of [`Self::flush`].
    pub fn send(&mut self, topic: &str, partition: Option<i32>, message: &Message) -> Result<()> {
        self.handed_over += 1;
        let sent = self
            .sender
            .send(topic, partition, message, self.handed_over);
        sent.map_err(|failure| self.explain(failure))
    }

    /// Waits for the outcome of every record, and returns how many Kafka has confirmed in all.
    pub fn flush(&mut self) -> Result<u64> {
        self.sender
            .flush()
            .map_err(|failure| self.explain(failure))?;
        Ok(self.sender.confirmed())
    }

    fn explain(&self, (number, code): (usize, Code)) -> anyhow::Error {
        let cause = match code {
            Code::MessageTimedOut => "Kafka did not answer in time, and may yet have it".into(),
            Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => {
                "this user lacks the Write permission on the topic".into()
            }
            Code::MessageSizeTooLarge => "it exceeds the topic's max.message.bytes".into(),
            _ => code.to_string(),
        };
        let confirmed = count(self.sender.confirmed(), "record");
        anyhow!(
            "{} {number} failed: {cause}; Kafka confirmed {confirmed}",
            self.unit
        )
    }
}
