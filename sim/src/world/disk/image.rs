//! One file as the device has it, and the writes that are still on their way there.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;

const SECTOR_BYTES: usize = 512;

#[derive(Debug, Default)]
pub struct Image {
    pub durable: Vec<u8>,
    /// The size that the file has in the page cache.
    pub size_bytes: usize,
    /// Each write's offset in the file, and where it is in `unsynced_bytes`.
    unsynced: Vec<(usize, Range<usize>)>,
    unsynced_bytes: Vec<u8>,
}

impl Image {
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let start = self.unsynced_bytes.len();
        self.unsynced_bytes.extend_from_slice(bytes);
        self.unsynced.push((offset, start..start + bytes.len()));
    }

    pub fn sync(&mut self) {
        self.durable.resize(self.size_bytes, 0);
        for (offset, range) in self.unsynced.drain(..) {
            self.durable[offset..][..range.len()].copy_from_slice(&self.unsynced_bytes[range]);
        }
        self.unsynced_bytes.clear();
    }

    /// Each sector gets some of its writes, oldest first, whatever the others get. The rest are
    /// forgotten, as they are when a sync fails.
    ///
    /// If `may_tear`, one write may stop within a sector, and that is then cleared: a device is at
    /// work on one sector when its power goes.
    pub fn sync_in_part(&mut self, random: &mut Rng, may_tear: &mut bool) {
        self.durable.resize(self.size_bytes, 0);
        let mut sectors = BTreeMap::<usize, Vec<(usize, &[u8])>>::new();
        for (mut offset, range) in self.unsynced.drain(..) {
            let mut rest = &self.unsynced_bytes[range];
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(rest.len().min(SECTOR_BYTES - offset % SECTOR_BYTES));
                let pieces = sectors.entry(offset / SECTOR_BYTES).or_default();
                pieces.push((offset, piece));
                offset += piece.len();
            }
        }
        // From a device that had written nothing to one that had written everything.
        let percent_whole = [0, 50, 90, 100][random.usize(..4)];
        for mut pieces in sectors.into_values() {
            if random.u8(..100) >= percent_whole {
                let mut lost = pieces.split_off(random.usize(..pieces.len()));
                if *may_tear && random.u8(..4) == 0 {
                    *may_tear = false;
                    let (offset, piece) = lost.swap_remove(0);
                    pieces.push((offset, &piece[..random.usize(..piece.len())]));
                }
            }
            for (offset, piece) in pieces {
                self.durable[offset..][..piece.len()].copy_from_slice(piece);
            }
        }
        self.unsynced_bytes.clear();
    }

    pub fn cut_power(&mut self, random: &mut Rng, may_tear: &mut bool) {
        let synced_bytes = self.durable.len();
        self.sync_in_part(random, may_tear);
        if random.bool() {
            self.durable.truncate(synced_bytes);
            self.size_bytes = synced_bytes;
        }
    }
}
