//! The timers that every entrant of a race is given.

use std::fmt;

use fastrand::Rng;

use crate::frame::{WarmHeap, format_count};

pub const MINUTE_US: u64 = 60_000_000;
pub const HOUR_US: u64 = 60 * MINUTE_US;
const MONTH_US: u64 = 30 * 24 * HOUR_US;

/// Enough for any entrant, with the keys that the race holds.
const WARM_BYTES_PER_TIMER: usize = 80;

#[derive(Clone, Copy)]
pub enum Delays {
    /// Uniformly random, up to this many microseconds.
    Within(u64),
    OneInstant,
    /// What one fixed delay gives to timers that arrive over a minute.
    Fixed,
    /// From 1 ms to 30 days, with as many in each decade.
    HeavyTailed,
    Descending,
}

pub struct Workload {
    /// One for each timer, from the start of the race. A timer's index is its id and its value.
    pub delays_us: Vec<u64>,
    pub longest_us: u64,
    pub cancelled_percent: usize,
    delays: Delays,
}

impl Workload {
    pub fn new(count: usize, delays: Delays, cancelled_percent: usize) -> Self {
        let mut rng = Rng::with_seed(1);
        let count = count as u64;
        let delay_us = |id: u64| match delays {
            Delays::Within(span_us) => rng.u64(1..=span_us),
            Delays::OneInstant => MINUTE_US,
            Delays::Fixed => MINUTE_US + MINUTE_US * id / count,
            Delays::HeavyTailed => (1e3 * (MONTH_US as f64 / 1e3).powf(rng.f64())) as u64,
            Delays::Descending => 2 * MINUTE_US - MINUTE_US * id / count,
        };
        let delays_us: Vec<_> = (0..count).map(delay_us).collect();
        Self {
            longest_us: delays_us.iter().copied().max().unwrap_or(0),
            delays_us,
            cancelled_percent,
            delays,
        }
    }

    pub fn warm_heap(&self) -> WarmHeap {
        WarmHeap::new(self.delays_us.len() * WARM_BYTES_PER_TIMER)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} timers ", format_count(self.delays_us.len() as f64))?;
        match self.delays {
            Delays::Within(HOUR_US) => write!(f, "over 1 h"),
            Delays::Within(span_us) => write!(f, "over {} s", span_us / 1_000_000),
            Delays::OneInstant => write!(f, "in the same microsecond"),
            Delays::Fixed => write!(f, "with one fixed delay"),
            Delays::HeavyTailed => write!(f, "heavy-tailed from 1 ms to 30 days"),
            Delays::Descending => write!(f, "with descending deadlines"),
        }?;
        match self.cancelled_percent {
            0 => Ok(()),
            percent => write!(f, ", {percent}% cancelled"),
        }
    }
}
