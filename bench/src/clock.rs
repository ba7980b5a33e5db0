//! The system clock, read apart from the scheduler so that it can be held to account.

use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Nanoseconds since the Unix epoch.
pub fn now_ns() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    elapsed.unwrap_or_default().as_nanos() as u64
}

/// Whole microseconds since the Unix epoch.
pub fn now_us() -> u64 {
    now_ns() / 1000
}

/// The time left until `deadline_us`.
pub fn until(deadline_us: u64) -> Duration {
    Duration::from_nanos((deadline_us * 1000).saturating_sub(now_ns()))
}

/// Returns at `deadline_us` or soon after.
pub fn sleep_until(deadline_us: u64) {
    thread::sleep(until(deadline_us));
}
