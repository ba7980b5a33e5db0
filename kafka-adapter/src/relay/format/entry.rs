//! A pending record, and what is to be done with it.

use super::{Bundle, Origin, Part, take};
use crate::{Error, Message, Result};

/// See [`Entry::turn_us`].
pub(in crate::relay) const COPIES_TURN_US: u64 = 0;

/// The key of its bundle, and its index there.
const PLACE_BYTES: usize = Bundle::KEY_BYTES + 1;

/// What is to be done with a stored message at its deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::relay) enum Task<'a> {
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

/// One pending record, read in place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::relay) struct Entry<'a> {
    /// Until it is stored, it is alone in its bundle.
    pub bundle: Bundle,
    pub index: u8,
    pub deadline_us: u64,
    /// The input record's timestamp.
    pub stamp_us: u64,
    pub task: Task<'a>,
    pub message: Message<&'a [u8]>,
}

impl<'a> Entry<'a> {
    /// Writes it as the inbox and the cache hold it: its place, then its body.
    pub fn encode<'b>(&self, scratch: &'b mut Vec<u8>) -> &'b [u8] {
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
        scratch.extend(self.bundle.key(Part::Records));
        scratch.extend([self.index, kind]);
        scratch.extend(self.deadline_us.to_be_bytes());
        scratch.extend(self.stamp_us.to_be_bytes());
        scratch.extend(partition.unwrap_or(-1).to_be_bytes());
        for field in [topic.as_bytes(), note] {
            scratch.extend((field.len() as u16).to_be_bytes());
            scratch.extend_from_slice(field);
        }
        scratch.extend_from_slice(self.message.encoded());
        scratch
    }

    /// Reads what [`encode`](Self::encode) returned. Its message was checked on the way in.
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        let read = || {
            let (place, body) = bytes.split_first_chunk::<PLACE_BYTES>()?;
            let [key @ .., index] = place;
            let (bundle, _) = Bundle::from_key(key).filter(|(bundle, _)| *index < bundle.len)?;
            Self::from_body(bundle, *index, body)
        };
        read().ok_or(Error::Malformed("state record"))
    }

    /// What the state topic holds of an encoded entry.
    pub(super) fn body(encoded: &[u8]) -> &[u8] {
        &encoded[PLACE_BYTES..]
    }

    pub fn origin(&self) -> Origin {
        self.bundle.origin(self.index)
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

    pub(super) fn from_body(bundle: Bundle, index: u8, mut body: &'a [u8]) -> Option<Self> {
        let rest = &mut body;
        let [kind] = take(rest)?;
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
            bundle,
            index,
            deadline_us,
            stamp_us,
            task,
            message: Message::trusted(body),
        })
    }
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = u16::from_be_bytes(take(rest)?);
    rest.split_off(..usize::from(len))
}
