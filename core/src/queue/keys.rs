//! Which record has which key. Keys stay in the log; memory holds a fingerprint and an id.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use crate::Id;

/// Enough that regrowing one of them is brief.
const SHARDS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct Fingerprint {
    tag: u32,
    shard: u8,
    key_bytes: u16,
}

/// Randomly seeded, so that nobody can pick keys that collide. Nothing observable depends on it.
#[derive(Clone, Debug, Default)]
pub(super) struct KeyHasher(foldhash::quality::RandomState);

impl KeyHasher {
    #[inline]
    pub fn fingerprint(&self, key: &[u8]) -> Fingerprint {
        let hash = self.0.hash_one(key);
        Fingerprint {
            tag: hash as u32,
            shard: (hash >> 32) as u8,
            key_bytes: key.len() as u16,
        }
    }
}

#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
struct Holder {
    id: Id,
    tag: u32,
}

fn spread(tag: u32) -> u64 {
    u64::from(tag).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

#[derive(Debug, Default)]
pub(super) struct Keys {
    pub hasher: KeyHasher,
    /// Empty until the first key arrives.
    shards: Vec<HashTable<Holder>>,
    bytes: u64,
}

impl Keys {
    /// The total length of all keys.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The records that may have the key. The caller compares their keys to be sure.
    #[inline]
    pub fn candidates(&self, print: Fingerprint) -> impl Iterator<Item = Id> {
        let shard = self.shards.get(usize::from(print.shard)).into_iter();
        let holders = shard.flat_map(move |shard| shard.iter_hash(spread(print.tag)));
        holders.filter_map(move |holder| (holder.tag == print.tag).then_some(holder.id))
    }

    #[inline]
    pub fn insert(&mut self, print: Fingerprint, id: Id) {
        self.shards.resize_with(SHARDS, HashTable::new);
        let holder = Holder { id, tag: print.tag };
        let shard = &mut self.shards[usize::from(print.shard)];
        shard.insert_unique(spread(print.tag), holder, |holder| spread(holder.tag));
        self.bytes += u64::from(print.key_bytes);
    }

    pub fn remove(&mut self, print: Fingerprint, id: Id) {
        let Some(shard) = self.shards.get_mut(usize::from(print.shard)) else {
            return;
        };
        if let Ok(entry) = shard.find_entry(spread(print.tag), |holder| { holder.id } == id) {
            entry.remove();
            self.bytes -= u64::from(print.key_bytes);
        }
        if shard.capacity() > 8 + 4 * shard.len() {
            shard.shrink_to(shard.len() * 3 / 2, |holder| spread(holder.tag));
        }
    }
}
