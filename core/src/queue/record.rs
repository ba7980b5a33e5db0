//! A record, read in place from the log.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::SystemTime;

use super::op::{self, Op, Schedule, Standing};
use crate::wal::{self, Location, Segment};
use crate::{Id, from_micros};

/// A scheduled record. Its key and payload are read in place and stay valid for as long as it is
/// held, whatever becomes of the record in the queue.
#[derive(Clone)]
pub struct Record {
    segment: Arc<Segment>,
    location: Location,
    id: Id,
    pub(super) standing: Standing,
    body_bytes: u32,
    payload_bytes: u32,
    key_bytes: Option<u16>,
}

impl Record {
    /// Its id.
    #[inline]
    pub fn id(&self) -> Id {
        self.id
    }

    /// Its key, if it was scheduled with one.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        let head = self.split().0;
        Some(&head[head.len() - usize::from(self.key_bytes?)..])
    }

    /// The bytes that were scheduled.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        self.split().1
    }

    /// When it is due, rounded up to a microsecond.
    #[inline]
    pub fn deadline(&self) -> SystemTime {
        from_micros(self.standing.deadline_us)
    }

    /// When it is due, in microseconds since the Unix epoch.
    #[inline]
    pub fn deadline_us(&self) -> u64 {
        self.standing.deadline_us
    }

    /// One at first, and one more for each time that it was retried or dropped.
    #[inline]
    pub fn attempt(&self) -> u32 {
        self.standing.attempt
    }

    pub(super) fn to_op(&self) -> Op<'_> {
        Op::Schedule(Schedule {
            id: self.id,
            standing: self.standing,
            key: self.key(),
            payload: self.payload(),
        })
    }

    #[inline]
    fn split(&self) -> (&[u8], &[u8]) {
        let body = self.segment.body(self.location, self.body_bytes as usize);
        let body = body.expect("it was read from there");
        body.split_at(body.len() - self.payload_bytes as usize)
    }
}

/// Keys and payloads are users' data, so only their sizes show.
impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("id", &self.id)
            .field("deadline_us", &self.deadline_us())
            .field("attempt", &self.attempt())
            .field("key_bytes", &self.key_bytes)
            .field("payload_bytes", &self.payload_bytes)
            .finish()
    }
}

/// Tells one handing-out of a record from any other, also by other queues of this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed)]
pub(super) struct Ticket(pub u64);

/// A record that a [`Queue`](crate::Queue) has handed out.
///
/// The record stays in hand until it is acknowledged, released or retried, or the queue is reopened.
/// Once that has happened, or it has been cancelled, replaced or rescheduled, the lease is spent and
/// using it changes nothing.
#[derive(Clone, Debug)]
pub struct Lease {
    pub(super) record: Record,
    pub(super) ticket: Ticket,
}

impl Deref for Lease {
    type Target = Record;

    #[inline]
    fn deref(&self) -> &Record {
        &self.record
    }
}

/// A record that has been found and not yet read. Reading can miss the cache or go to the disk,
/// so it happens after the index is unlocked.
#[derive(Debug)]
pub(super) struct Stored {
    pub segment: Arc<Segment>,
    pub location: Location,
    /// Overrides the standing that is stored with the payload.
    pub amended: Option<Standing>,
}

impl Stored {
    #[inline]
    pub fn load(self) -> wal::Result<Record> {
        let entry = self.segment.read(self.location)?;
        let Op::Schedule(schedule) = Op::of(&self.segment, entry)? else {
            return Err(op::foreign(&self.segment, self.location));
        };
        Ok(Record {
            id: schedule.id,
            standing: self.amended.unwrap_or(schedule.standing),
            body_bytes: entry.body.len() as u32,
            payload_bytes: schedule.payload.len() as u32,
            key_bytes: schedule.key.map(|key| key.len() as u16),
            location: self.location,
            segment: self.segment,
        })
    }
}
