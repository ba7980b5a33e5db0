//! The bytes of the state topic, as `docs/state-topic.md` lays them out. Numbers are big-endian.

use std::sync::Arc;

use crate::{Error, Message, Result};

/// The first byte of every value.
const VERSION: u8 = 1;

/// The key of a partition's progress record. No text holds its first byte.
pub(super) const PROGRESS_KEY: &[u8] = b"\xf7tourbillon";

const ORIGIN_TAG: [u8; 4] = *b"\xf7tbR";

/// See [`Entry::turn_us`].
pub(super) const COPIES_TURN_US: u64 = 0;

/// The id that Kafka gave a topic when it was created. It is zero before Kafka 2.8.
pub type TopicId = u128;

/// Where in the input a record came from. As bytes, it is the key of its state record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Origin {
    /// The input's id, changed by the [epoch](Progress::epoch).
    pub topic_id: TopicId,
    pub offset: i64,
}

impl Origin {
    pub const BYTES: usize = 28;

    pub fn encode(self) -> [u8; Self::BYTES] {
        let mut key = [0; Self::BYTES];
        key[..4].copy_from_slice(&ORIGIN_TAG);
        key[4..20].copy_from_slice(&self.topic_id.to_be_bytes());
        key[20..].copy_from_slice(&self.offset.to_be_bytes());
        key
    }

    fn decode(key: &[u8]) -> Option<Self> {
        let rest = &mut key.strip_prefix(&ORIGIN_TAG)?;
        let (topic_id, offset) = take_place(rest)?;
        rest.is_empty().then_some(Self { topic_id, offset })
    }
}

/// Whether a relay would take a record with this key for one of its own.
pub(super) fn is_state_key(key: &[u8]) -> bool {
    key == PROGRESS_KEY || Origin::decode(key).is_some()
}

/// How far an input partition has been accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Progress {
    pub topic_id: TopicId,
    pub next_offset: i64,
    /// How often Kafka has lost the end of the partition, and so has used offsets again.
    pub epoch: u32,
}

impl Progress {
    pub fn origin(self, offset: i64) -> Origin {
        Origin {
            topic_id: self.topic_id ^ (TopicId::from(self.epoch) << 96),
            offset,
        }
    }

    /// The value of the progress record of the topic named `input`.
    pub fn encode(self, input: &str) -> Vec<u8> {
        let mut value = vec![VERSION];
        value.extend(self.topic_id.to_be_bytes());
        value.extend(self.next_offset.to_be_bytes());
        value.extend(self.epoch.to_be_bytes());
        value.extend(input.as_bytes());
        value
    }

    /// Also returns the input's name.
    pub fn decode(mut value: &[u8]) -> Option<(Self, &str)> {
        let rest = &mut value;
        let [VERSION] = take(rest)? else { return None };
        let (topic_id, next_offset) = take_place(rest)?;
        let progress = Self {
            topic_id,
            next_offset,
            epoch: u32::from_be_bytes(take(rest)?),
        };
        Some((progress, str::from_utf8(value).ok()?))
    }
}

/// Refuses a state topic whose progress record names another input. Relays that shared one would
/// each read their input from its start again.
pub(super) fn check_owner(state_topic: &str, owner: &str, input: &str) -> Result<()> {
    if owner == input {
        return Ok(());
    }
    Err(Error::Topic {
        topic: state_topic.into(),
        problem: format!(
            "it holds the state of the input {owner:?}; give {input:?} a state topic of its own"
        ),
    })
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

    /// The deadline that it has in a cache. Copies of cancels go before any backlog.
    pub fn turn_us(&self) -> u64 {
        match self.task {
            Task::CopyCancel { .. } => COPIES_TURN_US,
            Task::Deliver { .. } | Task::Reject { .. } => self.deadline_us.max(COPIES_TURN_US + 1),
        }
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
    /// With the name of its input.
    Progress(Progress, &'a str),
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
                Progress::decode(value).map(|(progress, input)| Self::Progress(progress, input))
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

fn take_place(rest: &mut &[u8]) -> Option<(TopicId, i64)> {
    let topic_id = TopicId::from_be_bytes(take(rest)?);
    let offset = i64::from_be_bytes(take(rest)?);
    (offset >= 0).then_some((topic_id, offset))
}

#[cfg(test)]
mod tests;
