//! When records are produced: at random gaps, on the whole milliseconds that Kafka stamps.

use crate::settings::Settings;
use crate::world::{MS, World};

pub struct Pace {
    left: u64,
    next_ns: u64,
    gap_ns: u64,
}

impl Pace {
    pub fn new(settings: &Settings) -> Self {
        Self {
            left: settings.records(),
            next_ns: 0,
            gap_ns: 1_000_000_000 / settings.rate,
        }
    }

    /// Whether to produce one more now. After a pause, all that was missed is due.
    pub fn is_due(&mut self, world: &mut World) -> bool {
        if self.is_over() || !world.reached(self.next_ns / 1_000_000 * MS) {
            return false;
        }
        self.left -= 1;
        self.next_ns += world.random.u64(..=2 * self.gap_ns);
        true
    }

    pub fn is_over(&self) -> bool {
        self.left == 0
    }
}
