//! Giving disk space back.
//!
//! Segments go oldest first, because deleting a segment of removals would revive older records.
//! The records that the oldest still holds are copied to the tail, a piece at a time, with their
//! ids and standings.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Queue;
use super::index::Turns;
use super::op::Op;
use super::record::Stored;
use crate::wal::{Location, Segment};
use crate::{Id, Result};

/// How far the oldest segment has been copied.
pub(super) type Cursor = Option<Location>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// Records are leaving fast, so none is worth copying.
    Draining,
    Routine,
    /// A batch has been refused, so a smaller gain is worth the copying.
    DiskIsFull,
}

/// What the pending records take, and what all entries take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Level {
    pub live_bytes: u64,
    pub log_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Progress {
    Idle,
    Advanced,
    Deleted,
}

impl Queue {
    /// Does one short piece of upkeep: creates the next segment ahead of need, copies a few records
    /// out of the oldest, or deletes it. Returns whether to call again straight away.
    ///
    /// Call it a few times a second. Without it, disk space comes back only when the disk is full.
    ///
    /// # Errors
    /// If the queue is closed, its log fails, or a pending record in the oldest segment is damaged.
    pub fn maintain(&self) -> Result<bool> {
        self.maintain_for(Need::Routine)
    }

    pub(crate) fn maintain_for(&self, need: Need) -> Result<bool> {
        self.log.check()?;
        self.maintained_at.store(self.log.end().to_bits(), Relaxed);
        // Held throughout: preparing holds on to segments, and so to their disk space.
        let mut cursor = self.compaction.lock();
        let progress = unless_full(self.compact(&mut cursor, need), Progress::Idle)?;
        let headroom_bytes = self.standing_headroom_bytes(&self.writer.lock().ledger);
        unless_full(self.log.prepare(headroom_bytes).map_err(Into::into), ())?;
        Ok(self.log_standings()? || progress != Progress::Idle)
    }

    pub(crate) fn level(&self) -> Level {
        let space = self.log.space();
        Level {
            live_bytes: self.index.lock().shelf.live_bytes(),
            log_bytes: space.sealed_bytes + space.tail_bytes,
        }
    }

    /// Whether the log has begun a segment, or grown by an eighth of one, since the last upkeep.
    /// Less will do near a segment's start, because the first segments are small.
    #[inline]
    pub(crate) fn has_outrun_upkeep(&self) -> bool {
        let maintained_at = self.maintained_at.load(Relaxed);
        let grown_bytes = self.log.end().to_bits().saturating_sub(maintained_at);
        let offset = u64::from(Location::from_bits(maintained_at).offset);
        grown_bytes > (offset / 2 + (256 << 10)).min(self.log.options().segment_bytes / 8)
    }

    /// Compacts until a segment has been deleted, and says whether one was.
    #[cold]
    pub(super) fn free_a_segment(&self, cursor: &mut Cursor) -> Result<bool> {
        loop {
            match unless_full(self.compact(cursor, Need::DiskIsFull), Progress::Idle)? {
                Progress::Advanced => {}
                progress => return Ok(progress == Progress::Deleted),
            }
        }
    }

    /// The most that the queue appends of its own accord in one go, so that writers wait little.
    pub(super) fn piece_bytes(&self) -> u64 {
        (self.log.options().segment_bytes / 4).min(64 << 10)
    }

    fn compact(&self, cursor: &mut Cursor, need: Need) -> Result<Progress> {
        let Some(oldest) = self.log.oldest() else {
            if need != Need::DiskIsFull || !self.is_worth_copying(need) {
                return Ok(Progress::Idle);
            }
            self.seal_tail()?;
            return Ok(Progress::Advanced);
        };
        let is_needed = self.index.lock().shelf.live_bytes_in(oldest.number()) > 0;
        if !is_needed || *cursor == Some(oldest.end()) {
            *cursor = None;
            self.delete(oldest)?;
            return Ok(Progress::Deleted);
        }
        if (cursor.is_none() || need == Need::Draining) && !self.is_worth_copying(need) {
            return Ok(Progress::Idle);
        }
        *cursor = Some(self.copy_piece(&oldest, cursor.unwrap_or(oldest.start()))?);
        Ok(Progress::Advanced)
    }

    fn is_worth_copying(&self, need: Need) -> bool {
        let checkpoint_bytes = self.writer.lock().ledger.checkpoint_bytes();
        let (space, tail) = (self.log.space(), self.log.end().segment);
        let index = self.index.lock();
        let live_bytes = index.shelf.live_bytes();
        match need {
            Need::Draining => false,
            Need::Routine => {
                let sealed_live_bytes = live_bytes - index.shelf.live_bytes_in(tail);
                let dead_bytes = space.sealed_bytes.saturating_sub(sealed_live_bytes);
                let segment_bytes = self.log.options().segment_bytes;
                // With headers and the room kept for removals, that makes twice the payloads' size.
                // The last records of a lone segment are left alone: most are about to fall due.
                dead_bytes > (live_bytes * 3 / 8 + segment_bytes / 2).max(segment_bytes)
            }
            Need::DiskIsFull => {
                let needed_bytes = live_bytes + checkpoint_bytes;
                let dead_bytes =
                    (space.sealed_bytes + space.tail_bytes).saturating_sub(needed_bytes);
                dead_bytes > needed_bytes / 16 + self.piece_bytes()
            }
        }
    }

    /// Lets compaction reach the dead records of the tail, which may be most of a small disk.
    #[cold]
    fn seal_tail(&self) -> Result<()> {
        let writer = &mut *self.writer.lock();
        self.log
            .seal(self.standing_headroom_bytes(&writer.ledger))?;
        // A segment can go only once a later one carries the log's end.
        writer.scratch.clear();
        Op::IdLimit(writer.ledger.id_limit).push_to(&mut writer.scratch);
        self.log.append(&mut writer.scratch, 0)?;
        Ok(())
    }

    /// Copies the live records of one piece of `segment`, and returns where the next piece starts.
    fn copy_piece(&self, segment: &Arc<Segment>, start: Location) -> Result<Location> {
        let (mut candidates, mut at) = (Vec::new(), start);
        while at < segment.end() && u64::from(at.offset - start.offset) < self.piece_bytes() {
            let entry = match segment.read(at) {
                Ok(entry) => entry,
                Err(damage) => match self.next_record_from(segment, at) {
                    next if next == at => return Err(damage.into()),
                    next => {
                        at = next;
                        continue;
                    }
                },
            };
            if let Op::Schedule(schedule) = Op::of(segment, entry)? {
                candidates.push((schedule.id, at));
            }
            at = entry.next();
        }
        // Most are usually dead, and finding that out need not hold writers up.
        let mut index = Turns::new(&self.index);
        candidates.retain(|&(id, _)| index.step().stage(id).is_some());
        drop(index);
        if !candidates.is_empty() {
            self.copy(&candidates)?;
        }
        Ok(at)
    }

    /// Where the first live record at or after `start` lies, or else the segment's end. That is the
    /// way past a damaged entry that nobody needs.
    #[cold]
    fn next_record_from(&self, segment: &Segment, start: Location) -> Location {
        let (mut index, mut next) = (Turns::new(&self.index), segment.end());
        let mut from = Id::NONE;
        loop {
            let locked = &*index.step();
            let Some((id, slot)) = locked.table.iter_from(from).next() else {
                return next;
            };
            match locked.shelf.origin(slot.spot) {
                Ok((origin, _)) if origin < start => {}
                Ok((origin, _)) => next = next.min(origin),
                Err(_) => return start,
            }
            from = Id(id.0 + 1);
        }
    }

    fn copy(&self, candidates: &[(Id, Location)]) -> Result<()> {
        let writer = &mut *self.writer.lock();
        let mut index = Turns::new(&self.index);
        let mut live: Vec<Stored> = Vec::with_capacity(candidates.len());
        for &(id, location) in candidates {
            let stored = index.step().find(id).transpose()?;
            live.extend(stored.filter(|stored| stored.location == location));
        }
        index.pause();
        writer.scratch.clear();
        for stored in live {
            stored.load()?.to_op().push_to(&mut writer.scratch);
        }
        let headroom_bytes = self.removal_bytes(&writer.ledger);
        self.restate(&mut writer.scratch, headroom_bytes)?;
        if writer.scratch.size_bytes() as u64 > 4 * self.piece_bytes() {
            // One large record should not keep its size in memory for ever.
            writer.scratch = Default::default();
        }
        Ok(())
    }

    /// Carries the queue's own state forward, so that an emptied log still has it, then deletes.
    fn delete(&self, oldest: Arc<Segment>) -> Result<()> {
        let number = oldest.number();
        drop(oldest);
        self.log_acks()?;
        {
            let writer = &mut *self.writer.lock();
            writer.scratch.clear();
            Op::IdLimit(writer.ledger.id_limit).push_to(&mut writer.scratch);
            let checkpoint = writer
                .ledger
                .checkpoint
                .as_mut()
                .filter(|c| c.segment == number);
            if let Some(checkpoint) = &checkpoint {
                Op::Checkpoint(&checkpoint.bytes).push_to(&mut writer.scratch);
            }
            let (_, location) = self.log.append(&mut writer.scratch, 0)?;
            if let Some(checkpoint) = checkpoint {
                checkpoint.segment = location.segment;
            }
        }
        self.index.lock().shelf.discard(number);
        Ok(self.log.delete_oldest()?)
    }
}

/// Upkeep that finds no room is tried again later, when records have gone.
pub(super) fn unless_full<T>(result: Result<T>, instead: T) -> Result<T> {
    match result {
        Err(error) if error.is_full() => Ok(instead),
        result => result,
    }
}
