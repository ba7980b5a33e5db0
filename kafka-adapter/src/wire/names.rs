//! The names of the headers. They match in any letter case.

/// When to deliver: RFC 3339, or Unix epoch digits.
pub const UNTIL: &str = "X-Delayed-Until";
/// kafka-timebridge's name for [`UNTIL`].
pub const TIMEBRIDGE_WHEN: &str = "X-Timebridge-When";
/// How long to wait, counted from the record's timestamp.
pub const FOR: &str = "X-Delayed-For";
/// The destination topic.
pub const TOPIC: &str = "X-Delayed-Topic";
/// kafka-timebridge's name for [`TOPIC`].
pub const TIMEBRIDGE_WHERE: &str = "X-Timebridge-Where";
/// The destination partition, in decimal.
pub const PARTITION: &str = "X-Delayed-Partition";
/// The name under which a record can be replaced or cancelled.
pub const ID: &str = "X-Delayed-Id";
/// The id to cancel.
pub const CANCEL: &str = "X-Delayed-Cancel";
/// Marks a cancel that the relay copied from another input partition, so that it is copied once.
pub const CANCEL_COPY: &str = "X-Delayed-Cancel-Copy";
/// The value of [`CANCEL_COPY`] on a cancel that its sender writes to every input partition. On
/// each, it removes the records before it, whatever their timestamps.
pub const EVERY_PARTITION: &str = "all";
/// Why a record is on the error topic.
pub const ERROR: &str = "X-Timebridge-Error";
/// On an error record that cannot hold the original: the topic where that is to be found.
pub const INPUT_TOPIC: &str = "X-Delayed-Input-Topic";
/// Its partition there, in decimal.
pub const INPUT_PARTITION: &str = "X-Delayed-Input-Partition";
/// Its offset there, in decimal.
pub const INPUT_OFFSET: &str = "X-Delayed-Input-Offset";

/// A header that instructs the relay.
#[derive(Clone, Copy, Debug)]
pub(super) enum Field {
    Until,
    TimebridgeWhen,
    For,
    Topic,
    TimebridgeWhere,
    Partition,
    Id,
    Cancel,
    CancelCopy,
}

impl Field {
    pub(super) const NAMES: [(&str, Self); 9] = [
        (UNTIL, Self::Until),
        (TIMEBRIDGE_WHEN, Self::TimebridgeWhen),
        (FOR, Self::For),
        (TOPIC, Self::Topic),
        (TIMEBRIDGE_WHERE, Self::TimebridgeWhere),
        (PARTITION, Self::Partition),
        (ID, Self::Id),
        (CANCEL, Self::Cancel),
        (CANCEL_COPY, Self::CancelCopy),
    ];

    pub(super) fn named(name: &[u8]) -> Option<Self> {
        Self::NAMES
            .iter()
            .find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()))
            .map(|&(_, field)| field)
    }
}

/// Whether a header travels on to the destination. Only the relay's own instructions do not.
pub fn is_delivered(name: &[u8]) -> bool {
    Field::named(name).is_none()
}

/// Whether this is [`ERROR`], which is replaced rather than repeated when a record fails again.
pub fn is_error_header(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(ERROR.as_bytes())
}
