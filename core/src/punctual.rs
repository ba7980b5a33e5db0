//! Having Linux wake a thread on time. By default it lets a sleep end 50 µs late, to batch
//! wake-ups: that is the *timer slack*. Changing it needs no privilege.

use std::num::NonZeroU64;

use rustix::thread::{current_timer_slack, set_current_timer_slack};

/// Holds the thread's own timer slack, which is put back on drop.
pub(crate) struct Punctual(NonZeroU64);

impl Punctual {
    /// `None` if the thread has no slack to give up, or the kernel refuses.
    pub fn set() -> Option<Self> {
        let own_ns = NonZeroU64::new(current_timer_slack().ok()?)?;
        let least_ns = NonZeroU64::MIN;
        (own_ns > least_ns && set_current_timer_slack(Some(least_ns)).is_ok()).then(|| Self(own_ns))
    }
}

impl Drop for Punctual {
    fn drop(&mut self) {
        // The same call has just succeeded.
        let _ = set_current_timer_slack(Some(self.0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_leaves_the_threads_timer_slack_as_it_was() {
        set_current_timer_slack(NonZeroU64::new(12_345)).unwrap();
        crate::Alarm::new().wait(std::time::Duration::from_micros(10));
        assert_eq!(current_timer_slack(), Ok(12_345));
    }
}
