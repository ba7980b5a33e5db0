//! Committing a batch: settle what it refers to, append it, apply it.

use parking_lot::MutexGuard;

use super::batch::Intent;
use super::index::{BURST, Turns};
use super::ledger::Ledger;
use super::op::Op;
use super::settle::settle;
use super::shelf::Spot;
use super::{Batch, Found, Queue, Receipt};
use crate::wal::{self, Location};
use crate::{Error, Result};

/// How many ids one sync sets aside. A restart skips the rest of them.
pub(super) const ID_BLOCK: u64 = 1 << 32;

/// A writer that never pauses lets a waiting one in each time the log has grown by this much.
const TURN_BYTES: u64 = 256 << 10;

/// One thread at a time has this, so changes reach the log and the index in the same order.
#[derive(Debug)]
pub(super) struct Writer {
    pub ledger: Ledger,
    /// The next id or arrival number.
    pub next_number: u64,
    /// For the queue's own entries.
    pub scratch: wal::Batch,
}

/// How a batch gets its place in the log.
#[derive(Clone, Copy, Debug)]
enum Room {
    /// As it is, leaving this many bytes free.
    Keep(u64),
    /// It only removes records, and may use the room that was kept for that.
    Scarce,
}

impl Writer {
    fn has_set_aside(&self, count: u64) -> bool {
        count <= self.ledger.id_limit.saturating_sub(self.next_number)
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
        match self.try_commit(batch) {
            Err(error) if error.is_full() => self.commit_making_room(batch),
            committed => committed,
        }
    }

    /// Keeps other threads from compacting meanwhile. One that freed a segment just after a refusal
    /// would leave nothing to free here, and the stale refusal would stand.
    #[cold]
    fn commit_making_room(&self, batch: &mut Batch) -> Result<Receipt> {
        let mut cursor = self.compaction.lock();
        let mut committed = self.try_commit(batch);
        while committed.as_ref().is_err_and(Error::is_full) && self.free_a_segment(&mut cursor)? {
            committed = self.try_commit(batch);
        }
        match committed {
            Err(Error::Log(wal::Error::LimitReached { limit_bytes, .. })) if self.is_empty() => {
                let bytes = batch.size_bytes();
                Err(Error::DiskLimitTooLow { bytes, limit_bytes })
            }
            committed => committed,
        }
    }

    /// Commits only if that takes no sync, no new file, no long copy and no wait for another writer.
    pub(crate) fn commit_if_quick(&self, batch: &mut Batch) -> Option<Result<Receipt>> {
        if batch.size_bytes() as u64 > self.piece_bytes() || self.check_limits(batch).is_err() {
            return None;
        }
        self.commit_if_ready(&mut *self.writer.try_lock()?, batch)
    }

    /// Commits only if that takes no sync and no new file.
    #[inline]
    pub(super) fn commit_if_ready(
        &self,
        writer: &mut Writer,
        batch: &mut Batch,
    ) -> Option<Result<Receipt>> {
        let headroom_bytes = self.headroom_bytes(&writer.ledger, batch);
        let is_ready = writer.has_set_aside(batch.tally.numbers())
            && self.log.has_room(batch.size_bytes() as u64, headroom_bytes);
        is_ready.then(|| self.write(writer, batch, Room::Keep(headroom_bytes)))
    }

    fn check_limits(&self, batch: &Batch) -> Result<()> {
        let (bytes, limit_bytes) = (batch.tally.largest_payload_bytes, self.max_payload_bytes);
        if bytes > limit_bytes {
            return Err(Error::PayloadTooLarge { bytes, limit_bytes });
        }
        batch.tally.refusal.clone().map_or(Ok(()), Err)
    }

    fn try_commit(&self, batch: &mut Batch) -> Result<Receipt> {
        loop {
            let mut writer = self.writer.lock();
            let turn = || self.log.end().to_bits() / TURN_BYTES;
            let first_turn = turn();
            if let Some(committed) = self.commit_if_ready(&mut writer, batch) {
                if turn() != first_turn {
                    MutexGuard::unlock_fair(writer);
                }
                return committed;
            }
            let numbers = batch.tally.numbers();
            if numbers == 0 {
                return self.write(&mut writer, batch, Room::Scarce);
            }
            self.set_ids_aside(&mut writer, numbers)?;
            let headroom_bytes = self.headroom_bytes(&writer.ledger, batch);
            // A new segment takes syncs, and receivers that retry need this lock.
            drop(writer);
            self.log
                .reserve(batch.size_bytes() as u64, headroom_bytes)?;
        }
    }

    fn write(&self, writer: &mut Writer, batch: &mut Batch, room: Room) -> Result<Receipt> {
        self.log.check()?;
        if batch.is_empty() {
            return Ok(Receipt::default());
        }
        let first = writer.next_number;
        settle(&self.index, batch, first)?;
        // Even a failed write may turn out to be on disk, so its numbers are spent.
        writer.next_number += batch.tally.numbers();
        let (segment, location) = match room {
            Room::Keep(headroom_bytes) => self.log.append(&mut batch.entries, headroom_bytes)?,
            Room::Scarce => {
                let headroom_bytes = self.keep_essentials(writer, batch);
                self.log.append(&mut writer.scratch, headroom_bytes)?
            }
        };

        let mut index = Turns::new(&self.index);
        let locked = index.step();
        locked.shelf.add(&segment);
        locked.lineup.set_fence(batch.tally.earliest_us);
        let found = apply(&mut writer.ledger, &mut index, batch, location);
        index.step().lineup.set_fence(None);
        index.finish();
        let receipt = Receipt {
            first_number: first,
            schedules: batch.tally.schedules,
            amendments: std::mem::take(&mut batch.tally.amendments),
            found,
        };
        batch.clear();
        Ok(receipt)
    }

    /// Appends entries that repeat what the index knows, as copies of records or as their
    /// standings, and points the index at them.
    pub(super) fn restate(&self, entries: &mut wal::Batch, headroom_bytes: u64) -> Result<()> {
        let (segment, start) = self.log.append(entries, headroom_bytes)?;
        let mut index = Turns::new(&self.index);
        index.step().shelf.add(&segment);
        for (op, at, body_bytes) in placed(entries, start) {
            match op {
                Op::Schedule(copy) => {
                    let spot = Spot::new(at, body_bytes, copy.key.is_some());
                    index.step().relocate(copy.id, spot);
                }
                Op::Amend(amend) => index.step().mark_logged(amend.id, at),
                _ => {}
            }
        }
        Ok(())
    }

    /// An id may be given out before its record is synced, so the disk first has to know that it
    /// might be. Otherwise a power cut would let it be given out again.
    pub(super) fn set_ids_aside(&self, writer: &mut Writer, count: u64) -> Result<()> {
        if !writer.has_set_aside(count) {
            let limit = writer.next_number.checked_add(ID_BLOCK);
            let limit = limit.ok_or(Error::IdsUsedUp)?;
            writer.scratch.clear();
            Op::IdLimit(limit).push_to(&mut writer.scratch);
            let headroom_bytes = self.standing_headroom_bytes(&writer.ledger);
            self.log.append(&mut writer.scratch, headroom_bytes)?;
            self.log.sync()?;
            writer.ledger.id_limit = limit;
        }
        Ok(())
    }
}

/// Each entry of a batch that was appended at `at`: what it does, where it is, and its body's size.
#[inline]
fn placed(
    entries: &mut wal::Batch,
    mut at: Location,
) -> impl Iterator<Item = (Op<'_>, Location, usize)> {
    entries.bodies_mut().map(move |body| {
        let (location, body) = (at, &*body);
        at = at.after(body.len());
        (
            Op::decode(body).expect("the queue encoded it"),
            location,
            body.len(),
        )
    })
}

fn apply(
    ledger: &mut Ledger,
    index: &mut Turns<'_>,
    batch: &mut Batch,
    start: Location,
) -> Vec<Found> {
    let mut intents = batch.intents.iter();
    let mut found = Vec::new();
    for (op, at, body_bytes) in placed(&mut batch.entries, start) {
        let intent = matches!(op, Op::Remove(_) | Op::Amend(_)).then(|| {
            if intents.len().is_multiple_of(BURST) {
                let cancels = intents.clone().take(BURST).filter_map(Intent::cancelled);
                index.step().prefetch_slots(cancels);
            }
            intents.next()
        });
        match (op, intent.flatten()) {
            (Op::Amend(amend), Some(&Intent::Abandon { wake_us, .. })) => {
                index
                    .step()
                    .requeue(amend.id, Some(at), amend.standing, wake_us);
            }
            (_, Some(Intent::Ack(..) | Intent::Retry(..))) => {
                ledger.apply(index, op, at, body_bytes);
            }
            _ => found.extend(ledger.apply(index, op, at, body_bytes)),
        }
    }
    found
}
