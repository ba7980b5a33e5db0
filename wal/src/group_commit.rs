//! One flush for all the threads that are waiting for one.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{Location, Result};

#[derive(Debug)]
pub(crate) struct GroupCommit {
    synced: AtomicU64,
    flushing: Mutex<bool>,
    flushed: Condvar,
}

impl GroupCommit {
    pub fn new(synced: Location) -> Self {
        Self {
            synced: AtomicU64::new(synced.to_bits()),
            flushing: Mutex::new(false),
            flushed: Condvar::new(),
        }
    }

    fn synced(&self) -> Location {
        Location::from_bits(self.synced.load(Ordering::Acquire))
    }

    /// Returns once the log is synced up to `target`. If no flush in progress gets that far, one
    /// of the waiting threads runs its `flush`, which says how far it got.
    pub fn reach(&self, target: Location, flush: impl FnOnce() -> Result<Location>) -> Result<()> {
        let mut flushing = self.flushing.lock();
        while *flushing && self.synced() < target {
            self.flushed.wait(&mut flushing);
        }
        if self.synced() >= target {
            return Ok(());
        }
        *flushing = true;
        let result = MutexGuard::unlocked(&mut flushing, flush)
            .map(|synced| self.synced.store(synced.to_bits(), Ordering::Release));
        *flushing = false;
        drop(flushing);
        self.flushed.notify_all();
        result
    }
}
