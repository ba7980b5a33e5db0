//! Cancels come first: a due record that has an id waits until the input has been read.

use std::collections::VecDeque;

use tourbillon::Id;

/// How long held records keep later ones in the cache. That is enough to ask for the input's end.
/// If they wait longer, records without an id must get past them.
const BRIEF_US: u64 = 100_000;

/// The due records of one partition that a cancel or a replacement may still be waiting for.
///
/// The end of the input is looked up after they fall due. So whatever the broker had confirmed by
/// their deadline is accepted before they go, also after a freeze or a lost connection.
#[derive(Debug, Default)]
pub(super) struct Barrier {
    /// Deadlines and places in the cache, in the order in which they fell due.
    held: VecDeque<(u64, Id)>,
    /// How many of them were here when the end was asked for. Zero if it has not been.
    covered: usize,
    asked_us: u64,
    end: Option<i64>,
}

impl Barrier {
    pub fn hold(&mut self, deadline_us: u64, id: Id) {
        self.held.push_back((deadline_us, id));
    }

    /// Whether the end must be asked for now. It is then taken to have been.
    pub fn ask(&mut self, steady_us: u64) -> bool {
        let asks = self.covered == 0 && !self.held.is_empty();
        if asks {
            (self.covered, self.asked_us) = (self.held.len(), steady_us);
        }
        asks
    }

    /// Until when the present wait counts as brief, if it still does.
    pub fn brief_until_us(&self, steady_us: u64) -> Option<u64> {
        let until_us = self.asked_us + BRIEF_US;
        (self.covered > 0 && steady_us < until_us).then_some(until_us)
    }

    /// The records that are expected to be released in a moment.
    pub fn passing(&self, steady_us: u64) -> usize {
        self.brief_until_us(steady_us)
            .map_or(0, |_| self.held.len())
    }

    pub fn set_end(&mut self, end: i64) {
        self.end = (self.covered > 0).then_some(end);
    }

    /// The offset up to which the input must be accepted, once it is known.
    pub fn end(&self) -> Option<i64> {
        self.end
    }

    /// The records that may go, given that the input is accepted below `offset`.
    pub fn release(&mut self, offset: i64) -> impl Iterator<Item = Id> {
        let count = match self.end.take_if(|end| *end <= offset) {
            Some(_) => std::mem::take(&mut self.covered),
            None => 0,
        };
        self.held.drain(..count).map(|(_, id)| id)
    }

    pub fn oldest_us(&self) -> Option<u64> {
        self.held.front().map(|&(deadline_us, _)| deadline_us)
    }
}
