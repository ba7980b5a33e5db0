//! The main thread: passes events to the machine, and does what it asks.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{io, thread};

use rdkafka::Message as _;
use tourbillon::{Alarm, Clock};
use tracing::warn;

use super::admin::Admin;
use super::crew::{Crew, Kit};
use super::data_dir::CacheOrder;
use super::events::{Event, Postbox};
use super::member::{Change, Member};
use super::reader::{Fetched, Reader};
use super::surveyor::Question;
use super::writer::{Outlet, Writer};
use super::{Handle, Relay};
use crate::client::raw_headers;
use crate::relay::machine::{Action, Ending, Input, Machine, Outcome, Round, Rules, Source};
use crate::relay::timeouts::{SETTLE_BEFORE_REVOKE, SETTLE_BEFORE_STOP};
use crate::relay::{Guarantee, OnDelivery};
use crate::{Error, Message, Result, message};

/// How many records are read before due ones get their turn.
const READ_RUN: usize = 1024;

/// How stale the published figures may be while they change.
const PUBLISH: Duration = Duration::from_millis(20);

/// The longest sleep, and how often offsets that hold no record are noticed.
const TICK: Duration = Duration::from_secs(1);

/// From the start of a stop: until when rounds are awaited, the group is left, and all is closed.
const STOP: [Duration; 3] = [
    SETTLE_BEFORE_STOP,
    Duration::from_millis(3500),
    Duration::from_millis(4200),
];

pub(super) struct EventLoop {
    machine: Machine,
    clock: Clock,
    handle: Handle,
    events: Receiver<Event>,
    member: Member,
    input: Reader,
    state: Reader,
    writer: Writer,
    crew: Crew,
    on_delivery: Option<OnDelivery>,
    max_wait: Duration,
    rounds_out: usize,
    fault: Option<String>,
    outage: Option<String>,
    published_at: Instant,
    positioned_at: Instant,
    scratch: Vec<u8>,
}

impl EventLoop {
    pub fn new(relay: Relay) -> Result<Self> {
        let Relay {
            config,
            clients,
            data_dir,
            handle,
        } = relay;
        let alarm = &handle.0.alarm;
        let (postbox, events) = Postbox::new(alarm.clone());
        let member = Member::new(
            &clients.member,
            &config.topic,
            &config.group_id,
            alarm.clone(),
        )?;
        let (outlet, writer) = match config.guarantee {
            Guarantee::AtLeastOnce => {
                let outlet = Arc::new(Outlet::new(clients.writer.clone(), alarm.clone())?);
                (outlet.clone(), Writer::plain(outlet))
            }
            Guarantee::ExactlyOnce => {
                let id = format!("{}-{}", config.group_id, data_dir.instance_name()?);
                let settings = clients.writer.clone().set("transactional.id", &id);
                let outlet = Arc::new(Outlet::new(settings, Alarm::new())?);
                let topic = config.topic.clone();
                (
                    outlet.clone(),
                    Writer::transactional(outlet, topic, id, &postbox)?,
                )
            }
        };
        let input = Reader::new(&clients.input, &config.topic, alarm.clone())?;
        let state = Reader::new(&clients.state, &config.state_topic, alarm.clone())?;
        let mut rules = Rules::new(&config, fastrand::u64(..));
        clients.describe_writer(&mut rules);
        let clock = Clock::system();
        Ok(Self {
            machine: Machine::new(rules, clock.now_us()),
            clock,
            events,
            writer,
            on_delivery: config.on_delivery.clone(),
            max_wait: config.max_wait.clamp(Duration::from_millis(1), TICK),
            rounds_out: 0,
            fault: None,
            outage: None,
            published_at: Instant::now(),
            positioned_at: Instant::now(),
            scratch: Vec::new(),
            crew: {
                let kit = Kit {
                    admin: Admin::new(&clients.inspector)?,
                    member: member.client.clone(),
                    input: input.client.clone(),
                    state: state.client.clone(),
                    config,
                    clients,
                    outlet,
                };
                Crew::start(kit, data_dir, &postbox)?
            },
            member,
            input,
            state,
            handle,
        })
    }

    pub fn run(mut self) -> Result<()> {
        let mut result = Ok(());
        while result.is_ok() && !self.handle.0.is_stopping.load(Ordering::Relaxed) {
            result = self.turn();
        }
        self.handle.0.status.lock().ready = false;
        let [settled_by, left_by, closed_by] = STOP.map(|after| Instant::now() + after);
        result = result.and_then(|()| self.settle(settled_by));
        self.member.leave(left_by);
        self.close(closed_by);
        result
    }

    fn turn(&mut self) -> Result<()> {
        let has_lost_a_thread = self.crew.is_short()
            || matches!(&self.writer, Writer::Transactional(worker) if worker.has_ended());
        // A thread that fails says why before it ends.
        self.take_events()?;
        if has_lost_a_thread {
            return Err(Error::Thread(io::Error::other("a thread has panicked")));
        }
        self.follow_group()?;
        self.read_state()?;
        self.read_input()?;
        while let Some(round) = self.machine.poll_round(self.clock.now_us())? {
            self.write(round);
        }
        while let Some(action) = self.machine.poll_action() {
            self.perform(action)?;
        }
        let is_published = self.publish();
        let has_input = self.machine.wants_input() && !self.input.is_drained();
        if !has_input && self.state.is_drained() {
            self.sleep(if is_published { TICK } else { PUBLISH });
        }
        Ok(())
    }

    fn sleep(&self, longest: Duration) {
        let wake_us = self.machine.next_wake().unwrap_or(u64::MAX);
        let wait = Duration::from_micros(wake_us.saturating_sub(self.clock.now_us()));
        self.handle
            .0
            .alarm
            .wait(wait.min(longest).min(self.max_wait));
    }

    fn take_events(&mut self) -> Result<()> {
        for (round, outcome) in self.writer.landed()? {
            if outcome.faults.is_empty() && !round.offsets.is_empty() {
                self.member.commit(&round.offsets);
            }
            self.end_round(round, &outcome)?;
        }
        while let Ok(event) = self.events.try_recv() {
            let (machine, now_us) = (&mut self.machine, self.clock.now_us());
            match event {
                Event::Prepared => self.member.join()?,
                Event::Recreated | Event::ProducerReplaced => {
                    self.start_afresh(self.machine.assigned());
                }
                Event::Fault(fault) => self.fault = fault,
                Event::Outage(outage) => self.outage = outage,
                Event::Cache(tenure, queue) => machine.handle_cache(now_us, tenure, queue)?,
                Event::Damaged(partition) => machine.handle_damage(partition),
                Event::Survey(tenure, survey) => machine.handle_survey(now_us, tenure, survey)?,
                Event::InputEnd(tenure, end) => machine.handle_input_end(tenure, end),
                Event::Topic(topic, verdict) => machine.handle_topic(now_us, &topic, verdict),
                Event::Outcome(round, outcome) => self.end_round(round, &outcome)?,
                Event::Fatal(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn follow_group(&mut self) -> Result<()> {
        for change in self.member.serve()? {
            match change {
                Change::Assigned(partitions) => self.start_afresh(partitions),
                Change::Readmitted => self.start_afresh(self.machine.assigned()),
                Change::Revoked(partitions) => {
                    if matches!(self.writer, Writer::Plain(_)) {
                        self.settle(Instant::now() + SETTLE_BEFORE_REVOKE)?;
                    }
                    for partition in partitions {
                        self.machine.handle_revoked(partition);
                    }
                }
            }
        }
        Ok(())
    }

    fn read_state(&mut self) -> Result<()> {
        for _ in 0..READ_RUN {
            match self.state.next()? {
                Fetched::Record(record) => {
                    let (partition, offset) = (record.partition(), record.offset());
                    self.machine
                        .handle_state(partition, offset, record.key(), record.payload())?;
                }
                Fetched::OutOfRange => {
                    let partitions = self.state.assigned();
                    partitions
                        .into_iter()
                        .for_each(|p| self.machine.handle_assigned(p));
                }
                Fetched::Nothing => break,
            }
        }
        if self.machine.awaits_position(Source::State) {
            if self.state.has_stalled() {
                warn!(
                    partitions = ?self.state.assigned(),
                    "the restore makes no progress; if Kafka is up, a transaction on the state \
                     topic may be hanging: see `kafka-transactions.sh find-hanging`"
                );
            }
            for (partition, next) in self.state.positions()? {
                self.machine
                    .handle_position(Source::State, partition, next)?;
            }
        }
        Ok(())
    }

    fn read_input(&mut self) -> Result<()> {
        let now_us = self.clock.now_us();
        for _ in 0..READ_RUN {
            if !self.machine.wants_input() {
                break;
            }
            match self.input.next()? {
                Fetched::Record(record) => {
                    self.scratch.clear();
                    let (key, value) = (record.key(), record.payload());
                    message::encode(&mut self.scratch, key, value, raw_headers(&record));
                    let input = Input {
                        partition: record.partition(),
                        offset: record.offset(),
                        timestamp_ms: record.timestamp().to_millis(),
                        message: Message::trusted(&self.scratch),
                    };
                    self.machine.handle_input(now_us, &input);
                }
                Fetched::OutOfRange => {
                    let partitions = self.input.assigned();
                    partitions
                        .into_iter()
                        .for_each(|p| self.machine.handle_assigned(p));
                }
                Fetched::Nothing => break,
            }
        }
        if self.machine.awaits_position(Source::Input) || self.positioned_at.elapsed() >= TICK {
            self.positioned_at = Instant::now();
            for (partition, next) in self.input.positions()? {
                self.machine
                    .handle_position(Source::Input, partition, next)?;
            }
        }
        Ok(())
    }

    fn start_afresh(&mut self, partitions: Vec<i32>) {
        for partition in partitions {
            self.machine.handle_assigned(partition);
        }
    }

    fn write(&mut self, round: Round) {
        self.rounds_out += 1;
        self.writer.write(round, self.member.fence());
    }

    fn end_round(&mut self, round: Round, outcome: &Outcome) -> Result<()> {
        self.rounds_out -= 1;
        let now_us = self.clock.now_us();
        if let Some(tell) = self
            .on_delivery
            .as_ref()
            .filter(|_| outcome.ending == Ending::Committed)
        {
            round.for_each_delivery(now_us, |ticket, delivered| {
                if outcome.faults.iter().all(|fault| fault.ticket != ticket) {
                    tell(delivered);
                }
            });
        }
        self.machine.handle_outcome(now_us, round, outcome)
    }

    fn perform(&mut self, action: Action) -> Result<()> {
        let crew = &self.crew;
        match action {
            Action::OpenCache { tenure, wipe } => {
                crew.caches.order(CacheOrder::Open { tenure, wipe });
            }
            Action::CloseCache(partition) => {
                crew.caches.order(CacheOrder::Close(partition));
                crew.surveys.order(Question::Withdraw(partition));
            }
            Action::Survey(tenure) => crew.surveys.order(Question::Survey(tenure)),
            Action::FindInputEnd(tenure) => crew.input_ends.order(tenure),
            Action::CheckTopic(topic) => crew.checks.order(topic),
            Action::Read {
                source,
                partition,
                offset,
            } => self.reader(source).start(partition, offset)?,
            Action::StopReading(source, partition) => self.reader(source).stop(partition)?,
        }
        Ok(())
    }

    fn reader(&mut self, source: Source) -> &mut Reader {
        match source {
            Source::Input => &mut self.input,
            Source::State => &mut self.state,
        }
    }

    /// Returns whether the published figures are now the latest.
    fn publish(&mut self) -> bool {
        let is_due = self.published_at.elapsed() >= PUBLISH;
        if is_due {
            self.published_at = Instant::now();
            let mut status = self.machine.status(self.clock.now_us());
            status.ready &= self.member.has_joined() && self.fault.is_none();
            (status.fault, status.outage) = (self.fault.clone(), self.outage.clone());
            let lag = |(partition, accepted_to)| self.input.offsets_from(partition, accepted_to);
            status.input_lag = self.machine.accepted().map(lag).sum();
            *self.handle.0.status.lock() = status;
        }
        is_due
    }

    /// Waits for the rounds in flight, and writes what would otherwise be done twice.
    fn settle(&mut self, deadline: Instant) -> Result<()> {
        loop {
            self.take_events()?;
            while let Some(round) = self.machine.poll_closing_round(self.clock.now_us())? {
                self.write(round);
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if self.rounds_out == 0 || left.is_zero() {
                return Ok(());
            }
            self.handle.0.alarm.wait(left);
        }
    }

    /// Closing a client can wait for a broker that is gone, so it is left to a thread.
    fn close(self, deadline: Instant) {
        let (done, closed) = mpsc::channel::<()>();
        let close = move || {
            drop((self.machine, self.input, self.state, self.member));
            if let Writer::Transactional(worker) = self.writer {
                let _ = worker.dismiss().join();
            }
            self.crew.dismiss();
            drop(done);
        };
        let _ = thread::Builder::new().name("closing".into()).spawn(close);
        let left = deadline.saturating_duration_since(Instant::now());
        if closed.recv_timeout(left) == Err(mpsc::RecvTimeoutError::Timeout) {
            warn!("stopping without waiting any longer for Kafka or the disk");
        }
    }
}
