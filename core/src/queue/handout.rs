//! Handing records out, and taking them back.

use parking_lot::MutexGuard;

use super::Queue;
use super::index::Turns;
use super::keys::Fingerprint;
use super::lineup::Stage;
use super::op::Op;
use super::record::{Lease, Ticket};
use crate::wal::Ring;
use crate::{Alarm, Id, Result};

/// How many records are taken, or acknowledged, under one hold of the lock.
const RUN: usize = 32;

/// Acknowledgements that are in the ring and not yet in the log.
///
/// Appending each one would make a receiver wait for writers, and for pages that a sync has
/// write-protected. Ids are never reused, so an id in the ring is true for ever.
#[derive(Debug)]
pub(super) struct Acks {
    ring: Ring,
    unlogged: Vec<(Id, Option<Fingerprint>)>,
}

#[derive(Clone, Copy)]
struct Ack {
    id: Id,
    ticket: Ticket,
    print: Option<Fingerprint>,
}

impl Acks {
    /// `unlogged` are those that only the ring knew of.
    pub fn new(ring: Ring, unlogged: impl IntoIterator<Item = Id>) -> Self {
        let unlogged = unlogged.into_iter().map(|id| (id, None)).collect();
        Self { ring, unlogged }
    }

    /// How many more the ring takes.
    fn room(&self) -> usize {
        self.ring.slots().saturating_sub(self.unlogged.len())
    }
}

impl Queue {
    /// Hands out the first record, by deadline and then arrival, if it is due at `now_us`.
    ///
    /// # Errors
    /// If the queue is closed or its log has failed. Also if the record is
    /// [damaged](crate::Error::is_damage): it then stays in hand, and the next call goes on.
    #[inline]
    pub fn pop(&self, now_us: u64) -> Result<Option<Lease>> {
        self.log.check()?;
        let Some((stored, ticket)) = self.index.lock().take_due(now_us) else {
            return Ok(None);
        };
        let record = stored?.load()?;
        Ok(Some(Lease { record, ticket }))
    }

    /// Adds up to `max` due records to `leases`, in order. It is faster than popping each.
    ///
    /// # Errors
    /// As [`pop`](Self::pop). Nothing is added then, and the intact records are released.
    pub fn pop_many(&self, now_us: u64, max: usize, leases: &mut Vec<Lease>) -> Result<()> {
        self.log.check()?;
        let (start, mut run, mut damage) = (leases.len(), Vec::new(), None);
        loop {
            let wanted = RUN.min(max - (leases.len() - start));
            let mut index = Turns::new(&self.index);
            let locked = index.step();
            run.extend(std::iter::from_fn(|| locked.take_due(now_us)).take(wanted));
            index.pause();
            let is_last = run.len() < RUN;
            for (stored, ticket) in run.drain(..) {
                match stored.and_then(|stored| stored.load()) {
                    Ok(record) => leases.push(Lease { record, ticket }),
                    Err(error) => damage = Some(error),
                }
            }
            if let Some(error) = damage {
                leases
                    .drain(start..)
                    .try_for_each(|lease| self.release(&lease))?;
                return Err(error.into());
            }
            if is_last {
                return Ok(());
            }
        }
    }

    /// Removes a record that has been dealt with. That survives a killed process at once, and a
    /// power cut after the next [`sync`](Self::sync).
    ///
    /// # Errors
    /// If the queue is closed or its log fails.
    #[inline]
    pub fn ack(&self, lease: &Lease) -> Result<()> {
        self.ack_run(&[self.ack_of(lease)])
    }

    /// As [`ack`](Self::ack) for each lease, and faster.
    ///
    /// # Errors
    /// As [`ack`](Self::ack). Some of them may have been removed by then.
    pub fn ack_many<'a>(&self, leases: impl IntoIterator<Item = &'a Lease>) -> Result<()> {
        let mut acks = leases.into_iter().map(|lease| self.ack_of(lease));
        let mut run = Vec::with_capacity(RUN);
        loop {
            // Gathered first, because the caller's iterator may use the queue.
            run.clear();
            run.extend(acks.by_ref().take(RUN));
            self.ack_run(&run)?;
            if run.len() < RUN {
                return Ok(());
            }
        }
    }

    #[inline]
    fn ack_of(&self, lease: &Lease) -> Ack {
        Ack {
            id: lease.id(),
            ticket: lease.ticket,
            print: lease.key().map(|key| self.hasher.fingerprint(key)),
        }
    }

    #[inline]
    fn ack_run(&self, mut run: &[Ack]) -> Result<()> {
        let is_long = run.len() > 1;
        loop {
            let (mut index, mut acks) = (self.index.lock(), self.acks.lock());
            self.log.check()?;
            let (now, later) = run.split_at(run.len().min(acks.room()));
            index.prefetch_slots(now.iter().skip(1).map(|ack| ack.id));
            for &Ack { id, ticket, print } in now {
                let mut written = Ok(());
                let removed = index.remove_if(id, |slot| {
                    slot.stage == Stage::InHand(ticket) && {
                        written = acks.ring.put(id.0);
                        written.is_ok()
                    }
                });
                written?;
                acks.unlogged.extend(removed.map(|_| (id, print)));
            }
            drop(acks);
            match is_long {
                true => MutexGuard::unlock_fair(index),
                false => drop(index),
            }
            if later.is_empty() {
                return Ok(());
            }
            self.log_acks()?;
            run = later;
        }
    }

    /// Puts a record back in its original place, without counting an attempt.
    ///
    /// # Errors
    /// If the queue is closed or its log has failed.
    pub fn release(&self, lease: &Lease) -> Result<()> {
        self.log.check()?;
        let mut index = Turns::new(&self.index);
        index
            .step()
            .release(lease.id(), lease.standing, lease.ticket);
        index.finish();
        Ok(())
    }

    /// Whether the record is still in hand under this lease.
    pub fn holds(&self, lease: &Lease) -> bool {
        self.index.lock().is_in_hand(lease.id(), lease.ticket)
    }

    /// When to call [`pop`](Self::pop) next. It may be early, and is never late.
    pub fn next_wake(&self) -> Option<u64> {
        self.index.lock().lineup.next_wake()
    }

    /// The same as [`next_wake`](Self::next_wake), and rings `alarm` once if another thread brings
    /// that time forward. Only the alarm of the latest call is rung, so do not watch the queue of a
    /// [`Scheduler`](crate::Scheduler) that has receivers.
    pub fn watch(&self, alarm: &Alarm) -> Option<u64> {
        self.index.lock().lineup.watch(alarm)
    }

    /// Copies the ring's acknowledgements to the log, which frees their slots.
    pub(super) fn log_acks(&self) -> Result<()> {
        if self.acks.lock().unlogged.is_empty() {
            return Ok(());
        }
        let writer = &mut *self.writer.lock();
        let acked = self.acks.lock().unlogged.clone();
        let ids: Vec<_> = acked.iter().map(|(id, _)| id.0.to_le_bytes()).collect();
        for ids in ids.chunks(self.piece_bytes() as usize / size_of::<Id>()) {
            writer.scratch.clear();
            Op::Remove(ids).push_to(&mut writer.scratch);
            self.log.append(&mut writer.scratch, 0)?;
        }
        self.acks.lock().unlogged.drain(..acked.len());
        for (id, print) in acked {
            print.inspect(|&print| writer.ledger.keys.remove(print, id));
        }
        Ok(())
    }
}
