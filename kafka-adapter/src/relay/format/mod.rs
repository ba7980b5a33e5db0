//! The bytes of the state topic, as `docs/state-topic.md` lays them out. Numbers are big-endian.

mod bundle;
mod entry;
#[cfg(test)]
mod tests;

pub(super) use self::bundle::{Bundle, Mask, Origin, Part};
pub(super) use self::entry::{COPIES_TURN_US, Entry, Task};
use crate::{Error, Message, Result};

/// The first byte of every value.
const VERSION: u8 = 1;

/// The key of a partition's progress record. No text holds its first byte.
pub(super) const PROGRESS_KEY: &[u8] = b"\xf7tourbillon";

/// The id that Kafka gave a topic when it was created. It is zero before Kafka 2.8.
pub type TopicId = u128;

/// Whether a relay would take a record with this key for one of its own.
pub(super) fn is_state_key(key: &[u8]) -> bool {
    key == PROGRESS_KEY || Bundle::from_key(key).is_some()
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

/// Writes the value of a bundle of [encoded](Entry::encode) entries.
pub(super) fn encode_records(entries: &[impl AsRef<[u8]>], value: &mut Vec<u8>) {
    value.push(VERSION);
    for body in entries.iter().map(|entry| Entry::body(entry.as_ref())) {
        value.extend((body.len() as u32).to_be_bytes());
        value.extend_from_slice(body);
    }
}

pub(super) fn encode_mask(mask: Mask, value: &mut Vec<u8>) {
    value.push(VERSION);
    value.extend(mask.to_be_bytes());
}

/// One record of the state topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum StateRecord<'a> {
    /// With the name of its input.
    Progress(Progress, &'a str),
    Pending(Bundle, Vec<Entry<'a>>),
    /// These of a bundle's records were delivered, cancelled or replaced.
    Gone(Bundle, Mask),
    /// Its key is none of the relay's, so it says nothing about any pending record.
    Foreign,
}

impl<'a> StateRecord<'a> {
    /// `None` for a value that cannot be read under one of the relay's keys. Skipping it could
    /// lose a record.
    pub fn decode(key: Option<&[u8]>, value: Option<&'a [u8]>) -> Option<Self> {
        match (key.and_then(Bundle::from_key), value) {
            (Some((bundle, part)), Some(value)) => {
                let mut rest = value.strip_prefix(&[VERSION])?;
                let record = match part {
                    Part::Records => Self::Pending(bundle, take_entries(bundle, &mut rest)?),
                    Part::Mask => Self::Gone(bundle, Mask::from_be_bytes(take(&mut rest)?)),
                };
                rest.is_empty().then_some(record)
            }
            (Some((bundle, Part::Records)), None) => Some(Self::Gone(bundle, bundle.all())),
            (Some((bundle, Part::Mask)), None) => Some(Self::Gone(bundle, 0)),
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

fn take_entries<'a>(bundle: Bundle, rest: &mut &'a [u8]) -> Option<Vec<Entry<'a>>> {
    let mut entries = Vec::with_capacity(bundle.len.into());
    for index in 0..bundle.len {
        let len = u32::from_be_bytes(take(rest)?);
        let entry = Entry::from_body(bundle, index, rest.split_off(..len as usize)?)?;
        Message::decode(entry.message.encoded()).ok()?;
        entries.push(entry);
    }
    Some(entries)
}

fn take_place(rest: &mut &[u8]) -> Option<(TopicId, i64)> {
    let topic_id = TopicId::from_be_bytes(take(rest)?);
    let offset = i64::from_be_bytes(take(rest)?);
    (offset >= 0).then_some((topic_id, offset))
}
