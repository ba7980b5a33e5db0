use std::num::NonZeroU32;

/// Credit is counted in millionths of a record, so that each microsecond earns a whole number.
const RECORD: u64 = 1_000_000;

/// How much unused time is saved up. It lets a caller that wakes late still reach the rate.
const BURST_US: u64 = 100_000;

/// A token bucket that is given the time.
///
/// In any span it allows the rate, plus a tenth of a second's worth, plus one record. A step of
/// the clock in either direction neither stalls it nor lets more than that through.
#[derive(Clone, Debug)]
pub(crate) struct RateLimiter {
    per_second: u64,
    credit: u64,
    earned_until_us: u64,
}

impl RateLimiter {
    /// Allows one record at once, then `per_second`.
    pub fn new(per_second: NonZeroU32, now_us: u64) -> Self {
        Self {
            per_second: per_second.get().into(),
            credit: RECORD,
            earned_until_us: now_us,
        }
    }

    /// Changes the rate from `now_us` on.
    pub fn set_rate(&mut self, per_second: NonZeroU32, now_us: u64) {
        self.earn(now_us);
        self.per_second = per_second.get().into();
    }

    /// How many records may pass now.
    pub fn available(&mut self, now_us: u64) -> usize {
        self.earn(now_us);
        (self.credit / RECORD) as usize
    }

    /// Counts records that passed, out of those [`available`](Self::available).
    pub fn take(&mut self, records: usize) {
        self.credit = self
            .credit
            .saturating_sub((records as u64).saturating_mul(RECORD));
    }

    /// When the next record may pass, on the clock as it was last given.
    pub fn next_at_us(&self) -> u64 {
        let wait_us = RECORD.saturating_sub(self.credit).div_ceil(self.per_second);
        self.earned_until_us.saturating_add(wait_us)
    }

    fn earn(&mut self, now_us: u64) {
        let earned = now_us
            .saturating_sub(self.earned_until_us)
            .saturating_mul(self.per_second);
        let most = RECORD + BURST_US * self.per_second;
        self.credit = self.credit.saturating_add(earned).min(most);
        self.earned_until_us = now_us;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR_US: u64 = 3_600_000_000;

    fn limiter(per_second: u32, now_us: u64) -> RateLimiter {
        RateLimiter::new(per_second.try_into().unwrap(), now_us)
    }

    fn take_all(limiter: &mut RateLimiter, now_us: u64) -> usize {
        let records = limiter.available(now_us);
        limiter.take(records);
        records
    }

    #[test]
    fn a_caller_that_wakes_late_still_gets_the_exact_rate() {
        for rate in [1, 3, 1_000, 999_983, u32::MAX] {
            let mut limiter = limiter(rate, 0);
            let passed: usize = (0..=200)
                .map(|step| take_all(&mut limiter, step * 50_000))
                .sum();
            assert_eq!(passed, 10 * rate as usize + 1);
        }
    }

    #[test]
    fn the_next_record_passes_at_the_announced_time_and_no_sooner() {
        let mut limiter = limiter(3, 0);
        take_all(&mut limiter, 0);
        assert_eq!(limiter.next_at_us(), 333_334);
        assert_eq!(limiter.available(333_333), 0);
        assert_eq!(limiter.available(333_334), 1);
    }

    #[test]
    fn clock_steps_neither_stall_nor_flood() {
        let mut limiter = limiter(1_000, HOUR_US);
        take_all(&mut limiter, HOUR_US);
        assert_eq!(take_all(&mut limiter, 0), 0);
        assert_eq!(take_all(&mut limiter, 5_000), 5);
        assert_eq!(take_all(&mut limiter, u64::MAX), 101);
    }

    #[test]
    fn a_lower_rate_also_lowers_what_was_saved_up() {
        let mut limiter = limiter(1_000_000, 0);
        limiter.set_rate(10.try_into().unwrap(), HOUR_US);
        assert_eq!(limiter.available(HOUR_US), 2);
    }
}
