//! What the machine allows with no scheduler in the way.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Condvar, Mutex};

use anyhow::Result;

use crate::clock::until;
use crate::flow::{Flow, Timer};
use crate::frame::{Row, Suite, Unit, per_second};

pub fn run(suite: &mut Suite) -> Result<()> {
    suite.case("wait", |suite| {
        let flow = Flow {
            per_second: 100_000,
            length_ms: suite.size(2_000, 100),
        };
        let lags = flow.through(&HeapTimer::default())?;
        println!("{lags}");
        suite.add(Row::new(
            "Timed wait, p50",
            Unit::Nanoseconds,
            lags.at_ns(0.5) as f64,
        ));
        Ok(())
    })?;
    suite.case("sync", |suite| {
        let rate = synced_writes(suite.scratch()?.path(), 100, suite.size(5_000, 100))?;
        suite.add(Row::new("pwrite + fdatasync, 100 B", Unit::PerSecond, rate));
        Ok(())
    })
}

/// The rate of `pwrite` + `fdatasync` pairs, `bytes` at a time, along a file of the final size.
pub fn synced_writes(dir: &Path, bytes: usize, count: usize) -> Result<f64> {
    let file = File::create_new(dir.join("bare"))?;
    let size = (bytes * count) as u64;
    rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, size)?;
    file.sync_all()?;
    let block = vec![0x5a; bytes];
    per_second(count, || {
        for offset in (0..size).step_by(bytes) {
            file.write_all_at(&block, offset)?;
            file.sync_data()?;
        }
        Ok(())
    })
}

/// The usual timer thread: a `BinaryHeap` behind a mutex, and a timed wait on a `Condvar`.
#[derive(Default)]
pub struct HeapTimer {
    heap: Mutex<BinaryHeap<Reverse<u64>>>,
    new_head: Condvar,
}

impl HeapTimer {
    fn next(&self) -> u64 {
        let mut heap = self.heap.lock().expect("no holder panics");
        loop {
            heap = match heap
                .peek()
                .map(|&Reverse(head_us)| (head_us, until(head_us)))
            {
                Some((head_us, left)) if left.is_zero() => {
                    heap.pop();
                    return head_us;
                }
                Some((_, left)) => self.new_head.wait_timeout(heap, left).expect("as above").0,
                None => self.new_head.wait(heap).expect("as above"),
            };
        }
    }
}

impl Timer for HeapTimer {
    fn send(&self, deadlines_us: &[u64]) -> Result<()> {
        let mut heap = self.heap.lock().expect("no holder panics");
        let head = heap.peek().copied();
        heap.extend(deadlines_us.iter().copied().map(Reverse));
        if heap.peek().copied() != head {
            self.new_head.notify_one();
        }
        Ok(())
    }

    fn receive(&self, count: usize, arrived: &mut dyn FnMut(u64) -> Result<()>) -> Result<()> {
        (0..count).try_for_each(|_| arrived(self.next()))
    }
}
