//! A host's system clock, and a thread that sleeps by it.

use super::{Host, World, next_beat};

/// Where a perfect clock stands when a run begins.
pub const EPOCH_US: u64 = 1_800_000_000_000_000;

/// The most that NTP lets a clock drift.
const MOST_DRIFT_PPM: i64 = 500;

/// A clock that is off, drifts, and can be stepped.
pub struct Clock {
    offset_us: i64,
    drift_ppm: i64,
    steps: u32,
}

impl Clock {
    pub fn new(world: &mut World) -> Self {
        let skew_us = world.settings.clock_skew_us as i64;
        let drift_ppm = MOST_DRIFT_PPM * skew_us.signum();
        Self {
            offset_us: world.random.i64(-skew_us..=skew_us),
            drift_ppm: world.random.i64(-drift_ppm..=drift_ppm),
            steps: 0,
        }
    }

    pub fn read_us(&self, now_us: u64) -> u64 {
        let drift_us = now_us as i64 * self.drift_ppm / 1_000_000;
        (EPOCH_US + now_us).saturating_add_signed(self.offset_us + drift_us)
    }

    pub fn step(&mut self, by_us: i64) {
        self.offset_us += by_us;
        self.steps += 1;
    }
}

/// A thread's wait. It looks at the clock every max-wait, which matters only after a step.
#[derive(Default)]
pub struct Sleep {
    since_us: u64,
    until_us: u64,
    steps_seen: u32,
}

impl Sleep {
    /// Sleeps for that long, or with `None` until it is rung.
    pub fn start(&mut self, world: &mut World, wait_us: Option<u64>) {
        let (mut wait_us, max_wait_us) = (wait_us.unwrap_or(u64::MAX), world.settings.max_wait_us);
        if wait_us > max_wait_us {
            // A thousandth short, so that the looks which drift could affect are not skipped.
            wait_us = ((wait_us - wait_us / 1000) / max_wait_us).max(1) * max_wait_us;
        }
        self.since_us = world.now_us();
        self.until_us = wait_us.saturating_add(woken_us(world));
        world.time.wake_at(self.until_us);
    }

    /// Sleeps until the host's clock shows that time.
    pub fn start_until(&mut self, world: &mut World, host: &Host, clock_us: Option<u64>) {
        let wait_us = clock_us.map(|at_us| at_us.saturating_sub(world.clock_us(host)));
        self.start(world, wait_us);
    }

    /// Another thread wakes this one.
    pub fn ring(&mut self, world: &mut World) {
        self.until_us = self.until_us.min(woken_us(world));
        world.time.wake_at(self.until_us);
    }

    pub fn is_over(&mut self, world: &mut World, host: &Host) -> bool {
        if std::mem::replace(&mut self.steps_seen, host.clock.steps) != host.clock.steps {
            let look_us = next_beat(self.since_us, world.settings.max_wait_us, world.now_us());
            self.until_us = self.until_us.min(look_us);
        }
        world.reached(self.until_us)
    }
}

fn woken_us(world: &mut World) -> u64 {
    world.now_us() + world.about(world.settings.wake_up_us).max(1)
}
