//! An application that sends through the producer's outbox, now and at set times.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use tourbillon::{Batch, Limits};
use tourbillon_kafka::machines::{
    Channel, DEFAULT_CLOSE_TIMEOUT, Envelope, Outbox, OutboxLimits, When,
};
use tourbillon_kafka::{Message, Result};

use super::Rig;
use super::doubts::{Change, Doubts};
use super::pace::Pace;
use super::payload::{number_of, payload};
use super::store::Store;
use crate::checks::{Fact, Fate, Number, Place};
use crate::settings::Settings;
use crate::world::client::Sender;
use crate::world::kafka::{Partition, Role};
use crate::world::{Host, Sleep, World, micros};

/// The topic of the records that go at once, and that of the timed ones.
const TOPICS: [&str; 2] = ["sent-now", "sent-later"];
const MAX_MESSAGE_BYTES: usize = 4000;

pub struct ProducerRig {
    pace: Pace,
    limits: Limits,
    outbox_limits: OutboxLimits,
    /// Whether some records are cancelled, and some are too large for their topic.
    is_awkward: bool,
    doubts: Doubts,
    latest_clock_us: u64,
}

pub struct Application {
    store: Store,
    outbox: Outbox,
    stream: Sender,
    alone: Sender,
    driver: Sleep,
    /// By topic.
    in_flight: [InFlight; TOPICS.len()],
    /// Confirmed by the broker, and not yet removed from the log.
    unsettled: Vec<Number>,
    fatal_errors: u32,
}

/// One topic's records that the broker has yet to answer.
#[derive(Default)]
struct InFlight {
    /// By ticket: the record and its size.
    records: BTreeMap<usize, (Number, usize)>,
    bytes: usize,
}

impl InFlight {
    fn insert(&mut self, ticket: usize, number: Number, bytes: usize) {
        self.remove(ticket);
        self.records.insert(ticket, (number, bytes));
        self.bytes += bytes;
    }

    fn remove(&mut self, ticket: usize) -> Option<Number> {
        let (number, bytes) = self.records.remove(&ticket)?;
        self.bytes -= bytes;
        Some(number)
    }

    /// One record may be larger than the limit.
    fn limited_bytes(&self) -> usize {
        let first = self.records.values().next();
        self.bytes - first.map_or(0, |&(_, bytes)| bytes)
    }
}

impl ProducerRig {
    pub fn new(
        world: &mut World,
        limits: Limits,
        outbox_limits: OutboxLimits,
        is_awkward: bool,
    ) -> Self {
        for name in TOPICS {
            let topic = world
                .kafka
                .create_topic(name, Role::Output, world.settings.partitions);
            world.audit.ledger.kinds.push(name.into());
            if is_awkward {
                world.kafka.topics[topic].max_bytes = MAX_MESSAGE_BYTES;
            }
        }
        Self {
            pace: Pace::new(&world.settings),
            limits,
            outbox_limits,
            is_awkward,
            doubts: Doubts::default(),
            latest_clock_us: 0,
        }
    }

    fn send(&mut self, app: &mut Application, world: &mut World, host: &Host) -> Result<()> {
        let (clock_us, is_timed) = (world.clock_us(host), world.random.bool());
        let deadline_us = clock_us + world.random.u64(..=2 * world.settings.delay_us);
        let (topic, due_us, when) = match is_timed {
            true => (1, deadline_us, When::At { deadline_us }),
            false => (0, world.true_clock_us(), When::Now { now_us: clock_us }),
        };
        let number = world.audit.ledger.add(topic, due_us, is_timed);
        let is_too_large = self.is_awkward && world.one_in(40);
        let padding_bytes = if is_too_large {
            MAX_MESSAGE_BYTES
        } else {
            world.random.usize(..200)
        };
        let message = Message::new(payload(number, padding_bytes));
        let partition = world.random.i32(0..world.settings.partitions);
        let envelope = Envelope {
            topic: TOPICS[topic],
            partition: Some(partition),
            message: Message::decode(message.encoded())?,
        };
        let mut batch = Batch::new();
        envelope.stage(when, &mut batch, &mut Vec::new());
        let queue = &app.store.queue;
        match queue.commit(&mut batch).and_then(|_| queue.sync()) {
            Err(error) if error.is_full() => world.audit.ledger.set_fate(number, Fate::Cancelled),
            Err(error) => {
                let change =
                    Change::new(number, None, Some(if is_timed { deadline_us } else { 0 }));
                self.doubts.failed.extend((!is_too_large).then_some(change));
                return Err(error.into());
            }
            // It stays in the log, set aside.
            Ok(()) if is_too_large => {}
            Ok(()) => {
                world.audit.ledger.set_fate(number, Fate::Owed);
                let line = 2 * partition as usize + topic;
                let rank = (if is_timed { deadline_us } else { 0 }, number as u64);
                // After a step back, a later deadline may have been let go already.
                if !is_timed || deadline_us > self.latest_clock_us {
                    world.observe(Fact::Placed(number, Place { line, rank }));
                }
            }
        }
        Ok(())
    }

    fn cancel_one(&mut self, app: &mut Application, world: &mut World) -> Result<()> {
        let queue = &app.store.queue;
        let Some(record) = queue.records().nth(world.random.usize(..8)).transpose()? else {
            return Ok(());
        };
        let (number, id) = (number_of(record.payload()), record.id());
        let was_owed = world.audit.ledger.entries[number].fate() == Fate::Owed;
        let cancelled = app.outbox.cancel(queue, id);
        match cancelled.and_then(|is_gone| Ok(queue.sync().map(|()| is_gone)?)) {
            Ok(true) => world.audit.ledger.set_fate(number, Fate::Cancelled),
            Ok(false) => {}
            Err(error) => {
                let change = Change::new(number, Some(record.deadline_us()), None);
                self.doubts.failed.extend(was_owed.then_some(change));
                return Err(error);
            }
        }
        Ok(())
    }

    fn drive(&mut self, app: &mut Application, world: &mut World, host: &Host) -> Result<()> {
        let (clock_us, queue) = (world.clock_us(host), &app.store.queue);
        self.latest_clock_us = self.latest_clock_us.max(clock_us);
        if host.stopping_since_us.is_some() {
            app.outbox.settle(queue, clock_us)?;
        } else {
            app.outbox.poll(queue, clock_us, |ticket, envelope| {
                let (number, bytes) = (
                    number_of(envelope.message.encoded()),
                    envelope.message.encoded().len(),
                );
                let topic = usize::from(envelope.topic == TOPICS[1]);
                let index = envelope.partition.unwrap_or(0);
                world.hand_over(number, clock_us);
                app.in_flight[topic].insert(ticket, number, bytes);
                let sender = match Channel::of(ticket) {
                    Channel::Stream => &mut app.stream,
                    Channel::Alone => &mut app.alone,
                };
                sender.send(
                    ticket,
                    Partition { topic, index },
                    envelope.message.detach(),
                    clock_us,
                );
                Ok(())
            })?;
        }
        self.doubts.unsynced_acks.append(&mut app.unsettled);
        while app.outbox.poll_refusal(queue)?.is_some() {}
        for flight in &app.in_flight {
            world.observe(Fact::Buffered {
                what: "the bytes in flight",
                size: flight.limited_bytes(),
                bound: self.outbox_limits.max_in_flight_bytes,
            });
        }
        let wake_us = app
            .outbox
            .next_wake(queue)
            .filter(|_| host.stopping_since_us.is_none());
        app.driver.start_until(world, host, wake_us);
        app.store.touch(world);
        Ok(())
    }
}

impl Application {
    fn collect_reports(&mut self, world: &mut World, host: &Host, is_online: bool) {
        while let Some(report) = self
            .alone
            .poll(world, is_online)
            .or_else(|| self.stream.poll(world, is_online))
        {
            let sent = (self.in_flight.iter_mut()).find_map(|flight| flight.remove(report.ticket));
            self.unsettled
                .extend(sent.filter(|_| report.outcome.is_ok()));
            self.outbox
                .handle_report(report.ticket, report.outcome.map(drop));
            self.driver.ring(world);
        }
        if std::mem::replace(&mut self.fatal_errors, host.fatal_errors) != host.fatal_errors {
            self.give_up_on_answers(world);
            self.outbox.handle_client_lost();
            self.driver.ring(world);
        }
    }

    fn give_up_on_answers(&mut self, world: &mut World) {
        (self.stream, self.alone) = (Sender::gapless(), Sender::default());
        for flight in std::mem::take(&mut self.in_flight) {
            let unanswered = flight.records.into_values().map(|(number, _)| number);
            world.audit.ledger.excuse(unanswered);
        }
    }
}

impl Rig for ProducerRig {
    type Process = Application;

    fn describe(&self, settings: &Settings) -> String {
        format!(
            "partitions {}; half are sent now, and half wait from nothing to twice the delay",
            settings.partitions
        )
    }

    fn is_fed(&self) -> bool {
        self.pace.is_over()
    }

    fn start(&mut self, world: &mut World, host: &Host) -> Result<Application> {
        let store = Store::open(host, "outbox", self.limits)?;
        self.doubts.settle(&store.queue, world, host)?;
        self.latest_clock_us = self.latest_clock_us.max(world.clock_us(host));
        Ok(Application {
            outbox: Outbox::open(&store.queue, self.outbox_limits, world.clock_us(host))?,
            store,
            stream: Sender::gapless(),
            alone: Sender::default(),
            driver: Sleep::default(),
            in_flight: Default::default(),
            unsettled: Vec::new(),
            fatal_errors: host.fatal_errors,
        })
    }

    fn step(
        &mut self,
        app: &mut Application,
        world: &mut World,
        host: &Host,
    ) -> Result<ControlFlow<()>> {
        let is_online = world.is_online(host);
        while host.stopping_since_us.is_none() && self.pace.is_due(world) {
            self.send(app, world, host)?;
            if self.is_awkward && world.one_in(10) {
                self.cancel_one(app, world)?;
            }
            app.driver.ring(world);
        }
        app.collect_reports(world, host, is_online);
        let is_answered = app.in_flight.iter().all(|flight| flight.records.is_empty());
        let is_closed = (host.stopping_since_us).is_some_and(|since_us| {
            is_answered || world.reached(since_us + micros(DEFAULT_CLOSE_TIMEOUT))
        });
        if is_closed || app.driver.is_over(world, host) {
            self.drive(app, world, host)?;
        }
        app.stream.step(world, is_online);
        app.alone.step(world, is_online);
        if is_closed {
            app.give_up_on_answers(world);
            app.store.queue.close()?;
        }
        if is_closed || app.store.tend(world)? {
            self.doubts.synced();
        }
        Ok(if is_closed {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    }

    fn bury(&mut self, mut app: Application, world: &mut World, _: &Host) {
        app.give_up_on_answers(world);
        world.audit.ledger.excuse(app.unsettled);
    }
}
