//! Someone else's producer, which fills the topics that a consumer reads.

use foldhash::HashMap;
use tourbillon_kafka::Message;
use tourbillon_kafka::machines::consumer::RouteRules;

use super::pace::Pace;
use super::payload::{payload, renumber};
use crate::checks::{Fact, Fate, Number, Place};
use crate::world::kafka::{Partition, Role};
use crate::world::{MS, World, micros};

const PADDING_BYTES: usize = 88;

/// Each route's topic gets records at the full rate. A route, its topic and its kind in the ledger
/// have the same index.
pub struct Topics {
    routes: Vec<(Pace, RouteRules)>,
    /// By offset.
    numbers: HashMap<Partition, Vec<Number>>,
    /// An encoded message. Records differ only in their number.
    template: Vec<u8>,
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
            numbers: HashMap::default(),
            template: Message::new(payload(0, PADDING_BYTES)).encoded().to_vec(),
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
                let number = produce(world, partition, route, &mut self.template);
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

fn produce(
    world: &mut World,
    partition: Partition,
    route: &RouteRules,
    template: &mut [u8],
) -> Number {
    let stamp_us = world.true_clock_us() / MS * MS;
    let due_us = stamp_us + micros(route.delay);
    let number = world
        .audit
        .ledger
        .add(partition.topic, due_us, !route.delay.is_zero());
    renumber(template, number);
    let message = Message::decode(&*template).expect("it is still a message");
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
