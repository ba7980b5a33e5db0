//! A member's queues for failed records, and the threads that work on them.

use std::collections::BTreeMap;

use tourbillon::Result;
use tourbillon_kafka::machines::consumer::{Chore, Machine, Rules, StoreError};

use super::now;
use crate::checks::Number;
use crate::rigs::payload::number_of;
use crate::rigs::store::Store;
use crate::world::{Host, MS, Sleep, World};

/// How long a chore waits for its thread and the disk.
const CHORE_US: u64 = MS;

pub struct Parking {
    /// By route.
    lots: BTreeMap<usize, Lot>,
}

struct Lot {
    store: Store,
    thread: Sleep,
    chores: Vec<Chore>,
    chores_due_us: u64,
    /// Taken from the queue, and perhaps still on the disk.
    taken: Vec<Number>,
}

impl Parking {
    pub fn open(rules: &Rules, world: &World, host: &Host) -> Result<Self> {
        let mut lots = BTreeMap::new();
        for (index, route) in rules
            .routes
            .iter()
            .enumerate()
            .filter(|(_, route)| route.parks)
        {
            let lot = Lot {
                store: Store::open(host, &route.topic, world.settings.limits())?,
                thread: Sleep::default(),
                chores: Vec::new(),
                chores_due_us: 0,
                taken: Vec::new(),
            };
            lots.insert(index, lot);
        }
        Ok(Self { lots })
    }

    pub fn send(&mut self, route: usize, chore: Chore, world: &mut World) {
        let lot = self.lots.get_mut(&route).expect("the route parks");
        if lot.chores.is_empty() {
            lot.chores_due_us = world.now_us() + world.about(CHORE_US);
            world.time.wake_at(lot.chores_due_us);
        }
        lot.chores.push(chore);
    }

    pub fn has_chores(&self) -> bool {
        self.lots.values().any(|lot| !lot.chores.is_empty())
    }

    /// Returns whether the machine was told anything.
    pub fn step(&mut self, machine: &mut Machine, world: &mut World, host: &Host) -> Result<bool> {
        let mut has_news = false;
        for (&route, lot) in &mut self.lots {
            let has_chores = !lot.chores.is_empty() && world.reached(lot.chores_due_us);
            if has_chores {
                lot.do_chores(machine, world, host)?;
            }
            if has_chores || lot.thread.is_over(world, host) {
                lot.hand_in_due(route, machine, world, host)?;
                has_news = true;
            }
            if lot.store.tend(world)? {
                let held = lot.held()?;
                lot.taken.retain(|number| held.contains(number));
            }
        }
        Ok(has_news)
    }

    pub fn close(&mut self, machine: &mut Machine, world: &mut World, host: &Host) -> Result<()> {
        for lot in self.lots.values_mut() {
            lot.do_chores(machine, world, host)?;
            lot.store.queue.close()?;
        }
        Ok(())
    }

    pub fn excuse_unsynced(&self, world: &mut World) {
        let taken = self.lots.values().flat_map(|lot| &lot.taken);
        world.audit.ledger.excuse(taken.copied());
    }
}

impl Lot {
    /// A full disk is the machine's business. After any other error the operator restarts.
    fn do_chores(&mut self, machine: &mut Machine, world: &mut World, host: &Host) -> Result<()> {
        let mut answers = Vec::new();
        for chore in std::mem::take(&mut self.chores) {
            let written = match chore.apply(&self.store.queue) {
                Err(error) if !error.is_full() => return Err(error),
                written => written,
            };
            let refusal = |error: tourbillon::Error| StoreError {
                cause: error.to_string(),
                record_refused: false,
            };
            answers.extend(
                chore
                    .ticket()
                    .map(|ticket| (ticket, written.map_err(refusal))),
            );
        }
        self.store.touch(world);
        if !answers.is_empty() {
            self.store.queue.sync()?;
            for number in self.held()? {
                world.audit.ledger.entries[number].is_parked = true;
            }
        }
        for (ticket, written) in answers {
            machine.handle_stored(ticket, written, now(world, host));
        }
        Ok(())
    }

    fn hand_in_due(
        &mut self,
        route: usize,
        machine: &mut Machine,
        world: &mut World,
        host: &Host,
    ) -> Result<()> {
        let now = now(world, host);
        while machine.wants_parked(route) {
            let Some(lease) = self.store.queue.pop(now.wall_us)? else {
                self.thread
                    .start_until(world, host, self.store.queue.next_wake());
                return Ok(());
            };
            self.taken.push(number_of(lease.payload()));
            machine.handle_parked(route, lease, now);
        }
        self.thread.start(world, Some(world.settings.max_wait_us));
        Ok(())
    }

    fn held(&self) -> Result<Vec<Number>> {
        let records = self.store.queue.records();
        records
            .map(|record| Ok(number_of(record?.payload())))
            .collect()
    }
}
