use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::lane::LaneId;
use crate::consumer::{HandlerError, HandlerResult, Record};

/// What a handout is for, which decides what is put in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A poll loop: records of many routes, each in its share.
    Mixed,
    /// A batch handler: records of one partition.
    Batch,
    /// A record handler: a few milliseconds' worth of one partition, so that turns come quickly.
    Slice,
}

/// Records in hand, and what became of them. It must go back through `Machine::handle_done`.
///
/// Work through it with [`next_record`](Self::next_record) and
/// [`finish_record`](Self::finish_record), or all at once with [`finish`](Self::finish). Records
/// that get no result come again, with no attempt counted.
#[derive(Debug)]
pub struct Handout {
    pub(in crate::consumer) shape: Shape,
    pub(super) records: Vec<Record>,
    pub(super) claims: Vec<Claim>,
    /// Stretches of `records`, in order, each with the index of its claim.
    pub(super) runs: Vec<(Range<usize>, usize)>,
    pub(super) since_us: u64,
    /// The error of a handler that took all records at once.
    pub(super) failure: Option<HandlerError>,
    current_run: usize,
    recall: Recall,
}

/// Calls back all handouts that are out, so that a rebalance need not wait for their last records.
#[derive(Clone, Debug, Default)]
pub(super) struct Recall(Arc<AtomicBool>);

/// One lane's part in a handout: its first `records`.
#[derive(Debug)]
pub(super) struct Claim {
    pub lane: LaneId,
    pub route: usize,
    pub manual_marks: bool,
    pub records: usize,
    pub handled: usize,
    /// The error of the record after the handled ones.
    pub failure: Option<HandlerError>,
}

impl Handout {
    pub(super) fn new(shape: Shape, since_us: u64, recall: Recall) -> Self {
        Self {
            shape,
            records: Vec::new(),
            claims: Vec::new(),
            runs: Vec::new(),
            since_us,
            failure: None,
            current_run: 0,
            recall,
        }
    }

    /// All its records. Those of one partition are in order.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The record to handle now. It passes over the rest of a partition in which a record has
    /// failed, and ends early when a rebalance or shutdown starts.
    #[inline]
    pub fn next_record(&mut self) -> Option<&Record> {
        if self.recall.0.load(Ordering::Relaxed) {
            return None;
        }
        loop {
            let (run, claim) = self.runs.get(self.current_run)?;
            if !run.is_empty() && self.claims[*claim].failure.is_none() {
                return Some(&self.records[run.start]);
            }
            self.current_run += 1;
        }
    }

    /// Gives the result of the record that [`next_record`](Self::next_record) returned.
    #[inline]
    pub fn finish_record(&mut self, result: HandlerResult) {
        let (run, claim) = &mut self.runs[self.current_run];
        let claim = &mut self.claims[*claim];
        match result {
            Ok(()) => claim.succeed(1, &self.records[run.start]),
            Err(error) => claim.failure = Some(error),
        }
        run.start += 1;
    }

    /// Gives one result for all [`records`](Self::records), in place of one for each.
    pub fn finish(&mut self, result: HandlerResult) {
        if let Err(error) = result {
            self.failure = Some(error);
            return;
        }
        for (run, claim) in self.runs.drain(..) {
            self.claims[claim].succeed(run.len(), &self.records[run.end - 1]);
        }
    }
}

impl Claim {
    #[inline]
    fn succeed(&mut self, records: usize, last: &Record) {
        self.handled += records;
        // At once, so that a commit in mid-batch covers it.
        if !self.manual_marks {
            last.mark_handled();
        }
    }
}

impl Recall {
    /// Later handouts are not affected.
    pub fn sound(&mut self) {
        std::mem::take(self).0.store(true, Ordering::Relaxed);
    }
}
