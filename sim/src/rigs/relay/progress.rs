//! Tells the audit what the state topic has taken, and how far the group's offsets have moved.

use super::{input, state};
use crate::checks::Fact;
use crate::rigs::payload::numbers_in;
use crate::world::World;

/// What has been seen of one partition.
#[derive(Clone, Default)]
pub struct Progress {
    state_offset: i64,
    committed: Option<i64>,
}

impl Progress {
    pub fn follow(&mut self, world: &mut World, index: i32) {
        let log = world.kafka.log(state(index));
        if let Some(stored) = log.read_on(&mut self.state_offset) {
            for record in stored {
                for number in numbers_in(record.message.encoded()) {
                    world.audit.ledger.entries[number].is_parked = true;
                }
            }
        }
        // An open transaction may hide records that were committed with the offset.
        if self.state_offset < log.end {
            return;
        }
        let (partition, before) = (input(index), self.committed);
        self.committed = world.kafka.committed(partition);
        if let Some(offset) = self.committed.filter(|_| self.committed != before) {
            let end = world.kafka.log(partition).end;
            world.observe(Fact::Committing {
                partition,
                offset,
                end,
            });
        }
    }
}
