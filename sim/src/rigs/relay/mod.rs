//! Instances of the relay, each running the relay's state machine.

mod caches;
mod instance;
mod mishaps;
mod progress;
mod questions;
mod requests;
mod writer;

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use tourbillon_kafka::machines::relay::Rules;
use tourbillon_kafka::relay::{Config, Guarantee};
use tourbillon_kafka::{Connection, Result};

use super::Rig;
use crate::checks::Number;
use crate::settings::Settings;
use crate::world::kafka::{Partition, Role};
use crate::world::{Host, World};
use instance::Instance;
use mishaps::Mishaps;
use progress::Progress;
use requests::Requests;

/// The topics, in the order in which they are created.
const TOPICS: [(&str, Role); 5] = [
    ("input", Role::Input),
    ("input-state", Role::State),
    ("any-delay", Role::Output),
    ("fixed-delay", Role::Output),
    ("input-errors", Role::Output),
];
const INPUT: usize = 0;
const STATE: usize = 1;
const ANY_DELAY: usize = 2;
const FIXED_DELAY: usize = 3;
const ERRORS: usize = 4;

pub struct RelayRig {
    config: Config,
    requests: Requests,
    /// By host. It is kept in the data directory.
    transactional_ids: BTreeMap<usize, u64>,
    /// With transactions there are none, since nothing excuses a repeat.
    mishaps: Option<Mishaps>,
    /// By partition.
    progress: Vec<Progress>,
}

impl RelayRig {
    /// The relay's defaults, for the topics of this rig.
    pub fn config(guarantee: Guarantee) -> Config {
        let defaults = Config::new(Connection::new("simulated"), TOPICS[INPUT].0);
        Config {
            guarantee,
            ..defaults
        }
    }

    pub fn new(world: &mut World, config: Config) -> Self {
        for (name, role) in TOPICS {
            world
                .kafka
                .create_topic(name, role, world.settings.partitions);
        }
        Self {
            requests: Requests::new(world, config.guarantee),
            mishaps: (config.guarantee == Guarantee::AtLeastOnce).then(Mishaps::default),
            progress: vec![Progress::default(); world.settings.partitions as usize],
            config,
            transactional_ids: BTreeMap::new(),
        }
    }
}

fn state(index: i32) -> Partition {
    Partition {
        topic: STATE,
        index,
    }
}

fn input(index: i32) -> Partition {
    Partition {
        topic: INPUT,
        index,
    }
}

impl Rig for RelayRig {
    type Process = Instance;

    fn describe(&self, settings: &Settings) -> String {
        format!(
            "a quarter wait for the delay, and most others from nothing to twice the delay\n\
             a tenth each are cancels and replacements, and one in twenty is faulty\n{}",
            settings.group()
        )
    }

    fn feed(&mut self, world: &mut World) {
        self.requests.feed(world);
        for (index, progress) in (0..).zip(&mut self.progress) {
            progress.follow(world, index);
        }
        if let Some(mishaps) = &mut self.mishaps {
            for member in std::mem::take(&mut world.kafka.group.evicted) {
                mishaps.evict(world, member);
            }
            mishaps.excuse_zombies(world);
            for partition in mishaps.haunted_partitions() {
                self.requests.waive_cancels(world, partition);
            }
        }
    }

    fn is_fed(&self) -> bool {
        self.requests.is_fed()
    }

    fn start(&mut self, world: &mut World, host: &Host) -> Result<Instance> {
        if host.disk.folders().is_empty() {
            self.transactional_ids
                .insert(host.index, world.random.u64(..));
        }
        let rules = Rules::new(&self.config, world.random.u64(..));
        Ok(Instance::new(
            rules,
            self.transactional_ids[&host.index],
            world,
            host,
        ))
    }

    fn step(
        &mut self,
        instance: &mut Instance,
        world: &mut World,
        host: &Host,
    ) -> Result<ControlFlow<()>> {
        self.requests.note_clock(world.clock_us(host));
        let flow = instance.step(world, host);
        let news = std::mem::take(&mut instance.news);
        let Some(mishaps) = &mut self.mishaps else {
            return flow;
        };
        for number in news.sent {
            mishaps.note_sent(world, host.index, number);
        }
        if news.has_left_rounds_behind {
            mishaps.outlive(world, host.index);
        } else if news.has_lost_track {
            mishaps.interrupt(world, host.index);
        }
        if news.has_regrouped {
            mishaps.note_claim(host.index, instance.member(), instance.partitions());
        }
        if matches!(flow, Ok(ControlFlow::Break(()))) {
            mishaps.forget(host.index);
        } else if instance.is_at_rest(world) {
            mishaps.lay_to_rest(host.index);
        }
        flow
    }

    fn bury(&mut self, _: Instance, world: &mut World, host: &Host) {
        if let Some(mishaps) = &mut self.mishaps {
            mishaps.interrupt(world, host.index);
            mishaps.forget(host.index);
        }
    }

    fn see_published(&mut self, world: &mut World, topic: usize, number: Number) {
        self.requests.check_route(world, topic, number);
    }
}
