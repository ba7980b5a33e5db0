//! True time, in microseconds since the run began.

use std::time::Duration;

pub const MS: u64 = 1_000;
pub const SECOND: u64 = 1_000_000;
pub const NEVER: u64 = u64::MAX;

/// The present, and the earliest time that anything waits for.
#[derive(Default)]
pub struct Time {
    now_us: u64,
    next_us: u64,
}

impl Time {
    pub fn now_us(&self) -> u64 {
        self.now_us
    }

    /// Whether that time has come. If not, the next jump goes no further.
    pub fn reached(&mut self, at_us: u64) -> bool {
        if at_us > self.now_us {
            self.wake_at(at_us);
        }
        at_us <= self.now_us
    }

    /// Asks for a step at that time, or for another at this instant.
    pub fn wake_at(&mut self, at_us: u64) {
        self.next_us = self.next_us.min(at_us.max(self.now_us));
    }

    /// Jumps. Whoever still waits has to say so again.
    pub fn advance(&mut self) {
        self.now_us = std::mem::replace(&mut self.next_us, NEVER);
    }
}

pub const fn micros(span: Duration) -> u64 {
    span.as_micros() as u64
}

/// The first beat, from `now_us` on, of something that has repeated since `since_us`.
pub fn next_beat(since_us: u64, period_us: u64, now_us: u64) -> u64 {
    since_us + now_us.saturating_sub(since_us).div_ceil(period_us).max(1) * period_us
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_jumps_to_the_earliest_wait() {
        let mut time = Time::default();
        time.advance();
        assert!(!time.reached(9) && !time.reached(4) && time.reached(0));
        time.advance();
        assert_eq!(time.now_us(), 4);
    }

    #[test]
    fn a_beat_is_never_the_start_and_may_be_the_present() {
        assert_eq!([5, 15, 16].map(|now| next_beat(5, 10, now)), [15, 15, 25]);
    }
}
