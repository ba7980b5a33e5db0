use rdkafka::error::KafkaError;

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, on what, and what to do about it. Never holds a secret or a payload.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is unknown, invalid, or would break a guarantee.
    #[error("setting {name:?} is refused: {reason}")]
    Setting {
        /// The librdkafka property or the builder method.
        name: String,
        /// Why, and what to use instead.
        reason: String,
    },

    /// Kafka allows no topic of this name.
    #[error(
        "{0:?} is not a topic name: use 1 to 249 ASCII letters, digits, dots, underscores or hyphens"
    )]
    TopicName(String),

    /// A partition's number is negative.
    #[error("topic {topic:?} cannot have a partition {partition}: they count from 0")]
    Partition {
        /// The destination.
        topic: String,
        /// The number that was given.
        partition: i32,
    },

    /// A message is larger than the client may send.
    #[error(
        "a message of {bytes} bytes for {topic:?} is over the limit of {limit}: \
         raise message.max.bytes here and max.message.bytes on the topic"
    )]
    MessageTooLarge {
        /// The destination.
        topic: String,
        /// The size of its key, value, headers and framing, before compression.
        bytes: usize,
        /// The client's `message.max.bytes`.
        limit: usize,
    },

    /// A flush ended before the broker had confirmed everything.
    #[error("records that are due are still in the log: {cause}")]
    Undelivered {
        /// What holds them up, as far as that is known.
        cause: String,
    },

    /// The producer's thread met an error in the log and gave up.
    #[error("the producer has stopped, and resumes when it is opened again: {0}")]
    ProducerStopped(String),

    /// The local log failed, is full or is closed.
    #[error(transparent)]
    Storage(#[from] tourbillon::Error),

    /// Stored bytes are not in the expected format.
    #[error("the stored bytes are not a {0}: another program or a newer version wrote them")]
    Malformed(&'static str),

    /// A record of the relay's state topic cannot be read. Skipping it could lose a record.
    #[error(
        "cannot read offset {offset} of {topic:?}, partition {partition}: \
         a newer relay or another program wrote it; upgrade this one"
    )]
    StateRecord {
        /// The state topic.
        topic: String,
        /// The record's partition.
        partition: i32,
        /// The record's offset.
        offset: i64,
    },

    /// One of the relay's own topics is missing or has a setting that would break a guarantee.
    #[error("cannot use the topic {topic:?}: {problem}")]
    Topic {
        /// The topic.
        topic: String,
        /// What is wrong, and what to change.
        problem: String,
    },

    /// The broker denies something that cannot be done without.
    #[error("the broker denies {operation} permission on {resource}: grant it with an ACL")]
    Permission {
        /// The operation, as an ACL names it.
        operation: &'static str,
        /// The topic, group or transactional id.
        resource: String,
    },

    /// The relay's data directory cannot be locked, read or written.
    #[error("cannot use the data directory {path:?}: {cause}")]
    DataDir {
        /// The directory.
        path: std::path::PathBuf,
        /// What the operating system reported.
        cause: std::io::Error,
    },

    /// A request to Kafka failed.
    #[error("cannot {action}: {cause}")]
    Kafka {
        /// What was being done, such as `read the metadata of "orders"`.
        action: String,
        /// What rdkafka reported.
        cause: KafkaError,
    },

    /// A consumer was polled after its shutdown had started.
    #[error("the consumer is shutting down: close it")]
    ShutDown,

    /// A consumer closed without committing all that was handled.
    #[error("{0}, so records that were handled may come again")]
    Uncommitted(&'static str),

    /// The operating system would not start a thread.
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
}

impl Error {
    pub(crate) fn setting(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Setting {
            name: name.into(),
            reason: reason.into(),
        }
    }

    pub(crate) fn kafka(action: impl Into<String>, cause: KafkaError) -> Self {
        match cause {
            // rdkafka would print the value too, and a misspelt `sasl.password` holds a secret.
            KafkaError::ClientConfig(_, reason, name, _) => Self::Setting { name, reason },
            cause => Self::Kafka {
                action: action.into(),
                cause,
            },
        }
    }
}
