//! Tells when a backlog is draining. Compaction would then copy records that are about to leave,
//! and compete with their receiver.

use std::time::{Duration, Instant};

use crate::queue::Level;

/// A shorter look at the level says too little.
const SPAN: Duration = Duration::from_millis(50);

/// Compaction waits for a drain that will be over within this time.
const LONGEST_DRAIN: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Ebb {
    last: Option<(Instant, Level)>,
    is_running: bool,
}

impl Ebb {
    /// Whether records leave fast, and faster than the log grows. So waiting can cost no more disk
    /// than the backlog took.
    pub fn is_running(&mut self, now: Instant, look: impl Fn() -> Level) -> bool {
        let (then, before) = *self.last.get_or_insert_with(|| (now, look()));
        if now - then >= SPAN {
            let level = look();
            let left_bytes = before.live_bytes.saturating_sub(level.live_bytes);
            let grown_bytes = level.log_bytes.saturating_sub(before.log_bytes);
            let spans = LONGEST_DRAIN.div_duration_f64(now - then);
            self.is_running =
                left_bytes > grown_bytes && left_bytes as f64 * spans > level.live_bytes as f64;
            self.last = Some((now, level));
        }
        self.is_running
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fast_drain_that_outruns_the_writers_counts() {
        let (mut ebb, start) = (Ebb::default(), Instant::now());
        let mut look = |seconds, live_bytes, log_bytes| {
            let level = Level {
                live_bytes,
                log_bytes,
            };
            ebb.is_running(start + Duration::from_secs(seconds), || level)
        };
        assert!(!look(0, 10_000, 20_000));
        assert!(look(1, 9_000, 20_100));
        assert!(!look(2, 8_990, 20_101), "too slow");
        assert!(!look(3, 8_000, 25_000), "the log grows faster");
        assert!(!look(4, 8_000, 25_000), "it has stopped");
    }
}
