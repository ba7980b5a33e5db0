//! The keys of the state topic: which records of the input a state record is about.

use super::{TopicId, take, take_place};

const RECORDS_TAG: [u8; 4] = *b"\xf7tbR";
const MASK_TAG: [u8; 4] = *b"\xf7tbM";

/// Where in the input a record came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::relay) struct Origin {
    /// The input's id, changed by the [epoch](super::Progress::epoch).
    pub topic_id: TopicId,
    pub offset: i64,
}

/// Records from consecutive offsets that share one state record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::relay) struct Bundle {
    pub first: Origin,
    pub len: u8,
}

/// Some of a bundle's records: a bit for each, the lowest for the first.
pub(in crate::relay) type Mask = u64;

/// Which of a bundle's two state records a key names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::relay) enum Part {
    Records,
    /// Says which of them have gone, while others are left.
    Mask,
}

impl Bundle {
    pub const MOST_RECORDS: usize = Mask::BITS as usize;
    pub const KEY_BYTES: usize = 29;

    pub fn of_one(first: Origin) -> Self {
        Self { first, len: 1 }
    }

    /// The mask of all its records.
    pub fn all(self) -> Mask {
        Mask::MAX >> (Mask::BITS - u32::from(self.len))
    }

    /// The indexes of the records in `mask`.
    pub fn members(self, mask: Mask) -> impl Iterator<Item = u8> {
        (0..self.len).filter(move |index| mask >> index & 1 == 1)
    }

    pub fn origin(self, index: u8) -> Origin {
        Origin {
            offset: self.first.offset + i64::from(index),
            ..self.first
        }
    }

    pub fn key(self, part: Part) -> [u8; Self::KEY_BYTES] {
        let mut key = [0; Self::KEY_BYTES];
        key[..4].copy_from_slice(match part {
            Part::Records => &RECORDS_TAG,
            Part::Mask => &MASK_TAG,
        });
        key[4..20].copy_from_slice(&self.first.topic_id.to_be_bytes());
        key[20..28].copy_from_slice(&self.first.offset.to_be_bytes());
        key[28] = self.len;
        key
    }

    pub(super) fn from_key(mut key: &[u8]) -> Option<(Self, Part)> {
        let rest = &mut key;
        let part = match take(rest)? {
            RECORDS_TAG => Part::Records,
            MASK_TAG => Part::Mask,
            _ => return None,
        };
        let ((topic_id, offset), [len]) = (take_place(rest)?, take(rest)?);
        let first = Origin { topic_id, offset };
        let is_sound = (1..=Self::MOST_RECORDS).contains(&len.into())
            && offset.checked_add(len.into()).is_some();
        (is_sound && rest.is_empty()).then_some((Self { first, len }, part))
    }
}
