//! Going through the records without holding anyone up.

use parking_lot::Mutex;

use super::Record;
use super::index::Index;
use super::record::Stored;
use crate::{Id, Result, wal};

/// The records of a queue in order of id, those in hand included.
///
/// It is no snapshot: each record that exists throughout appears once, and one that comes or goes
/// meanwhile may or may not appear.
#[derive(Debug)]
pub struct Records<'a> {
    index: &'a Mutex<Index>,
    next: Option<Id>,
    /// In reverse order.
    found: Vec<wal::Result<Stored>>,
}

impl<'a> Records<'a> {
    pub(super) fn new(index: &'a Mutex<Index>) -> Self {
        Self {
            index,
            next: Some(Id::NONE),
            found: Vec::new(),
        }
    }
}

impl Iterator for Records<'_> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        if self.found.is_empty() {
            let index = self.index.lock();
            for (id, slot) in index.table.iter_from(self.next.take()?).take(64) {
                self.found.push(index.find_at(id, slot.spot));
                self.next = id.0.checked_add(1).map(Id);
            }
            self.found.reverse();
        }
        Some(self.found.pop()?.and_then(Stored::load).map_err(Into::into))
    }
}
