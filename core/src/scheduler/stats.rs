//! What a scheduler holds, and how late it has been.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;

use crate::Usage;
use crate::time::round_down;

/// What a [`Scheduler`](crate::Scheduler) holds, and how late it has been.
///
/// ```
/// # let scheduler = tourbillon::Scheduler::in_memory()?;
/// let stats = scheduler.stats();
/// println!("{} pending, p99 lag {:?}", stats.usage.pending, stats.lag.quantile(0.99));
/// # Ok::<(), tourbillon::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// The records, and the disk that they take.
    pub usage: Usage,
    /// The lag of every delivery since the scheduler was opened.
    pub lag: LagHistogram,
}

/// Delivery time minus deadline, to a microsecond or 1%, whichever is more.
#[derive(Clone)]
pub struct LagHistogram(Histogram<u64>);

impl LagHistogram {
    pub(super) fn new() -> Self {
        let histogram = Histogram::new_with_max(u64::MAX / 2, 2);
        Self(histogram.expect("the bounds are valid"))
    }

    #[inline]
    pub(super) fn record(&mut self, lag: Duration) {
        self.0.saturating_record(round_down(lag));
    }

    /// How many deliveries it covers.
    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// The lag that a share of deliveries, from 0 to 1, stayed within. Zero if there were none.
    pub fn quantile(&self, share: f64) -> Duration {
        Duration::from_micros(self.0.value_at_quantile(share))
    }

    /// The longest lag.
    pub fn max(&self) -> Duration {
        Duration::from_micros(self.0.max())
    }

    /// Each bucket's upper bound and count, ascending. Empty buckets are left out.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        let buckets = self.0.iter_recorded();
        buckets.map(|b| {
            (
                Duration::from_micros(b.value_iterated_to()),
                b.count_at_value(),
            )
        })
    }
}

impl fmt::Debug for LagHistogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LagHistogram")
            .field("count", &self.count())
            .field("p50", &self.quantile(0.5))
            .field("p99", &self.quantile(0.99))
            .field("max", &self.max())
            .finish()
    }
}
