//! Rebuilding the queue's state from its log.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Found;
use super::index::{Index, Turns};
use super::ledger::Ledger;
use super::op::Op;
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
        self.ledger
            .apply(&mut self.index, op, entry.location, entry.body.len());
        Ok(())
    }

    /// Applies the acknowledgements in the ring, and returns those that the log lacks.
    pub fn finish(mut self, ring: &[u64]) -> (Ledger, Vec<Id>) {
        let mut acked: Vec<_> = ring.iter().copied().map(Id).collect();
        acked.retain(|&id| self.ledger.remove(&mut self.index, id) != Found::Nothing);
        (self.ledger, acked)
    }
}
