//! What the queue writes in the log's entries, as `docs/storage-format.md` describes it.

use crate::Id;
use crate::wal::{self, ENTRY_HEADER_BYTES, Entry, Location, Segment};

/// The longest key that a record may have.
pub const MAX_KEY_BYTES: usize = u16::MAX as usize;
/// What the log takes to remove one record, besides its key.
pub(super) const REMOVAL_BYTES: u64 = ENTRY_HEADER_BYTES as u64 + 9;

const SCHEDULE: u8 = 1;
const AMEND: u8 = 2;
const REMOVE: u8 = 3;
const REMOVE_KEY: u8 = 4;
const CHECKPOINT: u8 = 5;
const ID_LIMIT: u8 = 6;
/// Flags of `SCHEDULE`.
const HAS_KEY: u8 = 0x10;
const HAS_HISTORY: u8 = 0x20;

/// Where a record stands in line, and how often it has been tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Standing {
    pub deadline_us: u64,
    /// Orders equal deadlines. It is the record's id until the record is moved.
    pub arrival: u64,
    pub attempt: u32,
}

impl Standing {
    #[inline]
    pub fn fresh(id: Id, deadline_us: u64) -> Self {
        Self {
            deadline_us,
            arrival: id.0,
            attempt: 1,
        }
    }
}

/// A whole record. It replaces any other with its id or key.
#[derive(Clone, Copy)]
pub(super) struct Schedule<'a> {
    pub id: Id,
    pub standing: Standing,
    pub key: Option<&'a [u8]>,
    pub payload: &'a [u8],
}

/// A new standing for a record whose key and payload stay at `origin`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Amend {
    pub id: Id,
    pub standing: Standing,
    pub origin: Location,
}

#[derive(Clone, Copy)]
pub(super) enum Op<'a> {
    Schedule(Schedule<'a>),
    Amend(Amend),
    Remove(&'a [[u8; 8]]),
    RemoveKey(&'a [u8]),
    Checkpoint(&'a [u8]),
    /// Ids below this may have been given out, and no others.
    IdLimit(u64),
}

impl<'a> Op<'a> {
    #[inline]
    pub fn push_to(self, batch: &mut wal::Batch) {
        match self {
            Self::Schedule(schedule) => schedule.push_to(batch),
            Self::Amend(amend) => batch.push(&[&amend.encode()]),
            Self::Remove(ids) => batch.push(&[&[REMOVE], ids.as_flattened()]),
            Self::RemoveKey(key) => batch.push(&[&[REMOVE_KEY], key]),
            Self::Checkpoint(bytes) => batch.push(&[&[CHECKPOINT], bytes]),
            Self::IdLimit(limit) => batch.push(&[&[ID_LIMIT], &limit.to_le_bytes()]),
        }
    }

    #[inline]
    pub fn decode(body: &'a [u8]) -> Option<Self> {
        let (&kind, rest) = body.split_first()?;
        let mut fields = Fields(rest);
        Some(match kind {
            _ if kind & !(HAS_KEY | HAS_HISTORY) == SCHEDULE => {
                let (id, standing) = fields.id_and_standing(kind & HAS_HISTORY != 0)?;
                let key = match kind & HAS_KEY {
                    0 => None,
                    _ => Some(fields.key()?),
                };
                Self::Schedule(Schedule {
                    id,
                    standing,
                    key,
                    payload: fields.0,
                })
            }
            AMEND => {
                let (id, standing) = fields.id_and_standing(true)?;
                let origin = Location::from_bits(fields.u64()?);
                Self::Amend(Amend {
                    id,
                    standing,
                    origin,
                })
            }
            REMOVE => Self::Remove(rest.as_chunks().0),
            REMOVE_KEY => Self::RemoveKey(rest),
            CHECKPOINT => Self::Checkpoint(rest),
            ID_LIMIT => Self::IdLimit(fields.u64()?),
            _ => return None,
        })
    }

    #[inline]
    pub fn of(segment: &Segment, entry: Entry<'a>) -> wal::Result<Self> {
        Self::decode(entry.body).ok_or_else(|| foreign(segment, entry.location))
    }
}

#[cold]
pub(super) fn foreign(segment: &Segment, location: Location) -> wal::Error {
    segment.damage(location, "the entry is not one that a queue writes here")
}

/// Sets the id in the body of a `Schedule`, an `Amend`, or a `Remove` of one record.
#[inline]
pub(super) fn set_id(body: &mut [u8], id: Id) {
    body[1..9].copy_from_slice(&id.0.to_le_bytes());
}

impl Schedule<'_> {
    #[inline]
    fn push_to(self, batch: &mut wal::Batch) {
        let has_history = self.standing != Standing::fresh(self.id, self.standing.deadline_us);
        let kind = SCHEDULE
            | if has_history { HAS_HISTORY } else { 0 }
            | if self.key.is_some() { HAS_KEY } else { 0 };
        let head = head(kind, self.id, self.standing);
        let head = &head[..if has_history { 29 } else { 17 }];
        match self.key {
            None => batch.push(&[head, self.payload]),
            Some(key) => batch.push(&[head, &(key.len() as u16).to_le_bytes(), key, self.payload]),
        }
    }
}

impl Amend {
    pub fn encode(self) -> [u8; 37] {
        let mut body = [0; 37];
        body[..29].copy_from_slice(&head(AMEND, self.id, self.standing));
        body[29..].copy_from_slice(&self.origin.to_bits().to_le_bytes());
        body
    }
}

#[inline]
fn head(kind: u8, id: Id, standing: Standing) -> [u8; 29] {
    let mut head = [kind; 29];
    set_id(&mut head, id);
    head[9..17].copy_from_slice(&standing.deadline_us.to_le_bytes());
    head[17..25].copy_from_slice(&standing.arrival.to_le_bytes());
    head[25..].copy_from_slice(&standing.attempt.to_le_bytes());
    head
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    #[inline]
    fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    #[inline]
    fn key(&mut self) -> Option<&'a [u8]> {
        let len = u16::from_le_bytes(self.take()?);
        self.0.split_off(..usize::from(len))
    }

    #[inline]
    fn id_and_standing(&mut self, has_history: bool) -> Option<(Id, Standing)> {
        let id = Id(self.u64()?);
        let mut standing = Standing::fresh(id, self.u64()?);
        if has_history {
            standing.arrival = self.u64()?;
            standing.attempt = u32::from_le_bytes(self.take()?);
        }
        Some((id, standing))
    }
}
