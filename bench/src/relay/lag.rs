//! The extra lag that a reader sees, with a backlog pending.

use anyhow::Result;

use super::rig::{AT_LEAST_ONCE, EXACTLY_ONCE, Rig};
use super::{Lab, PARTITIONS, SECOND_US, backlog, bare};
use crate::cluster::Cluster;
use crate::frame::{Goal, Lags, Plot, Row, Suite, Unit, format_count, interleave};

/// A guarantee, and the least that Kafka needs to give it.
struct Mode {
    delivery: &'static str,
    floor: &'static str,
    measure_floor: fn(&Cluster, u64, u64) -> Result<Lags>,
}

const MODES: [Mode; 2] = [
    Mode {
        delivery: AT_LEAST_ONCE,
        floor: "bare hop",
        measure_floor: bare::hop_lags,
    },
    Mode {
        delivery: EXACTLY_ONCE,
        floor: "bare transactions",
        measure_floor: bare::transaction_lags,
    },
];

pub fn run(suite: &mut Suite, lab: &Lab) -> Result<()> {
    for mode in &MODES {
        for (rate, seconds) in [(20, 10), (1_000, 5)] {
            let count = rate * suite.size(seconds, 1);
            let name = format!("lag/{}/{rate}", mode.delivery);
            suite.case(&name, |suite| compare(suite, lab, mode, rate, count))?;
        }
    }
    Ok(())
}

fn compare(suite: &mut Suite, lab: &Lab, mode: &Mode, rate: u64, count: u64) -> Result<()> {
    let mut rig = Rig::new(suite, lab, mode.delivery, PARTITIONS)?;
    let _daemon = rig.start("only")?;
    rig.load(backlog(suite))?;
    rig.flow(1_000, bare::WARM_UP_RECORDS, || SECOND_US / 10)?;

    let mut all = [Lags::new(), Lags::new()];
    let figures = interleave(suite.rounds(), &[0, 1], |&rival| {
        let lags = match rival {
            // The random part keeps deliveries from falling in step with new input.
            0 => {
                rig.flow(rate, count, || {
                    SECOND_US / 2 + fastrand::u64(..SECOND_US / rate)
                })?
                .lags
            }
            _ => (mode.measure_floor)(&lab.cluster, rate, count)?,
        };
        all[rival].merge(&lags);
        Ok([0.5, 0.99].map(|quantile| lags.at_ns(quantile) as f64))
    })?;

    let title = format!(
        "Relay lag, {}, {rate} records/s, {} pending",
        mode.delivery.replace('-', " "),
        format_count(backlog(suite) as f64)
    );
    for (index, percentile) in ["p50", "p99"].into_iter().enumerate() {
        let row = Row::new(
            format!("{title}, {percentile}"),
            Unit::Nanoseconds,
            figures[0][index],
        );
        suite.add(
            row.against(mode.floor, figures[1][index])
                .goal(Goal::Times(0.5)),
        );
    }
    suite.plot(Plot::percentiles(
        title,
        ["relay", mode.floor].into_iter().zip(all),
    ));
    Ok(())
}
