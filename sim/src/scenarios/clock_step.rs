//! The system clock steps back, and later forward again by twice as much.

use anyhow::Result;
use tourbillon::Limits;

use super::{again_when_due, alone, consume, delayed, play};
use crate::faults::Fault;
use crate::flags::Flags;
use crate::report::{Report, Run};
use crate::rigs::{Handling, QueueRig};
use crate::settings::Settings;
use crate::world::{MS, SECOND, World};

pub fn simulate(flags: &Flags, base: Settings) -> Result<Report> {
    let settings = flags.apply(Settings {
        members: 2,
        clock_skew_us: 50 * MS,
        ..base
    })?;
    let steps = |by_us: u64| {
        let step = |by_us, percent| Fault::StepClock { by_us }.at(settings.at_percent(percent));
        again_when_due(
            &settings,
            vec![step(-(by_us as i64), 30), step(2 * by_us as i64, 70)],
        )
    };
    let scheduler = |world: &mut World| QueueRig::new(world, Limits::default(), 200);
    let runs = vec![
        Run::of(
            "a scheduler",
            play(&alone(&settings), scheduler, steps(3600 * SECOND)),
        ),
        consume(
            "a consumer group",
            &settings,
            delayed(&settings),
            Handling::default(),
            steps(5 * SECOND),
        ),
    ];
    let summary =
        "Lag is by the clock that stepped, so a step forward shows as lag of its own size.";
    Ok(Report {
        summary: vec![summary.into()],
        ..runs.into()
    })
}
