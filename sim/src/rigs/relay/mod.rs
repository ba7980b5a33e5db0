//! Instances of the relay, each running the relay's state machine.

mod caches;
mod instance;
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
use crate::world::kafka::{Partition, Role};
use crate::world::{Host, World};
use instance::Instance;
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
    /// Records below this number were about at a mishap, and may come again.
    exposed_to: Number,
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
            config,
            transactional_ids: BTreeMap::new(),
            exposed_to: 0,
        }
    }

    /// With transactions, nothing excuses a repeat.
    fn note_mishap(&mut self, world: &World) {
        if self.config.guarantee == Guarantee::AtLeastOnce {
            self.exposed_to = world.audit.ledger.entries.len();
        }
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

    fn feed(&mut self, world: &mut World) {
        self.requests.feed(world);
        if !std::mem::take(&mut world.kafka.group.evicted).is_empty() {
            self.note_mishap(world);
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
        let is_stale = instance.is_stale(world);
        if is_stale {
            self.requests.note_stale_owner(world);
        }
        let flow = instance.step(world, host);
        if std::mem::take(&mut instance.has_had_mishap) || is_stale {
            self.note_mishap(world);
        }
        let exposed = instance.sent.drain(..).filter(|&n| n < self.exposed_to);
        world.audit.ledger.excuse(exposed);
        flow
    }

    fn bury(&mut self, _: Instance, world: &mut World, _: &Host) {
        self.note_mishap(world);
    }

    fn see_published(&mut self, world: &mut World, topic: usize, number: Number) {
        self.requests.check_route(world, topic, number);
    }
}
