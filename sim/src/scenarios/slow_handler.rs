//! Slow handlers cost a member nothing. One that hangs through a rebalance costs its batch a repeat.

use anyhow::Result;
use tourbillon_kafka::machines::consumer::Shape;

use super::{consume, delayed};
use crate::faults::Ending;
use crate::flags::Flags;
use crate::report::Report;
use crate::rigs::Handling;
use crate::settings::Settings;
use crate::world::{MS, SECOND};

pub fn simulate(flags: &Flags, base: Settings) -> Result<Report> {
    let settings = flags.apply(Settings {
        members: 2,
        rate: 20,
        handler_us: 500 * MS,
        session_timeout_us: 10 * SECOND,
        max_poll_interval_us: 30 * SECOND,
        ..base
    })?;
    let joins_us = settings.delay_us + settings.at_percent(50);
    let run = |title, hangs| {
        let handling = Handling {
            shape: Shape::Batch,
            hangs,
            ..Handling::default()
        };
        let late_joiner = Ending::Absent.at(0).on(1).lasting(joins_us);
        consume(
            title,
            &settings,
            delayed(&settings),
            handling,
            vec![late_joiner],
        )
    };
    let runs = vec![
        run("handlers fall behind", None),
        run(
            "one call in ten hangs",
            Some((10, 2 * settings.max_poll_interval_us)),
        ),
    ];
    Ok(runs.into())
}
