//! Seeded deadlines and payloads, made before any timing starts.

use std::ops::Range;

use fastrand::Rng;

use crate::clock::now_us;

pub const SECOND_US: u64 = 1_000_000;
pub const HOUR_US: u64 = 3_600 * SECOND_US;
/// The size that the targets are stated for.
pub const PAYLOAD_BYTES: usize = 100;
/// Records are written, and synced, this many at a time.
pub const BATCH: usize = 1_000;
/// Batches of large payloads are cut to this size.
const BATCH_BYTES: usize = 16 << 20;

/// How delays are spread between the shortest and the longest.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Delays {
    /// Any delay is as likely as any other
    Uniform,
    /// Each power of ten is as likely as any other
    HeavyTailed,
    /// Always the longest
    Fixed,
    /// From the longest down to the shortest
    Descending,
}

impl Delays {
    /// The delays of `count` records, in order of arrival.
    pub fn of(self, count: usize, span_us: Range<u64>) -> impl Iterator<Item = u64> {
        let mut random = Rng::with_seed(1);
        let (shortest, longest) = (span_us.start as f64, span_us.end as f64);
        (0..count).map(move |index| match self {
            Self::Uniform => shortest + (longest - shortest) * random.f64(),
            Self::HeavyTailed => {
                longest * (shortest.max(1.0) / longest.max(1.0)).powf(random.f64())
            }
            Self::Fixed => longest,
            Self::Descending => longest - (longest - shortest) * index as f64 / count as f64,
        } as u64)
    }
}

/// Payloads of one size: windows into random bytes, so that neighbours differ.
pub struct Payloads {
    pool: Vec<u8>,
    bytes: usize,
}

impl Payloads {
    /// A prime, so that every window is used.
    const WINDOWS: usize = 65_521;

    pub fn new(bytes: usize) -> Self {
        let mut pool = vec![0; Self::WINDOWS + bytes];
        Rng::with_seed(2).fill(&mut pool);
        Self { pool, bytes }
    }

    pub fn get(&self, index: usize) -> &[u8] {
        &self.pool[index * 251 % Self::WINDOWS..][..self.bytes]
    }

    /// The most that go in one batch.
    pub fn per_batch(&self) -> usize {
        (BATCH_BYTES / self.bytes.max(1)).clamp(1, BATCH)
    }
}

/// Records to schedule.
pub struct Workload {
    pub deadlines_us: Vec<u64>,
    pub payloads: Payloads,
}

impl Workload {
    /// Deadlines that lie `delays_us` from now.
    pub fn new(delays_us: impl Iterator<Item = u64>, payload_bytes: usize) -> Self {
        let start_us = now_us();
        Self {
            deadlines_us: delays_us.map(|delay_us| start_us + delay_us).collect(),
            payloads: Payloads::new(payload_bytes),
        }
    }

    /// Deadlines in the hour after this one, so that none falls due by itself.
    pub fn distant(count: usize, payload_bytes: usize) -> Self {
        Self::new(
            Delays::Uniform.of(count, HOUR_US..2 * HOUR_US),
            payload_bytes,
        )
    }

    pub fn len(&self) -> usize {
        self.deadlines_us.len()
    }

    /// Each record's deadline and payload.
    pub fn records(&self, range: Range<usize>) -> impl Iterator<Item = (u64, &[u8])> {
        range.map(|index| (self.deadlines_us[index], self.payloads.get(index)))
    }

    /// The ranges of [`records`](Self::records) that are written together.
    pub fn batches(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        self.batches_of(self.payloads.per_batch())
    }

    pub fn batches_of(&self, size: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = self.len();
        (0..len)
            .step_by(size)
            .map(move |start| start..len.min(start + size))
    }
}

/// A key of 16 bytes, as long as a UUID.
pub fn key(index: usize) -> [u8; 16] {
    (index as u128).to_be_bytes()
}
