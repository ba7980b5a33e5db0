//! What the machine allows with no scheduler in the way.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::fs::{FallocateFlags, fallocate};

use crate::clock::until;
use crate::flow::Timer;
use crate::frame::per_second;

/// What a record takes in any log beyond its payload: a deadline, an id, a length and a checksum.
const FRAMING_BYTES: usize = 24;

/// Records a second through `pwrite` + `fdatasync`, a batch at a time, into reserved blocks.
pub fn synced_writes(dir: &Path, count: usize, batch: usize, payload_bytes: usize) -> Result<f64> {
    let block = vec![0x5a; batch * (payload_bytes + FRAMING_BYTES)];
    let size = (count.div_ceil(batch) * block.len()) as u64;
    let file = File::create_new(dir.join("bare"))?;
    fallocate(&file, FallocateFlags::empty(), 0, size)?;
    file.sync_all()?;
    per_second(count, || {
        for offset in (0..size).step_by(block.len()) {
            file.write_all_at(&block, offset)?;
            file.sync_data()?;
        }
        Ok(())
    })
}

/// How a [`HeapTimer`] passes the time until its next deadline.
#[derive(Clone, Copy)]
pub enum Waiting {
    /// A timed wait on a `Condvar`, as a thread gets it.
    #[cfg(feature = "peers")]
    Timed,
    /// A timed wait with the least timer slack: the best that any sleeper can do.
    Precise,
    /// Sleeping this long whenever nothing is due, as a poller does.
    Polling(Duration),
    /// Reading the clock over and over: the best that anything can do.
    #[cfg(feature = "peers")]
    Spinning,
}

/// The usual timer thread: a `BinaryHeap` of deadlines behind a mutex.
pub struct HeapTimer {
    heap: Mutex<BinaryHeap<Reverse<u64>>>,
    new_head: Condvar,
    waiting: Waiting,
}

impl HeapTimer {
    /// A timer that already holds `pending_us`.
    pub fn new(pending_us: &[u64], waiting: Waiting) -> Self {
        // Spare room, so that the heap does not regrow while lag is measured.
        let mut heap = BinaryHeap::with_capacity(pending_us.len() + 1_000_000);
        heap.extend(pending_us.iter().copied().map(Reverse));
        Self {
            heap: Mutex::new(heap),
            new_head: Condvar::new(),
            waiting,
        }
    }

    fn next(&self) -> u64 {
        let mut heap = self.heap.lock();
        loop {
            let left = heap.peek().map_or(Duration::MAX, |head| until(head.0));
            if left.is_zero() {
                return heap.pop().expect("the head is due").0;
            }
            match self.waiting {
                Waiting::Polling(period) => {
                    MutexGuard::unlocked(&mut heap, || thread::sleep(period));
                }
                #[cfg(feature = "peers")]
                Waiting::Spinning => MutexGuard::unlocked(&mut heap, || {
                    // No new record is due this soon, so there is no need to watch for one.
                    let end = std::time::Instant::now() + left.min(Duration::from_millis(1));
                    while std::time::Instant::now() < end {}
                }),
                _ => _ = self.new_head.wait_for(&mut heap, left),
            }
        }
    }
}

impl Timer for HeapTimer {
    fn send(&self, deadlines_us: &[u64]) -> Result<()> {
        let mut heap = self.heap.lock();
        let head = heap.peek().copied();
        heap.extend(deadlines_us.iter().copied().map(Reverse));
        if heap.peek().copied() != head {
            self.new_head.notify_one();
        }
        Ok(())
    }

    fn receive(&self, count: usize, arrived: &mut dyn FnMut(u64) -> Result<()>) -> Result<()> {
        #[cfg(target_os = "linux")]
        if matches!(self.waiting, Waiting::Precise) {
            rustix::thread::set_current_timer_slack(Some(std::num::NonZero::<u64>::MIN))?;
        }
        (0..count).try_for_each(|_| arrived(self.next()))
    }
}
