//! The [`Queue`] with a clock and threads around it.

mod background;
mod builder;
mod change;
mod delivery;
mod ebb;
mod jobs;
mod lifetime;
mod receive;
mod stats;
mod stream;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::Sender;
use parking_lot::Mutex;

pub use builder::{Builder, Durability, Wait};
pub use delivery::{Delivery, Retry};
pub use stats::{LagHistogram, Stats};
pub use stream::Deliveries;

use crate::{Alarm, Clock, Error, Id, Queue, Record, Records, Result};
use lifetime::Lifetime;

/// Holds records until their deadlines, across crashes.
///
/// Clones are handles to the same scheduler. It closes when the last one is dropped.
///
/// ```
/// use std::time::Duration;
///
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path();
/// let scheduler = tourbillon::Scheduler::open(path)?;
/// scheduler.schedule_after(Duration::from_millis(5), b"payload")?;
///
/// let delivery = scheduler.recv()?;
/// assert_eq!(delivery.payload(), b"payload");
/// delivery.ack()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Scheduler(Arc<Lifetime>);

/// What handles, deliveries and background threads have in common.
struct Shared {
    queue: Queue,
    clock: Clock,
    durability: Durability,
    max_wait: Duration,
    wait: Wait,
    closed: AtomicBool,
    /// Held by the one receiver that sleeps on `alarm`.
    watch: Mutex<()>,
    alarm: Alarm,
    tasks: stream::Tasks,
    jobs: jobs::Progress,
    /// Ends the pause of the thread that does upkeep.
    nudge: Sender<()>,
    lag: Mutex<LagHistogram>,
}

impl Shared {
    /// Called after a write, since a fast writer fills a segment between two regular upkeeps.
    #[inline]
    fn keep_up(&self) {
        if self.queue.has_outrun_upkeep() {
            // One nudge that is waiting is enough.
            let _ = self.nudge.try_send(());
        }
    }

    #[inline]
    fn is_closed(&self) -> bool {
        self.closed.load(Ordering::SeqCst)
    }

    #[inline]
    fn now_us_if_open(&self) -> Result<u64> {
        if self.is_closed() {
            return Err(Error::Closed);
        }
        Ok(self.clock.now_us())
    }
}

impl Scheduler {
    /// Opens the scheduler in a directory with the default options, creating both if they are missing.
    ///
    /// # Errors
    /// As [`Builder::open`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::builder().open(dir)
    }

    /// A scheduler that keeps nothing on disk.
    ///
    /// # Errors
    /// If the system refuses it memory or threads.
    pub fn in_memory() -> Result<Self> {
        Self::builder().durability(Durability::Memory).open("")
    }

    /// The options, at their defaults.
    pub fn builder() -> Builder {
        Builder::default()
    }

    fn start(queue: Queue, options: Builder) -> Result<Self> {
        let alarm = Alarm::new();
        options.clock.ring_when_moved(&alarm);
        let (nudge, nudges) = crossbeam_channel::bounded(1);
        let shared = Shared {
            queue,
            clock: options.clock,
            durability: options.durability,
            max_wait: options.max_wait,
            wait: options.wait,
            closed: AtomicBool::new(false),
            watch: Mutex::new(()),
            alarm,
            tasks: stream::Tasks::default(),
            jobs: jobs::Progress::default(),
            nudge,
            lag: Mutex::new(LagHistogram::new()),
        };
        Ok(Self(Arc::new(Lifetime::start(Arc::new(shared), nudges)?)))
    }

    /// How many records have been neither acknowledged nor cancelled, those in hand included.
    pub fn len(&self) -> usize {
        self.queue().len()
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.queue().is_empty()
    }

    /// The record with this id, whether it is waiting or in hand.
    ///
    /// # Errors
    /// If the record is [damaged](Error::is_damage).
    pub fn get(&self, id: Id) -> Result<Option<Record>> {
        self.queue().get(id)
    }

    /// The record with this key, whether it is waiting or in hand.
    ///
    /// # Errors
    /// If the record is [damaged](Error::is_damage).
    pub fn get_by_key(&self, key: impl AsRef<[u8]>) -> Result<Option<Record>> {
        self.queue().get_by_key(key)
    }

    /// All records in order of id, without taking them.
    ///
    /// ```
    /// # let scheduler = tourbillon::Scheduler::in_memory()?;
    /// for record in scheduler.records() {
    ///     let record = record?;
    ///     println!("{} is due at {:?}", record.id(), record.deadline());
    /// }
    /// # Ok::<(), tourbillon::Error>(())
    /// ```
    pub fn records(&self) -> Records<'_> {
        self.queue().records()
    }

    /// What it holds, and how late it has been.
    pub fn stats(&self) -> Stats {
        let usage = self.queue().usage();
        let lag = self.shared().lag.lock().clone();
        Stats { usage, lag }
    }

    /// The clock that deadlines are measured on.
    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.shared().clock
    }

    /// The queue inside, which the scheduler keeps synced and compacted.
    #[inline]
    pub fn queue(&self) -> &Queue {
        &self.shared().queue
    }

    /// Wakes every waiting receiver with [`Error::Closed`], syncs, and unlocks the directory.
    /// Records that are in hand come again once it is reopened. Closing twice does nothing.
    ///
    /// # Errors
    /// If the last sync fails. The scheduler is closed all the same.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    /// The same as [`close`](Self::close), without blocking the executor.
    ///
    /// # Errors
    /// As [`close`](Self::close).
    pub async fn close_async(&self) -> Result<()> {
        let handle = self.clone();
        background::offload("tourbillon-close", move || handle.close()).await
    }

    #[inline]
    fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }
}

impl fmt::Debug for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scheduler")
            .field(&self.queue().usage())
            .finish()
    }
}
