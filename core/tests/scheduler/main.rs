//! The scheduler, through its public interface.

mod asynchronous;
mod clock;
mod deliveries;
mod threads;

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use tempfile::TempDir;
use tourbillon::{Delivery, ManualClock, Scheduler};

/// Far longer than anything takes. Reaching it means a wake-up was lost.
const PATIENCE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const MICROSECOND: Duration = Duration::from_micros(1);

/// A scheduler on disk whose receivers get no help from max-wait.
struct Rig {
    dir: TempDir,
    clock: ManualClock,
    scheduler: Scheduler,
}

impl Rig {
    fn new() -> Self {
        let (dir, clock) = (TempDir::new().unwrap(), ManualClock::new(start()));
        let scheduler = Self::open(&dir, &clock);
        Self {
            dir,
            clock,
            scheduler,
        }
    }

    fn open(dir: &TempDir, clock: &ManualClock) -> Scheduler {
        Scheduler::builder()
            .clock(clock.clone())
            .max_wait(HOUR)
            .open(dir)
            .unwrap()
    }

    fn reopen(&mut self) {
        self.scheduler.close().unwrap();
        self.scheduler = Self::open(&self.dir, &self.clock);
    }

    fn due(&self) -> Delivery {
        self.scheduler.try_recv().unwrap().expect("a record is due")
    }

    fn is_quiet(&self) -> bool {
        self.scheduler.try_recv().unwrap().is_none()
    }

    /// Advances by `delay`, checking that nothing comes a microsecond sooner.
    fn due_after(&self, delay: Duration) -> Delivery {
        self.clock.advance(delay - MICROSECOND);
        assert!(self.is_quiet(), "early");
        self.clock.advance(MICROSECOND);
        self.due()
    }
}

fn start() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

/// On the system clock.
fn unaided() -> tourbillon::Builder {
    Scheduler::builder()
        .durability(tourbillon::Durability::Memory)
        .max_wait(HOUR)
}

/// Fails if the record came only because the wait ran out.
fn woken(scheduler: &Scheduler) -> Delivery {
    let started = Instant::now();
    let delivery = scheduler.recv_timeout(PATIENCE).unwrap();
    assert!(started.elapsed() < PATIENCE, "the receiver was not woken");
    delivery.unwrap()
}
