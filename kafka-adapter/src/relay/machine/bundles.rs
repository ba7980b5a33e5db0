//! Lets records share a state record. Kafka and librdkafka charge by the record, so storing and
//! erasing each one alone would cost twice as much as delivering it.
//!
//! A bundle is written once. Records that leave before the others are named in its mask, and the
//! last to leave erases both. Its records are cached by one batch, which gives them consecutive
//! ids, so the cache can tell which are left.

use std::sync::Arc;

use tourbillon::{Id, Queue};

use super::arrival::{Arrival, FRAMING_BYTES};
use super::partition::Partition;
use super::round::Change;
use crate::relay::format::{Bundle, Entry, Mask, Part};

const MOST_BYTES: usize = 32 << 10;

/// Deadlines may always lie this far apart in one bundle.
const LEAST_SPREAD_US: u64 = 1_000_000;

/// A bundle, and its encoded entries.
#[derive(Debug)]
pub(super) struct Pack {
    pub bundle: Bundle,
    pub entries: Vec<Arc<[u8]>>,
}

/// A cached record that is to leave the state topic.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grave {
    pub id: Id,
    bundle: Bundle,
    index: u8,
}

impl Grave {
    pub fn new(id: Id, entry: &Entry<'_>) -> Self {
        let (bundle, index) = (entry.bundle, entry.index);
        Self { id, bundle, index }
    }

    /// The id that the first record of its bundle has or had.
    pub fn first_id(&self) -> Id {
        Id::from_u64(self.id.to_u64().wrapping_sub(self.index.into()))
    }
}

/// The id of a bundle's record, given that of its first.
pub(super) fn member_id(first: Id, index: u8) -> Id {
    Id::from_u64(first.to_u64().wrapping_add(index.into()))
}

/// Groups the arrivals that are to be stored. A bundle stays until its last record is due, so
/// none of its records may wait more than twice as long as another.
pub(super) fn pack(mut stored: &[&Arrival], partition: &Partition, now_us: u64) -> Vec<Arc<Pack>> {
    let max_state_bytes = partition.survey.max_state_bytes;
    let most_bytes = MOST_BYTES.min(max_state_bytes.saturating_sub(FRAMING_BYTES));
    let mut packs = Vec::new();
    while let Some(first) = stored.first() {
        let (mut bytes, mut shortest_us, mut longest_us) = (0, u64::MAX, 0);
        let fits = |&(index, arrival): &(usize, &&Arrival)| {
            let wait_us = arrival.deadline_us.saturating_sub(now_us);
            (shortest_us, longest_us) = (shortest_us.min(wait_us), longest_us.max(wait_us));
            bytes += arrival.entry.len();
            arrival.may_share
                && arrival.offset - first.offset == index as i64
                && index < Bundle::MOST_RECORDS
                && bytes <= most_bytes
                && longest_us - shortest_us <= shortest_us.max(LEAST_SPREAD_US)
        };
        let len = stored.iter().enumerate().take_while(fits).count().max(1);
        let bundle = Bundle {
            first: partition.origin(first.offset),
            len: len as u8,
        };
        let entries = stored[..len].iter().map(|arrival| arrival.entry.clone());
        let entries = entries.collect();
        packs.push(Arc::new(Pack { bundle, entries }));
        stored = &stored[len..];
    }
    packs
}

/// The writes that take these records out of the state topic.
pub(super) fn bury(mut graves: Vec<Grave>, cache: &Queue) -> Vec<Change> {
    graves.sort_unstable_by_key(|grave| grave.id);
    let mut changes = Vec::new();
    for graves in graves.chunk_by(|one, other| one.first_id() == other.first_id()) {
        let (bundle, first) = (graves[0].bundle, graves[0].first_id());
        let leaving = mask_of(graves.iter().map(|grave| grave.index));
        let others = bundle.members(!leaving);
        let left_before = mask_of(others.filter(|&index| !cache.contains(member_id(first, index))));
        if leaving | left_before != bundle.all() {
            changes.push(Change::Mask(bundle, leaving | left_before));
            continue;
        }
        changes.push(Change::Erase(bundle, Part::Records));
        changes.extend((left_before != 0).then_some(Change::Erase(bundle, Part::Mask)));
    }
    changes
}

fn mask_of(indexes: impl Iterator<Item = u8>) -> Mask {
    indexes.fold(0, |mask, index| mask | 1 << index)
}
