//! Records that lie side by side in memory: a segment of a log, or a partition's part of a fetch.

use tourbillon_kafka::Message;

/// A record, read in place.
#[derive(Debug)]
pub struct Stored<'a> {
    pub offset: i64,
    pub timestamp_ms: i64,
    pub message: Message<&'a [u8]>,
}

/// In the order of their offsets.
#[derive(Debug, Default)]
pub struct Records {
    slots: Vec<Slot>,
    bytes: Vec<u8>,
    /// The offset after the last record that was pushed.
    end: i64,
}

#[derive(Debug)]
struct Slot {
    offset: i64,
    timestamp_ms: i64,
    start: u32,
    end: u32,
}

#[derive(Debug)]
pub struct Iter<'a> {
    slots: std::slice::Iter<'a, Slot>,
    bytes: &'a [u8],
}

impl Records {
    pub fn with_capacity(records: usize, bytes: usize) -> Self {
        Self {
            slots: Vec::with_capacity(records),
            bytes: Vec::with_capacity(bytes),
            end: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn end(&self) -> i64 {
        self.end
    }

    pub fn push(&mut self, offset: i64, timestamp_ms: i64, encoded: &[u8]) {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(encoded);
        self.slots.push(Slot {
            offset,
            timestamp_ms,
            start,
            end: self.bytes.len() as u32,
        });
        self.end = offset + 1;
    }

    /// Those from `offset` on. Without gaps after it, that takes no search.
    pub fn since(&self, offset: i64) -> Iter<'_> {
        let most = (self.end - offset).max(0) as usize;
        let slots = match &self.slots[self.len().saturating_sub(most)..] {
            slots @ [first, ..] if first.offset >= offset => slots,
            slots => &slots[slots.partition_point(|slot| slot.offset < offset)..],
        };
        Iter {
            slots: slots.iter(),
            bytes: &self.bytes,
        }
    }

    /// Keeps those whose offset passes the test. The bytes of the others stay, unread.
    pub fn retain(&mut self, test: impl Fn(i64) -> bool) {
        self.slots.retain(|slot| test(slot.offset));
    }
}

impl<'a> IntoIterator for &'a Records {
    type Item = Stored<'a>;
    type IntoIter = Iter<'a>;

    fn into_iter(self) -> Iter<'a> {
        self.since(0)
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = Stored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Stored<'a>> {
        let slot = self.slots.next()?;
        let encoded = &self.bytes[slot.start as usize..slot.end as usize];
        Some(Stored {
            offset: slot.offset,
            timestamp_ms: slot.timestamp_ms,
            message: Message::decode(encoded).expect("a message was pushed"),
        })
    }
}
