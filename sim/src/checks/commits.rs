//! A committed offset is one that the log has, and everything below it is handled or parked.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{Check, Fact, Ledger, Number};
use crate::world::kafka::Partition;

#[derive(Default)]
pub struct Commits {
    uncommitted: HashMap<Partition, VecDeque<(i64, Number)>>,
}

impl Check for Commits {
    fn name(&self) -> &'static str {
        "commits are valid and handled"
    }

    fn applies(&self, fact: Fact<'_>, _: &Ledger) -> bool {
        matches!(fact, Fact::Committing { .. })
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>, ledger: &Ledger) -> Result<(), String> {
        match fact {
            Fact::Logged {
                number,
                partition,
                offset,
            } => {
                self.of(partition).push_back((offset, number));
                Ok(())
            }
            Fact::Committing { offset, end, .. } if !(0..=end).contains(&offset) => Err(format!(
                "offset {offset} was committed in a log that ends at {end}"
            )),
            Fact::Committing {
                partition, offset, ..
            } => self.commit(partition, offset, ledger),
            _ => Ok(()),
        }
    }
}

impl Commits {
    fn of(&mut self, partition: Partition) -> &mut VecDeque<(i64, Number)> {
        self.uncommitted.entry(partition).or_default()
    }

    fn commit(&mut self, partition: Partition, offset: i64, ledger: &Ledger) -> Result<(), String> {
        let records = self.of(partition);
        while let Some((_, number)) = records.pop_front_if(|(at, _)| *at < offset) {
            let entry = &ledger.entries[number];
            if entry.is_outstanding() && !entry.is_parked {
                return Err(format!("offset {offset} is past unhandled record {number}"));
            }
        }
        Ok(())
    }
}
