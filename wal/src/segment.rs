//! Reading one segment in place.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::format::{
    BadHeader, ENDS_SEGMENT, ENTRY_HEADER_BYTES, EntryHeader, FILE_HEADER_BYTES, FileHeader,
    Location, LogId, SEGMENT_MAGIC,
};
use crate::storage::{Handle, Map};
use crate::{Error, Result};

/// One entry, borrowed from its segment's map.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// Where it starts.
    pub location: Location,
    /// What was pushed to the batch.
    pub body: &'a [u8],
}

impl Entry<'_> {
    /// Where the following entry starts, if this is not the segment's last.
    #[inline]
    pub fn next(&self) -> Location {
        self.location.after(self.body.len())
    }
}

impl fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("location", &self.location)
            .field("body_bytes", &self.body.len())
            .finish()
    }
}

/// One file of the log. It stays readable for as long as it is held, even once it is deleted.
#[derive(Debug)]
pub struct Segment {
    pub(crate) map: Map,
    pub(crate) log: LogId,
    number: u32,
    path: PathBuf,
    /// Bytes before this offset never change again.
    end: AtomicU32,
    checksum: crc32fast::Hasher,
}

impl Segment {
    /// Maps a file, with all of it open to reading until [`set_end`](Self::set_end) is called.
    pub(crate) fn map(file: &Handle, log: LogId, number: u32) -> Result<Self> {
        let map = file.map()?;
        Ok(Self {
            end: AtomicU32::new(map.len().try_into().unwrap_or(u32::MAX)),
            map,
            log,
            number,
            path: file.path.clone(),
            checksum: crc32fast::Hasher::new(),
        })
    }

    /// The segment's place in the log. Numbers count up from one.
    #[inline]
    pub fn number(&self) -> u32 {
        self.number
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The size of its file.
    pub fn size_bytes(&self) -> u64 {
        self.map.len() as u64
    }

    /// Where its first entry is.
    pub fn start(&self) -> Location {
        self.at(FILE_HEADER_BYTES)
    }

    /// Where its entries end.
    #[inline]
    pub fn end(&self) -> Location {
        self.at(self.end.load(Ordering::Acquire))
    }

    /// Reads the entry at `location` and verifies its checksum.
    ///
    /// # Errors
    /// [`Error::Damaged`] if no intact entry starts there.
    #[inline]
    pub fn read(&self, location: Location) -> Result<Entry<'_>> {
        match self.parse(location) {
            Ok((header, _)) if header.has(ENDS_SEGMENT) => Err("no entry starts here"),
            Ok((_, entry)) => Ok(entry),
            Err(cause) => Err(cause),
        }
        .map_err(|cause| self.damage(location, cause))
    }

    /// The body at `location`, unverified: for a second look at an entry whose length is known.
    #[inline]
    pub fn body(&self, location: Location, body_bytes: usize) -> Option<&[u8]> {
        self.bytes(location.offset as usize + ENTRY_HEADER_BYTES, body_bytes)
    }

    /// The error for an entry of this segment that is intact and yet makes no sense.
    #[cold]
    pub fn damage(&self, location: Location, cause: &'static str) -> Error {
        Error::damaged(&self.path, location.offset, cause)
    }

    /// Reads an entry or the segment's seal, or says why there is neither.
    #[inline]
    pub(crate) fn parse(
        &self,
        location: Location,
    ) -> Result<(EntryHeader, Entry<'_>), &'static str> {
        let header = self.header_at(location)?;
        let body = self
            .body(location, header.body_bytes())
            .ok_or("the file is cut short")?;
        let mut checksum = self.checksum.clone();
        checksum.update(body);
        if checksum.finalize() != header.body_checksum {
            return Err("an entry does not match its checksum");
        }
        Ok((header, Entry { location, body }))
    }

    #[inline]
    pub(crate) fn header_at(&self, location: Location) -> Result<EntryHeader, &'static str> {
        let bytes = self
            .bytes(location.offset as usize, ENTRY_HEADER_BYTES)
            .ok_or("the file is cut short")?;
        EntryHeader::decode(bytes, self.log, self.at(location.offset))
            .ok_or("an entry's header does not match its checksum")
    }

    pub(crate) fn file_header(&self) -> Result<FileHeader, BadHeader> {
        FileHeader::decode(self.map.get(0, FILE_HEADER_BYTES as usize), SEGMENT_MAGIC)
    }

    /// The header that a file in this place of this log has.
    pub(crate) fn expected_header(&self) -> FileHeader {
        FileHeader {
            log: self.log,
            segment: self.number,
            synced: Location::default(),
        }
    }

    /// What its entries take.
    pub(crate) fn entry_bytes(&self) -> u64 {
        u64::from(self.end().offset - self.start().offset)
    }

    /// How many bytes of entries still fit, leaving room for the seal.
    #[inline]
    pub(crate) fn free_bytes(&self) -> u64 {
        let taken = u64::from(self.end().offset) + ENTRY_HEADER_BYTES as u64;
        self.size_bytes().min(u32::MAX.into()).saturating_sub(taken)
    }

    pub(crate) fn set_end(&self, offset: u32) {
        self.end.store(offset, Ordering::Release);
    }

    #[inline]
    pub(crate) fn at(&self, offset: u32) -> Location {
        Location {
            segment: self.number,
            offset,
        }
    }

    #[inline]
    pub(crate) fn bytes(&self, offset: usize, len: usize) -> Option<&[u8]> {
        if offset.checked_add(len)? > self.end().offset as usize {
            return None;
        }
        self.map.get(offset, len)
    }
}
