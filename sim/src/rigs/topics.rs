//! Someone else's producer, which fills the topics that a consumer reads.

use std::collections::BTreeMap;

use tourbillon_kafka::Message;
use tourbillon_kafka::machines::consumer::RouteRules;

use super::pace::Pace;
use super::payload::payload;
use crate::checks::{Fact, Fate, Number, Place};
use crate::world::kafka::{Partition, Role};
use crate::world::{MS, World};

const PADDING_BYTES: usize = 88;

/// Each route's topic gets records at the full rate. A route, its topic and its kind in the ledger
/// have the same index.
pub struct Topics {
    routes: Vec<(Pace, RouteRules)>,
    /// By offset.
    numbers: BTreeMap<Partition, Vec<Number>>,
}

impl Topics {
    pub fn new(world: &mut World, routes: &[RouteRules]) -> Self {
        for route in routes {
            world
                .kafka
                .create_topic(&route.topic, Role::Input, world.settings.partitions);
            world.audit.ledger.kinds.push(route.topic.to_string());
        }
        let paced = |route: &RouteRules| (Pace::new(&world.settings), route.clone());
        Self {
            routes: routes.iter().map(paced).collect(),
            numbers: BTreeMap::new(),
        }
    }

    pub fn is_fed(&self) -> bool {
        self.routes.iter().all(|(pace, _)| pace.is_over())
    }

    pub fn feed(&mut self, world: &mut World) {
        if !world.reached(world.kafka.down_until_us) {
            return;
        }
        for (topic, (pace, route)) in self.routes.iter_mut().enumerate() {
            while pace.is_due(world) {
                let index = world.random.i32(0..world.settings.partitions);
                let partition = Partition { topic, index };
                let number = produce(world, partition, route);
                self.numbers.entry(partition).or_default().push(number);
            }
        }
    }

    pub fn between(&self, partition: Partition, from: i64, to: i64) -> &[Number] {
        let numbers = self.numbers.get(&partition);
        let between = numbers.and_then(|numbers| numbers.get(from as usize..to as usize));
        between.unwrap_or_default()
    }
}

fn produce(world: &mut World, partition: Partition, route: &RouteRules) -> Number {
    let stamp_us = world.true_clock_us() / MS * MS;
    let due_us = stamp_us + route.delay.as_micros() as u64;
    let number = world
        .audit
        .ledger
        .add(partition.topic, due_us, !route.delay.is_zero());
    let message = Message::new(payload(number, PADDING_BYTES));
    let written = world.kafka.append(partition, message, stamp_us, None);
    let offset = written.expect("only a transaction can be refused");
    world.audit.ledger.set_fate(number, Fate::Owed);
    world.observe(Fact::Logged {
        number,
        partition,
        offset,
    });
    // A record that is parked lets others pass.
    if !route.parks {
        let line = partition.topic << 16 | partition.index as usize;
        world.observe(Fact::Placed(
            number,
            Place {
                line,
                rank: (0, offset as u64),
            },
        ));
    }
    number
}
