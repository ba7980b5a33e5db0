//! How long to wait before trying again.

use std::sync::Arc;
use std::time::Duration;

/// The delay after each failed attempt, and how many attempts there are.
///
/// The default doubles from 100 ms up to a minute, with 20% jitter, for ten attempts.
///
/// ```
/// use std::time::Duration;
/// use tourbillon::RetryPolicy;
///
/// let seconds = Duration::from_secs;
/// let doubling = RetryPolicy::exponential(seconds(1), seconds(5)).max_attempts(5);
/// let delays: Vec<_> = (1..).map_while(|failed| doubling.delay(failed, 0)).collect();
/// assert_eq!(delays, [1, 2, 4, 5].map(seconds));
///
/// let ladder = RetryPolicy::ladder([seconds(5), seconds(300)]);
/// assert_eq!(ladder.delay(2, 0), Some(seconds(300)));
/// assert_eq!(ladder.delay(3, 0), None);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct RetryPolicy {
    delays: Delays,
    max_attempts: Option<u32>,
    jitter: f64,
}

#[derive(Clone, Debug, PartialEq)]
enum Delays {
    Exponential { first: Duration, longest: Duration },
    Ladder(Arc<[Duration]>),
}

impl RetryPolicy {
    /// Waits `first`, then twice as long each time, up to `longest`. It never runs out of attempts.
    pub fn exponential(first: Duration, longest: Duration) -> Self {
        Self {
            delays: Delays::Exponential { first, longest },
            max_attempts: None,
            jitter: 0.0,
        }
    }

    /// Waits each of `delays` in turn, and gives up when the attempt after the last one fails.
    pub fn ladder(delays: impl IntoIterator<Item = Duration>) -> Self {
        let delays: Arc<[_]> = delays.into_iter().collect();
        Self {
            max_attempts: u32::try_from(delays.len() + 1).ok(),
            delays: Delays::Ladder(delays),
            jitter: 0.0,
        }
    }

    /// Gives up once this many attempts, the first included, have failed. A ladder that is too
    /// short for them repeats its last delay.
    #[must_use]
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = Some(attempts);
        self
    }

    /// Lengthens each delay by a random part of `share` of it, so that records which failed together
    /// do not return together. The share is kept between 0 and 1.
    #[must_use]
    pub fn jitter(mut self, share: f64) -> Self {
        self.jitter = if share > 0.0 { share.min(1.0) } else { 0.0 };
        self
    }

    /// The delay after attempt number `failed_attempt`, counted from one, or `None` if that was the
    /// last. `random` sets the jitter: zero adds none and `u64::MAX` the most.
    pub fn delay(&self, failed_attempt: u32, random: u64) -> Option<Duration> {
        if self.max_attempts.is_some_and(|max| failed_attempt >= max) {
            return None;
        }
        let retries = failed_attempt.saturating_sub(1);
        let delay = match &self.delays {
            // A hundred doublings take one nanosecond past any duration.
            Delays::Exponential { first, longest } => (0..retries.min(100))
                .fold(*first, |delay, _| delay.saturating_mul(2))
                .min(*longest),
            Delays::Ladder(steps) => *steps.get(retries as usize).or(steps.last())?,
        };
        let extra_s = delay.as_secs_f64() * self.jitter * (random as f64 / u64::MAX as f64);
        Some(delay.saturating_add(Duration::try_from_secs_f64(extra_s).unwrap_or(Duration::MAX)))
    }
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self::exponential(Duration::from_millis(100), Duration::from_secs(60))
            .jitter(0.2)
            .max_attempts(10)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn jitter_only_lengthens_and_stays_within_its_share() {
        let policy = RetryPolicy::ladder([SECOND]).jitter(0.5);
        assert_eq!(policy.delay(1, 0), Some(SECOND));
        assert_eq!(policy.delay(1, u64::MAX), Some(SECOND * 3 / 2));
    }

    #[test]
    fn extreme_values_saturate() {
        let policy = RetryPolicy::exponential(Duration::from_nanos(1), Duration::MAX);
        let delay = policy
            .clone()
            .jitter(f64::INFINITY)
            .delay(u32::MAX, u64::MAX);
        assert_eq!(delay, Some(Duration::MAX));
        assert_eq!(
            policy.jitter(f64::NAN).delay(0, 7),
            Some(Duration::from_nanos(1))
        );
    }

    #[test]
    fn a_short_ladder_repeats_its_last_delay_and_an_empty_one_never_retries() {
        let policy = RetryPolicy::ladder([SECOND, 2 * SECOND]).max_attempts(9);
        assert_eq!(policy.delay(8, 0), Some(2 * SECOND));
        assert_eq!(policy.delay(9, 0), None);
        assert_eq!(RetryPolicy::ladder([]).max_attempts(9).delay(1, 0), None);
    }
}
