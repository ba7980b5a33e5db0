use std::fmt;
use std::time::Duration;

/// A relay's figures at one moment. Counters start at zero with the process.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// Whether it is in its group, no partition is being restored, and there is no `fault`.
    pub ready: bool,
    /// What a person has to put right about its topics.
    pub fault: Option<String>,
    /// Why Kafka does not answer, while it does not.
    pub outage: Option<String>,
    /// The input partitions that it owns.
    pub partitions: usize,
    /// Those of them that are still being taken over.
    pub restoring: usize,
    /// The offsets of the state topic that are left to restore.
    pub restore_remaining: u64,
    /// Counts the stored records read back from the state topic.
    pub restored: u64,
    /// The records that wait on its partitions.
    pub pending: u64,
    /// The offsets of its input partitions that it has yet to accept, open transactions included.
    pub input_lag: u64,
    /// Counts the input records that were scheduled.
    pub accepted: u64,
    /// Counts the records written to their destination.
    pub delivered: u64,
    /// Counts the records written to the error topic.
    pub failed: u64,
    /// Counts the pending records that a cancel removed.
    pub cancelled: u64,
    /// Counts those of them that may have been sent after it: it came from another partition, with
    /// the same timestamp.
    pub tied_cancels: u64,
    /// Counts the pending records that a later version replaced.
    pub replaced: u64,
    /// Counts the input offsets that expired before they were read.
    pub expired_input: u64,
    /// Counts the transactions that were aborted.
    pub aborted: u64,
    /// The destinations that have due records and take none.
    pub parked_destinations: usize,
    /// How late the oldest due record is.
    pub oldest_overdue: Duration,
    /// The size of its partitions' caches.
    pub disk_bytes: u64,
    /// How late records were delivered.
    pub lag: LagHistogram,
}

/// Counts of lag: the time from a record's deadline, or its timestamp if that is later, until the
/// broker had it.
#[derive(Clone, Debug, Default)]
pub struct LagHistogram {
    counts: [u64; Self::BOUNDS_US.len()],
    sum_us: u64,
}

impl LagHistogram {
    /// The most that each bucket holds.
    const BOUNDS_US: [u64; 18] = [
        250,
        500,
        1_000,
        2_500,
        5_000,
        10_000,
        25_000,
        50_000,
        100_000,
        250_000,
        500_000,
        1_000_000,
        2_500_000,
        5_000_000,
        15_000_000,
        60_000_000,
        600_000_000,
        u64::MAX,
    ];

    /// Each bucket's upper bound in microseconds and its own count, without those below it.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        Self::BOUNDS_US.into_iter().zip(self.counts)
    }

    /// How many records were counted.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their lag in all.
    pub fn sum_us(&self) -> u64 {
        self.sum_us
    }

    pub(super) fn record(&mut self, lag_us: u64) {
        self.counts[Self::BOUNDS_US.partition_point(|&bound| bound < lag_us)] += 1;
        self.sum_us = self.sum_us.saturating_add(lag_us);
    }
}

/// A record that the broker has taken.
#[derive(Clone, Copy)]
pub struct Delivered<'a> {
    /// Where it was written.
    pub topic: &'a str,
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its value.
    pub value: Option<&'a [u8]>,
    /// How late it was, as in [`LagHistogram`].
    pub lag: Duration,
    /// The cause, if it went to the error topic.
    pub failure: Option<&'a str>,
}

impl fmt::Debug for Delivered<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivered")
            .field("topic", &self.topic)
            .field("lag", &self.lag)
            .finish_non_exhaustive()
    }
}
