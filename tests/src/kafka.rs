use std::collections::BTreeSet;
use std::env;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message as _, Offset, TopicPartitionList};
use tourbillon_kafka::client::{Context, Sender, Settings};
use tourbillon_kafka::{Connection, Message};

use crate::{PATIENCE, wait_for, wait_until};

/// A running cluster, real or mock, and the plain clients with which tests set up and check.
#[derive(Clone, Debug)]
pub struct Kafka {
    address: String,
}

/// A record that was read back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seen {
    /// Its partition.
    pub partition: i32,
    /// Its offset.
    pub offset: i64,
    /// Its timestamp, if it has one.
    pub timestamp_ms: Option<i64>,
    /// Its key, value and headers.
    pub message: Message,
}

/// Whether a reader sees aborted and open transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// It does not.
    Committed,
    /// It does, as Java's readers do by default.
    Uncommitted,
}

/// A name for a topic or group that no other test has.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:012x}", fastrand::u64(..1 << 48))
}

impl Seen {
    /// The value as text.
    pub fn text(&self) -> &str {
        str::from_utf8(self.message.value().expect("the value is null")).unwrap()
    }
}

impl Kafka {
    /// The broker that all tests share, from `KAFKA_BROKERS`.
    pub fn shared() -> Self {
        Self::at(env::var("KAFKA_BROKERS").expect("KAFKA_BROKERS is not set: run tests/kafka.sh"))
    }

    /// The cluster at `address`.
    pub fn at(address: impl Into<String>) -> Self {
        Self {
            address: address.into(),
        }
    }

    /// Its `host:port`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// A plain-text connection to it.
    pub fn connection(&self) -> Connection {
        Connection::new(&self.address)
    }

    /// An admin client.
    pub fn admin(&self) -> AdminClient<Context> {
        self.settings().create(()).unwrap()
    }

    /// Creates a topic with a [`unique`] name, and returns the name.
    pub fn topic(&self, prefix: &str, partitions: i32) -> String {
        let name = unique(prefix);
        self.create_topic(&name, partitions, &[]);
        name
    }

    /// Creates a topic with these properties and waits until every partition serves.
    pub fn create_topic(&self, name: &str, partitions: i32, properties: &[(&str, &str)]) {
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        topic.config = properties.to_vec();
        let admin = self.admin();
        let options = AdminOptions::new().request_timeout(Some(PATIENCE));
        block_on(admin.create_topics([&topic], &options))
            .unwrap()
            .remove(0)
            .unwrap();
        for partition in 0..partitions {
            wait_until("the new topic to have leaders", || {
                let metadata = admin.inner().fetch_metadata(Some(name), PATIENCE).unwrap();
                metadata.topics()[0].error().is_none()
                    && admin
                        .inner()
                        .fetch_watermarks(name, partition, PATIENCE)
                        .is_ok()
            });
        }
    }

    /// Writes `messages` in order and waits for the broker to confirm them. With no `partition`,
    /// librdkafka's default partitioner chooses.
    pub fn produce(
        &self,
        topic: &str,
        partition: Option<i32>,
        messages: impl IntoIterator<Item = Message>,
    ) {
        let settings = self
            .settings()
            .set("enable.idempotence", true)
            .set("queue.buffering.max.messages", 0)
            .set("message.max.bytes", 32 << 20);
        let sender = Sender::new(&settings, || {}).unwrap();
        let send = |message| sender.send(topic, partition, &message, 0).unwrap();
        let sent = messages.into_iter().map(send).count();
        let mut reports = Vec::new();
        wait_until("delivery reports", || {
            sender.take_reports(&mut reports);
            reports.len() == sent
        });
        reports.iter().for_each(|report| report.outcome.unwrap());
    }

    /// Waits until `topic` holds at least `count` committed records, and returns all it holds.
    #[track_caller]
    pub fn read(&self, topic: &str, count: usize) -> Vec<Seen> {
        self.read_at_least(topic, count, Isolation::Committed)
    }

    /// Everything that `topic` holds now, in order within each partition.
    #[track_caller]
    pub fn read_all(&self, topic: &str, isolation: Isolation) -> Vec<Seen> {
        self.read_at_least(topic, 0, isolation)
    }

    /// The offset that `group` has committed on a partition.
    pub fn committed(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        let consumer: BaseConsumer<Context> =
            self.settings().set("group.id", group).create(()).unwrap();
        let mut wanted = TopicPartitionList::new();
        wanted.add_partition(topic, partition);
        let found = wait_for("the group's offsets", || {
            consumer.committed_offsets(wanted.clone(), PATIENCE).ok()
        });
        found.elements()[0]
            .offset()
            .to_raw()
            .filter(|offset| *offset >= 0)
    }

    fn settings(&self) -> Settings {
        Settings::new(&self.connection())
            .unwrap()
            .set("retry.backoff.ms", 10)
    }

    #[track_caller]
    fn read_at_least(&self, topic: &str, count: usize, isolation: Isolation) -> Vec<Seen> {
        let (reader, mut behind) = self.reader(topic, isolation);
        let (start, mut seen) = (Instant::now(), Vec::new());
        while seen.len() < count || !behind.is_empty() {
            let so_far = seen.len();
            assert!(
                start.elapsed() < PATIENCE,
                "read only {so_far} of {count} from {topic}"
            );
            match reader.poll(Duration::from_millis(100)) {
                Some(Ok(record)) => {
                    behind.insert(record.partition());
                    seen.push(Seen {
                        partition: record.partition(),
                        offset: record.offset(),
                        timestamp_ms: record.timestamp().to_millis(),
                        message: Message::from(&record),
                    });
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => _ = behind.remove(&partition),
                // librdkafka retries by itself.
                Some(Err(_)) | None => {}
            }
        }
        seen
    }

    /// A consumer at the start of every partition, and those partitions.
    fn reader(&self, topic: &str, isolation: Isolation) -> (BaseConsumer<Context>, BTreeSet<i32>) {
        let level = match isolation {
            Isolation::Committed => "read_committed",
            Isolation::Uncommitted => "read_uncommitted",
        };
        let settings = self
            .settings()
            .set("group.id", unique("reader"))
            .set("isolation.level", level)
            .set("auto.offset.reset", "earliest")
            .set("enable.auto.commit", false)
            .set("enable.partition.eof", true)
            .set("fetch.wait.max.ms", 20)
            .set("fetch.queue.backoff.ms", 10);
        let reader: BaseConsumer<Context> = settings.create(()).unwrap();
        let partitions = wait_for(&format!("topic {topic} to exist"), || {
            let metadata = reader
                .fetch_metadata(Some(topic), Duration::from_secs(5))
                .ok()?;
            Some(metadata.topics()[0].partitions().len() as i32).filter(|count| *count > 0)
        });
        let mut assignment = TopicPartitionList::new();
        for partition in 0..partitions {
            assignment
                .add_partition_offset(topic, partition, Offset::Beginning)
                .unwrap();
        }
        reader.assign(&assignment).unwrap();
        (reader, (0..partitions).collect())
    }
}
