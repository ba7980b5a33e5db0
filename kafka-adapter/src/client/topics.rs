//! Producing through librdkafka's topic handles. rdkafka goes by name instead, which costs each
//! record an allocation, the client's write lock and a walk along all its topics.

#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::mem;
use std::ptr::{self, NonNull};

use foldhash::HashMap;
use rdkafka::bindings::rd_kafka_vtype_t as Field;
use rdkafka::bindings::{
    RD_KAFKA_MSG_F_COPY, rd_kafka_producev, rd_kafka_topic_destroy, rd_kafka_topic_new,
};
use rdkafka::client::NativeClient;
use rdkafka::error::{IsError, RDKafkaErrorCode};
use rdkafka::producer::BaseRecord;
use rdkafka::types::RDKafkaTopic;

use super::record::native;

/// The topics that one client has written to.
#[derive(Default)]
pub(super) struct Topics(HashMap<String, NonNull<RDKafkaTopic>>);

impl Topics {
    /// Does what rdkafka's `send` does.
    ///
    /// # Safety
    /// `client` must be the same producer in every call, and must outlive `self`.
    pub unsafe fn produce(
        &mut self,
        client: &NativeClient,
        record: BaseRecord<'_, [u8], [u8], usize>,
    ) -> Result<(), RDKafkaErrorCode> {
        let topic = self
            .handle(client, record.topic)
            .ok_or(RDKafkaErrorCode::InvalidTopic)?;
        let (key, value) = (raw_parts(record.key), raw_parts(record.payload));
        let headers = record
            .headers
            .as_ref()
            .map(|headers| native(headers.as_borrowed()));
        // SAFETY: each tag is followed by the types that rdkafka.h gives for it. The key and value
        // are copied, and the ticket is never dereferenced.
        let code = unsafe {
            rd_kafka_producev(
                client.ptr(),
                Field::RD_KAFKA_VTYPE_RKT,
                topic.as_ptr(),
                Field::RD_KAFKA_VTYPE_PARTITION,
                record.partition.unwrap_or(-1),
                Field::RD_KAFKA_VTYPE_MSGFLAGS,
                RD_KAFKA_MSG_F_COPY,
                Field::RD_KAFKA_VTYPE_KEY,
                key.0,
                key.1,
                Field::RD_KAFKA_VTYPE_VALUE,
                value.0,
                value.1,
                Field::RD_KAFKA_VTYPE_OPAQUE,
                ptr::without_provenance::<c_void>(record.delivery_opaque),
                Field::RD_KAFKA_VTYPE_TIMESTAMP,
                record.timestamp.unwrap_or(0),
                Field::RD_KAFKA_VTYPE_HEADERS,
                headers.unwrap_or(ptr::null_mut()),
                Field::RD_KAFKA_VTYPE_END,
            )
        };
        if code.is_error() {
            return Err(code.into());
        }
        // librdkafka owns them now.
        mem::forget(record.headers);
        Ok(())
    }

    fn handle(&mut self, client: &NativeClient, name: &str) -> Option<NonNull<RDKafkaTopic>> {
        if let Some(topic) = self.0.get(name) {
            return Some(*topic);
        }
        let c_name = CString::new(name).ok()?;
        // SAFETY: the client is alive, the name is copied, and null stands for default settings.
        let topic = unsafe { rd_kafka_topic_new(client.ptr(), c_name.as_ptr(), ptr::null_mut()) };
        Some(
            *self
                .0
                .entry(name.to_owned())
                .or_insert(NonNull::new(topic)?),
        )
    }
}

impl Drop for Topics {
    fn drop(&mut self) {
        for topic in self.0.values() {
            // SAFETY: each handle is ours, and its client is still alive.
            unsafe { rd_kafka_topic_destroy(topic.as_ptr()) };
        }
    }
}

fn raw_parts(bytes: Option<&[u8]>) -> (*const u8, usize) {
    bytes.map_or((ptr::null(), 0), |bytes| (bytes.as_ptr(), bytes.len()))
}
