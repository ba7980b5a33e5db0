//! One flush for all the threads that are waiting for one.
//!
//! Threads that write in a loop come back just after a flush has released them. Were the next flush
//! to start at once, it would miss them, and they would settle into two groups that take turns. So
//! a flush first waits briefly for as many threads as there were around the last one.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
// The standard `Condvar` wakes all its waiters at once, where parking_lot's wakes them in turn.
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::{Location, Result};

/// A wait for others ends after this, or after as long as the last flush took if that is less.
const LONGEST_GATHERING: Duration = Duration::from_micros(200);

#[derive(Debug)]
pub(crate) struct GroupCommit {
    synced: AtomicU64,
    /// Threads that have come since the latest flush began.
    arrivals: AtomicUsize,
    state: Mutex<State>,
    flushed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    is_flushing: bool,
    sleepers: usize,
    last: Flush,
}

#[derive(Clone, Copy, Debug, Default)]
struct Flush {
    threads: usize,
    took: Duration,
}

impl GroupCommit {
    pub fn new(synced: Location) -> Self {
        Self {
            synced: AtomicU64::new(synced.to_bits()),
            arrivals: AtomicUsize::new(0),
            state: Mutex::default(),
            flushed: Condvar::new(),
        }
    }

    /// Returns once the log is synced up to `target`. If no flush in progress gets that far, one
    /// of the waiting threads runs its `flush`, which says how far it got.
    pub fn reach(&self, target: Location, flush: impl FnOnce() -> Result<Location>) -> Result<()> {
        if self.has_reached(target) {
            return Ok(());
        }
        self.arrivals.fetch_add(1, Ordering::Relaxed);
        let mut state = self.state();
        while state.is_flushing && !self.has_reached(target) {
            state.sleepers += 1;
            state = self
                .flushed
                .wait(state)
                .unwrap_or_else(PoisonError::into_inner);
            state.sleepers -= 1;
        }
        if self.has_reached(target) {
            return Ok(());
        }
        state.is_flushing = true;
        let last = state.last;
        drop(state);

        self.gather(last);
        let start = Instant::now();
        let result = flush().map(|synced| self.synced.store(synced.to_bits(), Ordering::Release));

        let mut state = self.state();
        state.is_flushing = false;
        let sleepers = state.sleepers;
        state.last = Flush {
            threads: sleepers + 1,
            took: start.elapsed(),
        };
        drop(state);
        if sleepers > 0 {
            self.flushed.notify_all();
        }
        result
    }

    fn gather(&self, last: Flush) {
        // With two, the other is usually a background sync that will not be back soon.
        if last.threads > 2 {
            let end = Instant::now() + last.took.min(LONGEST_GATHERING);
            while self.arrivals.load(Ordering::Relaxed) < last.threads && Instant::now() < end {
                std::thread::yield_now();
            }
        }
        self.arrivals.store(0, Ordering::Relaxed);
    }

    fn has_reached(&self, target: Location) -> bool {
        self.synced.load(Ordering::Acquire) >= target.to_bits()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
