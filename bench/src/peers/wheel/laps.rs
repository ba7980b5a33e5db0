//! Timing the longest call of a race.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// Is told each time an entrant gives control back. `()` ignores that.
pub trait Watch {
    fn restart(&mut self) {}
    fn lap(&mut self) {}
}

impl Watch for () {}

/// Finds the longest lap, less any time for which the system took the processor away.
pub struct Laps {
    last: Instant,
    /// When the thread's processor time was last read, and what it was.
    reading: (Instant, Duration),
    pub longest: Duration,
}

impl Laps {
    /// Reading processor time is a system call, too slow for each lap. So a lap that was
    /// interrupted is charged with up to this much from the laps before it.
    const READ_EVERY: Duration = Duration::from_micros(20);

    pub fn new() -> Self {
        let used = clock_gettime(ClockId::ThreadCPUTime).try_into();
        let now = Instant::now();
        Self {
            last: now,
            reading: (now, used.expect("it is not negative")),
            longest: Duration::ZERO,
        }
    }
}

impl Watch for Laps {
    fn restart(&mut self) {
        *self = Self {
            longest: self.longest,
            ..Self::new()
        };
    }

    fn lap(&mut self) {
        let (now, (read_at, used_before)) = (Instant::now(), self.reading);
        let mut took = now - std::mem::replace(&mut self.last, now);
        if now - read_at > Self::READ_EVERY {
            self.restart();
            took = took.min(self.reading.1 - used_before);
        }
        self.longest = self.longest.max(took);
    }
}
