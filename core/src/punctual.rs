//! Two settings with which Linux wakes a thread on time. Neither needs a privilege.
//!
//! By default a sleep may end 50 µs late, to batch wake-ups: that is the *timer slack*. And a
//! thread that wakes on a busy core waits some milliseconds for its turn, unless its *time slice*
//! is shorter than that of the thread in its way. Kernels before 6.12 ignore the slice.
#![expect(unsafe_code, reason = "rustix lacks the calls for the time slice")]

use std::num::NonZeroU64;

use libc::{SYS_sched_getattr, SYS_sched_setattr, sched_attr};
use rustix::thread::{current_timer_slack, set_current_timer_slack};

const SHORTEST_SLICE_NS: u64 = 100_000;

/// Holds the thread's own settings, which are put back on drop.
pub(crate) struct Punctual {
    slack_ns: Option<NonZeroU64>,
    scheduling: Option<sched_attr>,
}

impl Punctual {
    /// A setting that the kernel refuses stays as it was.
    pub fn set() -> Self {
        let slack_ns = current_timer_slack().ok().and_then(NonZeroU64::new);
        let has_long_slice = |own: &sched_attr| {
            own.sched_policy == libc::SCHED_OTHER as u32 && own.sched_runtime > SHORTEST_SLICE_NS
        };
        let shorten = |own: &sched_attr| {
            set_scheduling(&sched_attr {
                sched_runtime: SHORTEST_SLICE_NS,
                ..*own
            })
        };
        Self {
            slack_ns: slack_ns.filter(|_| set_current_timer_slack(Some(NonZeroU64::MIN)).is_ok()),
            scheduling: scheduling().filter(has_long_slice).filter(shorten),
        }
    }
}

impl Drop for Punctual {
    /// The same calls have just succeeded.
    fn drop(&mut self) {
        if self.slack_ns.is_some() {
            let _ = set_current_timer_slack(self.slack_ns);
        }
        if let Some(own) = &self.scheduling {
            set_scheduling(own);
        }
    }
}

fn scheduling() -> Option<sched_attr> {
    // SAFETY: the struct is plain integers, and the kernel writes no more than the size given.
    unsafe {
        let mut own: sched_attr = std::mem::zeroed();
        let size = size_of::<sched_attr>();
        (libc::syscall(SYS_sched_getattr, 0, &raw mut own, size, 0) == 0).then_some(own)
    }
}

fn set_scheduling(wanted: &sched_attr) -> bool {
    // SAFETY: the kernel reads the struct up to its `size`, which it filled in itself.
    unsafe { libc::syscall(SYS_sched_setattr, 0, std::ptr::from_ref(wanted), 0) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_leaves_the_threads_settings_as_they_were() {
        set_current_timer_slack(NonZeroU64::new(12_345)).unwrap();
        let settings = || {
            let scheduling = scheduling().map(|own| (own.sched_nice, own.sched_runtime));
            (current_timer_slack().unwrap(), scheduling)
        };
        let before = settings();
        crate::Alarm::new().wait(std::time::Duration::from_micros(10));
        assert_eq!(settings(), before);
    }
}
