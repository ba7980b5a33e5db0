//! The seed picks the part of the product, its settings and its faults.
//!
//! Each seed uses only some kinds of fault, and those often, which reaches corners that an even mix
//! of all would not. Runs are short and buffers tiny, so that limits are met within a few records.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use indicatif::ProgressBar;
use tourbillon::{Limits, RetryPolicy};
use tourbillon_kafka::machines::OutboxLimits;
use tourbillon_kafka::machines::consumer::{RouteRules, Rules, Shape};
use tourbillon_kafka::relay::{Config, Guarantee};

use super::{alone, play, route};
use crate::faults::{Ending, Fault, Incident};
use crate::flags::Flags;
use crate::report::{Counts, Report, Run};
use crate::rigs::{ConsumerRig, Handling, ProducerRig, QueueRig, RelayRig};
use crate::settings::{Protocol, Settings};
use crate::world::{MS, SECOND, World};

/// How many failures are kept whole. The rest are only counted.
const MOST_FAILURES: usize = 20;

const PROCESS: &[Fault] = &[
    Fault::End(Ending::Shutdown),
    Fault::End(Ending::Kill),
    Fault::Freeze,
    Fault::StepClock { by_us: 0 },
];
const DISK: &[Fault] = &[
    Fault::End(Ending::PowerCut),
    Fault::End(Ending::FlipBit),
    Fault::CrashInStorage {
        calls: 0,
        cuts_power: false,
    },
    Fault::CrashInStorage {
        calls: 0,
        cuts_power: true,
    },
    Fault::FailSync,
    Fault::FillDisk,
];
const NETWORK: &[Fault] = &[Fault::CutOff, Fault::Outage, Fault::LoseAcks];
const RELAY: &[Fault] = &[
    Fault::End(Ending::Wipe),
    Fault::Freeze,
    Fault::Forbid,
    Fault::LoseClient,
    Fault::Compact,
    Fault::ExpireCommitted,
    Fault::ForgetOffsets,
];

/// `delete.retention.ms`: long beside every fault but one.
const TOMBSTONE_LIFE_US: u64 = 600 * SECOND;

struct Dice(Rng);

pub fn simulate(flags: &Flags, first: u64, seeds: u64) -> Result<Report> {
    if seeds == 1 {
        let (part, world) = play_seed(flags, first)?;
        return Ok(vec![Run::of(part, world)].into());
    }
    let (mut report, mut failures) = (
        Report {
            is_terse: true,
            ..Report::default()
        },
        0,
    );
    let mut totals = BTreeMap::<_, (u64, Counts)>::new();
    let progress = ProgressBar::new(seeds);
    for seed in progress.wrap_iter((0..seeds).map(|index| first.wrapping_add(index))) {
        let (part, world) = play_seed(flags, seed)?;
        let (runs, counts) = totals.entry(part).or_default();
        *runs += 1;
        counts.add(Counts::of(&world));
        if let Some(verdict) = world.audit.verdicts().iter().find(|v| v.violations > 0) {
            failures += 1;
            if failures <= MOST_FAILURES {
                report
                    .summary
                    .push(format!("seed {seed}, {part}: {verdict}"));
                report
                    .runs
                    .extend((failures == 1).then(|| Run::of(part, world)));
            }
        }
    }
    progress.finish_and_clear();
    for (part, (runs, counts)) in totals {
        report
            .summary
            .push(format!("{part}: {runs} seeds, {counts}"));
        report.totals.insert(part, counts);
    }
    report
        .summary
        .push(format!("{failures} of {seeds} seeds failed."));
    Ok(report)
}

fn play_seed(flags: &Flags, seed: u64) -> Result<(&'static str, World)> {
    // Another stream than the world's, which starts from the seed itself.
    let mut dice = Dice(Rng::with_seed(seed).fork());
    let settings = flags
        .apply(dice.settings(seed))
        .with_context(|| format!("the flags do not fit the settings of seed {seed}"))?;
    Ok(match seed % 8 {
        0 | 1 => ("queue", queue(&mut dice, &alone(&settings))),
        2 => ("producer", producer(&mut dice, &alone(&settings))),
        3 | 4 => ("consumer", consumer(&mut dice, &settings)),
        5 | 6 => (
            "relay, exactly once",
            relay(&mut dice, &settings, Guarantee::ExactlyOnce),
        ),
        _ => (
            "relay, at least once",
            relay(&mut dice, &settings, Guarantee::AtLeastOnce),
        ),
    })
}

fn queue(dice: &mut Dice, settings: &Settings) -> World {
    let (limits, padding_bytes) = (dice.limits(), dice.pick(&[0, 200, 1500, 6000]));
    let incidents = dice.incidents(settings, &[PROCESS, DISK, DISK]);
    play(
        settings,
        |world| QueueRig::new(world, limits, padding_bytes),
        incidents,
    )
}

fn producer(dice: &mut Dice, settings: &Settings) -> World {
    let outbox = OutboxLimits {
        max_in_flight_bytes: dice.pick(&[300, 2000, 4 << 20]),
        max_rate: dice.rate_limit(),
    };
    let (limits, is_awkward) = (dice.limits(), dice.0.bool());
    let incidents = dice.incidents(
        settings,
        &[PROCESS, DISK, NETWORK, &[Fault::Forbid, Fault::LoseClient]],
    );
    play(
        settings,
        |world| ProducerRig::new(world, limits, outbox, is_awkward),
        incidents,
    )
}

fn consumer(dice: &mut Dice, settings: &Settings) -> World {
    let has_dead_letters = dice.0.bool();
    let topics = &["first", "second"][..dice.pick(&[1, 1, 2])];
    let routes: Vec<_> = topics
        .iter()
        .map(|topic| dice.route(topic, settings, has_dead_letters))
        .collect();
    let disk = if routes.iter().any(|route| route.parks) {
        DISK
    } else {
        &[]
    };
    let rules = Rules {
        concurrency: dice.pick(&[1, 2, 8]),
        strict_priority: dice.0.bool(),
        ..settings.rules(routes)
    };
    let handling = Handling {
        shape: dice.pick(&[Shape::Mixed, Shape::Batch, Shape::Slice]),
        fails_one_in: dice.pick(&[None, Some(3), Some(17)]),
        poisoned_one_in: dice.pick(&[None, Some(13)]).filter(|_| has_dead_letters),
        hangs: dice.pick(&[None, None, Some((30, 3 * SECOND)), Some((60, 40 * SECOND))]),
        hook_us: dice.pick(&[0, 0, 5 * MS, 3 * SECOND]),
    };
    let incidents = dice.incidents(
        settings,
        &[
            PROCESS,
            PROCESS,
            disk,
            NETWORK,
            &[Fault::Expire, Fault::Forbid],
        ],
    );
    play(
        settings,
        |world| ConsumerRig::new(world, rules, handling),
        incidents,
    )
}

fn relay(dice: &mut Dice, settings: &Settings, guarantee: Guarantee) -> World {
    let settings = &Settings {
        protocol: Protocol::Cooperative,
        fetch_min_bytes: 1,
        ..settings.clone()
    };
    let config = Config {
        max_batch_records: dice.pick(&[1, 7, Config::DEFAULT_MAX_BATCH_RECORDS]),
        max_rate: dice.rate_limit(),
        ..RelayRig::config(guarantee)
    };
    let mut incidents = dice.incidents(settings, &[PROCESS, PROCESS, DISK, NETWORK, RELAY]);
    if dice.0.u8(..4) == 0 {
        // An instance comes back with a cache whose tombstones are gone.
        let long_absence = Ending::Kill
            .at(dice.0.u64(..settings.duration_us))
            .lasting(3 * TOMBSTONE_LIFE_US);
        incidents.extend([long_absence, Fault::Compact.at(2 * TOMBSTONE_LIFE_US)]);
    }
    let rig = |world: &mut World| {
        world.kafka.tombstone_life_us = TOMBSTONE_LIFE_US;
        RelayRig::new(world, config)
    };
    play(settings, rig, incidents)
}

impl Dice {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.0.usize(..options.len())]
    }

    fn settings(&mut self, seed: u64) -> Settings {
        let duration_s = self.pick(&[1, 5, 20]);
        let session_timeout_us = self.pick(&[3, 10]) * SECOND;
        Settings {
            members: self.0.usize(1..=3),
            partitions: self.0.i32(1..=4),
            rate: self.0.u64(20..=120) / duration_s,
            duration_us: duration_s * SECOND,
            delay_us: self.pick(&[0, 20 * MS, SECOND, 8 * SECOND]),
            handler_us: self.pick(&[0, MS, 100 * MS]),
            protocol: self.pick(&[Protocol::Eager, Protocol::Cooperative]),
            session_timeout_us,
            heartbeat_us: self.pick(&[100 * MS, SECOND]),
            max_poll_interval_us: session_timeout_us * self.pick(&[2, 30]),
            max_poll_records: self.pick(&[1, 5, 500]),
            commit_interval_us: self.pick(&[50 * MS, SECOND, 5 * SECOND]),
            shutdown_timeout_us: self.pick(&[2, 20]) * SECOND,
            look_ahead_bytes: self.pick(&[1, 4000, 64 << 20]),
            max_wait_us: self.pick(&[10 * MS, SECOND]),
            fetch_min_bytes: self.pick(&[1, 1, 1, 1000]),
            fetch_max_bytes: self.pick(&[1, 500, 64 << 10]),
            network_us: self.pick(&[130, 5 * MS, 50 * MS]),
            wake_up_us: self.pick(&[10, MS]),
            clock_skew_us: self.pick(&[0, 5 * MS, 2 * SECOND]),
            seed,
        }
    }

    fn limits(&mut self) -> Limits {
        Limits {
            segment_bytes: self.pick(&[4096, 4096, 16 << 10]),
            max_disk_bytes: self.pick(&[None, None, Some(64 << 10)]),
            ..Limits::default()
        }
    }

    fn rate_limit(&mut self) -> Option<NonZeroU32> {
        NonZeroU32::new(self.pick(&[0, 0, 0, 20]))
    }

    fn route(&mut self, topic: &str, settings: &Settings, has_dead_letters: bool) -> RouteRules {
        let first = Duration::from_millis(self.pick(&[1, 100, 2000]));
        RouteRules {
            weight: self.pick(&[1, 9]),
            rate_limit: self.rate_limit(),
            retry: RetryPolicy::exponential(first, 4 * first)
                .jitter(0.2)
                .max_attempts(self.pick(&[2, 10])),
            parks: self.0.u8(..3) == 0,
            dead_letter_topic: has_dead_letters.then(|| format!("{topic}-dlt").into()),
            ..route(topic, self.pick(&[settings.delay_us, settings.delay_us, 0]))
        }
    }

    fn incidents(&mut self, settings: &Settings, menus: &[&[Fault]]) -> Vec<Incident> {
        let menu = menus.concat();
        let kinds: Vec<_> = (0..self.0.usize(1..=5)).map(|_| self.pick(&menu)).collect();
        let span_us = settings.duration_us + 2 * settings.delay_us + SECOND;
        let mut at_us = self.0.u64(..span_us);
        let incident = |_| {
            // One fault often follows on the heels of another.
            at_us = match self.0.u8(..3) {
                0 => at_us + (self.0.u64(..4 * SECOND) >> self.0.u32(..16)),
                _ => self.0.u64(..span_us),
            };
            let fault = match self.pick(&kinds) {
                Fault::CrashInStorage { cuts_power, .. } => Fault::CrashInStorage {
                    calls: self.0.u32(..40),
                    cuts_power,
                },
                Fault::StepClock { .. } => Fault::StepClock {
                    by_us: self.0.i64(-20_000_000..20_000_000) >> self.0.u32(..8),
                },
                fault => fault,
            };
            let lasts_us = match fault {
                Fault::End(_)
                | Fault::FillDisk
                | Fault::Freeze
                | Fault::CutOff
                | Fault::Outage
                | Fault::LoseAcks
                | Fault::Forbid => self.0.u64(..30 * SECOND) >> self.0.u32(..10),
                _ => 0,
            };
            fault
                .at(at_us)
                .on(self.0.usize(..settings.members))
                .lasting(lasts_us)
        };
        (0..2 * kinds.len() + 2).map(incident).collect()
    }
}
