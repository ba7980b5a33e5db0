//! Sending a record back after a failed attempt.

use super::batch::Intent;
use super::index::Turns;
use super::op::{Amend, Op};
use super::{Batch, Lease, Queue};
use crate::Result;

/// How many standings that only memory knows are written in one go.
const STANDINGS_PER_PIECE: usize = 16;

/// What a failed attempt does to a record's place in line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Setback {
    /// It gets a new deadline.
    Retry,
    /// It keeps its deadline, and is only held back in memory.
    Abandon,
}

impl Queue {
    /// Counts a failed attempt and gives the record a new deadline. That survives a killed process
    /// at once, and a power cut after the next [`sync`](Self::sync).
    ///
    /// # Errors
    /// As [`commit`](Self::commit). The record is then still in hand.
    pub fn retry_at(&self, lease: &Lease, deadline_us: u64) -> Result<()> {
        let intent = Setback::Retry.intent(lease, deadline_us);
        self.commit(&mut batch_of(intent, deadline_us)).map(drop)
    }

    /// Counts a failed attempt and hands the record out again at `wake_us`, without waiting for a
    /// sync or a new file. If the log has no room ready, memory keeps the change until it has.
    pub(crate) fn set_back(&self, setback: Setback, lease: &Lease, wake_us: u64) -> Result<()> {
        let intent = setback.intent(lease, wake_us);
        let mut batch = batch_of(intent, wake_us);
        let mut writer = self.writer.lock();
        let written = self.commit_if_ready(&mut writer, &mut batch);
        if let Some(Ok(_)) = written {
            return Ok(());
        }
        let standing = intent.applied_to(lease.standing, wake_us, writer.next_number);
        let mut index = Turns::new(&self.index);
        let locked = index.step();
        if locked.is_in_hand(lease.id(), lease.ticket) {
            locked.requeue(lease.id(), None, standing, wake_us);
        }
        index.finish();
        written.transpose()?;
        Ok(self.log.check()?)
    }

    /// Writes some of the standings that only memory knows, and says whether there were any.
    pub(super) fn log_standings(&self) -> Result<bool> {
        if self.index.lock().unlogged.is_empty() {
            return Ok(false);
        }
        let writer = &mut *self.writer.lock();
        writer.scratch.clear();
        let index = self.index.lock();
        for (&id, &standing) in index.unlogged.iter().take(STANDINGS_PER_PIECE) {
            let origin = index.find(id).expect("it leaves with its record")?.location;
            let amend = Amend {
                id,
                standing,
                origin,
            };
            Op::Amend(amend).push_to(&mut writer.scratch);
        }
        drop(index);
        let headroom_bytes = self.standing_headroom_bytes(&writer.ledger);
        let bytes = writer.scratch.size_bytes() as u64;
        let has_room = self.log.has_room(bytes, headroom_bytes);
        if has_room {
            self.restate(&mut writer.scratch, headroom_bytes)?;
        }
        Ok(has_room)
    }
}

impl Setback {
    fn intent(self, lease: &Lease, wake_us: u64) -> Intent {
        let (id, ticket) = (lease.id(), lease.ticket);
        match self {
            Self::Retry => Intent::Retry(id, ticket),
            Self::Abandon => Intent::Abandon {
                id,
                ticket,
                wake_us,
            },
        }
    }
}

fn batch_of(intent: Intent, wake_us: u64) -> Batch {
    let mut batch = Batch::new();
    batch.amend(intent, wake_us);
    batch
}
