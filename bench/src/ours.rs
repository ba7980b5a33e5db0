//! The scheduler in the roles that its peers play: a [`Store`] and a [`Timer`].

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use tourbillon::{Batch, Delivery, Durability, Id, ManualClock, Scheduler, from_micros};

use crate::flow::Timer;
use crate::store::{Rival, Store};
use crate::workload::{BATCH, PAYLOAD_BYTES, Workload, key};

pub const NAME: &str = "Tourbillon";
pub const BUFFERED: Durability = Durability::Buffered {
    interval: Duration::from_millis(100),
};
pub const RIVAL: Rival = (NAME, |dir| {
    Ok(Box::new(Paused::open(dir, Durability::Synced)?))
});

/// A scheduler whose clock stands still, so that the bench says when records fall due.
pub struct Paused {
    pub scheduler: Scheduler,
    pub clock: ManualClock,
    all_due: bool,
}

impl Paused {
    pub fn open(dir: &Path, durability: Durability) -> Result<Self> {
        let clock = ManualClock::new(SystemTime::now());
        let builder = Scheduler::builder().durability(durability);
        let scheduler = builder.clock(clock.clone()).open(dir)?;
        Ok(Self {
            scheduler,
            clock,
            all_due: false,
        })
    }

    /// Moves the clock past every deadline of every workload.
    pub fn make_all_due(&mut self) {
        if !std::mem::replace(&mut self.all_due, true) {
            self.clock.advance(Duration::from_hours(40 * 24));
        }
    }
}

impl Store for Paused {
    fn schedule(&mut self, workload: &Workload, range: Range<usize>) -> Result<()> {
        schedule(&self.scheduler, workload, range).map(drop)
    }

    fn take(&mut self, visit: &mut dyn FnMut(u64, &[u8])) -> Result<()> {
        self.make_all_due();
        let deliveries = self.scheduler.recv_batch(BATCH, Duration::ZERO)?;
        for delivery in &deliveries {
            visit(delivery.deadline_us(), delivery.payload());
        }
        Ok(Delivery::ack_all(deliveries)?)
    }

    fn sync(&mut self) -> Result<()> {
        Ok(self.scheduler.sync()?)
    }
}

impl Timer for Scheduler {
    fn send(&self, deadlines_us: &[u64]) -> Result<()> {
        let times = deadlines_us.iter().copied().map(from_micros);
        self.schedule_batch(times.map(|time| (time, [0x5a; PAYLOAD_BYTES])))?;
        Ok(())
    }

    fn receive(&self, count: usize, arrived: &mut dyn FnMut(u64) -> Result<()>) -> Result<()> {
        for _ in 0..count {
            let delivery = self.recv_timeout(Duration::from_secs(30))?;
            let delivery = delivery.context("a record never came")?;
            arrived(delivery.deadline_us())?;
            delivery.ack()?;
        }
        Ok(())
    }
}

/// Schedules these records of `workload` in one write.
pub fn schedule(
    scheduler: &Scheduler,
    workload: &Workload,
    range: Range<usize>,
) -> Result<Vec<Id>> {
    let records = workload.records(range);
    Ok(
        scheduler
            .schedule_batch(records.map(|(due_us, payload)| (from_micros(due_us), payload)))?,
    )
}

/// Likewise, each under the [`key`] of its index.
pub fn schedule_keyed(
    scheduler: &Scheduler,
    workload: &Workload,
    range: Range<usize>,
) -> Result<()> {
    let mut batch = Batch::new();
    for (index, (deadline_us, payload)) in range.clone().zip(workload.records(range)) {
        batch.schedule_keyed(key(index), deadline_us, payload);
    }
    scheduler.commit(&mut batch)?;
    Ok(())
}

/// Schedules all of `workload`, in large writes, and waits for the disk.
pub fn fill(scheduler: &Scheduler, workload: &Workload) -> Result<Vec<Id>> {
    let mut ids = Vec::with_capacity(workload.len());
    for range in workload.batches_of(20 * BATCH) {
        ids.extend(schedule(scheduler, workload, range)?);
    }
    scheduler.sync()?;
    Ok(ids)
}

/// Cancels `ids` in one write.
pub fn cancel(scheduler: &Scheduler, ids: &[Id]) -> Result<()> {
    let mut batch = Batch::new();
    for &id in ids {
        batch.cancel(id);
    }
    scheduler.commit(&mut batch)?;
    Ok(())
}
