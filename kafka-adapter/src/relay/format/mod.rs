//! The bytes of the state topic, as `docs/state-topic.md` lays them out. Numbers are big-endian.

use std::sync::Arc;

use crate::{Error, Message, Result};

/// The first byte of every value.
const VERSION: u8 = 1;

/// The key of a partition's progress record.
pub(super) const PROGRESS_KEY: &[u8] = b"P";

const ORIGIN_TAG: u8 = b'R';

/// The id that Kafka gave a topic when it was created. It is zero before Kafka 2.8.
pub type TopicId = u128;

/// Where in the input a record came from. As bytes, it is the key of its state record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Origin {
    pub topic_id: TopicId,
    pub offset: i64,
}

impl Origin {
    pub const BYTES: usize = 25;

    pub fn encode(self) -> [u8; Self::BYTES] {
        pack(ORIGIN_TAG, self.topic_id, self.offset)
    }

    fn decode(key: &[u8]) -> Option<Self> {
        let (topic_id, offset) = unpack(ORIGIN_TAG, key)?;
        Some(Self { topic_id, offset })
    }
}

/// How far an input partition has been accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Progress {
    pub topic_id: TopicId,
    pub next_offset: i64,
}

impl Progress {
    pub fn encode(self) -> [u8; 25] {
        pack(VERSION, self.topic_id, self.next_offset)
    }

    pub fn decode(value: &[u8]) -> Option<Self> {
        let (topic_id, next_offset) = unpack(VERSION, value)?;
        Some(Self {
            topic_id,
            next_offset,
        })
    }
}

/// What is to be done with a stored message at its deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Task<'a> {
    Deliver {
        topic: &'a str,
        partition: Option<i32>,
        id: Option<&'a [u8]>,
    },
    /// Write it to the error topic.
    Reject { cause: &'a str },
    /// Write it to the other input partitions.
    CopyCancel { id: &'a [u8] },
}

/// The value of a state record, read in place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry<'a> {
    pub origin: Origin,
    pub deadline_us: u64,
    /// The input record's timestamp.
    pub stamp_us: u64,
    pub task: Task<'a>,
    pub message: Message<&'a [u8]>,
}

impl<'a> Entry<'a> {
    /// The key followed by the value, which is how the cache holds a state record.
    pub fn encode(&self, scratch: &mut Vec<u8>) -> Arc<[u8]> {
        let (kind, topic, partition, note) = match self.task {
            Task::Deliver {
                topic,
                partition,
                id,
            } => (b'D', topic, partition, id.unwrap_or_default()),
            Task::Reject { cause } => {
                let fits = cause.floor_char_boundary(u16::MAX.into());
                (b'E', "", None, &cause.as_bytes()[..fits])
            }
            Task::CopyCancel { id } => (b'C', "", None, id),
        };
        scratch.clear();
        scratch.extend(self.origin.encode());
        scratch.extend([VERSION, kind]);
        scratch.extend(self.deadline_us.to_be_bytes());
        scratch.extend(self.stamp_us.to_be_bytes());
        scratch.extend(partition.unwrap_or(-1).to_be_bytes());
        for field in [topic.as_bytes(), note] {
            scratch.extend((field.len() as u16).to_be_bytes());
            scratch.extend_from_slice(field);
        }
        scratch.extend_from_slice(self.message.encoded());
        Arc::from(&scratch[..])
    }

    /// Reads what [`encode`](Self::encode) returned. Its message was checked on the way in.
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        let parts = bytes.split_at_checked(Origin::BYTES);
        parts
            .and_then(|(key, value)| Self::from_value(Origin::decode(key)?, value))
            .ok_or(Error::Malformed("state record"))
    }

    /// The name under which the record can be cancelled or replaced.
    pub fn id(&self) -> Option<&'a [u8]> {
        match self.task {
            Task::Deliver { id, .. } => id,
            Task::Reject { .. } | Task::CopyCancel { .. } => None,
        }
    }

    fn from_value(origin: Origin, mut value: &'a [u8]) -> Option<Self> {
        let rest = &mut value;
        let [VERSION, kind] = take(rest)? else {
            return None;
        };
        let deadline_us = u64::from_be_bytes(take(rest)?);
        let stamp_us = u64::from_be_bytes(take(rest)?);
        let partition = i32::from_be_bytes(take(rest)?);
        let (topic, note) = (take_field(rest)?, take_field(rest)?);
        let task = match kind {
            b'D' => Task::Deliver {
                topic: str::from_utf8(topic).ok()?,
                partition: (partition >= 0).then_some(partition),
                id: (!note.is_empty()).then_some(note),
            },
            b'E' => Task::Reject {
                cause: str::from_utf8(note).ok()?,
            },
            b'C' => Task::CopyCancel { id: note },
            _ => return None,
        };
        Some(Self {
            origin,
            deadline_us,
            stamp_us,
            task,
            message: Message::trusted(value),
        })
    }
}

/// One record of the state topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum StateRecord<'a> {
    Progress(Progress),
    Pending(Entry<'a>),
    Gone(Origin),
    /// Its key is none of the relay's, so it says nothing about any pending record.
    Foreign,
}

impl<'a> StateRecord<'a> {
    /// `None` for a value that cannot be read under one of the relay's keys. Skipping it could
    /// lose a record.
    pub fn decode(key: Option<&[u8]>, value: Option<&'a [u8]>) -> Option<Self> {
        match (key.and_then(Origin::decode), value) {
            (Some(origin), Some(value)) => Entry::from_value(origin, value)
                .filter(|entry| Message::decode(entry.message.encoded()).is_ok())
                .map(Self::Pending),
            (Some(origin), None) => Some(Self::Gone(origin)),
            (None, Some(value)) if key == Some(PROGRESS_KEY) => {
                Progress::decode(value).map(Self::Progress)
            }
            (None, _) => Some(Self::Foreign),
        }
    }
}

/// The next `N` bytes, if there are that many.
pub(super) fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u16::from_be_bytes(take(rest)?);
    rest.split_off(..usize::from(len))
}

fn pack(tag: u8, topic_id: TopicId, offset: i64) -> [u8; 25] {
    let mut bytes = [tag; 25];
    bytes[1..17].copy_from_slice(&topic_id.to_be_bytes());
    bytes[17..].copy_from_slice(&offset.to_be_bytes());
    bytes
}

fn unpack(tag: u8, mut bytes: &[u8]) -> Option<(TopicId, i64)> {
    let rest = &mut bytes;
    let tagged = take(rest)? == [tag];
    let topic_id = TopicId::from_be_bytes(take(rest)?);
    let offset = i64::from_be_bytes(take(rest)?);
    (tagged && rest.is_empty() && offset >= 0).then_some((topic_id, offset))
}

#[cfg(test)]
mod tests;
