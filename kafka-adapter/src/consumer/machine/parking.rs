//! Failed records that wait on disk, so that their partition can move on.
//!
//! ```text
//! parked = "TBp1" failures:u32 partition:i32 offset:i64 timestamp_ms:i64
//!          topic_length:u8 topic message            (little-endian)
//! ```
//!
//! A record that fails again is parked anew, in place of its old copy. If the disk refuses that, it
//! waits in its lane, and the old copy still covers a crash.

use std::fmt;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use tourbillon::{Batch, Lease, Queue};

use super::lane::{Lane, LaneId, Source, State};
use super::{Action, Fetch, Machine, Now, Ticket};
use crate::client::check_topic;
use crate::consumer::record::Tenure;
use crate::consumer::{Event, Record};
use crate::{Error, Message};

const MAGIC: &[u8] = b"TBp1";

/// Most due records of one route that are taken from its queue at a time.
const MOST_LANES: usize = 256;

/// A change to a route's queue.
pub struct Chore(Change);

enum Change {
    Park {
        ticket: Ticket,
        due_us: u64,
        payload: Vec<u8>,
        replaces: Option<Lease>,
    },
    Ack(Lease),
    Release(Lease),
}

/// A parked record that is out of its queue but in no lane.
pub(super) struct KeptLease {
    route: usize,
    lease: Lease,
    /// Where its mark will appear. `None` for bytes that this consumer cannot read.
    tenure: Option<Arc<Tenure>>,
}

impl Chore {
    /// Makes the change, without a sync.
    ///
    /// # Errors
    /// The queue's. If the chore has no ticket, its record stays on disk and comes again when the
    /// queue is next opened.
    pub fn apply(&self, queue: &Queue) -> Result<(), tourbillon::Error> {
        match &self.0 {
            Change::Park {
                due_us,
                payload,
                replaces,
                ..
            } => {
                let mut batch = Batch::new();
                replaces.iter().for_each(|lease| batch.ack(lease));
                batch.schedule(*due_us, payload);
                queue.commit(&mut batch).map(drop)
            }
            Change::Ack(lease) => queue.ack(lease),
            Change::Release(lease) => queue.release(lease),
        }
    }

    /// Set if the machine waits to hear that the disk has the change.
    pub fn ticket(&self) -> Option<Ticket> {
        match self.0 {
            Change::Park { ticket, .. } => Some(ticket),
            _ => None,
        }
    }
}

impl Machine {
    /// Whether to pop another due record from this route's queue.
    pub fn wants_parked(&self, route: usize) -> bool {
        let load = &self.loads[route];
        !self.shutting_down
            && load.parked_lanes < MOST_LANES
            && load.parked_bytes <= self.look_ahead(route).0 / 2
    }

    /// A due record was popped from this route's queue.
    pub fn handle_parked(&mut self, route: usize, lease: Lease, now: Now) {
        if self.shutting_down {
            return self.change(route, Change::Release(lease));
        }
        let Some((tenure, mut fetch, failures)) = decode(lease.payload()) else {
            let action = format!("retry record {} of a route's scheduler", lease.id());
            self.report(Event::trouble(action, Error::Malformed("parked record")));
            let tenure = None;
            return self.kept_leases.push(KeptLease {
                route,
                lease,
                tenure,
            });
        };
        fetch.entries[0].due_us = lease.deadline_us();
        self.loads[route].parked_lanes += 1;
        self.loads[route].parked_bytes += fetch.memory_bytes();
        let mut lane = Lane::new(route, tenure, Source::Parked(lease));
        lane.backlog.push(fetch, &lane.tenure);
        (lane.failures, lane.narrowed_to) = (failures, Some(1));
        let id = self.add_lane(lane);
        self.schedule(id, now);
    }

    /// Sends a lane's failed record to disk until its retry is due.
    pub(super) fn park(&mut self, id: LaneId) {
        let lane = self.lane(id);
        lane.state = State::Parking;
        let change = Change::Park {
            ticket: Ticket(id),
            // After a step back of the clock, the retry's time can be before the record's own.
            due_us: lane.next_due_us().unwrap_or(lane.retry_at_us),
            payload: encode(&lane.failed_record()),
            replaces: match &lane.source {
                Source::Parked(lease) => Some(lease.clone()),
                Source::Partition(_) => None,
            },
        };
        let route = lane.route;
        self.change(route, change);
    }

    /// Ends the lane of a parked record. The record leaves the disk once it is marked.
    pub(super) fn unpark(&mut self, id: LaneId) {
        let kept = self.remove_parked_lane(id);
        if kept.is_marked() {
            self.change(kept.route, Change::Ack(kept.lease));
        } else {
            self.kept_leases.push(kept);
        }
    }

    /// Acknowledges the kept records that have been marked. True if any may yet be.
    pub(super) fn ack_marked_leases(&mut self) -> bool {
        for kept in self.kept_leases.extract_if(.., |kept| kept.is_marked()) {
            let chore = Chore(Change::Ack(kept.lease));
            self.actions.push_back(Action::Disk(kept.route, chore));
        }
        self.kept_leases.iter().any(|kept| kept.tenure.is_some())
    }

    pub(super) fn return_kept_leases(&mut self) {
        self.ack_marked_leases();
        for kept in std::mem::take(&mut self.kept_leases) {
            self.change(kept.route, Change::Release(kept.lease));
        }
    }

    pub(super) fn remove_parked_lane(&mut self, id: LaneId) -> KeptLease {
        let Some(Lane {
            route,
            tenure,
            backlog,
            source: Source::Parked(lease),
            ..
        }) = self.lanes.remove(&id)
        else {
            unreachable!("the lane holds a parked record");
        };
        self.loads[route].parked_lanes -= 1;
        self.loads[route].parked_bytes -= backlog.bytes();
        let tenure = Some(tenure);
        KeptLease {
            route,
            lease,
            tenure,
        }
    }

    fn change(&mut self, route: usize, change: Change) {
        self.actions.push_back(Action::Disk(route, Chore(change)));
    }
}

impl KeptLease {
    fn is_marked(&self) -> bool {
        (self.tenure.as_ref()).is_some_and(|tenure| tenure.mark().records > 0)
    }
}

fn encode(record: &Record) -> Vec<u8> {
    let mut payload = MAGIC.to_vec();
    payload.put_u32_le(record.attempt());
    payload.put_i32_le(record.partition());
    payload.put_i64_le(record.offset());
    payload.put_i64_le(record.entry().timestamp_ms);
    // A topic's name is at most 249 bytes.
    payload.put_u8(record.topic().len() as u8);
    payload.put_slice(record.topic().as_bytes());
    payload.put_slice(record.message().encoded());
    payload
}

/// The record, and how often it had failed when it was parked.
fn decode(payload: &[u8]) -> Option<(Arc<Tenure>, Fetch, u32)> {
    let mut rest = payload.strip_prefix(MAGIC)?;
    let failures = rest.try_get_u32_le().ok()?;
    let partition = rest.try_get_i32_le().ok()?;
    let offset = rest.try_get_i64_le().ok().filter(|&offset| offset >= 0)?;
    let timestamp_ms = rest.try_get_i64_le().ok()?;
    let topic_length = usize::from(rest.try_get_u8().ok()?);
    let topic = str::from_utf8(rest.split_off(..topic_length)?).ok()?;
    check_topic(topic).ok()?;
    let message = Message::decode(rest).ok()?;
    let mut fetch = Fetch::default();
    fetch.push(
        offset,
        timestamp_ms,
        message.key(),
        message.value(),
        message.headers(),
    );
    Some((Tenure::new(topic.into(), partition), fetch, failures))
}

impl fmt::Debug for Chore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Change::Park { .. } => "Park",
            Change::Ack(_) => "Ack",
            Change::Release(_) => "Release",
        })
    }
}
