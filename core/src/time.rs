//! Where time becomes ticks: microseconds since the Unix epoch.
//!
//! Deadlines round up and the present rounds down, so nothing is ever early.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// A deadline in microseconds since the Unix epoch, rounded up. Times before the epoch become zero,
/// and times past the year 586,524 become `u64::MAX`.
///
/// ```
/// use std::time::{Duration, UNIX_EPOCH};
/// assert_eq!(tourbillon::to_micros(UNIX_EPOCH + Duration::from_nanos(1_001)), 2);
/// ```
#[inline]
pub fn to_micros(deadline: SystemTime) -> u64 {
    round_up(since_epoch(deadline))
}

/// The instant that is `micros` microseconds after the Unix epoch.
#[inline]
pub fn from_micros(micros: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(micros)
}

/// A [`SystemTime`], or a `u64` of microseconds since the Unix epoch.
pub trait Deadline {
    /// The deadline in microseconds since the Unix epoch.
    fn micros(self) -> u64;
}

impl Deadline for SystemTime {
    #[inline]
    fn micros(self) -> u64 {
        to_micros(self)
    }
}

impl Deadline for u64 {
    #[inline]
    fn micros(self) -> u64 {
        self
    }
}

#[inline]
pub(crate) fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

#[inline]
pub(crate) fn round_up(time: Duration) -> u64 {
    round_down(time).saturating_add(u64::from(!time.subsec_nanos().is_multiple_of(1_000)))
}

#[inline]
pub(crate) fn round_down(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}
