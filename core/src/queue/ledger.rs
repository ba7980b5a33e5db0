//! What each entry of the log means. Replay and live commits both go through here, so a reopened
//! queue is the queue that was running.

use super::Found;
use super::index::Turns;
use super::keys::{Fingerprint, Keys};
use super::op::{Op, Schedule};
use super::record::Record;
use super::shelf::Spot;
use crate::Id;
use crate::wal::Location;

/// The part of the queue's state that only writers use.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    pub keys: Keys,
    pub checkpoint: Option<Checkpoint>,
    pub id_limit: u64,
    pub largest_body_bytes: u64,
}

pub(super) struct Checkpoint {
    pub bytes: Vec<u8>,
    pub segment: u32,
}

impl std::fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes in segment {}", self.bytes.len(), self.segment)
    }
}

impl Ledger {
    pub fn checkpoint_bytes(&self) -> u64 {
        self.checkpoint.as_ref().map_or(0, |c| c.bytes.len() as u64)
    }

    /// Applies the entry at `location`, and says what it met if it was addressed to a record.
    #[inline(always)]
    pub fn apply(
        &mut self,
        index: &mut Turns<'_>,
        op: Op<'_>,
        location: Location,
        body_bytes: usize,
    ) -> Option<Found> {
        match op {
            Op::Schedule(Schedule {
                id, standing, key, ..
            }) => {
                self.largest_body_bytes = self.largest_body_bytes.max(body_bytes as u64);
                let replaced = key.map(|key| {
                    let (found, print) = self.remove_key(index, key);
                    index.pause();
                    self.keys.insert(print, id);
                    found
                });
                let spot = Spot::new(location, body_bytes, key.is_some());
                index.step().insert(id, spot, standing);
                replaced
            }
            Op::Amend(amend) => {
                let (standing, at) = (amend.standing, Some(location));
                Some(
                    index
                        .step()
                        .requeue(amend.id, at, standing, standing.deadline_us),
                )
            }
            Op::Remove(ids) => {
                let ids = ids.iter().map(|&id| Id(u64::from_le_bytes(id)));
                ids.fold(None, |_, id| Some(self.remove(index, id)))
            }
            Op::RemoveKey(key) => Some(self.remove_key(index, key).0),
            Op::Checkpoint(bytes) => {
                self.checkpoint = Some(Checkpoint {
                    bytes: bytes.to_vec(),
                    segment: location.segment,
                });
                None
            }
            Op::IdLimit(limit) => {
                self.id_limit = self.id_limit.max(limit);
                None
            }
        }
    }

    #[inline]
    pub fn remove(&mut self, index: &mut Turns<'_>, id: Id) -> Found {
        let locked = index.step();
        let Some(slot) = locked.remove_if(id, |_| true) else {
            return Found::Nothing;
        };
        if slot.spot.is_keyed() {
            let stored = locked.shelf.find(slot.spot);
            index.pause();
            // An unreadable key leaves its fingerprint behind, where it matches no record.
            if let Ok(record) = stored.and_then(|stored| stored.load()) {
                let print = self
                    .keys
                    .hasher
                    .fingerprint(record.key().unwrap_or_default());
                self.keys.remove(print, id);
            }
        }
        slot.found()
    }

    /// The record that has `key`, whose fingerprint is `print`.
    pub fn holder(
        &self,
        index: &mut Turns<'_>,
        key: &[u8],
        print: Fingerprint,
    ) -> Option<crate::wal::Result<Record>> {
        index.pause();
        self.keys.candidates(print).find_map(|id| {
            let stored = index.step().find(id);
            index.pause();
            let record = stored?.and_then(|stored| stored.load());
            let is_other = record
                .as_ref()
                .is_ok_and(|record| record.key() != Some(key));
            (!is_other).then_some(record)
        })
    }

    #[inline]
    fn remove_key(&mut self, index: &mut Turns<'_>, key: &[u8]) -> (Found, Fingerprint) {
        let print = self.keys.hasher.fingerprint(key);
        // A damaged record is never delivered, so leaving it changes nothing for receivers.
        let Some(Ok(holder)) = self.holder(index, key, print) else {
            return (Found::Nothing, print);
        };
        self.keys.remove(print, holder.id());
        let removed = index.step().remove_if(holder.id(), |_| true);
        (removed.map_or(Found::Nothing, |slot| slot.found()), print)
    }
}
