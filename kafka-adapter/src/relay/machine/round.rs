//! One batch of writes: a transaction, where there are transactions.

use std::sync::Arc;
use std::time::Duration;

use tourbillon::{Id, Record};

use super::Rules;
use super::arrival::header;
use super::bundles::Pack;
use super::ids::Print;
use crate::relay::Delivered;
use crate::relay::format::{
    Bundle, Entry, Mask, PROGRESS_KEY, Part, Task, encode_mask, encode_records,
};
use crate::{Header, Headers, Result, wire};

/// What the driver is to write.
///
/// In a transaction, the offsets go first, with the group metadata of the assignment. An instance
/// that has lost its partitions then fails before it has written anything. Without transactions,
/// they are committed after the writes, if none failed.
#[derive(Debug)]
pub struct Round {
    /// The group's next offset for each input partition.
    pub offsets: Vec<(i32, i64)>,
    pub(super) number: u64,
    pub(super) rules: Arc<Rules>,
    pub(super) dispatches: Vec<Dispatch>,
    pub(super) changes: Vec<(i32, Change)>,
}

/// One record to produce.
pub struct Write<'a> {
    /// Names the write in a [`Fault`](super::Fault). The copies of a cancel share one.
    pub ticket: usize,
    /// The topic.
    pub topic: &'a str,
    /// The partition, or `None` to leave it to the partitioner.
    pub partition: Option<i32>,
    /// The key.
    pub key: Option<&'a [u8]>,
    /// The value.
    pub value: Option<&'a [u8]>,
    headers: Option<Headers<'a>>,
    keeps: fn(&[u8]) -> bool,
    cause: Option<&'a str>,
}

/// A write to a partition of the state topic.
#[derive(Debug)]
pub(super) enum Change {
    Store(Arc<Pack>),
    Mask(Bundle, Mask),
    Erase(Bundle, Part),
    Progress(Vec<u8>),
}

impl Change {
    /// Its key and its value.
    fn encode<'a>(&self, scratch: &'a mut Vec<u8>) -> (&'a [u8], Option<&'a [u8]>) {
        scratch.clear();
        match self {
            Self::Store(pack) => {
                scratch.extend(pack.bundle.key(Part::Records));
                encode_records(&pack.entries, scratch);
            }
            Self::Mask(bundle, mask) => {
                scratch.extend(bundle.key(Part::Mask));
                encode_mask(*mask, scratch);
            }
            Self::Erase(bundle, part) => scratch.extend(bundle.key(*part)),
            Self::Progress(value) => {
                scratch.extend(value);
                return (PROGRESS_KEY, Some(scratch));
            }
        }
        let (key, value) = scratch.split_at(Bundle::KEY_BYTES);
        (key, (!value.is_empty()).then_some(value))
    }
}

/// A due record on its way out.
#[derive(Debug)]
pub(super) struct Dispatch {
    /// The input partition that it came from.
    pub partition: i32,
    /// Its place in the cache, unless it was due on arrival and never stored.
    pub id: Option<Id>,
    pub body: Body,
    pub print: Option<Print>,
    /// Set once its destination has refused it.
    pub rejection: Option<Arc<Rejection>>,
    /// For a cancel, the number of input partitions.
    pub fan_out: i32,
}

/// Why a record goes to the error topic instead of its destination.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rejection {
    pub cause: String,
    /// Set once the error topic has refused the whole record.
    pub as_stub: bool,
}

/// An encoded [`Entry`].
#[derive(Debug)]
pub(super) enum Body {
    Cached(Record),
    Loose(Arc<[u8]>),
}

impl Body {
    pub fn entry(&self) -> Result<Entry<'_>> {
        Entry::decode(match self {
            Self::Cached(record) => record.payload(),
            Self::Loose(bytes) => bytes,
        })
    }
}

impl Dispatch {
    /// Its entry, and what is now to be done with it. Only entries that decode are dispatched.
    pub fn entry(&self) -> Option<Entry<'_>> {
        let mut entry = self.body.entry().ok()?;
        if let Some(rejection) = &self.rejection {
            entry.task = Task::Reject {
                cause: &rejection.cause,
            };
        }
        Some(entry)
    }
}

impl Rules {
    pub(super) fn topic_for<'a>(&'a self, task: Task<'a>) -> &'a str {
        match task {
            Task::Deliver { topic, .. } => topic,
            Task::Reject { .. } => &self.error_topic,
            Task::CopyCancel { .. } => &self.input_topic,
        }
    }
}

impl Round {
    /// Calls `produce` with each write, in the order in which they must be produced.
    pub fn for_each_write(&self, mut produce: impl FnMut(Write<'_>)) {
        for (ticket, dispatch, entry) in self.entries() {
            let write = |partition, keeps, cause| Write {
                ticket,
                topic: self.rules.topic_for(entry.task),
                partition,
                key: entry.message.key(),
                value: entry.message.value(),
                headers: Some(entry.message.headers()),
                keeps,
                cause,
            };
            match entry.task {
                Task::Deliver { partition, .. } => {
                    produce(write(partition, wire::is_delivered, None));
                }
                Task::Reject { cause } => {
                    produce(write(
                        None,
                        |name| !wire::is_error_header(name),
                        Some(cause),
                    ));
                }
                Task::CopyCancel { .. } => (0..dispatch.fan_out)
                    .filter(|&other| other != dispatch.partition)
                    .for_each(|other| produce(write(Some(other), |_| true, None))),
            }
        }
        let mut scratch = Vec::new();
        for (ticket, (partition, change)) in (self.dispatches.len()..).zip(&self.changes) {
            let (key, value) = change.encode(&mut scratch);
            produce(Write {
                ticket,
                topic: &self.rules.state_topic,
                partition: Some(*partition),
                key: Some(key),
                value,
                headers: None,
                keeps: |_| true,
                cause: None,
            });
        }
    }

    /// The state partition that the write with this ticket goes to, if it goes to one.
    pub fn state_partition(&self, ticket: usize) -> Option<i32> {
        let change = self.changes.get(ticket.checked_sub(self.dispatches.len())?);
        change.map(|(partition, _)| *partition)
    }

    /// Calls `tell` with each write to a destination or the error topic, and its ticket.
    pub fn for_each_delivery(&self, now_us: u64, mut tell: impl FnMut(usize, &Delivered<'_>)) {
        for (ticket, _, entry) in self.entries() {
            let failure = match entry.task {
                Task::Deliver { .. } => None,
                Task::Reject { cause } => Some(cause),
                Task::CopyCancel { .. } => continue,
            };
            let delivered = Delivered {
                topic: self.rules.topic_for(entry.task),
                key: entry.message.key(),
                value: entry.message.value(),
                lag: Duration::from_micros(lag_us(&entry, now_us)),
                failure,
            };
            tell(ticket, &delivered);
        }
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (usize, &Dispatch, Entry<'_>)> {
        let dispatches = self.dispatches.iter().enumerate();
        dispatches.filter_map(|(ticket, dispatch)| Some((ticket, dispatch, dispatch.entry()?)))
    }
}

impl<'a> Write<'a> {
    /// The headers, in order.
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + Clone + use<'a> {
        let keeps = self.keeps;
        let stored = self.headers.clone().into_iter().flatten();
        let cause = self
            .cause
            .map(|cause| header(wire::ERROR, cause.as_bytes()));
        stored.filter(move |header| keeps(header.name)).chain(cause)
    }
}

impl std::fmt::Debug for Write<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Write")
            .field("ticket", &self.ticket)
            .field("topic", &self.topic)
            .field("partition", &self.partition)
            .finish_non_exhaustive()
    }
}

/// A record that was sent after its deadline is not late until it arrives.
pub(super) fn lag_us(entry: &Entry<'_>, now_us: u64) -> u64 {
    now_us.saturating_sub(entry.deadline_us.max(entry.stamp_us))
}
