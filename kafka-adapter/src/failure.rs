use rdkafka::error::RDKafkaErrorCode as Code;

/// What a failed write means for the record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Refused for good because of what it holds. Kafka refuses whole batches, so the record is
    /// to blame only if it was sent alone.
    Record,
    /// Refused for good because the topic or partition is missing or forbidden.
    Destination,
    /// Nothing is wrong with the record: wait it out.
    Passing,
}

impl Failure {
    /// Sorts an error code. One that is not known to be final is waited out, which loses nothing.
    pub fn of(code: Code) -> Self {
        match code {
            Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidMessageSize
            | Code::InvalidRecord
            | Code::InvalidDifferentRecord
            | Code::InvalidTimestamp
            | Code::UnsupportedForMessageFormat
            | Code::PolicyViolation => Self::Record,
            Code::UnknownTopic
            | Code::UnknownPartition
            | Code::UnknownTopicOrPartition
            | Code::InvalidTopic
            | Code::TopicAuthorizationFailed => Self::Destination,
            _ => Self::Passing,
        }
    }

    /// Whether sending the record again is futile until a person changes something.
    pub fn is_for_good(self) -> bool {
        self != Self::Passing
    }
}
