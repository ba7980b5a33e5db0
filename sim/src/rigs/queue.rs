//! An application that schedules, replaces, moves, cancels and receives on a bare queue.

use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;

use tourbillon::{Batch, Id, Lease, Limits};
use tourbillon_kafka::Result;

use super::Rig;
use super::doubts::{Change, Doubts};
use super::pace::Pace;
use super::payload::{number_of, payload};
use super::store::Store;
use crate::checks::{Fact, Fate, Number, Place};
use crate::report::Span;
use crate::settings::Settings;
use crate::world::{Host, MS, Sleep, World};

const KEYS: u8 = 8;

pub struct QueueRig {
    pace: Pace,
    limits: Limits,
    most_padding_bytes: usize,
    doubts: Doubts,
    arrivals: u64,
}

pub struct Application {
    store: Store,
    receiver: Sleep,
    waiting: BTreeMap<Number, Id>,
    holders: BTreeMap<u8, Number>,
    /// With when each is acknowledged.
    in_hand: VecDeque<(u64, Number, Lease)>,
}

/// What a batch does besides scheduling a record.
#[derive(Clone, Copy)]
enum Extra {
    Nothing,
    Key(u8),
    Cancel(Number),
    Move(Number, u64),
}

impl QueueRig {
    pub fn new(world: &mut World, limits: Limits, most_padding_bytes: usize) -> Self {
        world.audit.ledger.kinds.push("scheduler".into());
        Self {
            pace: Pace::new(&world.settings),
            limits,
            most_padding_bytes,
            doubts: Doubts::default(),
            arrivals: 0,
        }
    }

    fn write(&mut self, app: &mut Application, world: &mut World, host: &Host) -> Result<()> {
        let deadline_us = pick_deadline_us(world, host);
        let number = world.audit.ledger.add(0, deadline_us, true);
        let payload = payload(number, world.random.usize(..=self.most_padding_bytes));
        let (extra, mut batch) = (app.pick_extra(world, host), Batch::new());
        match extra {
            Extra::Key(key) => batch.schedule_keyed([key], deadline_us, payload),
            _ => batch.schedule(deadline_us, payload),
        }
        match extra {
            Extra::Cancel(other) => batch.cancel(app.waiting[&other]),
            Extra::Move(other, to_us) => batch.reschedule(app.waiting[&other], to_us),
            Extra::Key(_) | Extra::Nothing => {}
        }
        let other = match extra {
            Extra::Nothing => None,
            Extra::Key(key) => app.holders.get(&key).copied(),
            Extra::Cancel(other) | Extra::Move(other, _) => Some(other),
        };
        let mut changes = vec![Change::new(number, None, Some(deadline_us))];
        changes.extend(other.map(|other| {
            let after_us = match extra {
                Extra::Move(_, to_us) => Some(to_us),
                _ => None,
            };
            Change::new(
                other,
                Some(world.audit.ledger.entries[other].due_us),
                after_us,
            )
        }));
        let receipt = match app.store.queue.commit(&mut batch) {
            Ok(receipt) => receipt,
            Err(error) if error.is_full() => {
                world.audit.ledger.set_fate(number, Fate::Cancelled);
                return Ok(());
            }
            Err(error) => {
                self.doubts.failed = changes;
                return Err(error.into());
            }
        };
        self.doubts.unsynced.push(changes);
        app.waiting.extend(receipt.ids().map(|id| (number, id)));
        world.audit.ledger.set_fate(number, Fate::Owed);
        self.line_up(world, number, deadline_us);
        if let Extra::Key(key) = extra {
            app.holders.insert(key, number);
        }
        if let Extra::Move(other, to_us) = extra {
            self.line_up(world, other, to_us);
        } else if let Some(other) = other {
            world.audit.ledger.set_fate(other, Fate::Cancelled);
            app.waiting.remove(&other);
            app.holders.retain(|_, holder| *holder != other);
        }
        Ok(())
    }

    fn line_up(&mut self, world: &mut World, number: Number, deadline_us: u64) {
        self.arrivals += 1;
        world.audit.ledger.entries[number].due_us = deadline_us;
        let rank = (deadline_us, self.arrivals);
        world.observe(Fact::Placed(number, Place { line: 0, rank }));
    }

    /// The writes of one instant share a sync, or are left to the next.
    fn write_due(&mut self, app: &mut Application, world: &mut World, host: &Host) -> Result<()> {
        if !self.pace.is_due(world) {
            return Ok(());
        }
        self.write(app, world, host)?;
        while self.pace.is_due(world) {
            self.write(app, world, host)?;
        }
        if !world.one_in(3) {
            app.store.queue.sync()?;
            self.doubts.synced();
        }
        app.store.touch(world);
        app.receiver
            .start_until(world, host, app.store.queue.next_wake());
        if let Some(bound) = self.limits.max_disk_bytes {
            world.observe(Fact::Buffered {
                what: "the log's size",
                size: host.disk.size_bytes(),
                bound: bound as usize,
            });
        }
        Ok(())
    }

    fn acknowledge(&mut self, app: &mut Application, world: &mut World) -> Result<()> {
        while let Some((done_us, number, lease)) = app.in_hand.front()
            && world.reached(*done_us)
        {
            app.store.queue.ack(lease)?;
            self.doubts.unsynced_acks.push(*number);
            app.holders.retain(|_, holder| holder != number);
            app.in_hand.pop_front();
            app.store.touch(world);
        }
        Ok(())
    }
}

impl Application {
    fn pick_extra(&self, world: &mut World, host: &Host) -> Extra {
        let from = world.random.usize(..world.audit.ledger.entries.len());
        let other = || self.waiting.range(from..).next().map(|(&other, _)| other);
        let extra = match world.random.u8(..10) {
            0 => Some(Extra::Key(world.random.u8(..KEYS))),
            1 => other().map(Extra::Cancel),
            2 => other().map(|other| Extra::Move(other, pick_deadline_us(world, host))),
            _ => None,
        };
        extra.unwrap_or(Extra::Nothing)
    }

    fn receive(&mut self, world: &mut World, host: &Host) -> Result<()> {
        let clock_us = world.clock_us(host);
        while let Some(lease) = self.store.queue.pop(clock_us)? {
            let number = number_of(lease.payload());
            world.hand_over(number, clock_us);
            world.audit.ledger.measure_lag(number, clock_us);
            world.observe(Fact::Delivered(number));
            self.waiting.remove(&number);
            let done_us = world.now_us() + world.about(world.settings.handler_us);
            self.in_hand.push_back((done_us, number, lease));
        }
        self.receiver
            .start_until(world, host, self.store.queue.next_wake());
        Ok(())
    }
}

/// Some are rounded, so that deadlines tie and lie a microsecond apart.
fn pick_deadline_us(world: &mut World, host: &Host) -> u64 {
    let deadline_us = world.clock_us(host) + world.random.u64(..=2 * world.settings.delay_us);
    match world.one_in(3) {
        true => deadline_us.next_multiple_of(500 * MS) + world.random.u64(..20),
        false => deadline_us,
    }
}

impl Rig for QueueRig {
    type Process = Application;

    fn describe(&self, settings: &Settings) -> String {
        format!(
            "each waits from nothing to twice the delay, and is in hand for {}\n\
             a tenth of the writes each also cancel, replace or move another record",
            Span(settings.handler_us)
        )
    }

    fn is_fed(&self) -> bool {
        self.pace.is_over()
    }

    fn start(&mut self, world: &mut World, host: &Host) -> Result<Application> {
        let store = Store::open(host, "scheduler", self.limits)?;
        let records = self.doubts.settle(&store.queue, world, host)?;
        let held = records.iter();
        Ok(Application {
            store,
            receiver: Sleep::default(),
            waiting: held
                .clone()
                .map(|(number, record)| (*number, record.id()))
                .collect(),
            holders: held
                .filter_map(|(number, record)| Some((record.key()?[0], *number)))
                .collect(),
            in_hand: VecDeque::new(),
        })
    }

    fn step(
        &mut self,
        app: &mut Application,
        world: &mut World,
        host: &Host,
    ) -> Result<ControlFlow<()>> {
        if host.stopping_since_us.is_none() {
            if app.receiver.is_over(world, host) {
                app.receive(world, host)?;
            }
            self.write_due(app, world, host)?;
        }
        self.acknowledge(app, world)?;
        if app.store.tend(world)? {
            self.doubts.synced();
        }
        if host.stopping_since_us.is_none() || !app.in_hand.is_empty() {
            return Ok(ControlFlow::Continue(()));
        }
        app.store.queue.close()?;
        self.doubts.synced();
        Ok(ControlFlow::Break(()))
    }

    fn bury(&mut self, app: Application, world: &mut World, _: &Host) {
        let in_hand = app.in_hand.iter().map(|(_, number, _)| *number);
        world.audit.ledger.excuse(in_hand);
    }
}
