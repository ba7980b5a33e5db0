//! What a crash may or may not have undone in a queue, until its recovery shows which.

use std::collections::BTreeSet;

use tourbillon::{Queue, Record, Result};

use super::payload::number_of;
use crate::checks::{Fact, Fate, Number};
use crate::world::{Host, World};

#[derive(Default)]
pub struct Doubts {
    /// Changed since the last sync. That survives a kill, and need not survive a power cut.
    pub unsynced: Vec<Number>,
    /// Acknowledged since the last sync, likewise.
    pub unsynced_acks: Vec<Number>,
    /// Changed by a call that failed.
    pub unsure: Vec<Number>,
    power_cuts: u32,
}

impl Doubts {
    pub fn synced(&mut self) {
        self.unsynced.clear();
        self.unsynced_acks.clear();
    }

    /// Shows the audit what a reopened queue holds, and takes its word for what was in doubt.
    pub fn settle(
        &mut self,
        queue: &Queue,
        world: &mut World,
        host: &Host,
    ) -> Result<Vec<(Number, Record)>> {
        let numbered = |record: Record| (number_of(record.payload()), record);
        let records: Vec<_> = queue
            .records()
            .map(|r| r.map(numbered))
            .collect::<Result<_>>()?;
        let ledger = &mut world.audit.ledger;
        if std::mem::replace(&mut self.power_cuts, host.disk.power_cuts()) != host.disk.power_cuts()
        {
            self.unsure.append(&mut self.unsynced);
            ledger.excuse(self.unsynced_acks.drain(..));
        }
        self.synced();
        let unsure: BTreeSet<_> = self.unsure.drain(..).collect();
        for &number in &unsure {
            ledger.set_fate(number, Fate::Cancelled);
        }
        for (number, record) in records.iter().filter(|(number, _)| unsure.contains(number)) {
            ledger.set_fate(*number, Fate::Owed);
            let entry = &mut ledger.entries[*number];
            entry.place = None;
            if entry.has_deadline {
                entry.due_us = record.deadline_us();
            }
        }
        let held = records.iter().map(|(number, _)| *number).collect();
        world.observe(Fact::Recovered(&held));
        Ok(records)
    }
}
