//! A consumer starts late, with a backlog on a heavy and on a light topic.

use anyhow::Result;
use tourbillon_kafka::machines::consumer::{Rules, Shape};

use super::{play, route};
use crate::faults::Ending;
use crate::flags::Flags;
use crate::report::{Report, Run};
use crate::rigs::{ConsumerRig, Handling};
use crate::settings::Settings;
use crate::world::{SECOND, World};

pub fn simulate(flags: &Flags, base: Settings) -> Result<Report> {
    let settings = flags.apply(Settings {
        rate: 2000,
        duration_us: 10 * SECOND,
        delay_us: 0,
        ..base
    })?;
    let starts_us = settings.at_percent(110) + settings.delay_us;
    let absences =
        (0..settings.members).map(|host| Ending::Absent.at(0).on(host).lasting(starts_us));
    let mut report = Report::default();
    for (title, strict_priority) in [("weights of 9 to 1", false), ("strict priority", true)] {
        let routes = ["heavy", "light"].map(|topic| route(topic, settings.delay_us));
        let mut rules = Rules {
            strict_priority,
            ..settings.rules(routes.into())
        };
        rules.routes[0].weight = 9;
        let handling = Handling {
            shape: Shape::Mixed,
            ..Handling::default()
        };
        let world = play(
            &settings,
            |world| ConsumerRig::new(world, rules, handling),
            absences.clone().collect(),
        );
        let share = heavy_share_percent(&world);
        report.summary.push(format!(
            "With {title}, the heavy topic had {share:.1}% of deliveries until it ran dry."
        ));
        report.runs.push(Run::of(title, world));
    }
    Ok(report)
}

fn heavy_share_percent(world: &World) -> f64 {
    let times = |kind| {
        let entries = world
            .audit
            .ledger
            .entries
            .iter()
            .filter(move |entry| entry.kind == kind);
        entries.map(|entry| entry.delivered_at_us)
    };
    let (heavy, dry_us) = (times(0).count(), times(0).max().unwrap_or(0));
    let light = times(1).filter(|&at_us| at_us < dry_us).count();
    100.0 * heavy as f64 / (heavy + light).max(1) as f64
}
