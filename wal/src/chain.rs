//! The segments in order: sealed ones, the tail that takes appends, and spares to follow it.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::format::{
    ENDS_SEGMENT, ENTRY_HEADER_BYTES, EntryHeader, FILE_HEADER_BYTES, LogId, SEGMENT_MAGIC,
    segment_name,
};
use crate::storage::{Folder, Handle};
use crate::{Location, Result, Segment};

/// What a segment takes besides its entries: the header and the seal.
pub(crate) const SEGMENT_OVERHEAD_BYTES: u64 = FILE_HEADER_BYTES as u64 + ENTRY_HEADER_BYTES as u64;

/// A segment with its file still open, because it may yet be written or synced.
#[derive(Clone, Debug)]
pub(crate) struct Writable {
    pub segment: Arc<Segment>,
    pub file: Arc<Handle>,
}

impl Writable {
    /// Makes an empty segment. The caller syncs it and its name.
    pub fn create(folder: &Folder, log: LogId, number: u32, size_bytes: u64) -> Result<Self> {
        let name = segment_name(number);
        let create = || {
            let empty = Self::empty(Arc::new(folder.open(&name)?), log, number, size_bytes)?;
            empty.write_header()?;
            Ok(empty)
        };
        create().inspect_err(|_| {
            // A file that stays behind is reused or removed later.
            let _ = folder.remove(&name);
        })
    }

    pub fn write_header(&self) -> Result<()> {
        let header = self.segment.expected_header().encode(SEGMENT_MAGIC);
        self.file.write_at(0, &header)
    }

    /// Makes a spare larger.
    pub fn widen(&mut self, size_bytes: u64) -> Result<()> {
        let (log, number) = (self.segment.log, self.segment.number());
        *self = Self::empty(self.file.clone(), log, number, size_bytes)?;
        Ok(())
    }

    fn empty(file: Arc<Handle>, log: LogId, number: u32, size_bytes: u64) -> Result<Self> {
        file.grow(size_bytes)?;
        let segment = Arc::new(Segment::map(&file, log, number)?);
        segment.set_end(FILE_HEADER_BYTES);
        Ok(Self { segment, file })
    }
}

/// What an append lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lack {
    /// One more spare, with at least this many bytes free.
    Spare { free_bytes: u64 },
    /// The next spare is smaller than the batch, which has to stay in one piece.
    WiderSpare,
}

#[derive(Debug)]
pub(crate) struct Chain {
    pub sealed: VecDeque<Arc<Segment>>,
    pub tail: Writable,
    pub spares: VecDeque<Writable>,
    /// Sealed since the last sync.
    pub unsynced: Vec<Arc<Handle>>,
    /// Where the log ended when the latest sync began.
    pub flushed: Location,
}

impl Chain {
    pub fn new(tail: Writable) -> Self {
        Self {
            sealed: VecDeque::new(),
            flushed: tail.segment.end(),
            tail,
            spares: VecDeque::new(),
            unsynced: Vec::new(),
        }
    }

    /// What keeps a batch of `batch_bytes` from being appended with `headroom_bytes` left after it.
    #[inline]
    pub fn lack(&self, batch_bytes: u64, headroom_bytes: u64) -> Option<Lack> {
        let in_tail = self.tail.segment.free_bytes();
        let usable_in_tail = match self.spares.front() {
            _ if batch_bytes <= in_tail => in_tail,
            Some(next) if batch_bytes <= next.segment.free_bytes() => 0,
            Some(_) => return Some(Lack::WiderSpare),
            None => {
                return Some(Lack::Spare {
                    free_bytes: batch_bytes,
                });
            }
        };
        let in_spares = self.spares.iter().map(|spare| spare.segment.free_bytes());
        let room = usable_in_tail + in_spares.sum::<u64>() - batch_bytes;
        (room < headroom_bytes).then_some(Lack::Spare { free_bytes: 0 })
    }

    /// Seals the tail and makes the next spare the tail.
    pub fn roll(&mut self) -> Result<()> {
        let seal = EntryHeader {
            length_and_flags: ENDS_SEGMENT,
            body_checksum: 0,
        };
        let end = self.tail.segment.end();
        let bytes = seal.encode(self.tail.segment.log, end);
        self.tail.file.write_at(end.offset, &bytes)?;
        let next = self.spares.pop_front().expect("nothing is lacking");
        let Writable { segment, file } = std::mem::replace(&mut self.tail, next);
        self.sealed.push_back(segment);
        self.unsynced.push(file);
        Ok(())
    }

    pub fn newest(&self) -> &Segment {
        &self.spares.back().unwrap_or(&self.tail).segment
    }

    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        let spares = self.spares.iter().map(|spare| &spare.segment);
        self.sealed.iter().chain([&self.tail.segment]).chain(spares)
    }
}
