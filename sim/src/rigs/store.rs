//! A queue on a host's disk, with the upkeep that a scheduler's background thread gives it.

use std::sync::Arc;

use tourbillon::{Limits, Queue, Result};

use crate::world::{Host, MS, NEVER, World};

const UPKEEP_AFTER_US: u64 = 50 * MS;

pub struct Store {
    pub queue: Arc<Queue>,
    upkeep_us: u64,
}

impl Store {
    pub fn open(host: &Host, folder: &str, limits: Limits) -> Result<Self> {
        Ok(Self {
            queue: Arc::new(Queue::open_on(host.disk.mount(folder), limits)?),
            upkeep_us: NEVER,
        })
    }

    /// Notes that the queue may have been written to.
    pub fn touch(&mut self, world: &mut World) {
        self.upkeep_us = self.upkeep_us.min(world.now_us() + UPKEEP_AFTER_US);
        world.time.wake_at(self.upkeep_us);
    }

    /// Returns whether it synced.
    pub fn tend(&mut self, world: &mut World) -> Result<bool> {
        if !world.reached(self.upkeep_us) {
            return Ok(false);
        }
        self.upkeep_us = NEVER;
        self.queue.sync()?;
        if world.one_in(10) {
            self.queue.sync_mark()?;
        }
        while self.queue.maintain()? {
            // Other work falls between the pieces of a compaction.
            if world.one_in(8) {
                self.touch(world);
                break;
            }
        }
        Ok(true)
    }
}
