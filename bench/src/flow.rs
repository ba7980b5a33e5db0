//! Extra lag under a steady, open-loop flow of records.

use std::thread;

use anyhow::{Context, Result};

use crate::clock::{now_ns, now_us, sleep_until};
use crate::frame::Lags;

const SEND_EVERY_US: u64 = 1_000;
/// Records fall due from this long after they are sent to twice as long.
const DELAY_US: u64 = 250_000;

/// Something that gives records back at their deadlines, from one thread to another.
pub trait Timer: Sync {
    /// Takes a record for each deadline.
    fn send(&self, deadlines_us: &[u64]) -> Result<()>;

    /// Calls `arrived` with the deadline of each of the next `count` records, as soon as it has it.
    fn receive(&self, count: usize, arrived: &mut dyn FnMut(u64) -> Result<()>) -> Result<()>;
}

/// A load whose times are fixed beforehand, so that a stall shows as lag and never as less load.
#[derive(Clone, Copy)]
pub struct Flow {
    /// A multiple of 1,000.
    pub per_second: u64,
    pub length_ms: u64,
}

impl Flow {
    /// Sends on one thread and receives on this one.
    pub fn through(self, timer: &dyn Timer) -> Result<Lags> {
        let mut lags = Lags::new();
        let count = self.length_ms * self.per_second / 1000;
        thread::scope(|scope| {
            let sender = scope.spawn(|| self.send(timer));
            let received = timer.receive(count as usize, &mut |deadline_us| {
                let lag_ns = now_ns().checked_sub(deadline_us * 1000);
                lags.record_ns(lag_ns.context("a record came early")?);
                Ok(())
            });
            sender.join().expect("the sender panicked").and(received)
        })?;
        Ok(lags)
    }

    fn send(self, timer: &dyn Timer) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut deadlines_us = vec![0; (self.per_second / 1000) as usize];
        let start_us = now_us();
        for tick in 0..self.length_ms {
            let planned_us = start_us + tick * SEND_EVERY_US;
            deadlines_us.fill_with(|| planned_us + random.u64(DELAY_US..2 * DELAY_US));
            sleep_until(planned_us);
            timer.send(&deadlines_us)?;
        }
        Ok(())
    }
}
