//! Changes that happen together or not at all, and what came of them.

use super::op::{Amend, MAX_KEY_BYTES, Op, Schedule, Standing};
use super::record::{Lease, Ticket};
use crate::wal::{self, Location, MAX_BATCH_BYTES};
use crate::{Deadline, Error, Id};

/// What a cancel, a replacement or a reschedule met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// There was no such record.
    Nothing,
    /// The record was waiting.
    Pending,
    /// A receiver holds the record and may be acting on it. Whatever that receiver does with its
    /// delivery no longer changes anything.
    InHand,
}

/// Changes that happen together or not at all, in the order in which they were added.
///
/// Limits are checked when it is committed.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use tourbillon::{Batch, Found};
///
/// # let scheduler = tourbillon::Scheduler::in_memory()?;
/// let tomorrow = SystemTime::now() + Duration::from_secs(24 * 3600);
/// let trial = scheduler.schedule_at(tomorrow, b"end the trial")?;
///
/// let mut batch = Batch::new();
/// batch.cancel(trial);
/// batch.schedule(tomorrow, b"send the invoice");
/// let receipt = scheduler.commit(&mut batch)?;
/// assert_eq!(receipt.found(), [Found::Pending]);
/// assert_eq!(receipt.ids().len(), 1);
/// # Ok::<(), tourbillon::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Ids and whatever else depends on the queue's state are filled in at commit.
    pub(super) entries: wal::Batch,
    /// One for each `Remove` and `Amend`, in order.
    pub(super) intents: Vec<Intent>,
    pub(super) tally: Tally,
}

/// Why a record is being removed or amended.
#[derive(Clone, Copy, Debug)]
pub(super) enum Intent {
    Cancel(Id),
    Ack(Id, Ticket),
    Reschedule(Id),
    Retry(Id, Ticket),
    /// It keeps its deadline and place on disk, and is held back in memory until `wake_us`.
    Abandon {
        id: Id,
        ticket: Ticket,
        wake_us: u64,
    },
}

impl Intent {
    pub fn cancelled(&self) -> Option<Id> {
        match *self {
            Self::Cancel(id) => Some(id),
            _ => None,
        }
    }

    /// The standing that an amendment gives a record, which may move it to a new place in line.
    pub fn applied_to(self, before: Standing, deadline_us: u64, arrival: u64) -> Standing {
        let next_attempt = before.attempt.saturating_add(1);
        let (deadline_us, arrival, attempt) = match self {
            Self::Retry(..) => (deadline_us, arrival, next_attempt),
            Self::Abandon { .. } => (before.deadline_us, before.arrival, next_attempt),
            _ => (deadline_us, arrival, before.attempt),
        };
        Standing {
            deadline_us,
            arrival,
            attempt,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    changes: usize,
    pub schedules: u64,
    /// For each amendment, how many schedules precede it. Both draw numbers, in one sequence.
    pub amendments: Vec<u64>,
    pub key_bytes: u64,
    pub largest_payload_bytes: usize,
    pub earliest_us: Option<u64>,
    /// The first limit that was passed. Nothing is stored from then on.
    pub refusal: Option<Error>,
}

impl Tally {
    /// How many ids and arrival numbers the batch draws.
    pub fn numbers(&self) -> u64 {
        self.schedules + self.amendments.len() as u64
    }
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Schedules a record.
    #[inline]
    pub fn schedule(&mut self, when: impl Deadline, payload: impl AsRef<[u8]>) {
        self.push_schedule(None, when.micros(), payload.as_ref());
    }

    /// Schedules a record that replaces any other with the same key.
    #[inline]
    pub fn schedule_keyed(
        &mut self,
        key: impl AsRef<[u8]>,
        when: impl Deadline,
        payload: impl AsRef<[u8]>,
    ) {
        self.push_schedule(Some(key.as_ref()), when.micros(), payload.as_ref());
    }

    /// Gives a record a new deadline, behind others that already have that deadline.
    pub fn reschedule(&mut self, id: Id, when: impl Deadline) {
        self.amend(Intent::Reschedule(id), when.micros());
    }

    /// Removes a record.
    pub fn cancel(&mut self, id: Id) {
        self.intents.push(Intent::Cancel(id));
        self.push(Op::Remove(&[[0; 8]]), None, 0);
    }

    /// Removes the record that has this key.
    pub fn cancel_key(&mut self, key: impl AsRef<[u8]>) {
        self.push(Op::RemoveKey(key.as_ref()), Some(key.as_ref()), 0);
    }

    /// Acknowledges a record that is in hand.
    pub fn ack(&mut self, lease: &Lease) {
        self.intents.push(Intent::Ack(lease.id(), lease.ticket));
        self.push(Op::Remove(&[[0; 8]]), None, 0);
    }

    /// Replaces the queue's checkpoint: bytes of the caller's own, such as a position in an input,
    /// that change together with the records. They count as a payload for the limit on size.
    pub fn checkpoint(&mut self, bytes: impl AsRef<[u8]>) {
        self.push(Op::Checkpoint(bytes.as_ref()), None, bytes.as_ref().len());
    }

    /// How many changes it holds.
    pub fn len(&self) -> usize {
        self.tally.changes
    }

    /// Whether it holds no changes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What it will take in the log.
    pub fn size_bytes(&self) -> usize {
        self.entries.size_bytes()
    }

    /// Removes the changes and keeps the memory.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.intents.clear();
        self.tally = Tally::default();
    }

    /// Makes room for `count` more changes of the size of those it has, within reason.
    pub(crate) fn reserve(&mut self, count: usize) {
        let bytes = count.saturating_mul(self.size_bytes() / self.len().max(1));
        self.entries.reserve(bytes.min(16 << 20));
    }

    /// Whether it has passed a limit, so that adding more is pointless.
    pub(crate) fn is_refused(&self) -> bool {
        self.tally.refusal.is_some()
    }

    pub(super) fn amend(&mut self, intent: Intent, deadline_us: u64) {
        self.intents.push(intent);
        self.tally.amendments.push(self.tally.schedules);
        self.note_deadline(deadline_us);
        let amend = Amend {
            id: Id::NONE,
            standing: Standing::fresh(Id::NONE, deadline_us),
            origin: Location::default(),
        };
        self.push(Op::Amend(amend), None, 0);
    }

    #[inline]
    fn push_schedule(&mut self, key: Option<&[u8]>, deadline_us: u64, payload: &[u8]) {
        self.tally.schedules += 1;
        self.note_deadline(deadline_us);
        let schedule = Schedule {
            id: Id::NONE,
            standing: Standing::fresh(Id::NONE, deadline_us),
            key,
            payload,
        };
        self.push(Op::Schedule(schedule), key, payload.len());
    }

    #[inline]
    fn note_deadline(&mut self, deadline_us: u64) {
        let earliest_us = self.tally.earliest_us.get_or_insert(deadline_us);
        *earliest_us = deadline_us.min(*earliest_us);
    }

    #[inline]
    fn push(&mut self, op: Op<'_>, key: Option<&[u8]>, payload_bytes: usize) {
        let (tally, key_bytes) = (&mut self.tally, key.map_or(0, <[u8]>::len));
        tally.changes += 1;
        tally.key_bytes += key_bytes as u64;
        tally.largest_payload_bytes = tally.largest_payload_bytes.max(payload_bytes);
        if key_bytes > MAX_KEY_BYTES {
            tally
                .refusal
                .get_or_insert(Error::KeyTooLarge { bytes: key_bytes });
        } else if self.entries.size_bytes() + payload_bytes > MAX_BATCH_BYTES {
            tally.refusal.get_or_insert(Error::BatchTooLarge);
        } else if tally.refusal.is_none() {
            op.push_to(&mut self.entries);
        }
    }
}

/// What came of a [`Batch`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    pub(super) first_number: u64,
    pub(super) schedules: u64,
    /// As in [`Tally`].
    pub(super) amendments: Vec<u64>,
    pub(super) found: Vec<Found>,
}

impl Receipt {
    /// The ids of the records that the batch scheduled, in order. They are consecutive, unless it
    /// also rescheduled some.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = Id> + DoubleEndedIterator + use<> {
        let (first, amendments) = (self.first_number, self.amendments.clone());
        (0..self.schedules as usize).map(move |nth| {
            let skipped = amendments.partition_point(|&schedules| schedules <= nth as u64);
            Id(first + (nth + skipped) as u64)
        })
    }

    /// What each keyed schedule, reschedule and cancel of the batch met, in order.
    pub fn found(&self) -> &[Found] {
        &self.found
    }
}
