//! A consumer is stopped at four awkward moments, and started again.

use std::time::Duration;

use anyhow::Result;
use tourbillon::RetryPolicy;
use tourbillon_kafka::machines::consumer::Shape;

use super::{consume, delayed};
use crate::faults::{Ending, Fault};
use crate::flags::Flags;
use crate::report::Report;
use crate::rigs::Handling;
use crate::settings::Settings;
use crate::world::{MS, SECOND};

pub fn simulate(flags: &Flags, base: Settings) -> Result<Report> {
    let settings = flags.apply(Settings {
        rate: 100,
        duration_us: 20 * SECOND,
        handler_us: 20 * MS,
        ..base
    })?;
    let mut rules = delayed(&settings);
    rules.routes[0].retry = RetryPolicy::ladder([Duration::from_secs(5)]).max_attempts(10);
    let plain = Handling::default();
    let batches = Handling {
        shape: Shape::Batch,
        ..plain
    };
    let failing = Handling {
        fails_one_in: Some(101),
        ..plain
    };
    let (waiting_us, busy_us) = (
        settings.delay_us / 2,
        settings.delay_us + settings.at_percent(52),
    );
    let stop = |at_us| Ending::Shutdown.at(at_us).lasting(2 * SECOND);
    let outage = Fault::Outage.at(busy_us - 1).lasting(30 * SECOND);
    let cases = [
        (
            "before the first record is due",
            plain,
            vec![stop(waiting_us)],
        ),
        ("in mid-batch", batches, vec![stop(busy_us)]),
        ("with retries waiting", failing, vec![stop(busy_us)]),
        ("with the broker down", plain, vec![outage, stop(busy_us)]),
    ];
    let run = |(title, handling, incidents)| {
        consume(title, &settings, rules.clone(), handling, incidents)
    };
    Ok(Vec::from(cases.map(run)).into())
}
