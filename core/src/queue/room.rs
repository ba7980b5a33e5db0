//! The room that the log keeps free, so that a full disk can always be drained and reopened.

use std::collections::BTreeSet;

use super::batch::Tally;
use super::commit::Writer;
use super::index::Turns;
use super::ledger::Ledger;
use super::op::{Op, REMOVAL_BYTES};
use super::{Batch, Queue};
use crate::Id;

impl Queue {
    /// The room that it takes to remove every record, and to carry the queue's own state forward.
    pub(super) fn removal_bytes(&self, ledger: &Ledger) -> u64 {
        removal_bytes(ledger, self.index.lock().table.len() as u64)
    }

    /// The room to keep once a batch is in: enough to remove every record and compact one segment.
    pub(super) fn headroom_bytes(&self, ledger: &Ledger, adding: &Batch) -> u64 {
        self.headroom_after(ledger, &adding.tally, adding.size_bytes() as u64)
    }

    /// The room to keep when no record is being added.
    pub(super) fn standing_headroom_bytes(&self, ledger: &Ledger) -> u64 {
        self.headroom_after(ledger, &Tally::default(), 0)
    }

    /// Fills the writer's scratch with the effect of a batch that draws no numbers, and returns the
    /// room to keep after it. Room was kept for each record's removal, but none for cancels that
    /// match nothing, so those are left out.
    #[cold]
    pub(super) fn keep_essentials(&self, writer: &mut Writer, batch: &mut Batch) -> u64 {
        let (mut removed, mut checkpoint) = (BTreeSet::new(), None);
        let mut index = Turns::new(&self.index);
        for body in batch.entries.bodies_mut() {
            match Op::decode(body) {
                Some(Op::Remove(ids)) => {
                    let ids = ids.iter().map(|&id| Id(u64::from_le_bytes(id)));
                    removed.extend(ids.filter(|&id| index.step().stage(id).is_some()));
                }
                Some(Op::RemoveKey(key)) => {
                    let print = self.hasher.fingerprint(key);
                    let holder = writer.ledger.holder(&mut index, key, print);
                    removed.extend(holder.and_then(|holder| Some(holder.ok()?.id())));
                }
                other => checkpoint = other,
            }
        }
        drop(index);

        writer.scratch.clear();
        if !removed.is_empty() {
            let ids: Vec<_> = removed.iter().map(|id| id.0.to_le_bytes()).collect();
            Op::Remove(&ids).push_to(&mut writer.scratch);
        }
        let Some(checkpoint) = checkpoint else {
            return 0;
        };
        checkpoint.push_to(&mut writer.scratch);
        match removed.len() as u64 {
            0 => self.standing_headroom_bytes(&writer.ledger),
            count => self
                .removal_bytes(&writer.ledger)
                .saturating_sub(count * REMOVAL_BYTES),
        }
    }

    fn headroom_after(&self, ledger: &Ledger, adding: &Tally, batch_bytes: u64) -> u64 {
        let index = self.index.lock();
        let records = index.table.len() as u64 + adding.schedules;
        let segment_bytes = index.shelf.largest_segment_bytes().max(batch_bytes);
        let copy_bytes = segment_bytes.min(index.shelf.live_bytes() + batch_bytes);
        // A piece that does not fit in the rest of a segment leaves that rest unused.
        let largest_bytes = ledger
            .largest_body_bytes
            .max(adding.largest_payload_bytes as u64);
        let unused_bytes = copy_bytes.min(self.piece_bytes() + largest_bytes);
        removal_bytes(ledger, records) + adding.key_bytes + copy_bytes + unused_bytes
    }
}

fn removal_bytes(ledger: &Ledger, records: u64) -> u64 {
    const SPARE_ENTRIES: u64 = 32;
    (records + SPARE_ENTRIES) * REMOVAL_BYTES + ledger.keys.bytes() + 2 * ledger.checkpoint_bytes()
}
