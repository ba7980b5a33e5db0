use std::collections::VecDeque;
use std::sync::Arc;

use crate::consumer::Record;
use crate::consumer::record::{Chunk, Entry, Fetch, Tenure};

/// The records of a lane that are not settled yet. Those in hand stay here too, so giving them
/// back costs nothing.
#[derive(Default)]
pub(super) struct Backlog {
    chunks: VecDeque<Arc<Chunk>>,
    /// Positions count a tenure's records from zero. This is the first unsettled one.
    head: u64,
    end: u64,
    bytes: usize,
}

impl Backlog {
    pub fn push(&mut self, fetch: Fetch, tenure: &Arc<Tenure>) {
        let first = self.end;
        self.end += fetch.entries.len() as u64;
        self.bytes += fetch.memory_bytes();
        let tenure = Arc::clone(tenure);
        self.chunks.push_back(Arc::new(Chunk {
            fetch,
            tenure,
            first,
        }));
    }

    /// How many records were settled.
    pub fn settled(&self) -> u64 {
        self.head
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The entry after the first `skip`.
    pub fn entry(&self, skip: usize) -> Option<&Entry> {
        let (chunk, index) = self.locate(skip)?;
        Some(&self.chunks[chunk].fetch.entries[index])
    }

    pub fn first_record(&self, attempt: u32) -> Option<Record> {
        let (chunk, index) = self.locate(0)?;
        Some(Record::new(&self.chunks[chunk], index, attempt))
    }

    /// Appends up to `most` records that are due, after the first `skip`.
    pub fn copy_due(&self, skip: usize, most: usize, now_us: u64, records: &mut Vec<Record>) {
        let Some((first_chunk, mut start)) = self.locate(skip) else {
            return;
        };
        let full = records.len() + most;
        for chunk in self.chunks.range(first_chunk..) {
            let entries = &chunk.fetch.entries[start..];
            let wanted = entries.iter().take(full - records.len());
            let due = wanted.take_while(|entry| entry.due_us <= now_us).count();
            records.extend((start..start + due).map(|index| Record::new(chunk, index, 1)));
            if due < entries.len() {
                return;
            }
            start = 0;
        }
    }

    /// Forgets the first `count` records, and returns the bytes that this frees.
    pub fn settle(&mut self, count: usize) -> usize {
        self.head += count as u64;
        let (head, before) = (self.head, self.bytes);
        let is_spent =
            |chunk: &mut Arc<Chunk>| chunk.first + chunk.fetch.entries.len() as u64 <= head;
        while let Some(chunk) = self.chunks.pop_front_if(is_spent) {
            self.bytes -= chunk.fetch.memory_bytes();
        }
        before - self.bytes
    }

    fn locate(&self, skip: usize) -> Option<(usize, usize)> {
        let position = self.head + skip as u64;
        if position >= self.end {
            return None;
        }
        // Gallops from the front, where it usually is. The chunks further back are cold.
        let is_reached = |chunk| {
            self.chunks
                .get(chunk)
                .is_some_and(|it: &Arc<Chunk>| it.first <= position)
        };
        let (mut chunk, mut stride) = (0, 1);
        while skip > 0 && is_reached(chunk + stride) {
            (chunk, stride) = (chunk + stride, stride * 2);
        }
        while stride > 1 {
            stride /= 2;
            if is_reached(chunk + stride) {
                chunk += stride;
            }
        }
        Some((chunk, (position - self.chunks[chunk].first) as usize))
    }
}
