use std::fmt;
use std::time::{Duration, SystemTime};

use tourbillon::{Batch, Id, to_micros};

use super::Handle;
use super::envelope::{Envelope, When};
use crate::client::check_topic;
use crate::{Error, Message, Result};

/// The most that Kafka's format adds to a record, as librdkafka counts it.
const FRAMING_BYTES: usize = 36;

/// Where a message goes: `"orders"`, or `("orders", 3)` to choose the partition.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'a> {
    topic: &'a str,
    partition: Option<i32>,
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for Destination<'a> {
    fn from(topic: &'a T) -> Self {
        Self {
            topic: topic.as_ref(),
            partition: None,
        }
    }
}

impl<'a, T: AsRef<str> + ?Sized> From<(&'a T, i32)> for Destination<'a> {
    fn from((topic, partition): (&'a T, i32)) -> Self {
        Self {
            topic: topic.as_ref(),
            partition: Some(partition),
        }
    }
}

/// Sends that reach the disk together, all or none, for the price of one sync.
///
/// Made by [`Producer::batch`](super::Producer::batch). Nothing is sent before
/// [`commit`](Self::commit).
#[must_use = "nothing is sent before `commit`"]
pub struct Sends<'p> {
    producer: &'p Handle,
    batch: Batch,
    scratch: Vec<u8>,
    /// The time of the batch's first send-now, which serves for them all.
    now_us: Option<u64>,
}

impl<'p> Sends<'p> {
    pub(super) fn new(producer: &'p Handle) -> Self {
        Self {
            producer,
            batch: Batch::new(),
            scratch: Vec::new(),
            now_us: None,
        }
    }

    /// Adds a message to send at once.
    ///
    /// # Errors
    /// [`Error::TopicName`], [`Error::Partition`] or [`Error::MessageTooLarge`]. The batch is then
    /// as it was.
    pub fn send<'a>(&mut self, to: impl Into<Destination<'a>>, message: &Message) -> Result<()> {
        let now_us = *self
            .now_us
            .get_or_insert_with(|| self.producer.shared.now_us());
        self.add(to.into(), When::Now { now_us }, message)
    }

    /// Adds a message to send no earlier than `when`.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    pub fn send_at<'a>(
        &mut self,
        when: SystemTime,
        to: impl Into<Destination<'a>>,
        message: &Message,
    ) -> Result<()> {
        self.add(
            to.into(),
            When::At {
                deadline_us: to_micros(when),
            },
            message,
        )
    }

    /// Adds a message to send no earlier than `delay` from this call.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    pub fn send_after<'a>(
        &mut self,
        delay: Duration,
        to: impl Into<Destination<'a>>,
        message: &Message,
    ) -> Result<()> {
        let deadline_us = self.producer.shared.scheduler.clock().after_us(delay);
        self.add(to.into(), When::At { deadline_us }, message)
    }

    /// Returns once the disk has the batch, with an id for each send, in order. The batch is then
    /// empty and can be used again.
    ///
    /// # Errors
    /// [`Error::Storage`] if the disk is full or fails, the batch is too large for the log, or the
    /// producer is closed. [`Error::ProducerStopped`] if its log has failed earlier.
    pub fn commit(&mut self) -> Result<Vec<Id>> {
        let shared = &self.producer.shared;
        shared.check()?;
        self.now_us = None;
        Ok(shared.scheduler.commit(&mut self.batch)?.ids().collect())
    }

    /// The same without blocking the executor, on any runtime. Concurrent calls share one sync. A
    /// future that is dropped after its first poll may still send.
    ///
    /// # Errors
    /// As [`commit`](Self::commit).
    pub async fn commit_async(&mut self) -> Result<Vec<Id>> {
        let shared = &self.producer.shared;
        shared.check()?;
        self.now_us = None;
        Ok(shared
            .scheduler
            .commit_async(&mut self.batch)
            .await?
            .ids()
            .collect())
    }

    fn add(&mut self, to: Destination<'_>, when: When, message: &Message) -> Result<()> {
        let (topic, partition) = (to.topic.trim(), to.partition);
        check_topic(topic)?;
        if let Some(partition @ ..0) = partition {
            return Err(Error::Partition {
                topic: topic.to_owned(),
                partition,
            });
        }
        let (bytes, limit) = (
            message.encoded().len() + FRAMING_BYTES,
            self.producer.max_message_bytes,
        );
        if bytes > limit {
            return Err(Error::MessageTooLarge {
                topic: topic.to_owned(),
                bytes,
                limit,
            });
        }
        let envelope = Envelope {
            topic,
            partition,
            message: message.borrowed(),
        };
        envelope.stage(when, &mut self.batch, &mut self.scratch);
        Ok(())
    }
}

impl fmt::Debug for Sends<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sends")
            .field("len", &self.batch.len())
            .finish_non_exhaustive()
    }
}
