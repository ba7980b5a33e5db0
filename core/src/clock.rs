//! Where the present comes from.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;

use crate::{Alarm, time};

/// The system clock, which is the default, or a [`ManualClock`].
#[derive(Clone, Debug, Default)]
pub struct Clock(Option<ManualClock>);

impl Clock {
    /// The system clock.
    pub fn system() -> Self {
        Self(None)
    }

    /// The present.
    pub fn now(&self) -> SystemTime {
        UNIX_EPOCH + self.since_epoch()
    }

    /// The present in microseconds since the Unix epoch, rounded down.
    #[inline]
    pub fn now_us(&self) -> u64 {
        time::round_down(self.since_epoch())
    }

    /// The deadline that is `delay` from now, in microseconds since the Unix epoch, rounded up.
    #[inline]
    pub fn after_us(&self, delay: Duration) -> u64 {
        time::round_up(self.since_epoch().saturating_add(delay))
    }

    /// How long to sleep for the clock to reach `wake_us`. Sleep does not move a manual clock.
    pub(crate) fn sleep_until(&self, wake_us: u64) -> Duration {
        let left = Duration::from_micros(wake_us).saturating_sub(self.since_epoch());
        if self.0.is_some() && !left.is_zero() {
            return Duration::MAX;
        }
        left
    }

    pub(crate) fn ring_when_moved(&self, alarm: &Alarm) {
        if let Some(manual) = &self.0 {
            let alarms = &mut manual.0.lock().alarms;
            alarms.retain(Alarm::is_shared);
            alarms.push(alarm.clone());
        }
    }

    #[inline]
    fn since_epoch(&self) -> Duration {
        match &self.0 {
            None => time::since_epoch(SystemTime::now()),
            Some(manual) => manual.0.lock().since_epoch,
        }
    }
}

impl From<ManualClock> for Clock {
    fn from(manual: ManualClock) -> Self {
        Self(Some(manual))
    }
}

/// A clock that moves only when told to, for tests. Clones show the same time.
///
/// Moving it wakes blocked receivers. Their timeouts still count real time. It keeps whole
/// microseconds, so a record scheduled after a delay is due once the clock advances by that delay.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use tourbillon::{Durability, ManualClock, Scheduler};
///
/// let clock = ManualClock::new(SystemTime::now());
/// let builder = Scheduler::builder().durability(Durability::Memory);
/// let scheduler = builder.clock(clock.clone()).open("unused")?;
///
/// let week = Duration::from_secs(7 * 24 * 3600);
/// scheduler.schedule_after(week, b"renew")?;
/// assert!(scheduler.try_recv()?.is_none());
/// clock.advance(week);
/// assert!(scheduler.try_recv()?.is_some());
/// # Ok::<(), tourbillon::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<Mutex<Dial>>);

#[derive(Debug, Default)]
struct Dial {
    since_epoch: Duration,
    alarms: Vec<Alarm>,
}

impl ManualClock {
    /// A clock that stands at `start`.
    pub fn new(start: SystemTime) -> Self {
        let clock = Self(Arc::default());
        clock.set(start);
        clock
    }

    /// The time that it shows.
    pub fn now(&self) -> SystemTime {
        UNIX_EPOCH + self.0.lock().since_epoch
    }

    /// Moves it forward.
    pub fn advance(&self, by: Duration) {
        self.turn(|now| now.saturating_add(by));
    }

    /// Moves it to any time, also backward.
    pub fn set(&self, now: SystemTime) {
        self.turn(|_| time::since_epoch(now));
    }

    fn turn(&self, to: impl FnOnce(Duration) -> Duration) {
        let mut dial = self.0.lock();
        dial.since_epoch = Duration::from_micros(time::round_up(to(dial.since_epoch)));
        dial.alarms.iter().for_each(Alarm::ring);
    }
}
