//! The part of a topic that is still to be replayed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message as _, Offset, TopicPartitionList};
use tourbillon_kafka::Message;
use tourbillon_kafka::client::Context;

use crate::kafka::Cluster;

pub struct Record {
    pub partition: i32,
    pub offset: i64,
    pub message: Message,
}

pub struct Backlog {
    consumer: BaseConsumer<Context>,
    topic: String,
    timeout: Duration,
    /// The offsets of each partition that have not been [settled](Self::settle).
    left: BTreeMap<i32, Range<i64>>,
    /// Partitions with records still to come.
    open: usize,
}

impl Backlog {
    /// Everything up to the present end: all of it, or what follows the place that `group` saved.
    pub fn open(cluster: &mut Cluster, topic: &str, group: &str, all: bool) -> Result<Self> {
        let partitions = cluster.partitions(topic, "check its name")?;
        let consumer = (cluster.settings.clone())
            .set("group.id", group)
            .set("enable.auto.commit", false)
            .set("enable.partition.eof", true)
            .set("isolation.level", "read_committed")
            .set("auto.offset.reset", "earliest")
            // It also bounds the wait for a commit and for closing.
            .set(
                "session.timeout.ms",
                cluster.timeout.min(Duration::from_secs(45)).as_millis(),
            )
            .default("fetch.wait.max.ms", 50)
            .default("fetch.queue.backoff.ms", 10)
            .create(())?;
        let mut backlog = Self {
            consumer,
            topic: topic.to_owned(),
            timeout: cluster.timeout,
            left: BTreeMap::new(),
            open: 0,
        };
        for partition in 0..partitions {
            let ends = backlog
                .consumer
                .fetch_watermarks(topic, partition, cluster.timeout);
            let (first, end) = ends.with_context(|| format!("cannot find the end of {topic}"))?;
            backlog.left.insert(partition, first..end);
        }
        if !all {
            let failure = || format!("cannot read the offsets of the group {group}");
            backlog.skip_replayed().with_context(failure)?;
        }
        backlog.left.retain(|_, left| !left.is_empty());
        backlog.open = backlog.left.len();
        backlog.consumer.assign(&backlog.places()?)?;
        Ok(backlog)
    }

    fn skip_replayed(&mut self) -> Result<()> {
        let saved = self
            .consumer
            .committed_offsets(self.places()?, self.timeout)?;
        for (place, left) in saved.elements().iter().zip(self.left.values_mut()) {
            place.error()?;
            // A place past the end was saved for an earlier topic of this name.
            if let Offset::Offset(offset) = place.offset()
                && (left.start..=left.end).contains(&offset)
            {
                left.start = offset;
            }
        }
        Ok(())
    }

    /// How many offsets are left, which is at least the number of records.
    pub fn offsets_left(&self) -> u64 {
        self.left
            .values()
            .map(|left| left.end.abs_diff(left.start))
            .sum()
    }

    /// The next record. It must be settled before this is called again.
    pub fn next(&mut self) -> Result<Option<Record>> {
        let give_up = Instant::now() + self.timeout;
        while self.open > 0 {
            let polled = self
                .consumer
                .poll(Duration::from_millis(100))
                .map(|polled| {
                    polled.map(|record| Record {
                        partition: record.partition(),
                        offset: record.offset(),
                        message: Message::from(&record),
                    })
                });
            match polled {
                Some(Ok(record)) if self.left[&record.partition].contains(&record.offset) => {
                    return Ok(Some(record));
                }
                // The last offsets may be transaction markers, which never arrive as records.
                Some(Ok(Record { partition, .. }) | Err(KafkaError::PartitionEOF(partition))) => {
                    self.advance(partition, i64::MAX);
                }
                Some(Err(KafkaError::MessageConsumption(Code::TopicAuthorizationFailed))) => {
                    bail!(
                        "this user lacks the Read permission on the topic {}",
                        self.topic
                    )
                }
                _ if Instant::now() < give_up => {}
                _ => {
                    let cause = self
                        .consumer
                        .context()
                        .last_error()
                        .unwrap_or("silence".into());
                    bail!("cannot read {} for {:?}: {cause}", self.topic, self.timeout)
                }
            }
        }
        Ok(None)
    }

    /// Notes that `record` has been dealt with.
    pub fn settle(&mut self, record: &Record) {
        self.advance(record.partition, record.offset + 1);
    }

    fn advance(&mut self, partition: i32, offset: i64) {
        if let Some(left) = self
            .left
            .get_mut(&partition)
            .filter(|left| !left.is_empty())
        {
            left.start = offset.min(left.end);
            self.open -= usize::from(left.is_empty());
        }
    }

    /// Saves the place after the settled records, where the next replay will start.
    pub fn save(&self) -> Result<()> {
        if self.left.is_empty() {
            return Ok(());
        }
        self.consumer
            .commit(&self.places()?, CommitMode::Sync)
            .context("cannot save the place, so the next replay will send some records again")
    }

    fn places(&self) -> Result<TopicPartitionList> {
        let mut places = TopicPartitionList::new();
        for (&partition, left) in &self.left {
            places.add_partition_offset(&self.topic, partition, Offset::Offset(left.start))?;
        }
        Ok(places)
    }
}
