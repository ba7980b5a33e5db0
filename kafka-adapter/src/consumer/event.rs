//! What a consumer tells its owner.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::Record;
use super::record::Tenure;

/// Something worth knowing. Each is logged through `tracing` and passed to
/// [`Builder::on_event`](super::Builder::on_event).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// This member now owns the partition.
    Assigned(TopicPartition),
    /// A handler failed on this record alone.
    Failed {
        /// The record. Its `attempt` is the one that failed.
        record: Record,
        /// The handler's error or panic message.
        cause: String,
        /// What happens to it now.
        next: Next,
    },
    /// A handler marked its records as handled and then failed. The mark stands, so they do not
    /// come again.
    FailedAfterMark {
        /// The record, or the last of a batch.
        record: Record,
        /// The handler's error or panic message.
        cause: String,
    },
    /// A handler failed on several records at once. They come again in smaller batches.
    BatchFailed {
        /// How many were left unhandled.
        records: usize,
        /// The handler's error or panic message.
        cause: String,
    },
    /// The dead-letter topic has the record.
    DeadLettered {
        /// The record.
        record: Record,
        /// How much of it fitted.
        form: LetterForm,
    },
    /// Kafka deleted these offsets before their turn, usually through retention.
    Expired {
        /// Where.
        partition: TopicPartition,
        /// The offsets that were skipped.
        offsets: Range<i64>,
    },
    /// The log was truncated or recreated, and reading goes on from an earlier offset.
    Rewound {
        /// Where.
        partition: TopicPartition,
        /// The offset that reading goes on from.
        offset: i64,
    },
    /// From this offset on, timestamps are missing or too far ahead, so the delay is counted from
    /// when each record was fetched. Reported again only after a good timestamp.
    BadTimestamp {
        /// Where.
        partition: TopicPartition,
        /// The first such record.
        offset: i64,
    },
    /// A handler has held the partition for longer than the max poll interval.
    Stalled(TopicPartition),
    /// The partition was given up while a handler, or a write of a failed record, was still at
    /// work. Those records come again.
    Abandoned(TopicPartition),
    /// Kafka or the disk refused something. The consumer keeps the records and goes on.
    Trouble {
        /// What was being done.
        action: String,
        /// Why it failed.
        cause: String,
    },
}

/// What happens to a record that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// It is tried again after this long.
    Retry(Duration),
    /// It goes to the dead-letter topic.
    DeadLetter,
    /// It has no attempt left and nowhere to go, so it is kept and tried again after this long.
    Keep(Duration),
}

/// How much of a record is in its dead letter. Each form is tried if the one before is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LetterForm {
    /// Key, value and headers, and the headers that give its origin and the cause.
    Whole,
    /// Key, value and headers, with nothing added.
    Bare,
    /// Only the origin and the cause. The rest is in the original topic until retention ends.
    /// Only on a route with [`allow_pointers`](super::Route::allow_pointers).
    Pointer,
}

/// A partition of a topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    /// The topic.
    pub topic: Arc<str>,
    /// The partition's number.
    pub partition: i32,
}

/// What a hook is told about a partition that this member is giving up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Which one.
    pub partition: TopicPartition,
    /// The offset of the last record handled since it was assigned, or `None` if there was none.
    pub last_handled: Option<i64>,
    /// Whether the group has already taken it away, so that nothing more can be committed.
    pub lost: bool,
}

/// A consumer's counters and gauges.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Partitions owned now.
    pub partitions: usize,
    /// Those of them that are not being fetched, because the look-ahead is full.
    pub paused: usize,
    /// Memory held by records that are fetched and not yet handled.
    pub look_ahead_bytes: usize,
    /// Records that a handler finished.
    pub handled: u64,
    /// Failed attempts.
    pub failed: u64,
    /// Records moved from Kafka to a scheduler.
    pub parked: u64,
    /// Records written to a dead-letter topic.
    pub dead_lettered: u64,
    /// Offsets that Kafka deleted before their turn.
    pub expired: u64,
    /// How often Kafka or the disk has caused an [`Event::Trouble`].
    pub troubles: u64,
    /// The latest of those, which may be over by now.
    pub last_trouble: Option<String>,
}

impl Event {
    pub(super) fn trouble(action: impl Into<String>, cause: impl ToString) -> Self {
        Self::Trouble {
            action: action.into(),
            cause: cause.to_string(),
        }
    }

    pub(super) fn log(&self) {
        match self {
            Self::Assigned(_) => tracing::info!("{self}"),
            Self::Expired { .. }
            | Self::DeadLettered {
                form: LetterForm::Pointer,
                ..
            } => tracing::error!("{self}"),
            _ => tracing::warn!("{self}"),
        }
    }
}

impl From<&Tenure> for TopicPartition {
    fn from(tenure: &Tenure) -> Self {
        Self {
            topic: Arc::clone(&tenure.topic),
            partition: tenure.partition,
        }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.partition)
    }
}

/// One line. Causes are quoted and escaped, since handlers and brokers wrote them.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = |r: &Record| format!("{}/{} offset {}", r.topic(), r.partition(), r.offset());
        match self {
            Self::Assigned(partition) => write!(f, "{partition} is assigned"),
            Self::Failed {
                record,
                cause,
                next,
            } => {
                let (place, attempt) = (place(record), record.attempt());
                write!(f, "{place} failed attempt {attempt} with {cause:?}; {next}")
            }
            Self::FailedAfterMark { record, cause } => write!(
                f,
                "{} failed with {cause:?} after it was marked as handled; it is not tried again",
                place(record)
            ),
            Self::BatchFailed { records, cause } => write!(
                f,
                "a batch of {records} records failed with {cause:?}; they come again in smaller batches"
            ),
            Self::DeadLettered { record, form } => {
                let missing = match form {
                    LetterForm::Whole => "",
                    LetterForm::Bare => ", without its origin and cause, which did not fit",
                    LetterForm::Pointer => {
                        ", without its key, value and headers, which were refused"
                    }
                };
                write!(f, "{} is in the dead-letter topic{missing}", place(record))
            }
            Self::Expired { partition, offsets } => write!(
                f,
                "{partition} offsets {offsets:?} were deleted before their turn; raise the topic's retention"
            ),
            Self::Rewound { partition, offset } => write!(
                f,
                "{partition} was truncated or recreated; reading goes on from offset {offset}"
            ),
            Self::BadTimestamp { partition, offset } => write!(
                f,
                "{partition} offset {offset} has a missing or far-future timestamp; its delay counts from now"
            ),
            Self::Stalled(partition) => write!(
                f,
                "a handler has held {partition} for longer than the max poll interval"
            ),
            Self::Abandoned(partition) => write!(
                f,
                "{partition} was given up while records were in hand; they come again"
            ),
            Self::Trouble { action, cause } => write!(f, "cannot {action}: {cause:?}"),
        }
    }
}

impl fmt::Display for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retry(wait) => write!(f, "it is tried again in {wait:?}"),
            Self::DeadLetter => f.write_str("it goes to the dead-letter topic"),
            Self::Keep(wait) => write!(
                f,
                "its route has no dead-letter topic, so it is kept and tried again in {wait:?}"
            ),
        }
    }
}
