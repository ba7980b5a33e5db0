//! From a record's headers to what they ask for.

use super::duration::deadline_after;
use super::names::Field;
use super::{Excerpt, Invalid, parse_time};
use crate::client::check_topic;

/// The longest id that a record can have.
pub const MAX_ID_BYTES: usize = 1024;

/// What an input record asks of the relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request<'a> {
    /// Deliver this record later.
    Schedule(Schedule<'a>),
    /// Drop a pending record.
    Cancel(Cancel<'a>),
}

/// When and where a record is to be delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule<'a> {
    /// Microseconds since the Unix epoch.
    pub deadline_us: u64,
    /// A legal topic name. Whether it may be written to is the relay's decision.
    pub topic: &'a str,
    /// The destination partition, never negative. Without one, the partitioner chooses.
    pub partition: Option<i32>,
    /// The name under which the record can be replaced or cancelled.
    pub id: Option<&'a [u8]>,
}

/// Which pending record to drop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cancel<'a> {
    /// The record's id.
    pub id: &'a [u8],
    /// Whether the relay copied this cancel from another input partition.
    pub is_copy: bool,
}

/// Reads the headers of an input record whose timestamp is `timestamp_us`.
///
/// # Errors
/// If a header is missing, cannot be read, or contradicts another.
pub fn parse<'a>(
    headers: impl IntoIterator<Item = (&'a [u8], Option<&'a [u8]>)>,
    has_key: bool,
    timestamp_us: u64,
) -> Result<Request<'a>, Invalid> {
    let mut fields = Fields::default();
    for (position, (name, value)) in headers.into_iter().enumerate() {
        if let Some(field) = Field::named(name) {
            let value = value.unwrap_or_default().trim_ascii();
            fields.0[field as usize] = (!value.is_empty()).then_some((position, value));
        }
    }
    match fields.get(Field::Cancel) {
        Some(id) => Ok(Request::Cancel(Cancel {
            id: checked_id(id)?,
            is_copy: fields.get(Field::CancelCopy).is_some(),
        })),
        None => fields
            .schedule(has_key, timestamp_us)
            .map(Request::Schedule),
    }
}

/// The last value under each name, with its position among the headers.
#[derive(Default)]
struct Fields<'a>([Option<(usize, &'a [u8])>; Field::NAMES.len()]);

impl<'a> Fields<'a> {
    fn get(&self, field: Field) -> Option<&'a [u8]> {
        self.0[field as usize].map(|(_, value)| value)
    }

    fn later_of(&self, field: Field, synonym: Field) -> Option<&'a [u8]> {
        let later = self.0[field as usize].max(self.0[synonym as usize]);
        later.map(|(_, value)| value)
    }

    /// The first three checks run in kafka-timebridge's order.
    fn schedule(&self, has_key: bool, timestamp_us: u64) -> Result<Schedule<'a>, Invalid> {
        let time = self.later_of(Field::Until, Field::TimebridgeWhen);
        let topic = self.later_of(Field::Topic, Field::TimebridgeWhere);
        let (deadline_us, topic) = match (time, self.get(Field::For), topic) {
            (None, None, _) => return Err(Invalid::NoTime),
            (_, _, None) => return Err(Invalid::NoTopic),
            (Some(time), None, Some(topic)) => (parse_time(time)?, topic),
            (None, Some(duration), Some(topic)) => (deadline_after(timestamp_us, duration)?, topic),
            (Some(time), Some(_), _) => {
                parse_time(time)?;
                return Err(Invalid::TimeAndDuration);
            }
        };
        let schedule = Schedule {
            deadline_us,
            topic: topic_name(topic)?,
            partition: self.get(Field::Partition).map(partition).transpose()?,
            id: self.get(Field::Id).map(checked_id).transpose()?,
        };
        if schedule.id.is_some() && !has_key {
            return Err(Invalid::IdWithoutKey);
        }
        Ok(schedule)
    }
}

fn topic_name(text: &[u8]) -> Result<&str, Invalid> {
    str::from_utf8(text)
        .ok()
        .filter(|name| check_topic(name).is_ok())
        .ok_or_else(|| Invalid::Topic(Excerpt::of(text)))
}

fn checked_id(id: &[u8]) -> Result<&[u8], Invalid> {
    match id.len() {
        ..=MAX_ID_BYTES => Ok(id),
        bytes => Err(Invalid::IdTooLong(bytes)),
    }
}

fn partition(text: &[u8]) -> Result<i32, Invalid> {
    str::from_utf8(text)
        .ok()
        .and_then(|text| text.parse().ok())
        .filter(|&partition| partition >= 0)
        .ok_or_else(|| Invalid::Partition(Excerpt::of(text)))
}
