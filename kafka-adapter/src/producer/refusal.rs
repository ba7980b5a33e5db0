use std::fmt;

use rdkafka::error::RDKafkaErrorCode;
use tourbillon::{Id, Queue};

use super::envelope::Envelope;
use crate::{Message, Result};

/// A record that Kafka will not take. It is still in the log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// What sending it returned.
    pub id: Id,
    /// Where it was to go.
    pub topic: String,
    /// The partition, if one was named.
    pub partition: Option<i32>,
    /// The message, whole.
    pub message: Message,
    /// Kafka's reason.
    pub reason: RDKafkaErrorCode,
    /// `true` if the topic is missing or forbidden. Its records then wait in order behind this
    /// one, and go by themselves once that is mended. `false` if the record itself is at fault.
    /// It is then set aside until it is resent or cancelled, and the topic goes on without it.
    pub holds_topic: bool,
}

/// What Kafka refuses for good, and the record that showed it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Verdict {
    Record(Id, RDKafkaErrorCode),
    Topic(Id, RDKafkaErrorCode),
}

impl Refusal {
    /// `None` if the record was cancelled.
    pub(super) fn read(queue: &Queue, verdict: Verdict) -> Result<Option<Self>> {
        let (Verdict::Record(id, reason) | Verdict::Topic(id, reason)) = verdict;
        let holds_topic = matches!(verdict, Verdict::Topic(..));
        let Some(record) = queue.get(id)? else {
            return Ok(None);
        };
        let Envelope {
            topic,
            partition,
            message,
        } = Envelope::read(&record)?;
        let (topic, message) = (topic.to_owned(), message.detach());
        Ok(Some(Self {
            id,
            topic,
            partition,
            message,
            reason,
            holds_topic,
        }))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            id, topic, reason, ..
        } = self;
        let remedy = if self.holds_topic {
            "its records wait until it exists and may be written"
        } else {
            "the record is kept until it is resent or cancelled"
        };
        write!(
            f,
            "topic {topic:?} refuses record {id} with {reason}: {remedy}"
        )
    }
}
