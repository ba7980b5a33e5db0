//! A group of consumers, each running the consumer's state machine.

mod handlers;
mod member;
mod parking;
mod spells;

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use tourbillon_kafka::Result;
use tourbillon_kafka::machines::consumer::{Now, RouteRules, Rules};

pub use handlers::Handling;

use super::Rig;
use super::topics::Topics;
use crate::checks::Number;
use crate::settings::Settings;
use crate::world::kafka::Role;
use crate::world::{Host, World};
use handlers::Handler;
use member::Member;
use spells::Spells;

pub struct ConsumerRig {
    rules: Rules,
    handler: Handler,
    topics: Topics,
    spells: Spells,
    /// How often each record of a route that parks has come as a first attempt.
    fetches: BTreeMap<Number, u32>,
}

impl ConsumerRig {
    pub fn new(world: &mut World, rules: Rules, handling: Handling) -> Self {
        let topics = Topics::new(world, &rules.routes);
        for topic in rules
            .routes
            .iter()
            .filter_map(|route| route.dead_letter_topic.as_ref())
        {
            world.kafka.create_topic(topic, Role::Output, 1);
        }
        Self {
            rules,
            handler: Handler::new(handling),
            topics,
            spells: Spells::default(),
            fetches: BTreeMap::new(),
        }
    }
}

fn now(world: &World, host: &Host) -> Now {
    Now {
        wall_us: world.clock_us(host),
        steady_us: world.now_us(),
    }
}

impl Rig for ConsumerRig {
    type Process = Member;

    fn describe(&self, settings: &Settings) -> String {
        [settings.group(), settings.consumer()].join("\n")
    }

    fn feed(&mut self, world: &mut World) {
        self.topics.feed(world);
        // Here, because a member that is frozen hears of it only much later.
        for member in std::mem::take(&mut world.kafka.group.evicted) {
            self.spells
                .break_off(world, &self.topics, |_, spell| spell.member == member);
        }
    }

    fn is_fed(&self) -> bool {
        self.topics.is_fed()
    }

    fn retry_waits_us(&self, settings: &Settings) -> u64 {
        let handling = self.handler.handling;
        let waits = |route: &RouteRules| handling.retry_waits_us(settings.records(), &route.retry);
        self.rules.routes.iter().map(waits).sum()
    }

    fn start(&mut self, world: &mut World, host: &Host) -> Result<Member> {
        Member::start(&self.rules, world, host)
    }

    fn step(
        &mut self,
        member: &mut Member,
        world: &mut World,
        host: &Host,
    ) -> Result<ControlFlow<()>> {
        member.step(self, world, host)
    }

    fn bury(&mut self, member: Member, world: &mut World, host: &Host) {
        self.spells
            .break_off(world, &self.topics, |(owner, _), _| owner == host.index);
        self.spells.forget(|(owner, _)| owner == host.index);
        world.audit.ledger.cut_short += member.in_calls().count() as u64;
        member.parking.excuse_unsynced(world);
    }
}
