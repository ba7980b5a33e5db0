//! Finds records by the id that their sender gave them.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use crate::relay::format::Entry;

/// Short hashes of an id and of a key. They narrow a search, and the record itself decides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Print {
    id: u32,
    key: u32,
}

impl Print {
    /// `None` for a record without an id.
    pub fn of(entry: &Entry<'_>, seed: u64) -> Option<Self> {
        Some(Self {
            id: hash(entry.id()?, seed),
            key: hash(entry.message.key().unwrap_or_default(), seed),
        })
    }
}

/// Sixteen bytes for each record with an id: its print, and a number that finds it.
#[derive(Debug, Default)]
pub(super) struct IdIndex(BTreeSet<(Print, u64)>);

impl IdIndex {
    pub fn insert(&mut self, print: Print, place: u64) {
        self.0.insert((print, place));
    }

    pub fn remove(&mut self, print: Print, place: u64) {
        self.0.remove(&(print, place));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The records that may have this id and this key.
    pub fn like(&self, print: Print) -> impl Iterator<Item = u64> {
        self.between(print, print)
    }

    /// The records that may have this id, whatever their key.
    pub fn named(&self, id: &[u8], seed: u64) -> impl Iterator<Item = u64> {
        let id = hash(id, seed);
        self.between(Print { id, key: 0 }, Print { id, key: u32::MAX })
    }

    fn between(&self, first: Print, last: Print) -> impl Iterator<Item = u64> {
        let range = self.0.range((first, 0)..=(last, u64::MAX));
        range.map(|&(_, place)| place)
    }
}

impl FromIterator<(Print, u64)> for IdIndex {
    fn from_iter<I: IntoIterator<Item = (Print, u64)>>(records: I) -> Self {
        Self(records.into_iter().collect())
    }
}

fn hash(bytes: &[u8], seed: u64) -> u32 {
    FixedState::with_seed(seed).hash_one(bytes) as u32
}
