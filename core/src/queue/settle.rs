//! Filling in the parts of a batch that depend on the queue's state.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::Batch;
use super::batch::Intent;
use super::index::{Index, Turns};
use super::lineup::Stage;
use super::op::{self, Amend, Op};
use crate::{Id, wal};

/// Numbers new and moved records from `first` on, and points each removal and amendment at its
/// record, or at none if its lease is spent.
pub(super) fn settle(index: &Mutex<Index>, batch: &mut Batch, first: u64) -> wal::Result<()> {
    let mut numbers = first..;
    let mut number = || numbers.next().expect("they are endless");
    let mut intents = batch.intents.iter().copied();
    let mut intent = || intents.next().expect("there is one for each");
    let mut settler = Settler {
        index: Turns::new(index),
        moved_in_hand: BTreeSet::new(),
    };
    for body in batch.entries.bodies_mut() {
        match Op::decode(body) {
            Some(Op::Schedule(_)) => op::set_id(body, Id(number())),
            Some(Op::Remove(_)) => op::set_id(body, settler.addressee(intent())),
            Some(Op::Amend(Amend { standing, .. })) => {
                match settler.amendment(intent(), standing.deadline_us, number())? {
                    Some(amend) => body.copy_from_slice(&amend.encode()),
                    None => op::set_id(body, Id::NONE),
                }
            }
            _ => {}
        }
    }
    Ok(())
}

struct Settler<'a> {
    index: Turns<'a>,
    /// Their leases are spent for the rest of the batch, which the index does not know yet.
    moved_in_hand: BTreeSet<Id>,
}

impl Settler<'_> {
    fn addressee(&mut self, intent: Intent) -> Id {
        match intent {
            Intent::Cancel(id) | Intent::Reschedule(id) => id,
            Intent::Ack(id, ticket)
            | Intent::Retry(id, ticket)
            | Intent::Abandon { id, ticket, .. } => {
                let is_held = self.index.step().is_in_hand(id, ticket);
                self.index.pause();
                if is_held && !self.moved_in_hand.contains(&id) {
                    id
                } else {
                    Id::NONE
                }
            }
        }
    }

    fn amendment(
        &mut self,
        intent: Intent,
        deadline_us: u64,
        arrival: u64,
    ) -> wal::Result<Option<Amend>> {
        let id = self.addressee(intent);
        let index = self.index.step();
        let (stage, stored) = (index.stage(id), index.find(id));
        self.index.pause();
        let Some(stored) = stored.transpose()? else {
            return Ok(None);
        };
        if let Some(Stage::InHand(_)) = stage {
            self.moved_in_hand.insert(id);
        }
        let origin = stored.location;
        let standing = intent.applied_to(stored.load()?.standing, deadline_us, arrival);
        Ok(Some(Amend {
            id,
            standing,
            origin,
        }))
    }
}
