//! The open log: appending and syncing.

mod space;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{FairMutex, Mutex};

pub use space::Space;

use crate::chain::{Chain, Writable};
use crate::format::{FILE_HEADER_BYTES, FileHeader, LogId};
use crate::group_commit::GroupCommit;
use crate::mark::{self, Mark};
use crate::recovery::{Contents, Listing, Survey};
use crate::storage::Folder;
use crate::{Batch, Entry, Error, Location, MAX_BATCH_BYTES, Result, Ring, Segment, Storage};

/// Up to this size, a store through the map beats a system call, page faults included.
const MAPPED_APPEND_BYTES: usize = 1024;
/// From this size on, the disk starts on a batch at once, while the caller is still indexing it.
const EAGER_WRITEBACK_BYTES: usize = 96 << 10;

/// How much disk a log takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The size that segments double up to, from 1 MiB or less. It is kept between 4 KiB and 1 GiB,
    /// and to a sixteenth of `max_disk_bytes`. A larger batch gets a segment of its own size.
    pub segment_bytes: u64,
    /// The most that all files may take together.
    pub max_disk_bytes: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            segment_bytes: 64 << 20,
            max_disk_bytes: None,
        }
    }
}

/// A write-ahead log. Any number of threads may share it.
#[derive(Debug)]
pub struct Log {
    folder: Folder,
    options: Options,
    id: LogId,
    /// Held while files are created or deleted, so that appends need not wait for that.
    /// Fair, or a run of deletions would keep out a writer that needs a segment.
    files: FairMutex<space::Files>,
    mark: Mutex<Mark>,
    chain: Mutex<Chain>,
    end: AtomicU64,
    commit: GroupCommit,
    /// The failure after which the disk's contents are unknown.
    poison: OnceLock<Error>,
    closed: AtomicBool,
    found: Mutex<Option<(Ring, Contents)>>,
}

impl Log {
    /// Opens or creates a log, and passes each of its entries to `replay`, in order.
    ///
    /// A torn tail is cut off. Whatever is replayed is on disk by the time this returns.
    ///
    /// # Errors
    /// [`Error::Damaged`] if confirmed data is unreadable, in which case no file is changed;
    /// [`Error::NewerFormat`]; a failure of the storage; or whatever `replay` returns.
    pub fn open(
        storage: Arc<dyn Storage>,
        options: Options,
        replay: impl FnMut(&Arc<Segment>, Entry<'_>) -> Result<()>,
    ) -> Result<Self> {
        let (folder, options) = (Folder(storage), options.within_bounds());
        let listing = Listing::of(&folder)?;
        let stored = listing.mark(&folder)?.unwrap_or_else(|| FileHeader {
            log: LogId(folder.0.entropy()),
            segment: 1,
            synced: Location {
                segment: 1,
                offset: FILE_HEADER_BYTES,
            },
        });
        let survey = Survey::take(&folder, &listing, stored)?;
        survey.replay(replay)?;
        let contents = listing.contents(&folder, stored, &survey.segments)?;

        let mut mark = Mark::create(&folder, stored)?;
        let ring = Ring::open(&folder, stored.log, options.ring_bytes())?;
        let chain = match survey.repair(&folder, &listing)? {
            Some(chain) => chain,
            None => {
                let size_bytes = options.first_segment_bytes();
                let tail = Writable::create(&folder, stored.log, stored.segment, size_bytes)?;
                tail.file.sync()?;
                Chain::new(tail)
            }
        };
        folder.sync()?;
        let synced = chain.tail.segment.end();
        mark.write(FileHeader { synced, ..stored })?;
        Ok(Self {
            folder,
            options,
            id: stored.log,
            files: FairMutex::new(space::Files::new(
                mark::SIZE_BYTES + ring.size_bytes(),
                synced,
            )),
            mark: Mutex::new(mark),
            chain: Mutex::new(chain),
            end: AtomicU64::new(synced.to_bits()),
            commit: GroupCommit::new(synced),
            poison: OnceLock::new(),
            closed: AtomicBool::new(false),
            found: Mutex::new(Some((ring, contents))),
        })
    }

    /// The log's [`Ring`] and what it held when the log was opened. Only the first call gets them.
    pub fn take_ring(&self) -> Option<(Ring, Contents)> {
        self.found.lock().take()
    }

    /// Appends a batch, and says where its first entry is. The rest follow in the same segment.
    ///
    /// The batch then survives a killed process, and after [`sync`](Self::sync) a power cut too.
    /// It is refused unless `headroom_bytes` of reserved disk are left after it.
    ///
    /// # Errors
    /// If there is [no room](Error::is_full), the batch is [too large](Error::BatchTooLarge), the
    /// write fails, or the log is [poisoned](Error::Poisoned) or [closed](Error::Closed).
    pub fn append(
        &self,
        batch: &mut Batch,
        headroom_bytes: u64,
    ) -> Result<(Arc<Segment>, Location)> {
        let bytes = batch.size_bytes();
        if bytes > MAX_BATCH_BYTES {
            return Err(Error::BatchTooLarge { bytes });
        }
        let mut chain = self.chain.lock();
        while chain.lack(bytes as u64, headroom_bytes).is_some() {
            drop(chain);
            self.reserve(bytes as u64, headroom_bytes)?;
            chain = self.chain.lock();
        }
        self.check()?;
        if bytes as u64 > chain.tail.segment.free_bytes() {
            self.roll(&mut chain)?;
        }
        let Writable { segment, file } = &chain.tail;
        let at = segment.end();
        // A sync write-protects the page, so the store that follows one would take a fault.
        let is_mapped = bytes <= MAPPED_APPEND_BYTES && at > chain.flushed;
        let written = batch.stamp(self.id, at, |offset, piece| {
            if is_mapped {
                return file.store(&segment.map, offset, piece);
            }
            file.write_at(offset, piece)?;
            // The last piece is started once the lock is free.
            if (offset - at.offset) as usize + piece.len() < bytes {
                file.start_writeback(offset, piece.len());
            }
            Ok(())
        });
        written.inspect_err(|_| self.erase_failed_write(&chain))?;
        segment.set_end(at.offset + bytes as u32);
        self.end.store(segment.end().to_bits(), Ordering::Release);
        let segment = segment.clone();
        if bytes >= EAGER_WRITEBACK_BYTES {
            let file = file.clone();
            drop(chain);
            file.start_writeback(at.offset, bytes);
        }
        Ok((segment, at))
    }

    /// Returns once everything appended so far is on disk. Concurrent calls share one flush.
    ///
    /// # Errors
    /// If the flush fails. The log is [poisoned](Error::Poisoned) from then on.
    pub fn sync(&self) -> Result<()> {
        self.commit.reach(self.end(), || {
            let mut chain = self.chain.lock();
            self.check_poison()?;
            let (sealed, tail) = (std::mem::take(&mut chain.unsynced), chain.tail.file.clone());
            let synced = self.end();
            chain.flushed = synced;
            drop(chain);
            for file in sealed.iter().chain([&tail]) {
                self.or_poison(file.sync())?;
            }
            let mut mark = self.mark.lock();
            let value = FileHeader {
                synced,
                ..mark.value
            };
            // A failure elsewhere may have swallowed the error that this flush was owed.
            self.check_poison()?;
            self.or_poison(mark.write(value))?;
            Ok(synced)
        })
    }

    /// Syncs the record of how far the log is synced. Until then, damage to the latest entries
    /// that coincides with a power cut would pass for a torn tail. Call it every second or so.
    ///
    /// # Errors
    /// As [`sync`](Self::sync).
    pub fn sync_mark(&self) -> Result<()> {
        let mut mark = self.mark.lock();
        self.check()?;
        self.or_poison(mark.sync())
    }

    /// Syncs, refuses further writes and unlocks the storage. Dropping the log does the same.
    ///
    /// # Errors
    /// As [`sync`](Self::sync). The storage is unlocked all the same.
    pub fn close(&self) -> Result<()> {
        // With both locks held, no file is coming or going and no append is under way.
        let (_files, chain) = (self.files.lock(), self.chain.lock());
        if self.closed.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        drop(chain);
        let synced = self.check_poison().and_then(|()| self.sync());
        let synced = synced.and_then(|()| self.mark.lock().sync());
        self.folder.0.unlock();
        synced
    }

    /// Where the latest entry ends.
    #[inline]
    pub fn end(&self) -> Location {
        Location::from_bits(self.end.load(Ordering::Acquire))
    }

    /// Succeeds if the log takes writes.
    ///
    /// # Errors
    /// [`Error::Poisoned`] or [`Error::Closed`].
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.closed.load(Ordering::Relaxed) {
            return Err(Error::Closed);
        }
        self.check_poison()
    }

    #[inline]
    fn check_poison(&self) -> Result<()> {
        self.poison.get().cloned().map_or(Ok(()), Err)
    }

    fn roll(&self, chain: &mut Chain) -> Result<()> {
        chain.roll().inspect_err(|_| self.erase_failed_write(chain))
    }

    /// Part of a failed write may have landed, and must not mingle with what is written there next.
    #[cold]
    fn erase_failed_write(&self, chain: &Chain) {
        let Writable { segment, file } = &chain.tail;
        let erased = file
            .zero_from(segment.end().offset)
            .and_then(|()| file.sync());
        // The caller reports the write's own error.
        let _ = self.or_poison(erased);
    }

    fn or_poison<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|cause| {
            self.poison
                .get_or_init(|| Error::Poisoned(Box::new(cause)))
                .clone()
        })
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        // Whoever wants to hear of a failure calls `close` first.
        let _ = self.close();
    }
}
