//! The relay's users: they schedule, replace and cancel, and now and then get it wrong.

use std::collections::BTreeMap;

use tourbillon_kafka::relay::Guarantee;
use tourbillon_kafka::{Message, wire};

use super::{ANY_DELAY, ERRORS, FIXED_DELAY, TOPICS, input};
use crate::checks::{Fact, Fate, Number, Place};
use crate::rigs::pace::Pace;
use crate::rigs::payload::{number_in, payload};
use crate::world::{MS, World};

const MAX_MESSAGE_BYTES: usize = 4000;

/// The ledger's kinds.
const KINDS: [&str; 3] = ["any delay", "fixed delay", "to the error topic"];

pub struct Requests {
    pace: Pace,
    guarantee: Guarantee,
    /// Records with an id that nothing has superseded yet.
    named: Vec<Named>,
    /// Records whose cancel or replacement is at this offset, which readers cannot see yet.
    superseded: Vec<(Named, i64)>,
    /// Records whose cancel landed elsewhere, by their partition and id.
    awaiting_copy: BTreeMap<(i32, Number), Named>,
    /// By partition: how far the input has been searched for copies.
    searched_to: Vec<i64>,
    /// By partition.
    cancelled: Vec<Vec<Number>>,
    /// The latest time that any instance's clock has shown.
    latest_clock_us: u64,
}

#[derive(Clone, Copy)]
struct Named {
    number: Number,
    id: Number,
    partition: i32,
}

impl Requests {
    pub fn new(world: &mut World, guarantee: Guarantee) -> Self {
        world.audit.ledger.kinds.extend(KINDS.map(String::from));
        world.kafka.topics[ANY_DELAY].max_bytes = MAX_MESSAGE_BYTES;
        Self {
            pace: Pace::new(&world.settings),
            guarantee,
            named: Vec::new(),
            superseded: Vec::new(),
            awaiting_copy: BTreeMap::new(),
            searched_to: vec![0; world.settings.partitions as usize],
            cancelled: vec![Vec::new(); world.settings.partitions as usize],
            latest_clock_us: 0,
        }
    }

    /// A cancel counts once it has reached its record's partition.
    pub fn is_fed(&self) -> bool {
        self.pace.is_over() && self.awaiting_copy.is_empty()
    }

    pub fn note_clock(&mut self, clock_us: u64) {
        self.latest_clock_us = self.latest_clock_us.max(clock_us);
    }

    /// Without transactions, an old owner may deliver or bring back a cancelled record.
    pub fn waive_cancels(&mut self, world: &mut World, partition: i32) {
        for number in self.cancelled[partition as usize].drain(..) {
            world.audit.ledger.set_fate(number, Fate::Unsure);
        }
    }

    /// The error topic is for records that are at fault, or whose destination has been forbidden.
    pub fn check_route(&self, world: &mut World, topic: usize, number: Number) {
        let expected = ANY_DELAY + world.audit.ledger.entries[number].kind;
        let was_forbidden = world.kafka.topics[expected].forbidden_until_us > 0;
        if topic != expected && !(topic == ERRORS && was_forbidden) {
            world.observe(Fact::Misrouted(number, TOPICS[topic].0));
        }
    }

    pub fn feed(&mut self, world: &mut World) {
        while world.reached(world.kafka.down_until_us) && self.pace.is_due(world) {
            let partition = world.random.i32(0..world.settings.partitions);
            match world.random.u8(..20) {
                0 => send_faulty(world, partition),
                1..=2 => self.cancel(world, partition),
                3..=4 => self.replace(world),
                5..=9 => self.send_named(world, None, partition),
                10..=14 => self.send_fixed(world, partition),
                _ => {
                    let (_, message) = any_delay(world);
                    write(world, partition, message);
                }
            }
        }
        self.look_for_copies(world);
        let latest_us = self.latest_clock_us.max(world.true_clock_us());
        let is_stable =
            |(old, at): &mut (Named, _)| world.kafka.log(input(old.partition)).stable_end() > *at;
        for (old, _) in self.superseded.extract_if(.., is_stable) {
            if latest_us < world.audit.ledger.entries[old.number].due_us {
                world.audit.ledger.set_fate(old.number, Fate::Cancelled);
                self.cancelled[old.partition as usize].push(old.number);
            }
        }
    }

    fn look_for_copies(&mut self, world: &World) {
        for (partition, from) in (0..).zip(&mut self.searched_to) {
            let log = world.kafka.log(input(partition));
            let Some(records) = log.read_on(from) else {
                continue;
            };
            for record in records {
                let id = record.message.header(wire::CANCEL);
                let id = id.and_then(|id| str::from_utf8(id).ok()?.parse().ok());
                let old = id.and_then(|id| self.awaiting_copy.remove(&(partition, id)));
                self.superseded.extend(old.zip(Some(record.offset)));
            }
        }
    }

    /// Their deadlines rise with their offsets, so they have one right order.
    fn send_fixed(&self, world: &mut World, partition: i32) {
        let delay_ms = world.settings.delay_us / MS;
        let (number, message) =
            record(world, FIXED_DELAY, Some(stamp_us(world) + delay_ms * MS), 0);
        let message = message
            .with_header(wire::FOR, format!("{delay_ms}ms"))
            .with_header(wire::TOPIC, TOPICS[FIXED_DELAY].0);
        let rank = (0, write(world, partition, message) as u64);
        if self.guarantee == Guarantee::ExactlyOnce {
            world.observe(Fact::Placed(
                number,
                Place {
                    line: partition as usize,
                    rank,
                },
            ));
        }
    }

    fn send_named(&mut self, world: &mut World, id: Option<Number>, partition: i32) {
        let (number, message) = any_delay(world);
        let id = id.unwrap_or(number);
        write(
            world,
            partition,
            message
                .with_key(id.to_string())
                .with_header(wire::ID, id.to_string()),
        );
        self.named.push(Named {
            number,
            id,
            partition,
        });
    }

    fn replace(&mut self, world: &mut World) {
        if let Some(old) = self.pick(world) {
            self.superseded
                .push((old, world.kafka.log(input(old.partition)).end));
            self.send_named(world, Some(old.id), old.partition);
        }
    }

    /// One that lands on another partition takes a moment, and so may lose.
    fn cancel(&mut self, world: &mut World, any_partition: i32) {
        let Some(old) = self.pick(world) else { return };
        let partition = if world.random.bool() {
            old.partition
        } else {
            any_partition
        };
        let offset = write(
            world,
            partition,
            Message::new("").with_header(wire::CANCEL, old.id.to_string()),
        );
        if partition == old.partition {
            self.superseded.push((old, offset));
        } else {
            self.awaiting_copy.insert((old.partition, old.id), old);
        }
    }

    /// One of the latest records with an id, which is in doubt from here on.
    fn pick(&mut self, world: &mut World) -> Option<Named> {
        let index = world
            .random
            .choice(self.named.len().saturating_sub(8)..self.named.len())?;
        let old = self.named.remove(index);
        world.audit.ledger.set_fate(old.number, Fate::Unsure);
        Some(old)
    }
}

fn stamp_us(world: &World) -> u64 {
    world.true_clock_us() / MS * MS
}

fn record(
    world: &mut World,
    topic: usize,
    deadline_us: Option<u64>,
    padding_bytes: usize,
) -> (Number, Message) {
    let due_us = deadline_us.unwrap_or(world.true_clock_us());
    let number = world
        .audit
        .ledger
        .add(topic - ANY_DELAY, due_us, deadline_us.is_some());
    world.audit.ledger.set_fate(number, Fate::Owed);
    (number, Message::new(payload(number, padding_bytes)))
}

fn any_delay(world: &mut World) -> (Number, Message) {
    let deadline_us = stamp_us(world) + world.random.u64(..=2 * world.settings.delay_us);
    let padding_bytes = world.random.usize(..200);
    let (number, message) = record(world, ANY_DELAY, Some(deadline_us), padding_bytes);
    let message = message
        .with_header(wire::UNTIL, deadline_us.to_string())
        .with_header(wire::TOPIC, TOPICS[ANY_DELAY].0);
    (number, message)
}

fn send_faulty(world: &mut World, partition: i32) {
    let faults = [
        ("soon", TOPICS[ANY_DELAY].0, 0),
        ("10ms", "missing", 0),
        ("10ms", TOPICS[ANY_DELAY].0, MAX_MESSAGE_BYTES),
    ];
    let (delay, topic, padding_bytes) = faults[world.random.usize(..faults.len())];
    let (_, message) = record(world, ERRORS, None, padding_bytes);
    write(
        world,
        partition,
        message
            .with_header(wire::FOR, delay)
            .with_header(wire::TOPIC, topic),
    );
}

fn write(world: &mut World, index: i32, message: Message) -> i64 {
    let (partition, number) = (input(index), number_in(message.encoded()));
    let written = world
        .kafka
        .append(partition, message, world.true_clock_us(), None);
    let offset = written.expect("only a transaction can be refused");
    if let Some(number) = number {
        world.observe(Fact::Logged {
            number,
            partition,
            offset,
        });
    }
    offset
}
