//! Committing a batch: settle what it refers to, append it, apply it.

use super::batch::{Intent, Tally};
use super::index::Turns;
use super::ledger::Ledger;
use super::op::{Op, REMOVAL_BYTES};
use super::settle::settle;
use super::{Batch, Found, Queue, Receipt};
use crate::wal::{self, Location};
use crate::{Error, Result};

/// How many ids one sync sets aside. A restart skips the rest of them.
pub(super) const ID_BLOCK: u64 = 1 << 32;

/// One thread at a time has this, so changes reach the log and the index in the same order.
#[derive(Debug)]
pub(super) struct Writer {
    pub ledger: Ledger,
    /// The next id or arrival number.
    pub next_number: u64,
    /// For the queue's own entries.
    pub scratch: wal::Batch,
}

impl Writer {
    fn has_set_aside(&self, count: u64) -> bool {
        count == 0 || self.next_number.saturating_add(count) <= self.ledger.id_limit
    }
}

impl Queue {
    /// Makes a batch's changes, all or none, and empties it.
    ///
    /// They take effect at once and survive a killed process. After [`sync`](Self::sync) they
    /// survive a power cut too.
    ///
    /// # Errors
    /// If a limit is passed, there is [no room](Error::is_full), or the log fails. Nothing is changed
    /// then, and the batch keeps its contents. A batch that only removes records always has room.
    pub fn commit(&self, batch: &mut Batch) -> Result<Receipt> {
        self.check_limits(batch)?;
        let mut committed = self.try_commit(batch);
        while committed.as_ref().is_err_and(Error::is_full) && self.free_a_segment()? {
            committed = self.try_commit(batch);
        }
        committed.inspect(|_| batch.clear())
    }

    /// Commits only if that takes no sync, no new file, no long copy and no wait for another writer.
    pub(crate) fn commit_if_quick(&self, batch: &mut Batch) -> Option<Result<Receipt>> {
        let mut writer = self.writer.try_lock()?;
        let batch_bytes = batch.size_bytes() as u64;
        let headroom_bytes = self.headroom_bytes(&writer.ledger, &batch.tally, batch.size_bytes());
        let is_quick = batch_bytes <= self.piece_bytes()
            && writer.has_set_aside(batch.tally.numbers())
            && self.log.has_room(batch_bytes, headroom_bytes)
            && self.check_limits(batch).is_ok();
        is_quick.then(|| {
            self.commit_as(&mut writer, batch)
                .inspect(|_| batch.clear())
        })
    }

    fn check_limits(&self, batch: &Batch) -> Result<()> {
        let (bytes, limit_bytes) = (batch.tally.largest_payload_bytes, self.max_payload_bytes);
        if bytes > limit_bytes {
            return Err(Error::PayloadTooLarge { bytes, limit_bytes });
        }
        batch.tally.refusal.clone().map_or(Ok(()), Err)
    }

    pub(super) fn try_commit(&self, batch: &mut Batch) -> Result<Receipt> {
        self.commit_as(&mut self.writer.lock(), batch)
    }

    fn commit_as(&self, writer: &mut Writer, batch: &mut Batch) -> Result<Receipt> {
        self.log.check()?;
        if batch.is_empty() {
            return Ok(Receipt::default());
        }
        let numbers = batch.tally.numbers();
        self.set_ids_aside(writer, numbers)?;
        let first = writer.next_number;
        settle(&self.index, batch, first)?;
        let headroom_bytes = match numbers {
            0 => 0,
            _ => self.headroom_bytes(&writer.ledger, &batch.tally, batch.size_bytes()),
        };
        // Even a failed write may turn out to be on disk, so its numbers are spent.
        writer.next_number += numbers;
        let (segment, location) = self.log.append(&mut batch.entries, headroom_bytes)?;

        let mut index = Turns::new(&self.index);
        let locked = index.step();
        locked.shelf.add(&segment);
        locked.lineup.set_fence(batch.tally.earliest_us);
        let found = apply(&mut writer.ledger, &mut index, batch, location);
        index.step().lineup.set_fence(None);
        index.finish();
        Ok(Receipt {
            first_number: first,
            schedules: batch.tally.schedules,
            amendments: std::mem::take(&mut batch.tally.amendments),
            found,
        })
    }

    /// An id may be given out before its record is synced, so the disk first has to know that it
    /// might be. Otherwise a power cut would let it be given out again.
    #[inline]
    fn set_ids_aside(&self, writer: &mut Writer, count: u64) -> Result<()> {
        if !writer.has_set_aside(count) {
            let limit = writer.next_number.saturating_add(ID_BLOCK);
            writer.scratch.clear();
            Op::IdLimit(limit).push_to(&mut writer.scratch);
            let headroom_bytes = self.removal_bytes(&writer.ledger);
            self.log.append(&mut writer.scratch, headroom_bytes)?;
            self.log.sync()?;
            writer.ledger.id_limit = limit;
        }
        Ok(())
    }

    /// The room that it takes to remove every record, and to carry the queue's own state forward.
    pub(super) fn removal_bytes(&self, ledger: &Ledger) -> u64 {
        removal_bytes(ledger, self.index.lock().table.len() as u64)
    }

    /// The room to keep once a batch is in: enough to remove every record and compact one segment.
    /// That is why acknowledging, cancelling and reopening work on a full disk.
    pub(super) fn headroom_bytes(
        &self,
        ledger: &Ledger,
        adding: &Tally,
        batch_bytes: usize,
    ) -> u64 {
        let index = self.index.lock();
        let records = index.table.len() as u64 + adding.schedules;
        let segment_bytes = index.shelf.largest_segment_bytes().max(batch_bytes as u64);
        let copy_bytes = segment_bytes.min(index.shelf.live_bytes() + batch_bytes as u64);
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
    let checkpoint_bytes = ledger
        .checkpoint
        .as_ref()
        .map_or(0, |c| c.bytes.len() as u64);
    (records + SPARE_ENTRIES) * REMOVAL_BYTES + ledger.keys.bytes() + 2 * checkpoint_bytes
}

fn apply(
    ledger: &mut Ledger,
    index: &mut Turns<'_>,
    batch: &mut Batch,
    mut at: Location,
) -> Vec<Found> {
    let mut intents = batch.intents.iter();
    let mut found = Vec::new();
    for body in batch.entries.bodies_mut() {
        let op = Op::decode(body).expect("the batch encoded it");
        let intent = matches!(op, Op::Remove(_) | Op::Amend(_)).then(|| intents.next());
        match (op, intent.flatten()) {
            (Op::Amend(amend), Some(&Intent::Abandon { wake_us, .. })) => {
                index
                    .step()
                    .requeue(amend.id, Some(at), amend.standing, wake_us);
            }
            (_, Some(Intent::Ack(..) | Intent::Retry(..))) => {
                ledger.apply(index, op, at, body.len());
            }
            _ => found.extend(ledger.apply(index, op, at, body.len())),
        }
        at = at.after(body.len());
    }
    found
}
