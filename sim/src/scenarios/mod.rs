//! Which rig meets which faults.

mod clock_step;
mod max_wait;
mod outage;
mod power_loss;
mod priority;
mod rebalance;
mod relay;
mod shutdown;
mod slow_handler;
mod swarm;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use tourbillon_kafka::machines::consumer::{RouteRules, Rules};

use crate::faults::Incident;
use crate::flags::Flags;
use crate::report::{Report, Run};
use crate::rigs::{ConsumerRig, Handling, Rig};
use crate::run::run;
use crate::settings::Settings;
use crate::world::{NEVER, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Scenario {
    /// Members join, leave and die in mid-batch and while partitions are paused
    Rebalance,
    /// A consumer stops before anything is due, in mid-batch, with retries waiting, and in an outage
    Shutdown,
    /// Handlers are slow, and some hang for longer than the max poll interval
    SlowHandler,
    /// The broker goes down, for a producer and for a consumer group
    Outage,
    /// A scheduler loses power, also while it recovers, and its disk fills up and fails
    PowerLoss,
    /// The system clock steps back and forward, for a scheduler and for a consumer
    ClockStep,
    /// Two topics with a backlog share a consumer, by weights of 9 to 1 and by strict priority
    Priority,
    /// Extra lag against max-wait, beside three usual ways to delay a topic
    MaxWait,
    /// Instances of the relay are killed, frozen and wiped, while Kafka fails, compacts and expires
    Relay,
    /// The seed picks the part, the workload and the faults; --seeds N runs many
    Swarm,
}

impl Scenario {
    pub fn list() -> String {
        let mut text = String::from(
            "Usage: tourbillon-sim <SCENARIO> [--seed N]   (--help has the other flags)\n\n",
        );
        for value in Self::value_variants()
            .iter()
            .filter_map(Self::to_possible_value)
        {
            let help = value
                .get_help()
                .map(ToString::to_string)
                .unwrap_or_default();
            text += &format!("  {:<13} {help}\n", value.get_name());
        }
        text
    }

    pub fn check_seeds(self, seeds: u64) -> Result<()> {
        ensure!(
            seeds == 1 || self == Self::Swarm,
            "--seeds is for `swarm`: use --seed"
        );
        Ok(())
    }

    pub fn simulate(self, flags: &Flags, seed: u64, seeds: u64) -> Result<Report> {
        self.check_seeds(seeds)?;
        let base = Settings::new(seed);
        match self {
            Self::Rebalance => rebalance::simulate(flags, base),
            Self::Shutdown => shutdown::simulate(flags, base),
            Self::SlowHandler => slow_handler::simulate(flags, base),
            Self::Outage => outage::simulate(flags, base),
            Self::PowerLoss => power_loss::simulate(flags, base),
            Self::ClockStep => clock_step::simulate(flags, base),
            Self::Priority => priority::simulate(flags, base),
            Self::MaxWait => max_wait::simulate(flags, base),
            Self::Relay => relay::simulate(flags, base),
            Self::Swarm => swarm::simulate(flags, seed, seeds),
        }
    }
}

/// Returns the world as the run left it.
fn play<R: Rig>(
    settings: &Settings,
    rig: impl FnOnce(&mut World) -> R,
    incidents: Vec<Incident>,
) -> World {
    let mut world = World::new(settings);
    let rig = rig(&mut world);
    world.inputs = [
        settings.traffic(),
        rig.describe(settings),
        settings.assumptions(),
    ]
    .join("\n");
    run(&mut world, rig, incidents);
    world
}

fn consume(
    title: &str,
    settings: &Settings,
    rules: Rules,
    handling: Handling,
    incidents: Vec<Incident>,
) -> Run {
    Run::of(
        title,
        play(
            settings,
            |world| ConsumerRig::new(world, rules, handling),
            incidents,
        ),
    )
}

/// After a long delay the faults would be over before anything is due, so they strike again then.
fn again_when_due(settings: &Settings, mut incidents: Vec<Incident>) -> Vec<Incident> {
    if settings.delay_us >= settings.duration_us {
        let mut again = incidents.clone();
        again.retain(|incident| incident.at_us > 0 && incident.lasts_us != NEVER);
        again
            .iter_mut()
            .for_each(|incident| incident.at_us += settings.delay_us);
        incidents.append(&mut again);
    }
    incidents
}

/// A queue and a producer have their directory to themselves.
fn alone(settings: &Settings) -> Settings {
    Settings {
        members: 1,
        ..settings.clone()
    }
}

fn route(topic: &str, delay_us: u64) -> RouteRules {
    RouteRules {
        delay: Duration::from_micros(delay_us),
        ..RouteRules::new(topic)
    }
}

/// A consumer of one delayed topic, with the defaults.
fn delayed(settings: &Settings) -> Rules {
    settings.rules(vec![route("delayed", settings.delay_us)])
}
