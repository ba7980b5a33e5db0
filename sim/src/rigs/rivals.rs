//! Three usual ways to delay a topic without Tourbillon. Unlike the other rigs, these are models.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;

use tourbillon_kafka::Result;
use tourbillon_kafka::machines::consumer::RouteRules;

use super::Rig;
use super::payload::number_of;
use super::topics::Topics;
use crate::checks::{Fact, Number};
use crate::report::Span;
use crate::settings::Settings;
use crate::world::client::Fetcher;
use crate::world::kafka::Partition;
use crate::world::{Host, MS, World, next_beat};

/// librdkafka's default `fetch.wait.max.ms`.
const FETCH_WAIT_US: u64 = 500 * MS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Approach {
    /// Sleep in the poll loop until the record is due.
    Sleep,
    /// Pause the partition, seek back, and resume it when a poll has returned after the deadline.
    Pause,
    /// The same with Tourbillon's fetch wait, and a seek that wakes the fetcher after each resume.
    TunedPause,
    /// Put the record in a table, and query that every max-wait.
    Table,
}

pub struct RivalRig {
    approach: Approach,
    topics: Topics,
}

pub struct PollLoop {
    fetcher: Fetcher,
    polled: VecDeque<(Partition, i64, Number)>,
    polling_since_us: u64,
    asleep_until_us: u64,
    /// With the deadline and offset of each one's first record.
    paused: BTreeMap<Partition, (u64, i64)>,
    wakes_fetcher: bool,
    table: VecDeque<Number>,
}

impl RivalRig {
    pub fn new(world: &mut World, approach: Approach, routes: &[RouteRules]) -> Self {
        let topics = Topics::new(world, routes);
        Self { approach, topics }
    }
}

impl PollLoop {
    fn poll(&mut self, approach: Approach, world: &mut World, host: &Host) {
        while let Some(part) = self.fetcher.pop() {
            let records = part.records.into_iter();
            self.polled.extend(
                records.map(|r| (part.partition, r.offset, number_of(r.message.encoded()))),
            );
        }
        while world.reached(self.asleep_until_us)
            && let Some((partition, offset, number)) = self.polled.pop_front()
        {
            let wait_us = wait_us(number, world, host);
            match approach {
                _ if wait_us == 0 && self.table_is_empty_for(partition) => {
                    deliver(number, world, host);
                }
                Approach::Sleep => {
                    self.asleep_until_us =
                        world.now_us() + wait_us + world.about(world.settings.wake_up_us);
                    self.polled.push_front((partition, offset, number));
                }
                Approach::Pause | Approach::TunedPause => {
                    self.fetcher.pause(partition);
                    self.fetcher.seek(partition, offset);
                    self.polled.retain(|polled| polled.0 != partition);
                    self.paused
                        .insert(partition, (world.clock_us(host) + wait_us, offset));
                }
                Approach::Table => self.table.push_back(number),
            }
            self.poll_returned(world, host);
        }
    }

    /// Only the first topic is delayed, and its records queue behind those in the table.
    fn table_is_empty_for(&self, partition: Partition) -> bool {
        partition.topic > 0 || self.table.is_empty()
    }

    fn poll_returned(&mut self, world: &mut World, host: &Host) {
        self.polling_since_us = world.now_us();
        let clock_us = world.clock_us(host);
        for (partition, (_, offset)) in self.paused.extract_if(.., |_, first| first.0 <= clock_us) {
            self.fetcher.resume(partition);
            if self.wakes_fetcher {
                self.fetcher.seek(partition, offset);
            }
        }
    }
}

fn wait_us(number: Number, world: &World, host: &Host) -> u64 {
    let entry = &world.audit.ledger.entries[number];
    let due_us = if entry.has_deadline { entry.due_us } else { 0 };
    due_us.saturating_sub(world.clock_us(host))
}

fn deliver(number: Number, world: &mut World, host: &Host) {
    let clock_us = world.clock_us(host);
    world.hand_over(number, clock_us);
    world.audit.ledger.measure_lag(number, clock_us);
    world.observe(Fact::Delivered(number));
}

impl Rig for RivalRig {
    type Process = PollLoop;

    fn describe(&self, settings: &Settings) -> String {
        format!(
            "partitions {}, max-wait {}",
            settings.partitions,
            Span(settings.max_wait_us)
        )
    }

    fn feed(&mut self, world: &mut World) {
        self.topics.feed(world);
    }

    fn is_fed(&self) -> bool {
        self.topics.is_fed()
    }

    fn start(&mut self, world: &mut World, _: &Host) -> Result<PollLoop> {
        let is_tuned = self.approach == Approach::TunedPause;
        let mut fetcher = Fetcher::new(if is_tuned {
            world.settings.fetch_wait_us()
        } else {
            FETCH_WAIT_US
        });
        for &partition in &world.kafka.group.partitions {
            fetcher.seek(partition, 0);
        }
        Ok(PollLoop {
            fetcher,
            polled: VecDeque::new(),
            polling_since_us: 0,
            asleep_until_us: 0,
            paused: BTreeMap::new(),
            wakes_fetcher: is_tuned,
            table: VecDeque::new(),
        })
    }

    fn step(
        &mut self,
        rival: &mut PollLoop,
        world: &mut World,
        host: &Host,
    ) -> Result<ControlFlow<()>> {
        rival.poll(self.approach, world, host);
        // A poll or a query that comes before anything is due changes nothing, and is skipped.
        let first_pause = rival
            .paused
            .values()
            .min()
            .map(|(due_us, _)| due_us.saturating_sub(world.clock_us(host)));
        let first_row = rival
            .table
            .front()
            .map(|&number| wait_us(number, world, host));
        let (now_us, max_wait_us) = (world.now_us(), world.settings.max_wait_us);
        if let Some(wait_us) = first_pause
            && world.reached(next_beat(
                rival.polling_since_us,
                max_wait_us,
                now_us + wait_us,
            ))
        {
            rival.poll_returned(world, host);
            world.time.wake_at(now_us);
        }
        if first_row
            .is_some_and(|wait_us| world.reached(next_beat(0, max_wait_us, now_us + wait_us)))
        {
            while let Some(number) = rival.table.pop_front_if(|n| wait_us(*n, world, host) == 0) {
                deliver(number, world, host);
            }
            world.time.wake_at(now_us);
        }
        rival.fetcher.step(world, true);
        Ok(ControlFlow::Continue(()))
    }
}
