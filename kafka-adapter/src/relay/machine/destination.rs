//! One topic that the relay writes to: its due records, in order, and whether it takes them.
//!
//! One failed write aborts a whole transaction, and readers that are not `read_committed` see the
//! aborted copies. So a record shares a round only if the broker has lately called its topic open
//! and it fits. After a failure the topic is on trial: its records go in rounds of their own, one
//! at first and twice as many after each success.

use std::mem;
use std::sync::Arc;

use tourbillon::Id;
use tracing::{info, warn};

use super::arrival::FRAMING_BYTES;
use super::lane::Lane;
use super::round::Rejection;
use super::{Capacity, Fault, Rules, Verdict, back_off_us};
use crate::failure::Failure;
use crate::relay::format::{Entry, Task};

/// A topic in use is checked again in the background this often.
const REFRESH_US: u64 = 3_000_000;

/// A verdict older than this is not acted on.
const TRUSTED_US: u64 = 6_000_000;

/// The pause between checks of a topic that is not open. It lets news of a fresh topic spread.
const RECHECK_US: u64 = 500_000;

/// Without transactions rounds overlap. A topic that stalls must not take up all of them.
const MOST_ROUNDS: usize = 4;

/// Just under Kafka's default `max.message.bytes`.
const USUAL_MAX_BYTES: usize = 1_000_000;

/// A due record that is still in its cache. The fields are in the order of delivery.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Parcel {
    pub deadline_us: u64,
    pub partition: i32,
    pub id: Id,
    pub rejection: Option<Arc<Rejection>>,
}

impl Parcel {
    /// Turns it toward the error topic. If that is what refused it, only a stub is left to send.
    pub fn reject(mut self, cause: String, as_stub: bool) -> Self {
        self.rejection = Some(Arc::new(Rejection { cause, as_stub }));
        self
    }
}

/// What one round carries to one destination.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub records: usize,
    pub bytes: usize,
}

/// Whether a record may join a round.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Fit {
    /// It may, and adds this many bytes.
    Yes(usize),
    /// Not this round.
    Full,
    /// It may be refused, so only the broker can tell, and only if it goes alone.
    Alone(usize),
    /// It names this partition, which did not exist at the last check.
    Beyond(i32),
    /// It would be refused, for this reason.
    Never(String),
}

/// A record that a check has spoken against. Two checks since it came must agree to reject it.
#[derive(Debug)]
struct Doubt {
    parcel: Parcel,
    /// The partition that it needs.
    partition: i32,
    was_refused: bool,
}

#[derive(Clone, Copy, Debug)]
struct Trial {
    /// How many records the next round may carry.
    size: usize,
    /// How many must get through to end it.
    left: usize,
}

#[derive(Debug)]
pub(super) struct Destination {
    pub name: Arc<str>,
    /// The error topic has nowhere to pass its records on to, so they wait for it.
    is_last_resort: bool,
    lane: Lane<Parcel>,
    doubted: Vec<Doubt>,
    verdict: Option<Verdict>,
    checked_us: u64,
    is_checking: bool,
    resting_until_us: u64,
    trial: Option<Trial>,
    /// Rounds in a row that failed for no fault of their records.
    setbacks: u32,
    /// The most bytes in one round, where the topic's limit is unknown and has been met.
    learnt_bytes: usize,
    rounds: usize,
}

impl Destination {
    pub fn new(name: Arc<str>, is_last_resort: bool) -> Self {
        Self {
            name,
            is_last_resort,
            lane: Lane::new(),
            doubted: Vec::new(),
            verdict: None,
            checked_us: 0,
            is_checking: false,
            resting_until_us: 0,
            trial: None,
            setbacks: 0,
            learnt_bytes: usize::MAX,
            rounds: 0,
        }
    }

    pub fn push(&mut self, parcel: Parcel) {
        self.lane.push(parcel);
    }

    /// The first record, unless the clock has stepped back behind its deadline.
    pub fn pop(&mut self, now_us: u64) -> Option<Parcel> {
        self.oldest_us().filter(|&due_us| due_us <= now_us)?;
        self.lane.pop()
    }

    pub fn doubt(&mut self, parcel: Parcel, partition: i32) {
        self.doubted.push(Doubt {
            parcel,
            partition,
            was_refused: false,
        });
    }

    pub fn queued(&self) -> usize {
        self.lane.len()
    }

    pub fn oldest_us(&self) -> Option<u64> {
        self.lane.peek().map(|parcel| parcel.deadline_us)
    }

    pub fn has_records(&self) -> bool {
        !self.lane.is_empty() || !self.doubted.is_empty()
    }

    pub fn is_parked(&self) -> bool {
        let is_shut = !matches!(self.verdict, None | Some(Verdict::Open(_)));
        self.has_records() && (is_shut || self.setbacks > 0)
    }

    /// Whether forgetting it would lose nothing that is still true.
    pub fn is_disused(&self, steady_us: u64) -> bool {
        let is_stale = steady_us > self.checked_us.max(self.resting_until_us) + 10 * TRUSTED_US;
        is_stale && !self.has_records() && !self.is_checking && self.rounds == 0
    }

    /// Drops the records of an input partition that has been let go.
    pub fn forget(&mut self, partition: i32) {
        let stays = |parcel: &Parcel| parcel.partition != partition;
        let staying = self.lane.take_all().filter(stays);
        staying.for_each(|parcel| self.lane.push(parcel));
        self.doubted.retain(|doubt| stays(&doubt.parcel));
    }

    /// What it takes, if it may share a round now.
    pub fn open(&self, steady_us: u64) -> Option<Capacity> {
        let may_share = self.trial.is_none() && self.rounds < MOST_ROUNDS;
        self.capacity(steady_us).filter(|_| may_share)
    }

    /// What it takes and how many records, if it is ready for a round of its own.
    pub fn on_trial(&self, steady_us: u64) -> Option<(Capacity, usize)> {
        let trial = self.trial.filter(|_| self.rounds == 0)?;
        Some((self.capacity(steady_us)?, trial.size))
    }

    pub fn start_trial(&mut self, records: usize) {
        let left = self.trial.map_or(records, |trial| trial.left.max(records));
        self.trial = Some(Trial { size: 1, left });
    }

    pub fn fit(&self, entry: &Entry<'_>, capacity: Capacity, load: Load, rules: &Rules) -> Fit {
        let (message, name) = (&entry.message, &self.name);
        let mut bytes = message.encoded().len() + FRAMING_BYTES;
        match entry.task {
            Task::Deliver {
                partition: Some(partition),
                ..
            } if partition >= capacity.partitions => return Fit::Beyond(partition),
            Task::Reject { cause } => bytes += cause.len() + FRAMING_BYTES,
            _ => {}
        }
        if capacity.needs_key && message.key().is_none() && !self.is_last_resort {
            return Fit::Never(format!("destination {name:?} is compacted and needs a key"));
        }
        let limit = capacity.max_bytes.unwrap_or(USUAL_MAX_BYTES);
        if bytes > limit {
            let payload_bytes = message.value().map_or(0, <[u8]>::len);
            let is_sure = capacity.max_bytes.is_some() && !rules.compresses;
            return match is_sure && payload_bytes > limit {
                true => Fit::Never(format!(
                    "the record is too large for {name:?}, whose max.message.bytes is {limit}"
                )),
                false => Fit::Alone(bytes),
            };
        }
        // The limit applies to a batch, and the producer fills batches without knowing it.
        let most = match limit < rules.batch_bytes {
            true => limit.min(self.learnt_bytes),
            false => self.learnt_bytes,
        };
        match load.records > 0 && load.bytes + bytes > most {
            true => Fit::Full,
            false => Fit::Yes(bytes),
        }
    }

    /// When it is next to be checked, unless it is being checked.
    pub fn check_at_us(&self) -> Option<u64> {
        let due_us = match self.verdict {
            None => 0,
            Some(Verdict::Open(_)) if self.doubted.is_empty() => self.checked_us + REFRESH_US,
            Some(_) => self.checked_us + RECHECK_US,
        };
        (!self.is_checking).then_some(due_us.max(self.resting_until_us))
    }

    pub fn start_check(&mut self) {
        self.is_checking = true;
    }

    /// Takes a check's verdict, and returns the records that it sends to the error topic.
    pub fn finish_check(&mut self, verdict: Verdict, steady_us: u64) -> Vec<Parcel> {
        self.log_change(verdict);
        (self.verdict, self.checked_us) = (Some(verdict), steady_us);
        self.is_checking = false;
        if matches!(verdict, Verdict::Missing | Verdict::Forbidden) && !self.is_last_resort {
            for parcel in self.lane.take_all() {
                self.doubt(parcel, 0);
            }
        }
        let mut rejected = Vec::new();
        for doubt in mem::take(&mut self.doubted) {
            match self.refusal(verdict, doubt.partition) {
                Some(cause) if doubt.was_refused => {
                    rejected.push(doubt.parcel.reject(cause, false));
                }
                Some(_) => self.doubted.push(Doubt {
                    was_refused: true,
                    ..doubt
                }),
                None => self.push(doubt.parcel),
            }
        }
        rejected
    }

    pub fn start_round(&mut self) {
        self.rounds += 1;
    }

    /// Ends a round that said nothing about this topic.
    pub fn end_round(&mut self) {
        self.rounds -= 1;
    }

    pub fn succeed(&mut self, load: Load, was_trial: bool) {
        self.end_round();
        if let Some(trial) = self.trial.filter(|_| was_trial) {
            self.setbacks = 0;
            let goes_on = trial.left > load.records && !self.lane.is_empty();
            self.trial = goes_on.then(|| Trial {
                size: trial.size.saturating_mul(2),
                left: trial.left - load.records,
            });
        }
        if self.lane.is_empty() {
            // A backlog's memory goes back.
            self.lane = Lane::new();
        }
    }

    /// Ends a round in which a write to this topic failed. Returns whether its one record is to
    /// blame.
    pub fn fail(&mut self, fault: &Fault, load: Load, was_trial: bool, steady_us: u64) -> bool {
        self.end_round();
        let was_alone = was_trial && load.records == 1;
        match fault.failure {
            Failure::Record if was_alone => {
                self.learnt_bytes = usize::MAX;
                return true;
            }
            Failure::Record => {
                self.learnt_bytes = load.bytes / 2;
                self.verdict = None;
                self.start_trial(load.records);
            }
            // The checks pass and the writes are refused, again and again.
            Failure::Destination if was_alone && self.setbacks >= 3 && !self.is_last_resort => {
                self.verdict = None;
                return true;
            }
            Failure::Destination | Failure::Passing => self.rest(fault, steady_us),
        }
        false
    }

    /// Parks it for longer each time, then tries it with one record.
    pub fn rest(&mut self, fault: &Fault, steady_us: u64) {
        let (topic, reason) = (&*self.name, &*fault.reason);
        warn!(topic, reason, "a write failed; the topic's records wait");
        self.resting_until_us = steady_us + back_off_us(self.setbacks);
        self.setbacks += 1;
        self.verdict = None;
        self.start_trial(1);
    }

    fn capacity(&self, steady_us: u64) -> Option<Capacity> {
        let is_trusted = (self.resting_until_us..self.checked_us + TRUSTED_US).contains(&steady_us);
        match self.verdict {
            Some(Verdict::Open(capacity)) if is_trusted => Some(capacity),
            _ => None,
        }
    }

    fn refusal(&self, verdict: Verdict, partition: i32) -> Option<String> {
        let why = match verdict {
            Verdict::Missing => "does not exist".into(),
            Verdict::Forbidden => "is forbidden: the relay needs Write permission on it".into(),
            Verdict::Open(capacity) if partition >= capacity.partitions => {
                format!("has no partition {partition}")
            }
            Verdict::Open(_) | Verdict::Down => return None,
        };
        Some(format!("destination {:?} {why}", self.name))
    }

    fn log_change(&self, verdict: Verdict) {
        let topic = &*self.name;
        match (self.verdict, verdict) {
            (None | Some(Verdict::Open(_)), Verdict::Open(_)) => {}
            (Some(before), _) if before == verdict => {}
            (_, Verdict::Open(_)) => info!(topic, "the topic takes records again"),
            (_, Verdict::Missing) => warn!(topic, "the topic does not exist"),
            (_, Verdict::Forbidden) => warn!(topic, "the relay needs Write permission"),
            (_, Verdict::Down) => warn!(topic, "the topic is unavailable; its records wait"),
        }
    }
}
