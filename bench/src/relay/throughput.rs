//! How many records a second get through, exactly once.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::footprint::memory_row;
use super::rig::{EXACTLY_ONCE, Rig};
use super::{Lab, PARTITIONS, SECOND_US, backlog, bare};
use crate::clock::now_us;
use crate::frame::{Goal, Row, Suite, Unit, format_count, format_ns, interleave, median};

const DELAY_US: u64 = 2 * SECOND_US;
/// A daemon that falls further behind does not sustain the rate. As this is less than the delay,
/// every record of a sustained flow was stored before it fell due.
const MOST_LAG: Duration = Duration::from_millis(500);

pub fn run(suite: &mut Suite, lab: &Lab) -> Result<()> {
    suite.case("flow", |suite| flow(suite, lab))?;
    suite.case("burst", |suite| burst(suite, lab))
}

fn flow(suite: &mut Suite, lab: &Lab) -> Result<()> {
    let hops = (0..suite.rounds()).map(|_| bare::hop_rate(&lab.cluster, backlog(suite)));
    let hop = median(hops.collect::<Result<Vec<_>>>()?);
    let mut rig = Rig::new(suite, lab, EXACTLY_ONCE, PARTITIONS)?;
    let _daemon = rig.start("only")?;
    let seconds = suite.size(5, 1);
    let best = highest_sustained(hop / 2.5, suite.size(1.1, 1.5), |rate| {
        let (rate, start_us) = (rate as u64, now_us());
        let arrivals = rig.flow(rate, rate * seconds, || DELAY_US)?;
        let (reached, lag_ns) = (
            arrivals.rate_since(start_us + DELAY_US),
            arrivals.lags.at_ns(0.99),
        );
        let (offered, lag) = (format_count(rate as f64), format_ns(lag_ns as f64));
        eprintln!(
            "  {offered}/s offered, {}/s arrived, p99 {lag}",
            format_count(reached)
        );
        Ok((u128::from(lag_ns) <= MOST_LAG.as_nanos()).then_some(reached))
    })?;
    let row = Row::new(
        "Relay, steady flow delayed 2 s, exactly once",
        Unit::PerSecond,
        best,
    );
    suite.add(row.against("bare hop", hop).goal(Goal::Times(1.0 / 3.0)));
    Ok(())
}

/// Doubles or halves the rate until the outcome turns, then bisects until the factor between a
/// success and a failure is `precision` or less. `trial` gives the rate it reached, if it kept up.
fn highest_sustained(
    mut rate: f64,
    precision: f64,
    mut trial: impl FnMut(f64) -> Result<Option<f64>>,
) -> Result<f64> {
    let (mut passed, mut failed, mut best) = (None, None, 0.0_f64);
    loop {
        ensure!(
            rate >= 100.0,
            "the daemon sustains no rate with a lag under {MOST_LAG:?}"
        );
        match trial(rate)? {
            // The writer is the limit, so offering more changes nothing.
            Some(reached) if reached < rate / 1.25 => return Ok(best.max(reached)),
            Some(reached) => (passed, best) = (Some(rate), best.max(reached)),
            None => failed = Some(rate),
        }
        rate = match (passed, failed) {
            (Some(passed), Some(failed)) if failed / passed <= precision => return Ok(best),
            (Some(passed), Some(failed)) => f64::sqrt(passed * failed),
            (Some(_), None) => rate * 2.0,
            (None, _) => rate / 2.0,
        };
    }
}

fn burst(suite: &mut Suite, lab: &Lab) -> Result<()> {
    let count = backlog(suite);
    let rates = interleave(suite.rounds(), &[true, false], |&is_relay| match is_relay {
        true => drain(suite, lab, count),
        false => Ok([bare::hop_rate(&lab.cluster, count)?, 0.0]),
    })?;
    let path = format!(
        "Relay, {} falling due at once, exactly once",
        format_count(count as f64)
    );
    let row = Row::new(path, Unit::PerSecond, rates[0][0]);
    suite.add(row.against("bare hop", rates[1][0]).goal(Goal::Times(1.0)));
    suite.add(memory_row("delivering", count, false, rates[0][1]));
    Ok(())
}

/// The rate and the peak of memory. It tries again with a later deadline until the daemon has
/// stored every record before it.
fn drain(suite: &Suite, lab: &Lab, count: u64) -> Result<[f64; 2]> {
    let mut lead_us = suite.size(10, 2) * SECOND_US;
    loop {
        let mut rig = Rig::new(suite, lab, EXACTLY_ONCE, PARTITIONS)?;
        let daemon = rig.start("only")?;
        let due_us = now_us() + lead_us;
        rig.writer.flood(count, || due_us)?;
        rig.settle()?;
        if now_us() < due_us {
            let (arrivals, peak_bytes) = daemon.peak_memory_during(|| rig.reader.collect(count))?;
            return Ok([arrivals.rate_since(due_us), peak_bytes]);
        }
        lead_us *= 2;
        ensure!(
            lead_us <= 80 * SECOND_US,
            "the daemon takes too long to accept the records"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_ends_just_below_the_limit_from_either_side() {
        for start in [1e3, 1e7] {
            let trial = |rate| Ok((rate <= 1e5).then_some(rate));
            let found = highest_sustained(start, 1.1, trial).unwrap();
            assert!((1e5 / 1.1..=1e5).contains(&found), "{found}");
        }
        assert!(highest_sustained(1e3, 1.1, |_| Ok(None)).is_err());
    }
}
