//! A side file for facts that must survive a killed process without waiting for the log.

use crate::Result;
use crate::format::{LogId, u64_at};
use crate::storage::{Folder, Handle, Map};

pub(crate) const NAME: &str = "ring";
const SLOT_BYTES: usize = 16;

/// The latest few thousand numbers that were put in it, kept in a mapped file that is never synced.
///
/// A put takes no lock and no page fault, since no sync ever write-protects the pages. After a
/// killed process, [`Contents::ring`](crate::Contents) has the last [`slots`](Self::slots) numbers.
/// After a power cut it has any subset of all that were ever put. So a number must stand for a fact
/// that stays true, and its owner copies it to the log before its slot comes round again.
#[derive(Debug)]
pub struct Ring {
    file: Handle,
    map: Map,
    log: LogId,
    next_offset: u32,
}

impl Ring {
    pub(crate) fn open(folder: &Folder, log: LogId, size_bytes: u64) -> Result<Self> {
        let file = folder.open(NAME)?;
        // A ring that exists keeps its size, so that opening needs no free space.
        let existing = file.map()?.len();
        file.grow(if existing < SLOT_BYTES {
            size_bytes
        } else {
            existing as u64
        })?;
        Ok(Self {
            map: file.map()?,
            file,
            log,
            next_offset: 0,
        })
    }

    /// The numbers in intact slots, in no order.
    pub(crate) fn read(folder: &Folder, log: LogId) -> Result<Vec<u64>> {
        let map = folder.open(NAME)?.map()?;
        let (slots, _) = map.get(0, map.len()).unwrap_or_default().as_chunks();
        let intact = |slot: &[u8; SLOT_BYTES]| {
            let number = u64_at(slot, 0);
            (*slot == encode(log, number)).then_some(number)
        };
        Ok(slots.iter().filter_map(intact).collect())
    }

    /// How many puts it takes to come round to the same slot.
    #[inline]
    pub fn slots(&self) -> usize {
        self.map.len() / SLOT_BYTES
    }

    /// Overwrites the oldest slot.
    ///
    /// # Errors
    /// If the file cannot be written.
    #[inline]
    pub fn put(&mut self, number: u64) -> Result<()> {
        let slot = encode(self.log, number);
        self.file.store(&self.map, self.next_offset, &slot)?;
        self.next_offset += SLOT_BYTES as u32;
        if self.next_offset as usize + SLOT_BYTES > self.map.len() {
            self.next_offset = 0;
        }
        Ok(())
    }

    pub(crate) fn size_bytes(&self) -> u64 {
        self.map.len() as u64
    }
}

#[inline]
fn encode(log: LogId, number: u64) -> [u8; SLOT_BYTES] {
    (u128::from(log.mix(number) | 1) << 64 | u128::from(number)).to_le_bytes()
}
