//! The log's disk space: reserving it ahead of need, and giving it back.

use std::sync::Arc;

use super::{Log, Options};
use crate::chain::{Lack, SEGMENT_OVERHEAD_BYTES, Writable};
use crate::format::{FileHeader, segment_name};
use crate::{Error, Location, Result, Segment};

const PAGE_BYTES: u64 = 4096;

impl Options {
    pub(super) fn within_bounds(self) -> Self {
        let share = self.max_disk_bytes.map_or(u64::MAX, |limit| limit / 16);
        Self {
            segment_bytes: self.segment_bytes.min(share).clamp(PAGE_BYTES, 1 << 30),
            ..self
        }
    }

    pub(super) fn first_segment_bytes(self) -> u64 {
        self.segment_bytes.min(1 << 20)
    }

    pub(super) fn ring_bytes(self) -> u64 {
        self.first_segment_bytes() / 4
    }
}

/// How a log's disk space is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Space {
    /// The size of all segments, spares included.
    pub disk_bytes: u64,
    /// The size of the entries in those that take no more appends.
    pub sealed_bytes: u64,
    /// The size of the entries in the one that does.
    pub tail_bytes: u64,
    /// How many segments there are, spares included.
    pub segments: usize,
}

#[derive(Debug)]
pub(super) struct Files {
    /// The mark and the ring.
    fixed_bytes: u64,
    /// Deleted, and still being read. Unmapping takes milliseconds, which no reader should pay.
    deleted: Vec<Arc<Segment>>,
    prefaulted: Location,
}

impl Files {
    pub fn new(fixed_bytes: u64, end: Location) -> Self {
        Self {
            fixed_bytes,
            deleted: Vec::new(),
            prefaulted: end,
        }
    }

    /// A deleted file keeps its blocks until it is unmapped.
    fn unmap_unread(&mut self) {
        self.deleted
            .retain(|segment| Arc::strong_count(segment) > 1);
    }
}

impl Log {
    /// The options in effect, which are those given, brought within their bounds.
    pub fn options(&self) -> Options {
        self.options
    }

    /// How the disk space is used.
    pub fn space(&self) -> Space {
        let chain = self.chain.lock();
        Space {
            disk_bytes: chain.segments().map(|segment| segment.size_bytes()).sum(),
            sealed_bytes: chain.sealed.iter().map(|s| s.entry_bytes()).sum(),
            tail_bytes: chain.tail.segment.entry_bytes(),
            segments: chain.segments().count(),
        }
    }

    /// Whether an [`append`](Self::append) of this size and headroom needs no new file.
    pub fn has_room(&self, batch_bytes: u64, headroom_bytes: u64) -> bool {
        self.chain
            .lock()
            .lack(batch_bytes, headroom_bytes)
            .is_none()
    }

    /// Does ahead of time what appends and reads would otherwise wait for: creates the segment that
    /// will be needed next, given `headroom_bytes`, maps in new entries, and unmaps deleted ones.
    ///
    /// # Errors
    /// If a segment cannot be created.
    pub fn prepare(&self, headroom_bytes: u64) -> Result<()> {
        let mut files = self.files.lock();
        files.unmap_unread();
        let chain = self.chain.lock();
        let lead_bytes = chain
            .tail
            .segment
            .size_bytes()
            .min(self.options.segment_bytes)
            / 2;
        let from = std::mem::replace(&mut files.prefaulted, self.end());
        let is_new = |segment: &&Arc<Segment>| segment.end() > from.max(segment.start());
        let written: Vec<_> = chain.segments().filter(is_new).cloned().collect();
        drop((chain, files));
        for segment in written {
            let start = segment.start().max(from).offset;
            let len = segment.end().offset - start;
            segment.map.prefault(start as usize, len as usize);
        }
        self.reserve(0, headroom_bytes.saturating_add(lead_bytes))
    }

    /// Ends the segment that is being appended to, full or not, so that it can be deleted once
    /// something has been appended after it. It is refused unless `headroom_bytes` are left.
    ///
    /// # Errors
    /// As [`append`](Self::append).
    pub fn seal(&self, headroom_bytes: u64) -> Result<()> {
        loop {
            let mut chain = self.chain.lock();
            let unused_bytes = chain.tail.segment.free_bytes();
            let needed_bytes = unused_bytes.saturating_add(headroom_bytes.max(1));
            if chain.lack(0, needed_bytes).is_none() {
                self.check()?;
                return self.roll(&mut chain);
            }
            drop(chain);
            self.reserve(0, needed_bytes)?;
        }
    }

    /// The oldest segment, unless it is still being appended to.
    pub fn oldest(&self) -> Option<Arc<Segment>> {
        // A tail that a failed append left empty does not yet carry the log's end.
        let chain = self.chain.lock();
        chain
            .sealed
            .front()
            .filter(|oldest| oldest.number() < self.end().segment)
            .cloned()
    }

    /// Deletes the [`oldest`](Self::oldest) segment, if there is one. It syncs first, so entries
    /// that were appended to replace the segment's are on disk before it goes.
    ///
    /// # Errors
    /// As [`sync`](Self::sync), or if the file cannot be removed.
    pub fn delete_oldest(&self) -> Result<()> {
        let mut files = self.files.lock();
        self.check()?;
        let Some(oldest) = self.oldest() else {
            return Ok(());
        };
        self.sync()?;
        {
            // Once the mark disowns the file, it does not matter whether the removal is durable.
            let mut mark = self.mark.lock();
            let segment = oldest.number() + 1;
            let value = FileHeader {
                segment,
                ..mark.value
            };
            self.or_poison(mark.write(value).and_then(|()| mark.sync()))?;
        }
        self.chain.lock().sealed.pop_front();
        let name = segment_name(oldest.number());
        files.deleted.push(oldest);
        let removed = self.folder.remove(&name);
        files.unmap_unread();
        removed
    }

    /// Adds segments until a batch of `batch_bytes` fits with `headroom_bytes` left.
    ///
    /// # Errors
    /// If there is [no room](Error::is_full), a file cannot be created, or the log takes no writes.
    #[cold]
    pub fn reserve(&self, batch_bytes: u64, headroom_bytes: u64) -> Result<()> {
        let mut files = self.files.lock();
        self.check()?;
        files.unmap_unread();
        if let Some(limit_bytes) = self.options.max_disk_bytes
            && batch_bytes.saturating_add(headroom_bytes) > limit_bytes
        {
            return Err(self.limit_reached(limit_bytes));
        }
        loop {
            let lack = self.chain.lock().lack(batch_bytes, headroom_bytes);
            match lack {
                None => return Ok(()),
                Some(Lack::Spare { free_bytes }) => self.add_spare(&files, free_bytes)?,
                Some(Lack::WiderSpare) => self.widen_spare(&files, batch_bytes)?,
            }
        }
    }

    /// Twice the size of the last one, or on a nearly full disk whatever fits.
    fn add_spare(&self, files: &Files, free_bytes: u64) -> Result<()> {
        let (last, last_bytes) = {
            let chain = self.chain.lock();
            (chain.newest().number(), chain.newest().size_bytes())
        };
        let number = last.checked_add(1).ok_or_else(|| Error::NumbersUsedUp {
            path: self.folder.path().into(),
        })?;
        let least_bytes = size_to_hold(free_bytes).max(self.options.first_segment_bytes() / 4);
        let mut size_bytes = (2 * last_bytes)
            .min(self.options.segment_bytes)
            .max(least_bytes);
        let spare = loop {
            let created = self
                .allow(files, size_bytes)
                .and_then(|()| Writable::create(&self.folder, self.id, number, size_bytes));
            match created {
                Err(error) if error.is_full() && size_bytes > least_bytes => {
                    size_bytes = (size_bytes / 2).max(least_bytes);
                }
                created => break created?,
            }
        };
        self.or_poison(spare.file.sync().and_then(|()| self.folder.sync()))?;
        self.chain.lock().spares.push_back(spare);
        Ok(())
    }

    /// On a full disk the space comes from the last spare, which leaves the headroom as it was.
    fn widen_spare(&self, files: &Files, free_bytes: u64) -> Result<()> {
        let size_bytes = size_to_hold(free_bytes);
        let next_bytes = self
            .chain
            .lock()
            .spares
            .front()
            .map(|s| s.segment.size_bytes());
        let allowed = self.allow(
            files,
            size_bytes.saturating_sub(next_bytes.unwrap_or(size_bytes)),
        );
        let mut chain = self.chain.lock();
        let widened = allowed.and_then(|()| {
            let next = chain.spares.front_mut();
            next.map_or(Ok(()), |next| next.widen(size_bytes))
        });
        let in_spares: u64 = chain.spares.iter().map(|s| s.segment.size_bytes()).sum();
        match widened {
            Err(error) if error.is_full() && in_spares >= size_bytes && chain.spares.len() > 1 => {
                let last = chain.spares.pop_back().expect("there are several");
                self.folder.remove(&segment_name(last.segment.number()))?;
                drop(chain);
                // Its space is about to be used, so a power cut must not bring it back.
                self.or_poison(self.folder.sync())
            }
            widened => widened,
        }
    }

    fn allow(&self, files: &Files, more_bytes: u64) -> Result<()> {
        match self.options.max_disk_bytes {
            Some(limit) if files.fixed_bytes + self.space().disk_bytes + more_bytes > limit => {
                Err(self.limit_reached(limit))
            }
            _ => Ok(()),
        }
    }

    fn limit_reached(&self, limit_bytes: u64) -> Error {
        Error::LimitReached {
            path: self.folder.path().into(),
            limit_bytes,
        }
    }
}

fn size_to_hold(free_bytes: u64) -> u64 {
    (free_bytes + SEGMENT_OVERHEAD_BYTES).next_multiple_of(PAGE_BYTES)
}
