//! Entries on their way to the log, already laid out as they will be on disk.

use std::fmt;

use crate::Result;
use crate::format::{ENDS_BATCH, ENTRY_HEADER_BYTES, EntryHeader, Location, LogId, u32_at};

/// A large batch is written in pieces of about this size, so that the disk works on one while the
/// next is summed. Each request to the disk has a cost, which smaller pieces do not earn back.
const PIECE_BYTES: u32 = 1 << 20;

/// Entries that reach the log together or not at all.
#[derive(Clone, Default)]
pub struct Batch {
    /// Each entry's header starts with its length; the rest is filled in when its place is known.
    bytes: Vec<u8>,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one entry, whose body is `parts` joined.
    #[inline]
    pub fn push(&mut self, parts: &[&[u8]]) {
        let body_bytes: usize = parts.iter().map(|part| part.len()).sum();
        let mut header = [0; ENTRY_HEADER_BYTES];
        // A length that does not fit also makes the batch too large to append.
        header[..4].copy_from_slice(&(body_bytes as u32).to_le_bytes());
        self.bytes.reserve(ENTRY_HEADER_BYTES + body_bytes);
        self.bytes.extend_from_slice(&header);
        for part in parts {
            self.bytes.extend_from_slice(part);
        }
    }

    /// Makes room for `bytes` more, headers included.
    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    /// The bodies in order, open to changes such as stamping a sequence number.
    #[inline]
    pub fn bodies_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        entries_in(&mut self.bytes).map(|(_, body)| body)
    }

    /// What the batch takes on disk.
    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Removes the entries and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    /// Completes the headers for a batch that starts at `start`, and passes its bytes to `write`,
    /// each piece as soon as it is ready.
    #[inline]
    pub(crate) fn stamp(
        &mut self,
        log: LogId,
        start: Location,
        mut write: impl FnMut(u32, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let position = |offset: u32| (offset - start.offset) as usize;
        let end = start.offset + self.bytes.len() as u32;
        let blank = crc32fast::Hasher::new();
        let (mut at, mut written) = (start, start.offset);
        while written < end {
            let stop = piece_end(written, end);
            let mut entries = entries_in(&mut self.bytes[position(at.offset)..]);
            while at.offset < stop
                && let Some((slot, body)) = entries.next()
            {
                let next = at.after(body.len());
                let flags = if next.offset == end { ENDS_BATCH } else { 0 };
                let mut checksum = blank.clone();
                checksum.update(body);
                let header = EntryHeader {
                    length_and_flags: body.len() as u32 | flags,
                    body_checksum: checksum.finalize(),
                };
                *slot = header.encode(log, at);
                at = next;
            }
            drop(entries);
            write(written, &self.bytes[position(written)..position(stop)])?;
            written = stop;
        }
        Ok(())
    }
}

/// Where the piece from `start` ends. Pieces share no page, and none is much shorter than the rest.
fn piece_end(start: u32, end: u32) -> u32 {
    let stop = (start + PIECE_BYTES / 2).next_multiple_of(PIECE_BYTES);
    if stop + PIECE_BYTES / 4 < end {
        stop
    } else {
        end
    }
}

#[inline]
fn entries_in(
    mut rest: &mut [u8],
) -> impl Iterator<Item = (&mut [u8; ENTRY_HEADER_BYTES], &mut [u8])> {
    std::iter::from_fn(move || {
        let (header, after) = std::mem::take(&mut rest).split_first_chunk_mut()?;
        let body_bytes = (u32_at(header, 0) & !ENDS_BATCH) as usize;
        let (body, after) = after.split_at_mut_checked(body_bytes)?;
        rest = after;
        Some((header, body))
    })
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch")
            .field("size_bytes", &self.size_bytes())
            .finish()
    }
}
