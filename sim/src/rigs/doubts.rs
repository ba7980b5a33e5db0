//! What a crash may or may not have undone in a queue, until its recovery shows which.
//!
//! A log keeps a prefix of its batches. So a recovery must hold the outcome of the first few batches
//! that were in doubt, each of them whole, and nothing of the rest.

use std::collections::BTreeMap;

use tourbillon::{Queue, Record, Result};

use super::payload::number_of;
use crate::checks::{Fact, Fate, Ledger, Number};
use crate::world::{Host, World};

/// A record's deadline before and after a batch, or `None` while it is not in the queue.
#[derive(Clone, Copy)]
pub struct Change {
    pub number: Number,
    pub before_us: Option<u64>,
    pub after_us: Option<u64>,
}

#[derive(Default)]
pub struct Doubts {
    /// The batches since the last sync. They survive a kill, and need not survive a power cut.
    pub unsynced: Vec<Vec<Change>>,
    /// Acknowledged since the last sync, likewise.
    pub unsynced_acks: Vec<Number>,
    /// The batch of a call that failed.
    pub failed: Vec<Change>,
    power_cuts: u32,
}

impl Change {
    pub fn new(number: Number, before_us: Option<u64>, after_us: Option<u64>) -> Self {
        Self {
            number,
            before_us,
            after_us,
        }
    }
}

impl Doubts {
    pub fn synced(&mut self) {
        self.unsynced.clear();
        self.unsynced_acks.clear();
    }

    /// Shows the audit what a reopened queue holds, and tells it how the doubts turned out.
    pub fn settle(
        &mut self,
        queue: &Queue,
        world: &mut World,
        host: &Host,
    ) -> Result<Vec<(Number, Record)>> {
        let numbered = |record: Record| (number_of(record.payload()), record);
        let records = queue.records().map(|record| record.map(numbered));
        let records: Vec<_> = records.collect::<Result<_>>()?;
        let held = records.iter().map(|(n, record)| (*n, record.deadline_us()));
        let held: BTreeMap<_, _> = held.collect();

        let (ledger, mut batches) = (&mut world.audit.ledger, Vec::new());
        let power_cuts = host.disk.power_cuts();
        if std::mem::replace(&mut self.power_cuts, power_cuts) != power_cuts {
            batches.append(&mut self.unsynced);
            ledger.excuse(self.unsynced_acks.drain(..));
        }
        batches.push(std::mem::take(&mut self.failed));
        self.synced();
        match surviving_state(batches, &held, ledger) {
            Some(state) => state.into_iter().for_each(|record| adopt(record, ledger)),
            None => world.observe(Fact::Garbled),
        }
        world.observe(Fact::Recovered(&held.into_keys().collect()));
        Ok(records)
    }
}

/// Undoes batches from the last, until the records that they touch are as the queue holds them.
fn surviving_state(
    mut batches: Vec<Vec<Change>>,
    held: &BTreeMap<Number, u64>,
    ledger: &Ledger,
) -> Option<BTreeMap<Number, Option<u64>>> {
    let changes = batches.iter().flatten();
    let mut state: BTreeMap<_, _> = changes.map(|c| (c.number, c.after_us)).collect();
    let fits = |(number, deadline_us): (&Number, &Option<u64>)| match held.get(number) {
        Some(held_us) => Some(*held_us) == *deadline_us,
        // An acknowledgement reaches the disk by a way of its own.
        None => deadline_us.is_none() || ledger.entries[*number].deliveries() > 0,
    };
    while !state.iter().all(fits) {
        state.extend(batches.pop()?.iter().map(|c| (c.number, c.before_us)));
    }
    Some(state)
}

fn adopt((number, deadline_us): (Number, Option<u64>), ledger: &mut Ledger) {
    ledger.set_fate(number, deadline_us.map_or(Fate::Cancelled, |_| Fate::Owed));
    let entry = &mut ledger.entries[number];
    entry.set_place(None);
    if let Some(deadline_us) = deadline_us.filter(|_| entry.has_deadline) {
        entry.due_us = deadline_us;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Record 0 is on disk. One batch moves it from 10 to 20 and schedules record 1.
    fn is_explained(held: &[(Number, u64)]) -> bool {
        let mut ledger = Ledger::with_capacity(2);
        let moved = Change::new(ledger.add(0, 20, true), Some(10), Some(20));
        let added = Change::new(ledger.add(0, 30, true), None, Some(30));
        let held = held.iter().copied().collect();
        surviving_state(vec![vec![moved, added]], &held, &ledger).is_some()
    }

    #[test]
    fn a_batch_in_doubt_must_survive_whole_or_not_at_all() {
        assert!(is_explained(&[(0, 10)]) && is_explained(&[(0, 20), (1, 30)]));
        for held in [&[][..], &[(0, 20)], &[(0, 15)], &[(0, 10), (1, 30)]] {
            assert!(!is_explained(held), "{held:?}");
        }
    }
}
