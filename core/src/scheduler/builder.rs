//! The scheduler's options.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{Scheduler, background};
use crate::wal::{Directory, Memory, Storage};
use crate::{Clock, Error, Limits, Queue, Result};

/// What a change has survived by the time its call returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// A power cut. Threads that write at the same time share one sync.
    #[default]
    Synced,
    /// A killed process. A power cut loses what came after the last sync.
    Buffered {
        /// How often the log is synced.
        interval: Duration,
    },
    /// Nothing: records live in memory and no directory is touched.
    Memory,
}

/// How a receiver waits for a deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wait {
    /// It sleeps, and wakes some microseconds late.
    #[default]
    Sleep,
    /// One waiting receiver keeps a core busy, and so has no wake-up to wait for.
    Spin,
}

/// Opens a [`Scheduler`] with options.
///
/// ```
/// use std::time::Duration;
/// use tourbillon::{Durability, Scheduler};
///
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path();
/// let scheduler = Scheduler::builder()
///     .durability(Durability::Buffered { interval: Duration::from_millis(100) })
///     .max_disk_bytes(10 << 30)
///     .open(path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    pub(super) durability: Durability,
    pub(super) max_wait: Duration,
    pub(super) wait: Wait,
    pub(super) clock: Clock,
    limits: Limits,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            durability: Durability::default(),
            max_wait: Duration::from_millis(100),
            wait: Wait::default(),
            clock: Clock::system(),
            limits: Limits::default(),
        }
    }
}

impl Builder {
    /// What a change has survived by the time its call returns. The default is a power cut.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.durability = durability;
        self
    }

    /// The longest that a receiver sleeps before it looks at the clock again, which bounds how late
    /// a step of the clock is noticed. It adds no lag otherwise. The default is 100 ms.
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.max_wait = max_wait;
        self
    }

    /// Whether receivers sleep, which is the default, or spin.
    pub fn wait(mut self, wait: Wait) -> Self {
        self.wait = wait;
        self
    }

    /// Replaces the system clock with a [`ManualClock`](crate::ManualClock).
    pub fn clock(mut self, clock: impl Into<Clock>) -> Self {
        self.clock = clock.into();
        self
    }

    /// Sets [`Limits::max_payload_bytes`].
    pub fn max_payload_bytes(mut self, bytes: usize) -> Self {
        self.limits.max_payload_bytes = bytes;
        self
    }

    /// Sets [`Limits::max_disk_bytes`].
    pub fn max_disk_bytes(mut self, bytes: u64) -> Self {
        self.limits.max_disk_bytes = Some(bytes);
        self
    }

    /// Sets [`Limits::segment_bytes`].
    pub fn segment_bytes(mut self, bytes: u64) -> Self {
        self.limits.segment_bytes = bytes;
        self
    }

    /// Opens the scheduler in a directory, creating both if they are missing.
    ///
    /// # Errors
    /// If an option is invalid, or the directory is open elsewhere, cannot be written, has a newer
    /// format or is [damaged](Error::is_damage).
    pub fn open(self, dir: impl AsRef<Path>) -> Result<Scheduler> {
        self.check()?;
        match self.durability {
            Durability::Memory => self.open_on(Arc::new(Memory::new())),
            _ => self.open_on(Arc::new(Directory::create(dir)?)),
        }
    }

    /// The same as [`open`](Self::open), without blocking the executor.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub async fn open_async(self, dir: impl AsRef<Path>) -> Result<Scheduler> {
        let dir = dir.as_ref().to_owned();
        background::offload("tourbillon-open", move || self.open(dir)).await
    }

    /// The same as [`open`](Self::open), on any storage.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub fn open_on(self, storage: Arc<dyn Storage>) -> Result<Scheduler> {
        self.check()?;
        let queue = Queue::open_on(storage, self.limits)?;
        Scheduler::start(queue, self)
    }

    fn check(&self) -> Result<()> {
        let name = match self.durability {
            _ if self.max_wait.is_zero() => "max_wait",
            Durability::Buffered { interval } if interval.is_zero() => "the sync interval",
            _ => return self.limits.check(),
        };
        let rule = "must be longer than zero";
        Err(Error::InvalidOption { name, rule })
    }
}
