//! Committing for async callers, on a thread that may block.

use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam_channel::Receiver;
use futures_channel::oneshot;
use parking_lot::{Condvar, Mutex};

use super::{Durability, Shared};
use crate::{Batch, Receipt, Result};

/// An async caller's batch, and whether it asks for a sync whatever the durability.
pub(super) struct Job {
    pub batch: Batch,
    pub must_sync: bool,
    pub reply: oneshot::Sender<(Batch, Result<Receipt>)>,
}

/// How far the thread has got. A job outlives a future that is dropped, and a later change that
/// overtook it could be undone by it.
#[derive(Debug, Default)]
pub(super) struct Progress {
    sent: AtomicU64,
    committed: AtomicU64,
    going_to_sleep: Mutex<()>,
    advanced: Condvar,
}

impl Progress {
    /// Counts a job that the thread is sure to get.
    pub fn count_sent(&self) {
        self.sent.fetch_add(1, Ordering::SeqCst);
    }

    #[inline]
    pub fn is_caught_up(&self) -> bool {
        self.has_reached(self.sent.load(Ordering::SeqCst))
    }

    /// Returns once every job that was sent before this call is committed.
    #[inline]
    pub fn catch_up(&self) {
        let sent = self.sent.load(Ordering::SeqCst);
        if !self.has_reached(sent) {
            let mut guard = self.going_to_sleep.lock();
            self.advanced
                .wait_while(&mut guard, |()| !self.has_reached(sent));
        }
    }

    #[inline]
    fn has_reached(&self, count: u64) -> bool {
        self.committed.load(Ordering::SeqCst) >= count
    }

    fn count_committed(&self, count: usize) {
        self.committed.fetch_add(count as u64, Ordering::SeqCst);
        drop(self.going_to_sleep.lock());
        self.advanced.notify_all();
    }
}

/// Commits batches until the scheduler closes, with one sync for all that are waiting.
pub(super) fn commit_all(shared: &Shared, jobs: &Receiver<Job>) {
    let mut done = Vec::new();
    while let Ok(first) = jobs.recv() {
        let mut must_sync = shared.durability == Durability::Synced;
        for mut job in std::iter::once(first).chain(jobs.try_iter().take(jobs.len())) {
            must_sync |= job.must_sync;
            done.push((shared.queue.commit(&mut job.batch), job));
        }
        shared.jobs.count_committed(done.len());
        shared.keep_up();
        let synced = if must_sync {
            shared.queue.sync()
        } else {
            Ok(())
        };
        for (committed, job) in done.drain(..) {
            let result = committed.and_then(|receipt| synced.clone().map(|()| receipt));
            // A caller that has stopped waiting needs no answer.
            let _ = job.reply.send((job.batch, result));
        }
    }
}
