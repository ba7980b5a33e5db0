//! What the machine asks of its driver, and what the driver answers.

use std::num::NonZeroU32;
use std::sync::Arc;

use crate::failure::Failure;
use crate::relay::format::TopicId;
use crate::relay::{Config, Guarantee};

/// What a [`Machine`](super::Machine) needs to know of its settings.
#[derive(Clone, Debug)]
pub struct Rules {
    /// The input topic.
    pub input_topic: Arc<str>,
    /// The state topic.
    pub state_topic: Arc<str>,
    /// The error topic.
    pub error_topic: Arc<str>,
    /// Whether a round is a transaction.
    pub guarantee: Guarantee,
    /// As [`Config::allow_topics`].
    pub allow_topics: Vec<String>,
    /// The most records delivered in one round.
    pub max_batch_records: usize,
    /// The most records delivered in a second.
    pub max_rate: Option<NonZeroU32>,
    /// The producer's `batch.size`. A topic's size limit applies to whole batches.
    pub batch_bytes: usize,
    /// Whether the producer compresses, so that a record above a topic's limit may still fit.
    pub compresses: bool,
    /// Seeds the hashes of ids.
    pub seed: u64,
}

impl Rules {
    /// librdkafka's default `batch.size`.
    pub(crate) const USUAL_BATCH_BYTES: usize = 1_000_000;

    /// The rules for `config`, with a producer at librdkafka's defaults.
    pub fn new(config: &Config, seed: u64) -> Self {
        Self {
            input_topic: config.topic.as_str().into(),
            state_topic: config.state_topic.as_str().into(),
            error_topic: config.error_topic.as_str().into(),
            guarantee: config.guarantee,
            allow_topics: config.allow_topics.clone(),
            max_batch_records: config.max_batch_records,
            max_rate: config.max_rate,
            batch_bytes: Self::USUAL_BATCH_BYTES,
            compresses: false,
            seed,
        }
    }

    /// Whether writes to `topic` count toward the rate. Copies of cancels must not wait for it.
    pub(super) fn is_metered(&self, topic: &str) -> bool {
        *topic != *self.input_topic
    }

    pub(super) fn is_transactional(&self) -> bool {
        self.guarantee == Guarantee::ExactlyOnce
    }
}

/// One spell of owning a partition. An answer that names an earlier spell is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tenure {
    /// The number of the input partition, and of its state partition.
    pub partition: i32,
    pub(super) turn: u64,
}

/// A topic that the relay reads, as `read_committed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The input topic.
    Input,
    /// The state topic.
    State,
}

/// Something for the driver to do, in the order given. Answers may take any time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Open the partition's queue and pass it to `handle_cache`. Delete its files first if `wipe`
    /// is set or if they are damaged.
    OpenCache {
        /// Whose queue.
        tenure: Tenure,
        /// Whether to start empty.
        wipe: bool,
    },
    /// Close the partition's queue, which the machine has let go.
    CloseCache(i32),
    /// Find out a [`Survey`], trying until it works, and pass it to `handle_survey`.
    Survey(Tenure),
    /// Pass the partition's records from `offset` on to `handle_input` or `handle_state`.
    Read {
        /// Which topic.
        source: Source,
        /// Which partition.
        partition: i32,
        /// The first offset.
        offset: i64,
    },
    /// Stop reading, and drop what was fetched.
    StopReading(Source, i32),
    /// Ask the broker for the input partition's last stable offset, trying until it works, and
    /// pass it to `handle_input_end`.
    FindInputEnd(Tenure),
    /// Ask the broker about a topic, once, and pass the result to `handle_topic`.
    CheckTopic(Arc<str>),
}

/// What Kafka holds for a partition that is being taken over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Survey {
    /// The group's offset. It is read first, and only once no open transaction holds one: from
    /// then on the old owner can commit nothing more.
    pub committed: Option<i64>,
    /// The input partition.
    pub input: Extent,
    /// The state partition.
    pub state: Extent,
    /// The state topic's `delete.retention.ms`.
    pub tombstone_life_us: u64,
    /// The state topic's `max.message.bytes`.
    pub max_state_bytes: usize,
}

/// The offsets that a partition spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// The id of its topic.
    pub topic_id: TopicId,
    /// The first offset that has not expired.
    pub start: i64,
    /// The high watermark, which counts open transactions too.
    pub end: i64,
}

/// What the broker says about a topic that the relay writes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Every partition takes writes.
    Open(Capacity),
    /// It does not exist.
    Missing,
    /// The relay may not write to it.
    Forbidden,
    /// There was no answer, or a partition lacks a leader or replicas.
    Down,
}

/// What an open topic takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// How many partitions it has.
    pub partitions: i32,
    /// Its `max.message.bytes`, if the relay may read that.
    pub max_bytes: Option<usize>,
    /// Whether it is known to be compacted, and so refuses a null key.
    pub needs_key: bool,
}

/// How a [`Round`](super::Round) ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Whether its writes count.
    pub ending: Ending,
    /// The writes that failed. A transaction with one is aborted, and those that failed only
    /// because of the abort are left out.
    pub faults: Vec<Fault>,
    /// For each state partition written to, the offset after the round's last record there.
    pub state_ends: Vec<(i32, i64)>,
}

/// Whether a round's writes count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// All but the faults count. Without transactions every round ends so.
    Committed,
    /// None counts, or ever will.
    Aborted,
    /// The commit was sent and no answer came.
    Unknown,
}

/// A write that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The write's [`ticket`](super::Write::ticket).
    pub ticket: usize,
    /// What the failure means.
    pub failure: Failure,
    /// The failure in Kafka's words.
    pub reason: String,
}
