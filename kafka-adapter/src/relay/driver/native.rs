//! What the relay needs of librdkafka, and rdkafka does not offer.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::time::Duration;

use rdkafka::bindings::{
    rd_kafka_consumer_group_metadata, rd_kafka_consumer_group_metadata_destroy,
    rd_kafka_consumer_group_metadata_generation_id, rd_kafka_consumer_group_metadata_member_id,
    rd_kafka_flush, rd_kafka_get_watermark_offsets, rd_kafka_queue_destroy,
    rd_kafka_queue_get_consumer, rd_kafka_queue_length,
};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::producer::Producer;

use crate::client::Sender;

/// Whether a consumer that has a group id has nothing to be polled for. A poll that returns
/// nothing does not mean that, and the callback fires only when the queue stops being empty.
pub(super) fn is_drained<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> bool {
    // SAFETY: the client is alive, and the handle on its queue is used only here.
    unsafe {
        let queue = rd_kafka_queue_get_consumer(consumer.client().native_ptr());
        if queue.is_null() {
            return true;
        }
        let length = rd_kafka_queue_length(queue);
        rd_kafka_queue_destroy(queue);
        length == 0
    }
}

/// The consumer's name in its group, unless it has been dropped from it.
pub(super) fn member_id<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> Option<String> {
    // SAFETY: the client is alive. The metadata is ours, and its id is copied before it is freed.
    unsafe {
        let metadata = rd_kafka_consumer_group_metadata(consumer.client().native_ptr());
        if metadata.is_null() {
            return None;
        }
        let generation = rd_kafka_consumer_group_metadata_generation_id(metadata);
        let id = CStr::from_ptr(rd_kafka_consumer_group_metadata_member_id(metadata));
        let id = id.to_string_lossy().into_owned();
        rd_kafka_consumer_group_metadata_destroy(metadata);
        (generation >= 0 && !id.is_empty()).then_some(id)
    }
}

/// A partition's high watermark as of the last fetch. It sends no request.
pub(super) fn last_seen_end<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    topic: &str,
    partition: i32,
) -> Option<i64> {
    let (client, topic) = (consumer.client().native_ptr(), CString::new(topic).ok()?);
    let (mut start, mut end) = (-1, -1);
    // SAFETY: the client and the name are alive. On failure `end` is left as it is.
    unsafe {
        rd_kafka_get_watermark_offsets(client, topic.as_ptr(), partition, &mut start, &mut end)
    };
    (end >= 0).then_some(end)
}

/// Has the producer send without lingering, until another thread has taken every report.
/// rdkafka's `flush` would take them itself, in steps of 100 ms.
pub(super) fn flush(sender: &Sender, patience: Duration) {
    let client = sender.producer().client().native_ptr();
    // SAFETY: the client is alive.
    unsafe { rd_kafka_flush(client, patience.as_millis() as i32) };
}
