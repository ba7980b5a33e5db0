//! Members join, leave and die, with records in hand and a look-ahead so small that it is full.

use anyhow::Result;
use tourbillon_kafka::machines::consumer::Shape;

use super::{again_when_due, consume, delayed};
use crate::faults::Ending;
use crate::flags::Flags;
use crate::report::Report;
use crate::rigs::Handling;
use crate::settings::Settings;
use crate::world::{MS, NEVER, SECOND};

pub fn simulate(flags: &Flags, base: Settings) -> Result<Report> {
    let settings = flags.apply(Settings {
        members: 3,
        duration_us: 120 * SECOND,
        handler_us: 20 * MS,
        session_timeout_us: 10 * SECOND,
        look_ahead_bytes: 128 << 10,
        fetch_max_bytes: 8 << 10,
        ..base
    })?;
    let (at, last) = (|percent| settings.at_percent(percent), settings.members - 1);
    let handling = Handling {
        shape: Shape::Batch,
        ..Handling::default()
    };
    let run = |title, ending: Ending| {
        let mut incidents = vec![ending.at(at(50)).lasting(at(25))];
        if last > 0 {
            incidents.push(Ending::Absent.at(0).on(last).lasting(at(25)));
            incidents.push(ending.at(at(90)).on(last).lasting(NEVER));
        }
        let incidents = again_when_due(&settings, incidents);
        consume(title, &settings, delayed(&settings), handling, incidents)
    };
    let runs = vec![
        run("members join and leave", Ending::Shutdown),
        run("members join and die", Ending::Kill),
    ];
    Ok(runs.into())
}
