//! Calls that only Linux has, each beside its portable equivalent.

use std::fs;
use std::io;
#[cfg(target_os = "linux")]
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use super::File;

static ZEROS: [u8; 64 << 10] = [0; _];

/// Which set of system calls a directory uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Calls {
    /// POSIX alone. Every write is a `pwrite`, which reports a full disk as an error.
    Portable,
    /// `fallocate` reserves blocks. Where they are then overwritten in place, a store through a
    /// map cannot meet a full disk. Copy-on-write file systems would raise SIGBUS instead.
    #[cfg(target_os = "linux")]
    Linux { overwrites_in_place: bool },
}

impl Calls {
    #[cfg(target_os = "linux")]
    pub fn best_for(directory: &fs::File) -> io::Result<Self> {
        const EXT4: u64 = 0xEF53;
        const TMPFS: u64 = 0x0102_1994;
        let kind = rustix::fs::fstatfs(directory)?.f_type as u64;
        Ok(Self::Linux {
            overwrites_in_place: matches!(kind, EXT4 | TMPFS),
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn best_for(_directory: &fs::File) -> io::Result<Self> {
        Ok(Self::Portable)
    }

    #[inline]
    pub fn may_store_through_maps(self) -> bool {
        match self {
            Self::Portable => false,
            #[cfg(target_os = "linux")]
            Self::Linux {
                overwrites_in_place,
            } => overwrites_in_place,
        }
    }

    pub fn grow(self, file: &fs::File, size: u64) -> io::Result<()> {
        if self.allocate(file, 0, size, false)? {
            return Ok(());
        }
        for offset in (file.metadata()?.len()..size).step_by(ZEROS.len()) {
            let len = (size - offset).min(ZEROS.len() as u64);
            file.write_all_at(&ZEROS[..len as usize], offset)?;
        }
        Ok(())
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn start_writeback(self, file: &fs::File, offset: u64, len: u64) {
        match self {
            Self::Portable => {}
            #[cfg(target_os = "linux")]
            #[expect(unsafe_code, reason = "rustix lacks this call")]
            Self::Linux { .. } => {
                let (fd, flags) = (file.as_raw_fd(), libc::SYNC_FILE_RANGE_WRITE);
                // SAFETY: it takes only numbers. Without the flags that wait, it leaves any
                // failure for the next sync to report.
                unsafe { libc::sync_file_range(fd, offset as _, len as _, flags) };
            }
        }
    }

    /// Reserves a range, zeroing it if asked. False means that the file system has no such call.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn allocate(self, file: &fs::File, start: u64, end: u64, zero: bool) -> io::Result<bool> {
        match self {
            Self::Portable => Ok(false),
            #[cfg(target_os = "linux")]
            Self::Linux { .. } if start >= end => Ok(true),
            #[cfg(target_os = "linux")]
            Self::Linux { .. } => {
                use rustix::fs::{FallocateFlags, fallocate};
                let mut flags = FallocateFlags::empty();
                flags.set(FallocateFlags::ZERO_RANGE, zero);
                match rustix::io::retry_on_intr(|| fallocate(file, flags, start, end - start)) {
                    Ok(()) => Ok(true),
                    Err(rustix::io::Errno::OPNOTSUPP) => Ok(false),
                    Err(errno) => Err(errno.into()),
                }
            }
        }
    }
}

pub(super) fn zero_by_writing(file: &(impl File + ?Sized), offset: u64) -> io::Result<()> {
    let map = file.map()?;
    for start in (offset as usize..map.len()).step_by(ZEROS.len()) {
        let zeros = &ZEROS[..ZEROS.len().min(map.len() - start)];
        if map.get(start, zeros.len()) != Some(zeros) {
            file.write_at(start as u64, zeros)?;
        }
    }
    Ok(())
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(super) fn prefault(map: &memmap2::MmapRaw, offset: usize, len: usize) {
    // Only a hint: without it, readers take the faults themselves.
    #[cfg(target_os = "linux")]
    let _ = map.advise_range(memmap2::Advice::PopulateRead, offset, len);
}
