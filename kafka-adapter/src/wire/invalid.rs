//! What can be wrong with a record's headers.

use std::fmt;

use super::MAX_ID_BYTES;

/// Why a record's headers are refused. The text is the value of [`ERROR`](super::ERROR).
///
/// The first three begin with kafka-timebridge's words, on which readers of its error topic match.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Invalid {
    /// There is neither a time nor a duration.
    #[error("X-Timebridge-When header is missing: set it, X-Delayed-Until or X-Delayed-For")]
    NoTime,
    /// There is no destination.
    #[error("X-Timebridge-Where header is missing: set it or X-Delayed-Topic")]
    NoTopic,
    /// The time cannot be read.
    #[error("X-Timebridge-When header is invalid, RFC3339 format expected: {0}")]
    Time(#[from] TimeFault),
    /// The duration cannot be read.
    #[error("X-Delayed-For header is invalid: {0}")]
    Duration(#[from] DurationFault),
    /// There is both a time and a duration.
    #[error("the record has both a time and a duration (X-Delayed-For): keep one of them")]
    TimeAndDuration,
    /// The destination is not a topic's name.
    #[error(
        "X-Delayed-Topic header is invalid: {0} is not a topic name, which has 1 to 249 \
         letters, digits, dots, hyphens or underscores"
    )]
    Topic(Excerpt),
    /// The partition is not a partition's number.
    #[error("X-Delayed-Partition header is invalid: {0} is not a number from 0 to 2147483647")]
    Partition(Excerpt),
    /// There is an id but no key.
    #[error(
        "X-Delayed-Id header needs a record key, which keeps the id's versions on one partition: \
         set one, such as the id itself"
    )]
    IdWithoutKey,
    /// The id, of this many bytes, is longer than [`MAX_ID_BYTES`].
    #[error("the id has {0} bytes, and the most is {MAX_ID_BYTES}: use a hash of it")]
    IdTooLong(usize),
}

/// Why a text is not a time.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TimeFault {
    /// It is a local time, which is a different instant in each zone.
    #[error("{0} has no time zone offset; end the time with Z or an offset such as +01:00")]
    NoZone(Excerpt),
    /// It is a number whose unit cannot be told from its length.
    #[error(
        "{0} has no clear unit; epoch time has 10 digits (seconds, a fraction may follow), \
         13 (milliseconds), 16 (microseconds) or 19 (nanoseconds)"
    )]
    DigitCount(Excerpt),
    /// It is in no known format, or names a date that does not exist.
    #[error("{0} is not a valid time such as 2030-01-31T09:00:00Z")]
    Unreadable(Excerpt),
}

/// Why a text is not a duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DurationFault {
    /// It is a bare number.
    #[error("{0} has no unit; add one, as in 250ms, 30s or 5m")]
    NoUnit(Excerpt),
    /// It counts months or years.
    #[error("{0} counts months or years, whose length varies; use days (d), or m for minutes")]
    Calendar(Excerpt),
    /// Its comma may be a decimal mark or may group thousands.
    #[error("{0} may hold thousands or a fraction; leave the comma out, or use a dot")]
    Comma(Excerpt),
    /// It ends after the last time that can be written down.
    #[error("{0} ends after the year 9999")]
    TooLong(Excerpt),
    /// It is in no known format.
    #[error("{0} is not a duration such as 250ms, 5m, 1h 30m or PT5M")]
    Unreadable(Excerpt),
}

/// The start of a refused value, quoted and escaped, so that it is safe in a header or a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt(Box<str>);

impl Excerpt {
    const MAX_BYTES: usize = 64;

    #[cold]
    pub(super) fn of(value: &[u8]) -> Self {
        let shown = &value[..value.len().min(Self::MAX_BYTES)];
        let rest = if shown.len() < value.len() { "..." } else { "" };
        Self(format!("\"{}{rest}\"", shown.escape_ascii()).into())
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
