//! A line of records that are handled one after another.

use std::collections::BTreeMap;
use std::sync::Arc;

use tourbillon::{Lease, TimerKey};

use super::backlog::Backlog;
use super::dead_letter::Letter;
use super::shares::Awaiting;
use super::{Now, Partition};
use crate::consumer::Record;
use crate::consumer::record::{Mark, Tenure};

/// Never reused, so a late answer about a lane that is gone finds nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneId(u64);

pub(super) struct Lane {
    pub route: usize,
    pub tenure: Arc<Tenure>,
    pub source: Source,
    pub backlog: Backlog,
    pub state: State,
    /// How often the first record has failed.
    pub failures: u32,
    /// The first record waits for this too.
    pub retry_at_us: u64,
    /// Set while the culprit of a failed batch is sought: most records in a batch, which the lane
    /// then has to itself.
    pub narrowed_to: Option<usize>,
    /// Set from when it failed together with other lanes until it has been tried alone.
    pub is_separated: bool,
    /// Runs of records that are stored elsewhere, behind records that the user has yet to mark: the
    /// position at which each starts, and the mark at its end.
    passed_over: BTreeMap<u64, Mark>,
    pub last_handled: Option<i64>,
    /// Set once it is being given up. From then on it is never handed out.
    pub is_leaving: bool,
}

pub(super) enum Source {
    Partition(Reader),
    Parked(Lease),
}

/// Where a lane stands in its Kafka partition.
pub(super) struct Reader {
    pub index: i32,
    /// The offset to fetch next. Unknown at first if the group has committed none.
    pub next_offset: Option<i64>,
    /// Offset and timestamp of the last record fetched.
    pub last_fetched: Option<(i64, i64)>,
    /// Whether the broker is thought to hold more records that are overdue.
    pub is_behind: bool,
    pub had_bad_timestamp: bool,
    /// Where reading began, if the next owner would begin at a later end unless that is committed.
    pub start: Option<i64>,
    pub committed: Option<Mark>,
    pub is_lost: bool,
}

pub(super) enum State {
    Idle,
    Waiting(TimerKey),
    Ready,
    InHand {
        records: usize,
        since_us: u64,
        is_reported: bool,
    },
    Parking,
    Sending(Letter),
    /// The dead letter was refused, and is sent again later.
    Refused(Letter),
}

impl LaneId {
    pub fn advance(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

impl Lane {
    pub fn new(route: usize, tenure: Arc<Tenure>, source: Source) -> Self {
        Self {
            route,
            tenure,
            source,
            backlog: Backlog::default(),
            state: State::Idle,
            failures: 0,
            retry_at_us: 0,
            narrowed_to: None,
            is_separated: false,
            passed_over: BTreeMap::new(),
            last_handled: None,
            is_leaving: false,
        }
    }

    pub fn reader(&self) -> Option<&Reader> {
        match &self.source {
            Source::Partition(reader) => Some(reader),
            Source::Parked(_) => None,
        }
    }

    pub fn reader_mut(&mut self) -> Option<&mut Reader> {
        match &mut self.source {
            Source::Partition(reader) => Some(reader),
            Source::Parked(_) => None,
        }
    }

    pub fn partition(&self) -> Option<Partition> {
        let (route, index) = (self.route, self.reader()?.index);
        Some(Partition { route, index })
    }

    pub fn in_hand(&self) -> usize {
        match self.state {
            State::InHand { records, .. } => records,
            _ => 0,
        }
    }

    /// Whether a handler, the disk or a broker has yet to answer.
    pub fn is_busy(&self) -> bool {
        matches!(
            self.state,
            State::InHand { .. } | State::Parking | State::Sending(_)
        )
    }

    /// When the first record that is not in hand may be handed over.
    pub fn next_due_us(&self) -> Option<u64> {
        let entry = self.backlog.entry(self.in_hand())?;
        Some(entry.due_us.max(self.retry_at_us))
    }

    /// The first record, as it was at its latest failure.
    pub fn failed_record(&self) -> Record {
        let record = self.backlog.first_record(self.failures);
        record.expect("a record stays until it is settled")
    }

    /// Lets the first record be committed once all before it are marked. Marking it would cover
    /// those too.
    pub fn pass_over(&mut self) {
        let (record, marked) = (self.failed_record(), self.mark().records);
        if marked == record.position() {
            self.passed_over.clear();
            return record.mark_handled();
        }
        match self.passed_over.last_entry() {
            Some(mut run) if run.get().records == record.position() => {
                run.insert(record.mark());
            }
            _ => drop(self.passed_over.insert(record.position(), record.mark())),
        }
        while let Some(run) = self.passed_over.first_entry()
            && run.get().records < marked
        {
            run.remove();
        }
    }

    /// How far the lane may be committed.
    pub fn mark(&self) -> Mark {
        let marked = self.tenure.mark();
        let run = self.passed_over.range(..=marked.records).next_back();
        run.map_or(marked, |(_, &end)| end.max(marked))
    }

    /// What there is to commit, if anything.
    pub fn uncommitted(&self) -> Option<Mark> {
        let (reader, mut mark) = (self.reader()?, self.mark());
        if mark.records == 0 {
            mark.next_offset = reader.start?;
        }
        (Some(mark) != reader.committed && !reader.is_lost).then_some(mark)
    }

    pub fn is_lost(&self) -> bool {
        self.reader().is_some_and(|reader| reader.is_lost)
    }

    /// Why the lane has nothing to offer now, if it is about to.
    pub fn expectation(&self, now: Now) -> Option<Awaiting> {
        let is_behind = self.reader().is_some_and(|reader| reader.is_behind);
        match (&self.state, self.next_due_us()) {
            _ if self.is_leaving => None,
            (&State::InHand { since_us, .. }, Some(due_us)) if due_us <= now.wall_us => {
                Some(Awaiting::Handler { since_us })
            }
            (State::InHand { .. } | State::Idle, None) if is_behind => Some(Awaiting::Fetch),
            _ => None,
        }
    }
}
