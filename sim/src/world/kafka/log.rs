//! One partition's records.

use std::collections::BTreeMap;
use std::rc::Rc;

use tourbillon_kafka::Message;

use super::TransactionId;

#[derive(Clone)]
pub struct Stored {
    pub offset: i64,
    pub timestamp_ms: i64,
    pub message: Message<Rc<[u8]>>,
}

#[derive(Default)]
pub struct Log {
    pub start: i64,
    /// The high watermark.
    pub end: i64,
    /// Aborted records are left out, since every reader here is `read_committed`.
    records: Vec<Stored>,
    /// The offsets that each open transaction has written.
    open: BTreeMap<TransactionId, Vec<i64>>,
}

impl Log {
    pub fn append(
        &mut self,
        message: Message,
        clock_us: u64,
        within: Option<TransactionId>,
    ) -> i64 {
        let offset = self.end;
        self.end += 1;
        self.records.push(Stored {
            offset,
            timestamp_ms: (clock_us / 1000) as i64,
            message: Message::decode(message.encoded().into()).expect("it is a message"),
        });
        if let Some(transaction) = within {
            self.open.entry(transaction).or_default().push(offset);
        }
        offset
    }

    /// Writes the transaction's marker, which takes an offset.
    pub fn end_transaction(&mut self, transaction: TransactionId, commits: bool) {
        let Some(offsets) = self.open.remove(&transaction) else {
            return;
        };
        self.end += 1;
        if !commits {
            let is_kept = |record: &Stored| offsets.binary_search(&record.offset).is_err();
            let written_since = self.records.split_off(self.index_of(offsets[0]));
            self.records
                .extend(written_since.into_iter().filter(is_kept));
        }
    }

    /// The last stable offset: readers see nothing from the first open transaction on.
    pub fn stable_end(&self) -> i64 {
        let firsts = self.open.values().map(|offsets| offsets[0]);
        firsts.min().unwrap_or(self.end)
    }

    pub fn read(&self, from: i64) -> impl Iterator<Item = &Stored> {
        let stable_end = self.stable_end();
        let rest = self.records[self.index_of(from)..].iter();
        rest.take_while(move |record| record.offset < stable_end)
    }

    /// Where the records from `offset` on begin. Without gaps after it, that takes no search.
    fn index_of(&self, offset: i64) -> usize {
        let most_after = (self.end - offset).max(0) as usize;
        let earliest = self.records.len().saturating_sub(most_after);
        match &self.records[earliest..] {
            [first, ..] if first.offset >= offset => earliest,
            rest => earliest + rest.partition_point(|record| record.offset < offset),
        }
    }

    /// Retention deletes everything below `offset`.
    pub fn expire(&mut self, offset: i64) -> Vec<Stored> {
        self.start = offset.clamp(self.start, self.stable_end());
        self.records.drain(..self.index_of(self.start)).collect()
    }

    /// Each key's last stable record.
    pub fn latest(&self) -> BTreeMap<Option<&[u8]>, &Stored> {
        self.read(self.start)
            .map(|record| (record.message.key(), record))
            .collect()
    }

    /// Keeps only the [`latest`](Self::latest), and of those no tombstone from before `horizon_ms`.
    pub fn compact(&mut self, horizon_ms: i64) {
        let is_live =
            |last: &&Stored| last.message.value().is_some() || last.timestamp_ms >= horizon_ms;
        let live = self.latest().into_values().filter(is_live);
        let mut kept: Vec<i64> = live.map(|record| record.offset).collect();
        kept.sort_unstable();
        let stable_end = self.stable_end();
        self.records.retain(|record| {
            record.offset >= stable_end || kept.binary_search(&record.offset).is_ok()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(log: &Log) -> Vec<i64> {
        log.read(0).map(|record| record.offset).collect()
    }

    #[test]
    fn an_open_transaction_hides_what_follows_and_an_abort_leaves_a_gap() {
        let mut log = Log::default();
        for within in [None, Some(TransactionId(1)), None] {
            log.append(Message::new(""), 0, within);
        }
        assert_eq!((offsets(&log), log.stable_end()), (vec![0], 1));
        log.end_transaction(TransactionId(1), false);
        assert_eq!((offsets(&log), log.stable_end()), (vec![0, 2], 4));
    }

    #[test]
    fn compaction_keeps_a_tombstone_until_it_is_old() {
        let mut log = Log::default();
        log.append(Message::new("").with_key("a"), 0, None);
        log.append(Message::new("").with_key("b"), 0, None);
        log.append(Message::tombstone("a"), 5_000, None);
        log.compact(5);
        assert_eq!(offsets(&log), [1, 2]);
        log.compact(6);
        assert_eq!(offsets(&log), [1]);
    }
}
