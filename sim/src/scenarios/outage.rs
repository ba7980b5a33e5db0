//! The broker loses some acknowledgements, and then goes down for longer than a session.

use anyhow::Result;
use tourbillon::Limits;
use tourbillon_kafka::machines::OutboxLimits;

use super::{again_when_due, alone, consume, delayed, play};
use crate::faults::Fault;
use crate::flags::Flags;
use crate::report::{Report, Run};
use crate::rigs::{Handling, ProducerRig};
use crate::settings::Settings;
use crate::world::{SECOND, World};

pub fn simulate(flags: &Flags, base: Settings) -> Result<Report> {
    let settings = flags.apply(Settings {
        members: 2,
        rate: 50,
        duration_us: 180 * SECOND,
        ..base
    })?;
    let at = |percent| settings.at_percent(percent);
    let incidents = vec![
        Fault::LoseAcks.at(at(20)).lasting(at(10)),
        Fault::Outage.at(at(30)).lasting(at(40)),
    ];
    let incidents = again_when_due(&settings, incidents);
    let producer = |world: &mut World| {
        ProducerRig::new(world, Limits::default(), OutboxLimits::default(), false)
    };
    let runs = vec![
        Run::of(
            "a producer",
            play(&alone(&settings), producer, incidents.clone()),
        ),
        consume(
            "a consumer group",
            &settings,
            delayed(&settings),
            Handling::default(),
            incidents,
        ),
    ];
    Ok(runs.into())
}
