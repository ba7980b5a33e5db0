//! Extra lag under a steady, open-loop flow of records.

use std::thread;

use anyhow::{Context, Result};

use crate::clock::{now_ns, now_us, sleep_until};
use crate::frame::{Lags, Plot, Suite, interleave};

const SEND_EVERY_US: u64 = 1_000;
/// Records fall due from this long after they are sent to twice as long.
const DELAY_US: u64 = 250_000;

/// Something that gives records back at their deadlines, from one thread to another.
pub trait Timer: Sync {
    /// Takes a record for each deadline.
    fn send(&self, deadlines_us: &[u64]) -> Result<()>;

    /// Calls `arrived` with the deadline of each of the next `count` records, as soon as it has it.
    fn receive(&self, count: usize, arrived: &mut dyn FnMut(u64) -> Result<()>) -> Result<()>;
}

/// A load whose times are fixed beforehand, so that a stall shows as lag and never as less load.
#[derive(Clone, Copy)]
pub struct Flow {
    /// A multiple of 1,000.
    pub per_second: u64,
    pub length_ms: u64,
}

impl Flow {
    /// The flow that the targets are stated for.
    pub fn standard(suite: &Suite) -> Self {
        Self {
            per_second: 100_000,
            length_ms: suite.size(2_000, 100),
        }
    }

    /// Sends on this thread and receives on a new one.
    pub fn through(self, timer: &dyn Timer) -> Result<Lags> {
        thread::scope(|scope| {
            let receiver = scope.spawn(|| self.receive(timer));
            self.send(timer)
                .and(receiver.join().expect("the receiver panicked"))
        })
    }

    /// Runs through each timer in turn, round after round.
    pub fn race(self, suite: &Suite, timers: &[(&'static str, &dyn Timer)]) -> Result<Vec<Lagged>> {
        let mut all = vec![Lags::new(); timers.len()];
        let places: Vec<_> = (0..timers.len()).collect();
        let medians = interleave(suite.rounds(), &places, |&place| {
            let lags = self.through(timers[place].1)?;
            all[place].merge(&lags);
            Ok([0.5, 0.99, 0.999].map(|quantile| lags.at_ns(quantile) as f64))
        })?;
        let results = timers.iter().zip(all).zip(medians);
        let results = results.map(|((&(name, _), lags), [p50_ns, p99_ns, p999_ns])| Lagged {
            name,
            lags,
            p50_ns,
            p99_ns,
            p999_ns,
        });
        Ok(results.collect())
    }

    fn receive(self, timer: &dyn Timer) -> Result<Lags> {
        let mut lags = Lags::new();
        let count = self.length_ms * self.per_second / 1000;
        timer.receive(count as usize, &mut |deadline_us| {
            let lag_ns = now_ns().checked_sub(deadline_us * 1000);
            lags.record_ns(lag_ns.context("a record came early")?);
            Ok(())
        })?;
        Ok(lags)
    }

    /// Each call takes all the records that have come up since the last, as a real writer's would.
    fn send(self, timer: &dyn Timer) -> Result<()> {
        let mut random = fastrand::Rng::with_seed(1);
        let start_us = now_us();
        let plan_us = (0..self.length_ms).map(|tick| start_us + tick * SEND_EVERY_US);
        let (mut plan_us, mut deadlines_us) = (plan_us.peekable(), Vec::new());
        while let Some(&next_us) = plan_us.peek() {
            sleep_until(next_us);
            let present_us = now_us();
            deadlines_us.clear();
            while let Some(planned_us) = plan_us.next_if(|&planned_us| planned_us <= present_us) {
                let deadline_us = |_| planned_us + random.u64(DELAY_US..2 * DELAY_US);
                deadlines_us.extend((0..self.per_second / 1000).map(deadline_us));
            }
            timer.send(&deadlines_us)?;
        }
        Ok(())
    }
}

/// How a timer did in a race: the lags of all rounds, and the median round's percentiles.
pub struct Lagged {
    pub name: &'static str,
    pub lags: Lags,
    pub p50_ns: f64,
    pub p99_ns: f64,
    pub p999_ns: f64,
}

/// The percentiles of a race's timers.
pub fn plot(title: impl Into<String>, race: Vec<Lagged>) -> Plot {
    Plot::percentiles(
        title,
        race.into_iter().map(|timer| (timer.name, timer.lags)),
    )
}
