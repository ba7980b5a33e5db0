//! Hands librdkafka many records in one call. Sent one by one, each would look its topic up under
//! a global lock, read two clocks and check that its partition is in the transaction.

#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::ops::Range;
use std::ptr;

use rdkafka::bindings::{self as rd, rd_kafka_message_t};
use rdkafka::error::{IsError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer;
use rdkafka::types::RDKafkaRespErr;

use crate::client::Sender;
use crate::relay::machine::Write;

/// Small enough to stay in the processor's cache, and to keep the broker busy meanwhile.
const MOST_BYTES: usize = 64 << 10;
const MOST_RECORDS: usize = 1024;

/// librdkafka's number for "let the partitioner choose".
const ANY_PARTITION: i32 = -1;

/// Consecutive writes to one place that have no headers, which librdkafka's call cannot carry.
#[derive(Default)]
pub(super) struct Convoy {
    topic: String,
    partition: Option<i32>,
    bytes: Vec<u8>,
    records: Vec<Parts>,
}

struct Parts {
    ticket: usize,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
}

impl Convoy {
    /// Whether `write` can join without the others being sent first.
    pub fn has_room_for(&self, write: &Write<'_>) -> bool {
        self.partition == write.partition
            && self.topic == write.topic
            && self.bytes.len() < MOST_BYTES
            && self.records.len() < MOST_RECORDS
    }

    pub fn push(&mut self, write: &Write<'_>, ticket: usize) {
        if self.records.is_empty() {
            write.topic.clone_into(&mut self.topic);
            self.partition = write.partition;
        }
        let mut keep = |field: &[u8]| {
            self.bytes.extend_from_slice(field);
            self.bytes.len() - field.len()..self.bytes.len()
        };
        let (key, value) = (write.key.map(&mut keep), write.value.map(&mut keep));
        self.records.push(Parts { ticket, key, value });
    }

    /// Empties it, and tells of each record what [`Sender::send`] would have returned.
    pub fn send(&mut self, sender: &Sender, mut tell: impl FnMut(usize, Result<(), Code>)) {
        if self.records.is_empty() {
            return;
        }
        let mut messages: Vec<_> = self.records.iter().map(|r| self.message(r)).collect();
        let sent = self.produce(sender, &mut messages);
        for (record, message) in self.records.drain(..).zip(messages) {
            let own = match message.err.is_error() {
                true => Err(message.err.into()),
                false => Ok(()),
            };
            tell(record.ticket, sent.and(own));
        }
        self.bytes.clear();
    }

    fn message(&self, parts: &Parts) -> rd_kafka_message_t {
        let field = |range: &Option<Range<usize>>| match range.clone() {
            Some(range) => {
                let bytes = &self.bytes[range];
                (bytes.as_ptr().cast_mut().cast(), bytes.len())
            }
            None => (ptr::null_mut(), 0),
        };
        let ((key, key_len), (payload, len)) = (field(&parts.key), field(&parts.value));
        rd_kafka_message_t {
            err: RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR,
            rkt: ptr::null_mut(),
            partition: ANY_PARTITION,
            payload,
            len,
            key,
            key_len,
            offset: 0,
            // This is how rdkafka stores a ticket, and so how the report finds it.
            _private: ptr::without_provenance_mut::<c_void>(parts.ticket),
        }
    }

    fn produce(&self, sender: &Sender, messages: &mut [rd_kafka_message_t]) -> Result<(), Code> {
        let name = CString::new(&*self.topic).map_err(|_| Code::InvalidTopic)?;
        let client = sender.producer().client().native_ptr();
        // SAFETY: the client is alive, and the topic's handle is checked and used only here. The
        // messages point into `self.bytes`, from which librdkafka only copies.
        unsafe {
            let topic = rd::rd_kafka_topic_new(client, name.as_ptr(), ptr::null_mut());
            if topic.is_null() {
                return Err(rd::rd_kafka_last_error().into());
            }
            rd::rd_kafka_produce_batch(
                topic,
                self.partition.unwrap_or(ANY_PARTITION),
                rd::RD_KAFKA_MSG_F_COPY,
                messages.as_mut_ptr(),
                messages.len() as i32,
            );
            rd::rd_kafka_topic_destroy(topic);
        }
        Ok(())
    }
}
