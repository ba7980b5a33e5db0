//! Mapped memory that one thread appends to while others read what is already there.
#![expect(unsafe_code, reason = "a shared map is reached through raw pointers")]

use std::io;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

/// The contents of a [`File`](super::File) in memory. Only the log can look inside.
#[derive(Clone, Debug)]
pub struct Map(Arc<MmapRaw>);

impl Map {
    pub(super) fn of_file(file: &std::fs::File, is_writable: bool) -> io::Result<Self> {
        let map = match is_writable {
            true => MmapOptions::new().map_raw(file)?,
            false => MmapOptions::new().map_raw_read_only(file)?,
        };
        Ok(Self(Arc::new(map)))
    }

    pub(super) fn anonymous(size: usize) -> io::Result<Self> {
        let map = MmapOptions::new().len(size).map_anon()?;
        Ok(Self(Arc::new(map.into())))
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// The bytes at `offset`, if the map has that many. Callers keep to bytes that are not being
    /// written: those behind the log's end, or any while the log is being opened.
    #[inline]
    pub(crate) fn get(&self, offset: usize, len: usize) -> Option<&[u8]> {
        (offset.checked_add(len)? <= self.len()).then(|| {
            // SAFETY: the range is inside a mapping that lives as long as `self`. The log never
            // changes bytes that it has published, and the directory lock keeps other logs out.
            unsafe { std::slice::from_raw_parts(self.0.as_ptr().add(offset), len) }
        })
    }

    /// Copies `bytes` in. Callers keep to bytes that nobody is reading.
    #[inline]
    pub(super) fn put(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if offset.saturating_add(bytes.len() as u64) > self.len() as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: the range is inside a writable mapping, and the log writes only past its end,
        // under its lock, where no slice points.
        unsafe {
            let target = self.0.as_mut_ptr().add(offset as usize);
            std::ptr::copy(bytes.as_ptr(), target, bytes.len());
        }
        Ok(())
    }

    /// Enters a range in the page tables, so that its first reader takes no fault.
    pub(crate) fn prefault(&self, offset: usize, len: usize) {
        super::platform::prefault(&self.0, offset, len);
    }
}
