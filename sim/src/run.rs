//! One run: starts and ends processes, strikes the faults, and steps everything until all is done.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tourbillon::{Limits, Queue, wal};
use tourbillon_kafka::Error;

use crate::checks::{Fact, Number};
use crate::faults::{Ending, Fault, Incident};
use crate::rigs::{Rig, number_in, numbers_in};
use crate::world::kafka::Role;
use crate::world::{Flip, Host, NEVER, SECOND, World};

/// How soon a process that crashed or failed is started again.
const RESTART_US: u64 = SECOND;

/// How long a run goes on once all is delivered, in case something comes again.
const LINGER_US: u64 = 90 * SECOND;

/// How long after the last fault and deadline a record counts as stuck, handling and retries aside.
const PATIENCE_US: u64 = 4 * 3600 * SECOND;

/// More steps than this in one span, with no record produced or delivered, mean that the product
/// spins. Over a longer time they may be timers that tick while a handler is at work.
const MOST_IDLE_STEPS: u64 = 2_000_000;
const IDLE_SPAN_US: u64 = 10 * SECOND;

struct Run<'a, R: Rig> {
    world: &'a mut World,
    rig: R,
    nodes: Vec<Node<R::Process>>,
    /// Latest first.
    incidents: Vec<Incident>,
    /// When the last fault ends.
    calm_us: u64,
    done_since_us: Option<u64>,
    has_failed: bool,
}

struct Node<P> {
    host: Host,
    process: Option<P>,
    flips_bit_on_exit: bool,
    crash_cuts_power: bool,
    /// With how many entries its log had before.
    flipped: Option<(Flip, usize)>,
}

/// Runs `rig` through `incidents`. What came of it is in the world's audit and timeline.
pub fn run<R: Rig>(world: &mut World, rig: R, mut incidents: Vec<Incident>) {
    incidents.retain(|incident| incident.host < world.settings.members);
    incidents.sort_by_key(|incident| incident.at_us);
    incidents.reverse();
    let ends = incidents
        .iter()
        .flat_map(|incident| [incident.at_us, incident.ends_us()]);
    let members = world.settings.members;
    let node = |index| Node {
        host: Host::new(index, world),
        process: None,
        flips_bit_on_exit: false,
        crash_cuts_power: false,
        flipped: None,
    };
    let mut run = Run {
        calm_us: ends.filter(|&at_us| at_us != NEVER).max().unwrap_or(0),
        nodes: (0..members).map(node).collect(),
        world,
        rig,
        incidents,
        done_since_us: None,
        has_failed: false,
    };
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| run.go())) {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        run.fail(&format!("panicked: {}", text.unwrap_or("no message")));
    }
}

impl<R: Rig> Run<'_, R> {
    fn go(&mut self) {
        let settings = &self.world.settings;
        let handling_us = settings.handler_us.saturating_mul(4 * settings.records());
        let work_us = handling_us.saturating_add(self.rig.retry_waits_us(settings));
        let waits_us = settings.duration_us + 4 * settings.delay_us + settings.max_poll_interval_us;
        let gives_up_us = (self.calm_us + waits_us + PATIENCE_US).saturating_add(work_us);
        let (mut progress, mut idle_steps) = ((0, 0, 0), 0);
        loop {
            self.world.time.advance();
            self.step();
            let ledger = &self.world.audit.ledger;
            let span = self.world.now_us() / IDLE_SPAN_US;
            let latest = (ledger.entries.len(), ledger.outstanding(), span);
            idle_steps = if std::mem::replace(&mut progress, latest) == latest {
                idle_steps + 1
            } else {
                0
            };
            if idle_steps > MOST_IDLE_STEPS {
                self.fail("it is busy and gets nowhere");
            }
            if self.has_failed {
                return;
            }
            if self.is_done() || self.world.reached(gives_up_us) {
                return self.take_stock();
            }
        }
    }

    fn step(&mut self) {
        while let Some(incident) = self.incidents.pop_if(|next| self.world.reached(next.at_us)) {
            self.strike(incident);
        }
        self.rig.feed(self.world);
        self.world.kafka.begin_round();
        for index in 0..self.nodes.len() {
            self.step_node(index);
        }
        let world = &mut *self.world;
        world.kafka.step(&mut world.time);
        for (partition, message) in std::mem::take(&mut world.kafka.published) {
            if let Some(number) = number_in(message.encoded()) {
                world
                    .audit
                    .ledger
                    .measure_lag(number, world.true_clock_us());
                world.observe(Fact::Delivered(number));
                self.rig.see_published(world, partition.topic, number);
            }
        }
    }

    fn is_done(&mut self) -> bool {
        let is_quiet = self.rig.is_fed() && self.world.audit.ledger.outstanding() == 0;
        if !(is_quiet && self.world.reached(self.calm_us)) {
            self.done_since_us = None;
            return false;
        }
        let since_us = *self.done_since_us.get_or_insert(self.world.now_us());
        self.world.reached(since_us + LINGER_US)
    }

    fn strike(&mut self, incident: Incident) {
        let node = &mut self.nodes[incident.host];
        incident.strike(self.world, &mut node.host);
        match incident.fault {
            Fault::End(ending) if ending.is_graceful() && node.process.is_some() => {
                node.host
                    .stopping_since_us
                    .get_or_insert(self.world.now_us());
                node.flips_bit_on_exit |= ending == Ending::FlipBit;
            }
            Fault::End(ending) => self.end(incident.host, ending),
            Fault::CrashInStorage { cuts_power, .. } => node.crash_cuts_power = cuts_power,
            _ => {}
        }
    }

    fn step_node(&mut self, index: usize) {
        let (world, Node { host, process, .. }) = (&mut *self.world, &mut self.nodes[index]);
        if host.full_until_us > 0 && world.reached(host.full_until_us) {
            host.full_until_us = 0;
            host.disk.make_room();
        }
        let outcome = match process {
            _ if !world.reached(host.frozen_until_us) => return,
            Some(process) => self.rig.step(process, world, host),
            None if world.reached(host.down_until_us) => self.start(index),
            None => return,
        };
        let node = &mut self.nodes[index];
        let (ending, what) = match outcome {
            _ if node.host.disk.has_crashed() => match node.crash_cuts_power {
                true => (Ending::PowerCut, "loses power at the disk".into()),
                false => (Ending::Kill, "is killed at the disk".into()),
            },
            Ok(ControlFlow::Continue(())) => return,
            Ok(ControlFlow::Break(())) if node.flips_bit_on_exit => (
                Ending::FlipBit,
                "has stopped, and a bit flips on its disk".into(),
            ),
            Ok(ControlFlow::Break(())) => (Ending::Shutdown, "has stopped".into()),
            Err(error) => {
                let mut what = format!("exits: {error}");
                let is_explained =
                    matches!(&error, Error::Storage(cause) if node.host.disk.explains(cause));
                if self.mend(index, &error) {
                    what += ". The file is restored from a backup";
                } else if !is_explained {
                    self.fail(&error.to_string());
                }
                (Ending::Kill, what)
            }
        };
        let host = &mut self.nodes[index].host;
        self.world.note(format!("{host} {what}"));
        if !ending.is_graceful() {
            host.down_until_us = host.down_until_us.max(self.world.now_us() + RESTART_US);
        }
        self.world.time.wake_at(host.down_until_us);
        self.end(index, ending);
    }

    fn start(&mut self, index: usize) -> Result<ControlFlow<()>, Error> {
        let node = &mut self.nodes[index];
        self.world.note(format!("{} starts", node.host));
        node.process = Some(self.rig.start(self.world, &node.host)?);
        node.flipped = None;
        self.world.time.wake_at(self.world.now_us());
        Ok(ControlFlow::Continue(()))
    }

    fn end(&mut self, index: usize, ending: Ending) {
        let node = &mut self.nodes[index];
        let (host, disk) = (&node.host, &node.host.disk);
        // First, since a queue syncs when it is dropped.
        disk.end_process();
        let process = node.process.take();
        let had_run = process.is_some();
        if let Some(process) = process.filter(|_| !ending.is_graceful()) {
            self.rig.bury(process, self.world, host);
        }
        match ending {
            Ending::PowerCut => disk.cut_power(),
            Ending::Wipe => disk
                .folders()
                .into_iter()
                .for_each(|folder| disk.wipe(folder)),
            Ending::FlipBit if had_run => node.flipped = flip_bit(host),
            _ => {}
        }
        node.flips_bit_on_exit = false;
        (node.host.stopping_since_us, node.host.frozen_until_us) = (None, 0);
    }

    /// If a flipped bit explains the error, sees that salvage would lose one entry at most, and then
    /// puts the bit back, as a backup would.
    fn mend(&mut self, index: usize, error: &Error) -> bool {
        let node = &mut self.nodes[index];
        let Some((flip, entries_before)) = node.flipped.take() else {
            return false;
        };
        let (disk, mut entries) = (&node.host.disk, 0);
        let salvaged = disk.unharmed(|| {
            wal::salvage(disk.mount(&flip.folder), |_, _| {
                entries += 1;
                Ok(())
            })
        });
        disk.flip(&flip);
        matches!(error, Error::Storage(error) if error.is_damage())
            && salvaged.is_ok_and(|(_, gaps)| !gaps.is_empty() && entries + 1 >= entries_before)
    }

    fn fail(&mut self, what: &str) {
        self.has_failed = true;
        self.world.observe(Fact::Failed(what));
    }

    /// Tells a record that is lost from one that is stuck.
    fn take_stock(&mut self) {
        if !self.rig.is_fed() {
            return self.fail("the workload never got through");
        }
        let mut held = BTreeSet::new();
        if self.world.audit.ledger.outstanding() > 0 {
            held.extend(held_in_kafka(self.world));
            for node in &mut self.nodes {
                node.host.disk.end_process();
                node.process = None;
                held.extend(node.host.disk.unharmed(|| held_on_disk(&node.host)));
            }
        }
        self.world.observe(Fact::Ended(&held));
    }
}

fn flip_bit(host: &Host) -> Option<(Flip, usize)> {
    let (disk, flip, mut entries) = (&host.disk, host.disk.pick_bit()?, 0);
    let count = |_: &_, _: wal::Entry<'_>| {
        entries += 1;
        Ok(())
    };
    disk.unharmed(|| wal::read(disk.mount(&flip.folder), count))
        .ok()?;
    disk.flip(&flip);
    Some((flip, entries))
}

fn held_in_kafka(world: &World) -> impl Iterator<Item = Number> {
    let kafka = &world.kafka;
    let unread = |&partition| {
        kafka
            .log(partition)
            .read(kafka.committed(partition).unwrap_or(0))
    };
    let state = kafka
        .topics
        .iter()
        .filter(|topic| topic.role == Role::State);
    let state = state
        .flat_map(|topic| &topic.logs)
        .flat_map(|log| log.latest().into_values());
    let records = kafka.group.partitions.iter().flat_map(unread).chain(state);
    records.flat_map(|record| numbers_in(record.message.encoded()).collect::<Vec<_>>())
}

fn held_on_disk(host: &Host) -> Vec<Number> {
    let open = |folder| Queue::open_on(host.disk.mount(folder), Limits::default()).ok();
    let mut held = Vec::new();
    for queue in host.disk.folders().into_iter().filter_map(open) {
        held.extend(
            queue
                .records()
                .flatten()
                .filter_map(|record| number_in(record.payload())),
        );
    }
    held
}
