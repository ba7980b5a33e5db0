//! Rebuilding the queue's state from its log.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Found;
use super::index::{Index, Turns};
use super::ledger::Ledger;
use super::op::{self, Amend, Op};
use crate::Id;
use crate::wal::{self, Entry, Segment};

#[derive(Debug)]
pub(super) struct Replay<'a> {
    pub ledger: Ledger,
    pub index: Turns<'a>,
    segment: u32,
}

impl<'a> Replay<'a> {
    pub fn new(index: &'a Mutex<Index>) -> Self {
        Self {
            ledger: Ledger::default(),
            index: Turns::new(index),
            segment: 0,
        }
    }

    #[inline]
    pub fn visit(&mut self, segment: &Arc<Segment>, entry: Entry<'_>) -> wal::Result<()> {
        if std::mem::replace(&mut self.segment, segment.number()) != segment.number() {
            self.index.step().shelf.add(segment);
        }
        let op = Op::of(segment, entry)?;
        match op {
            Op::Schedule(record) => self.spend(record.id.0.max(record.standing.arrival)),
            Op::Amend(amend) if self.is_astray(amend) => {
                return Err(op::foreign(segment, entry.location));
            }
            Op::Amend(amend) => self.spend(amend.standing.arrival),
            _ => {}
        }
        self.ledger
            .apply(&mut self.index, op, entry.location, entry.body.len());
        Ok(())
    }

    /// Applies the acknowledgements in the ring, and returns those that the log lacks.
    pub fn finish(mut self, ring: &[u64]) -> (Ledger, Vec<Id>) {
        ring.iter().for_each(|&id| self.spend(id));
        let mut acked: Vec<_> = ring.iter().copied().map(Id).collect();
        acked.retain(|&id| self.ledger.remove(&mut self.index, id) != Found::Nothing);
        (self.ledger, acked)
    }

    /// Keeps a number from being given out again, even if no entry has set it aside.
    #[inline]
    fn spend(&mut self, number: u64) {
        self.ledger.id_limit = self.ledger.id_limit.max(number.saturating_add(1));
    }

    /// Whether an amendment places its record anywhere but where it is.
    fn is_astray(&mut self, amend: Amend) -> bool {
        let index = self.index.step();
        let slot = index.table.get(amend.id);
        let origin = slot.and_then(|slot| index.shelf.origin(slot.spot).ok());
        origin.is_some_and(|(origin, _)| origin != amend.origin)
    }
}
