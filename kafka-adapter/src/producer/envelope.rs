//! What the producer keeps in the log for each send.
//!
//! ```text
//! envelope = 'P' 0x01  due_us:u64  partition:i32  topic_len:u8  topic  message
//! ```
//!
//! Numbers are little-endian, and partition -1 leaves the choice to the partitioner. The record's
//! deadline in the queue says which of three kinds it is:
//!
//! | Deadline | Kind |
//! |---|---|
//! | 0 | Send now. These keep the order of their calls whatever the clock does |
//! | Up to [`LATEST_US`] | Send at that time |
//! | Above it | Refused. The distance holds Kafka's error code |

use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaRespErr;
use tourbillon::{Batch, Record};

use crate::{Error, Message, Result};

const MAGIC: [u8; 2] = *b"P\x01";

/// The deadline of a refused record is this plus its error code, which Kafka keeps to an `i16`.
const REFUSED_US: u64 = u64::MAX - (1 << 16);

/// The last time a record can be sent at, half a million years from now.
const LATEST_US: u64 = REFUSED_US - (1 << 16);

/// A message and where it goes.
#[derive(Clone, Debug)]
pub struct Envelope<'a> {
    /// A name that [`check_topic`](crate::client::check_topic) accepts.
    pub topic: &'a str,
    /// `None` leaves the choice to the partitioner.
    pub partition: Option<i32>,
    /// What is sent.
    pub message: Message<&'a [u8]>,
}

/// When to send an [`Envelope`].
#[derive(Clone, Copy, Debug)]
pub enum When {
    /// At once, after everything sent this way before.
    Now {
        /// The present, which places the record among the timed ones.
        now_us: u64,
    },
    /// No earlier than the deadline.
    At {
        /// Microseconds since the Unix epoch.
        deadline_us: u64,
    },
}

impl<'a> Envelope<'a> {
    /// Adds this to `batch`. `scratch` only saves an allocation.
    pub fn stage(&self, when: When, batch: &mut Batch, scratch: &mut Vec<u8>) {
        let (due_us, deadline_us) = match when {
            When::Now { now_us } => (now_us, 0),
            When::At { deadline_us } => (deadline_us, deadline_us.clamp(1, LATEST_US)),
        };
        scratch.clear();
        scratch.extend_from_slice(&MAGIC);
        scratch.extend_from_slice(&due_us.to_le_bytes());
        scratch.extend_from_slice(&self.partition.unwrap_or(-1).to_le_bytes());
        scratch.push(self.topic.len() as u8);
        scratch.extend_from_slice(self.topic.as_bytes());
        scratch.extend_from_slice(self.message.encoded());
        batch.schedule(deadline_us, &scratch);
    }

    pub(super) fn read(record: &'a Record) -> Result<Self> {
        let Label {
            topic,
            partition,
            message,
            ..
        } = Label::read(record)?;
        Ok(Self {
            topic: str::from_utf8(topic).map_err(|_| malformed())?,
            partition,
            message: Message::decode(message)?,
        })
    }
}

/// An envelope with only its outside read, which is enough to sort it.
pub(super) struct Label<'a> {
    pub due_us: u64,
    pub topic: &'a [u8],
    partition: Option<i32>,
    message: &'a [u8],
}

impl<'a> Label<'a> {
    #[inline]
    pub fn read(record: &'a Record) -> Result<Self> {
        Self::decode(record.payload()).ok_or_else(malformed)
    }

    #[inline]
    fn decode(payload: &'a [u8]) -> Option<Self> {
        let (due_us, rest) = payload.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (partition, rest) = rest.split_first_chunk()?;
        let (topic_len, rest) = rest.split_first()?;
        let (topic, message) = rest.split_at_checked(usize::from(*topic_len))?;
        let partition = Some(i32::from_le_bytes(*partition)).filter(|partition| *partition >= 0);
        Some(Self {
            due_us: u64::from_le_bytes(*due_us),
            topic,
            partition,
            message,
        })
    }
}

fn malformed() -> Error {
    Error::Malformed("producer's record")
}

pub(super) fn refused_deadline_us(reason: RDKafkaErrorCode) -> u64 {
    REFUSED_US.wrapping_add_signed(reason as i64)
}

/// Why the record with this deadline was refused, if it was.
pub(super) fn refusal_reason(deadline_us: u64) -> Option<RDKafkaErrorCode> {
    (deadline_us > LATEST_US).then(|| {
        let code = deadline_us.wrapping_sub(REFUSED_US) as i32;
        RDKafkaRespErr::try_from(code).map_or(RDKafkaErrorCode::Unknown, Into::into)
    })
}
