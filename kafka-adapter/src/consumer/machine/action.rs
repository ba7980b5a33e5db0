//! The words that the machine and its driver exchange.

use std::sync::Arc;

use super::lane::LaneId;
use super::parking::Chore;
use crate::Message;
use crate::consumer::{Event, Progress};

/// The time, on both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// The system clock, which may step. Delays and retries are on it.
    pub wall_us: u64,
    /// A clock that never steps, from any origin. Timeouts and rates are on it.
    pub steady_us: u64,
}

/// A partition of a route's topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    /// The route's index in [`Rules::routes`](super::Rules::routes).
    pub route: usize,
    /// The partition's number.
    pub index: i32,
}

/// A partition's log, as the last fetch described it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watermarks {
    /// The first offset that Kafka still has.
    pub low: i64,
    /// One past the last.
    pub high: i64,
}

/// How far a partition that is kept has been fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Which one.
    pub partition: Partition,
    /// Where to go on, unless that is still for the group's offset to say.
    pub next_offset: Option<i64>,
    /// Whether its look-ahead is full.
    pub is_paused: bool,
}

/// What a shutdown leaves to be done again, in partitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leftovers {
    /// Those whose progress could not be committed.
    pub uncommitted: usize,
    /// Those on which a handler or a write was still at work.
    pub unfinished: usize,
}

/// Names a write that the machine waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub(super) LaneId);

/// Why a dead letter or a parked record was not stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreError {
    /// For people.
    pub cause: String,
    /// Whether it was refused for what it holds, such as its size.
    pub record_refused: bool,
}

/// What the driver must do. It starts each action, and finishes a hook, before it asks for more.
#[derive(Debug)]
pub enum Action {
    /// Stop fetching, and drop what was prefetched.
    Pause(Partition),
    /// Fetch a paused partition again, from this offset.
    Resume(Partition, i64),
    /// Commit these next offsets. Always answer with `handle_committed`: no other commit is asked
    /// for until then.
    Commit(Vec<(Partition, i64)>),
    /// Produce this, and answer with `handle_stored`.
    DeadLetter {
        /// For the answer.
        ticket: Ticket,
        /// Where to.
        topic: Arc<str>,
        /// What.
        message: Message,
    },
    /// Apply this to the queue of the route with this index, in order. If the chore has a ticket,
    /// sync the queue and answer with `handle_stored`.
    Disk(usize, Chore),
    /// Run the revocation hook.
    RevokeHook(Vec<Progress>),
    /// Run the shutdown hook.
    ShutdownHook(Vec<Progress>),
    /// Tell the group that these partitions are free. One answers each `handle_revoked`, unless
    /// `Close` comes first. Those that were paused have been resumed.
    Release(Vec<Partition>),
    /// Tell the user.
    Report(Event),
    /// Leave the group. It is the last action.
    Close(Leftovers),
}
