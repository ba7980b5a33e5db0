//! A precise sleep that another thread can cut short.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// A precise sleep that another thread can cut short, for code that drives a [`Queue`](crate::Queue)
/// or a [`Wheel`](crate::Wheel) itself. Clones are the same alarm, and one thread at a time waits.
///
/// ```
/// use std::time::Duration;
///
/// let alarm = tourbillon::Alarm::new();
/// alarm.ring();
/// assert!(alarm.wait(Duration::MAX));
/// assert!(!alarm.wait(Duration::from_micros(50)));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Alarm(Arc<Bell>);

#[derive(Debug, Default)]
struct Bell {
    rung: AtomicBool,
    going_to_sleep: Mutex<()>,
    sleeper: Condvar,
}

impl Alarm {
    /// An alarm that has not rung.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the wait in progress, or else the next one.
    pub fn ring(&self) {
        if !self.0.rung.swap(true, Ordering::AcqRel) {
            drop(self.0.going_to_sleep.lock());
            self.0.sleeper.notify_all();
        }
    }

    /// Sleeps until it rings or `timeout` has passed, and says whether it rang.
    pub fn wait(&self, timeout: Duration) -> bool {
        if !timeout.is_zero() && !self.has_rung() {
            let end = Instant::now().checked_add(timeout);
            #[cfg(target_os = "linux")]
            let _punctual = crate::punctual::Punctual::set();
            let mut guard = self.0.going_to_sleep.lock();
            while !self.has_rung() {
                match end {
                    Some(end) if self.0.sleeper.wait_until(&mut guard, end).timed_out() => break,
                    Some(_) => {}
                    None => self.0.sleeper.wait(&mut guard),
                }
            }
        }
        self.0.rung.swap(false, Ordering::AcqRel)
    }

    /// The same as [`wait`](Self::wait), but keeps the processor.
    pub(crate) fn spin(&self, timeout: Duration) -> bool {
        let start = Instant::now();
        while !self.has_rung() && start.elapsed() < timeout {
            std::hint::spin_loop();
        }
        self.0.rung.swap(false, Ordering::AcqRel)
    }

    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    fn has_rung(&self) -> bool {
        self.0.rung.load(Ordering::Acquire)
    }
}
