//! One partition's records.

use std::collections::BTreeMap;

use super::{Records, Stored, TransactionId};

/// A log grows by pieces of this size, since one large buffer would be copied as it grew.
const SEGMENT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Log {
    pub start: i64,
    /// The high watermark.
    pub end: i64,
    /// Aborted records are left out, since every reader here is `read_committed`.
    segments: Vec<Records>,
    /// The offsets that each open transaction has written, earliest first.
    open: Vec<(TransactionId, Vec<i64>)>,
}

impl Log {
    pub fn append(&mut self, encoded: &[u8], clock_us: u64, within: Option<TransactionId>) -> i64 {
        let offset = self.end;
        self.end += 1;
        let timestamp_ms = (clock_us / 1000) as i64;
        self.segment_for(encoded.len())
            .push(offset, timestamp_ms, encoded);
        if let Some(transaction) = within {
            match self.open.iter_mut().find(|(id, _)| *id == transaction) {
                Some((_, offsets)) => offsets.push(offset),
                None => self.open.push((transaction, vec![offset])),
            }
        }
        offset
    }

    /// Writes the transaction's marker, which takes an offset.
    pub fn end_transaction(&mut self, transaction: TransactionId, commits: bool) {
        let Some(index) = self.open.iter().position(|(id, _)| *id == transaction) else {
            return;
        };
        let (_, offsets) = self.open.remove(index);
        self.end += 1;
        if !commits {
            self.retain(offsets[0], |offset| offsets.binary_search(&offset).is_err());
        }
    }

    /// The last stable offset: readers see nothing from the first open transaction on.
    pub fn stable_end(&self) -> i64 {
        self.open
            .first()
            .map_or(self.end, |(_, offsets)| offsets[0])
    }

    pub fn read(&self, from: i64) -> impl Iterator<Item = Stored<'_>> {
        let stable_end = self.stable_end();
        let segments = self.segments[self.segment_of(from)..].iter();
        let records = segments.flat_map(move |segment| segment.since(from));
        records.take_while(move |record| record.offset < stable_end)
    }

    /// Reads from `position` and moves it to the stable end, unless it is there already.
    #[inline]
    pub fn read_on(
        &self,
        position: &mut i64,
    ) -> Option<impl Iterator<Item = Stored<'_>> + use<'_>> {
        let from = std::mem::replace(position, self.stable_end());
        (from < *position).then(|| self.read(from))
    }

    /// Retention deletes everything below `offset`.
    pub fn expire(&mut self, offset: i64) {
        let start = offset.clamp(self.start, self.stable_end());
        self.retain(self.start, |offset| offset >= start);
        self.start = start;
    }

    /// Each key's last stable record.
    pub fn latest(&self) -> BTreeMap<Option<Vec<u8>>, Stored<'_>> {
        self.read(self.start)
            .map(|record| (record.message.key().map(<[u8]>::to_vec), record))
            .collect()
    }

    /// Keeps only the [`latest`](Self::latest), and of those no tombstone from before `horizon_ms`.
    pub fn compact(&mut self, horizon_ms: i64) {
        let is_live =
            |last: &Stored| last.message.value().is_some() || last.timestamp_ms >= horizon_ms;
        let live = self.latest().into_values().filter(is_live);
        let mut kept: Vec<i64> = live.map(|record| record.offset).collect();
        kept.sort_unstable();
        let stable_end = self.stable_end();
        self.retain(self.start, |offset| {
            offset >= stable_end || kept.binary_search(&offset).is_ok()
        });
    }

    /// The last segment, or a new one if that has no room for so many bytes.
    fn segment_for(&mut self, bytes: usize) -> &mut Records {
        match self.segments.last() {
            Some(last) if last.size_bytes() + bytes <= SEGMENT_BYTES => {}
            Some(full) => {
                let next = Records::with_capacity(full.len(), SEGMENT_BYTES);
                self.segments.push(next);
            }
            // Most logs stay tiny.
            None => self.segments.push(Records::default()),
        }
        self.segments.last_mut().expect("there is one by now")
    }

    /// The first segment that reaches past `offset`. Most readers are in the last.
    fn segment_of(&self, offset: i64) -> usize {
        let is_behind = |segment: &Records| segment.end() <= offset;
        match &self.segments[..] {
            [.., last] if is_behind(last) => self.segments.len(),
            [.., before, _] if is_behind(before) => self.segments.len() - 1,
            segments => segments.partition_point(is_behind),
        }
    }

    /// Deletes the offsets that fail the test, of which none is below `from`.
    fn retain(&mut self, from: i64, test: impl Fn(i64) -> bool) {
        let first = self.segment_of(from);
        let is_emptied = |segment: &mut Records| {
            segment.retain(&test);
            segment.len() == 0
        };
        self.segments.extract_if(first.., is_emptied).for_each(drop);
    }
}

#[cfg(test)]
mod tests {
    use tourbillon_kafka::Message;

    use super::*;

    fn offsets(log: &Log) -> Vec<i64> {
        log.read(0).map(|record| record.offset).collect()
    }

    #[test]
    fn an_open_transaction_hides_what_follows_and_an_abort_leaves_a_gap() {
        let mut log = Log::default();
        for within in [None, Some(TransactionId(1)), None] {
            log.append(Message::new("").encoded(), 0, within);
        }
        assert_eq!((offsets(&log), log.stable_end()), (vec![0], 1));
        log.end_transaction(TransactionId(1), false);
        assert_eq!((offsets(&log), log.stable_end()), (vec![0, 2], 4));
    }

    #[test]
    fn a_read_starts_at_its_offset_in_any_segment_and_after_any_gap() {
        let mut log = Log::default();
        for offset in 0..20 {
            let is_aborted = (4..11).contains(&offset) || offset == 13;
            let message = Message::new(vec![offset; SEGMENT_BYTES / 4]);
            log.append(message.encoded(), 0, is_aborted.then_some(TransactionId(1)));
        }
        log.end_transaction(TransactionId(1), false);
        log.expire(2);
        let left = [2, 3, 11, 12, 14, 15, 16, 17, 18, 19];
        for from in 0..23 {
            let first_byte = |record: Stored| i64::from(record.message.value().unwrap()[0]);
            let expected = left.into_iter().filter(|&offset| offset >= from);
            assert!(log.read(from).map(first_byte).eq(expected), "{from}");
        }
    }

    #[test]
    fn compaction_keeps_a_tombstone_until_it_is_old() {
        let mut log = Log::default();
        log.append(Message::new("").with_key("a").encoded(), 0, None);
        log.append(Message::new("").with_key("b").encoded(), 0, None);
        log.append(Message::tombstone("a").encoded(), 5_000, None);
        log.compact(5);
        assert_eq!(offsets(&log), [1, 2]);
        log.compact(6);
        assert_eq!(offsets(&log), [1]);
    }
}
