//! The durable queue: the wheel and the log, with no thread and no clock.
//!
//! ```text
//!  commit ──► Writer ──► Log ◄── compaction      Writer: ids, keys, checkpoint (`ledger`)
//!               │         ▲                      Index:  each record's spot (`table`, `shelf`)
//!               ▼         │ on sync                      and its place in line (`lineup`)
//!  pop ─────► Index     Acks ◄── ack             Acks:   a mapped ring beside the log
//! ```
//!
//! Locks are taken in the order compaction, writer, index, acks. Receivers take only the last two.

mod batch;
mod commit;
mod compaction;
mod handout;
mod index;
mod keys;
mod ledger;
mod limits;
mod lineup;
mod listing;
mod offline;
mod op;
mod record;
mod replay;
mod retries;
mod room;
mod settle;
mod shelf;
mod table;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::{FairMutex, Mutex};

pub use batch::{Batch, Found, Receipt};
pub(crate) use compaction::{Level, Need};
pub use limits::{Limits, Usage};
pub use listing::Records;
pub use offline::{Inspection, Salvaged, inspect, salvage};
pub use op::MAX_KEY_BYTES;
pub use record::{Lease, Record};
pub(crate) use retries::Setback;

use crate::wal::{self, Directory, Log, Storage};
use crate::{Id, Result};
use commit::Writer;
use compaction::unless_full;
use handout::Acks;
use index::{Index, Turns};
use keys::KeyHasher;
use replay::Replay;

/// Durable records in order of deadline. It is given the time, never waits and spawns no thread.
///
/// [`Scheduler`](crate::Scheduler) is this with a clock and threads around it. Use the queue itself
/// in an event loop of your own, or in a simulation: call [`pop`](Self::pop) when
/// [`next_wake`](Self::next_wake) says, [`sync`](Self::sync) when changes must be safe from a power
/// cut, and [`maintain`](Self::maintain) now and then. Any number of threads may share it.
///
/// ```
/// use tourbillon::{Batch, Limits, Queue};
///
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path();
/// let queue = Queue::open(path, Limits::default())?;
/// let mut batch = Batch::new();
/// batch.schedule(2_000, b"second");
/// batch.schedule(1_000, b"first");
/// batch.checkpoint(b"input offset 2");
/// queue.commit(&mut batch)?;
/// queue.sync()?;
///
/// assert!(queue.pop(999)?.is_none());
/// let lease = queue.pop(1_000)?.expect("it is due");
/// assert_eq!(lease.payload(), b"first");
/// queue.ack(&lease)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Queue {
    log: Log,
    max_payload_bytes: usize,
    hasher: KeyHasher,
    /// Fair, since upkeep takes it again at once, and a batch that finds the disk full waits for it.
    compaction: FairMutex<compaction::Cursor>,
    /// Where the log ended when upkeep last began.
    maintained_at: AtomicU64,
    writer: Mutex<Writer>,
    index: Mutex<Index>,
    acks: Mutex<Acks>,
}

impl Queue {
    /// Opens the queue in a directory, creating both if they are missing. Records that were in hand
    /// are back in their places.
    ///
    /// # Errors
    /// If the directory is open elsewhere, cannot be written, has a newer format or is
    /// [damaged](crate::Error::is_damage), or if a limit is invalid.
    pub fn open(dir: impl AsRef<Path>, limits: Limits) -> Result<Self> {
        limits.check()?;
        Self::open_on(Arc::new(Directory::create(dir)?), limits)
    }

    /// The same as [`open`](Self::open), on any storage.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub fn open_on(storage: Arc<dyn Storage>, limits: Limits) -> Result<Self> {
        limits.check()?;
        let index = Mutex::new(Index::for_replay());
        let mut replay = Replay::new(&index);
        let log = Log::open(storage, limits.for_log(), |segment, entry| {
            replay.visit(segment, entry)
        })?;
        let (ring, contents) = log.take_ring().expect("the log is new");
        let (ledger, acked) = replay.finish(&contents.ring);
        index.lock().finish_replay();
        let queue = Self {
            log,
            max_payload_bytes: limits.max_payload_bytes,
            hasher: ledger.keys.hasher.clone(),
            compaction: FairMutex::default(),
            maintained_at: AtomicU64::new(0),
            writer: Mutex::new(Writer {
                next_number: ledger.id_limit.max(1),
                ledger,
                scratch: wal::Batch::new(),
            }),
            index,
            acks: Mutex::new(Acks::new(ring, acked)),
        };
        // The ring starts again at its first slot, so what it held has to be in the log by then.
        queue.sync()?;
        // This takes a sync, which the first retry would otherwise wait for.
        match queue.set_ids_aside(&mut queue.writer.lock(), 1) {
            Err(crate::Error::IdsUsedUp) => {}
            set_aside => unless_full(set_aside, ())?,
        }
        Ok(queue)
    }

    /// Returns once the disk has every change so far, acknowledgements included. Concurrent calls
    /// share one flush, and with nothing to flush it costs next to nothing.
    ///
    /// # Errors
    /// If the flush fails. The queue then refuses all work until it is reopened.
    pub fn sync(&self) -> Result<()> {
        self.log_acks()?;
        Ok(self.log.sync()?)
    }

    /// Syncs the log's note of how far it is synced: see [`Log::sync_mark`].
    ///
    /// # Errors
    /// As [`sync`](Self::sync).
    pub fn sync_mark(&self) -> Result<()> {
        Ok(self.log.sync_mark()?)
    }

    /// Syncs, unlocks the directory and refuses further work. Dropping the queue does the same.
    ///
    /// # Errors
    /// As [`sync`](Self::sync). The directory is unlocked all the same.
    pub fn close(&self) -> Result<()> {
        let logged = self.log_acks();
        // An acknowledgement from here on is either refused or in the ring before the unlocking.
        let _acks = self.acks.lock();
        self.log.close()?;
        logged.or_else(|error| match error {
            crate::Error::Closed => Ok(()),
            error => Err(error),
        })
    }

    /// How many records there are, those in hand included.
    pub fn len(&self) -> usize {
        self.index.lock().table.len()
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether there is a record with this id, waiting or in hand. It reads nothing from the log.
    pub fn contains(&self, id: Id) -> bool {
        self.index.lock().stage(id).is_some()
    }

    /// The record with this id, whether it is waiting or in hand.
    ///
    /// # Errors
    /// If the record is [damaged](crate::Error::is_damage).
    pub fn get(&self, id: Id) -> Result<Option<Record>> {
        let stored = self.index.lock().find(id);
        Ok(stored.map(|stored| stored?.load()).transpose()?)
    }

    /// The record with this key, whether it is waiting or in hand.
    ///
    /// # Errors
    /// If the record is [damaged](crate::Error::is_damage).
    pub fn get_by_key(&self, key: impl AsRef<[u8]>) -> Result<Option<Record>> {
        let (key, writer) = (key.as_ref(), self.writer.lock());
        let mut index = Turns::new(&self.index);
        let holder = writer
            .ledger
            .holder(&mut index, key, self.hasher.fingerprint(key));
        Ok(holder.transpose()?)
    }

    /// All records, in order of id.
    pub fn records(&self) -> Records<'_> {
        Records::new(&self.index)
    }

    /// The latest [checkpoint](Batch::checkpoint).
    pub fn checkpoint(&self) -> Option<Vec<u8>> {
        Some(self.writer.lock().ledger.checkpoint.as_ref()?.bytes.clone())
    }

    /// How many records there are, and the disk that they take.
    pub fn usage(&self) -> Usage {
        let space = self.log.space();
        Usage::of(&self.index.lock(), space.disk_bytes, space.segments)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // Whoever wants to hear of a failure calls `close` first.
        let _ = self.close();
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Queue").field(&self.usage()).finish()
    }
}
