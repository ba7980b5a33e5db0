//! A consumed record, and the buffer that it shares with its neighbours.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::{Header, Headers, Message, message};

/// A record handed to a handler.
///
/// Cloning is cheap. A record shares a buffer of up to 128 KiB with its neighbours, so copy out
/// what you keep for long.
#[derive(Clone)]
pub struct Record {
    message: Message<Slot>,
    attempt: u32,
}

#[derive(Clone)]
struct Slot {
    chunk: Arc<Chunk>,
    index: usize,
}

/// Consecutive records of one partition, as they come from Kafka.
#[derive(Clone, Default)]
pub struct Fetch {
    bytes: Vec<u8>,
    pub(super) entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub offset: i64,
    /// Negative if the record has none.
    pub timestamp_ms: i64,
    /// Zero if the record has no deadline.
    pub due_us: u64,
    start: u32,
    end: u32,
}

/// A [`Fetch`] that the machine has accepted.
pub(super) struct Chunk {
    pub fetch: Fetch,
    pub tenure: Arc<Tenure>,
    /// How many records of this tenure came before.
    pub first: u64,
}

/// One spell of owning a partition. Records leave their marks here, away from the machine's lock.
#[derive(Debug)]
pub(super) struct Tenure {
    pub topic: Arc<str>,
    pub partition: i32,
    mark: Mutex<Mark>,
}

/// How far a tenure may be committed. Ordered by count, since a recreated log repeats offsets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mark {
    pub records: u64,
    pub next_offset: i64,
}

impl Record {
    pub(super) fn new(chunk: &Arc<Chunk>, index: usize, attempt: u32) -> Self {
        let chunk = Arc::clone(chunk);
        Self {
            message: Message::trusted(Slot { chunk, index }),
            attempt,
        }
    }

    /// The topic it was read from.
    pub fn topic(&self) -> &str {
        &self.tenure().topic
    }

    /// The partition it was read from.
    pub fn partition(&self) -> i32 {
        self.tenure().partition
    }

    /// Its offset, which is never negative.
    pub fn offset(&self) -> i64 {
        self.entry().offset
    }

    /// Its Kafka timestamp, if it has one.
    pub fn timestamp(&self) -> Option<SystemTime> {
        self.entry().timestamp_us().map(tourbillon::from_micros)
    }

    /// When it fell due, if its route has a delay or it was parked.
    pub fn deadline(&self) -> Option<SystemTime> {
        let due_us = self.entry().due_us;
        (due_us > 0).then(|| tourbillon::from_micros(due_us))
    }

    /// One more than the number of times that it has failed by itself.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// The key, or `None` for null.
    pub fn key(&self) -> Option<&[u8]> {
        self.message.key()
    }

    /// The value, or `None` for null.
    pub fn value(&self) -> Option<&[u8]> {
        self.message.value()
    }

    /// The headers, in order.
    pub fn headers(&self) -> Headers<'_> {
        self.message.headers()
    }

    /// The value of the last header with exactly this name, unless it is null.
    pub fn header(&self, name: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.message.header(name)
    }

    /// Key, value and headers together, ready to be sent on.
    pub fn message(&self) -> &Message<impl AsRef<[u8]> + use<>> {
        &self.message
    }

    /// Lets this record, and all before it in its partition, be committed.
    ///
    /// It never blocks, and works from any thread and from the hooks. Once the partition has gone
    /// to another member it does nothing. On a record that was parked it covers that record alone.
    pub fn mark_handled(&self) {
        let mut mark = self.tenure().mark.lock();
        *mark = (*mark).max(self.mark());
    }

    /// The mark that covers it.
    pub(super) fn mark(&self) -> Mark {
        Mark {
            records: self.position() + 1,
            next_offset: self.offset().saturating_add(1),
        }
    }

    pub(super) fn set_attempt(&mut self, attempt: u32) {
        self.attempt = attempt;
    }

    /// How many records of its tenure came before it.
    pub(super) fn position(&self) -> u64 {
        let slot = self.message.buffer();
        slot.chunk.first + slot.index as u64
    }

    pub(super) fn entry(&self) -> &Entry {
        let slot = self.message.buffer();
        &slot.chunk.fetch.entries[slot.index]
    }

    pub(super) fn tenure(&self) -> &Tenure {
        &self.message.buffer().chunk.tenure
    }
}

impl AsRef<[u8]> for Slot {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        let Fetch { bytes, entries } = &self.chunk.fetch;
        let entry = &entries[self.index];
        &bytes[entry.start as usize..entry.end as usize]
    }
}

impl Fetch {
    /// The size at which to hand it to the machine. The look-ahead can overshoot by this much.
    pub const FULL_BYTES: usize = 128 << 10;

    /// Appends a record. A negative timestamp means none.
    pub fn push<'a>(
        &mut self,
        offset: i64,
        timestamp_ms: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl IntoIterator<Item = Header<'a>>,
    ) {
        // Kafka's sizes are i32, and a fetch is handed on once it is full.
        let start = self.bytes.len() as u32;
        message::encode(&mut self.bytes, key, value, headers);
        self.entries.push(Entry {
            offset,
            timestamp_ms,
            due_us: 0,
            start,
            end: self.bytes.len() as u32,
        });
    }

    /// Whether it holds no record.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// What it counts for in the look-ahead.
    pub fn memory_bytes(&self) -> usize {
        size_of::<Chunk>() + self.bytes.len() + size_of_val(&*self.entries)
    }

    /// Empties it into a copy that has no spare capacity.
    pub fn take(&mut self) -> Self {
        // A buffer that grew for one large record is not worth keeping, nor copying.
        if self.bytes.capacity() > 4 * Self::FULL_BYTES {
            self.bytes.shrink_to_fit();
            self.entries.shrink_to_fit();
            return std::mem::take(self);
        }
        let exact = self.clone();
        self.bytes.clear();
        self.entries.clear();
        exact
    }
}

impl Entry {
    pub fn timestamp_us(&self) -> Option<u64> {
        let timestamp_ms = u64::try_from(self.timestamp_ms).ok()?;
        Some(timestamp_ms.saturating_mul(1000))
    }
}

impl Tenure {
    pub fn new(topic: Arc<str>, partition: i32) -> Arc<Self> {
        Arc::new(Self {
            topic,
            partition,
            mark: Mutex::default(),
        })
    }

    pub fn mark(&self) -> Mark {
        *self.mark.lock()
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("topic", &self.topic())
            .field("partition", &self.partition())
            .field("offset", &self.offset())
            .field("attempt", &self.attempt)
            .field("message", &self.message)
            .finish()
    }
}

impl fmt::Debug for Fetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fetch")
            .field("records", &self.entries.len())
            .finish_non_exhaustive()
    }
}
