#![allow(unsafe_code)]

use std::ffi::c_void;
use std::time::Duration;
use std::{fmt, ptr};

use parking_lot::Mutex;
use rdkafka::bindings::{
    rd_kafka_queue_cb_event_enable, rd_kafka_queue_destroy, rd_kafka_queue_get_main,
    rd_kafka_queue_length,
};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::types::{RDKafka, RDKafkaQueue};

use super::record::owned_headers;
use super::topics::Topics;
use super::{Context, Settings};
use crate::{Header, Message, Result};

/// The broker's answer to one [`Sender::send`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    /// What was passed to `send`.
    pub ticket: usize,
    /// Whether the record was written.
    pub outcome: Result<(), RDKafkaErrorCode>,
    /// Where it was written. Negative if it was not, or if the broker did not say.
    pub offset: i64,
}

/// An rdkafka producer that takes [`Message`]s and wakes its owner when there are reports.
///
/// rdkafka's own `poll` always waits out its timeout, which would add that much lag.
pub struct Sender {
    events: *mut RDKafkaQueue,
    /// Before the producer, so that it is dropped first.
    topics: Mutex<Topics>,
    producer: BaseProducer<Context<Inbox>>,
}

/// The state of a [`Sender`]'s callbacks.
pub struct Inbox {
    reports: Mutex<Vec<Report>>,
    wake: Box<dyn Fn() + Send + Sync>,
}

// SAFETY: librdkafka's queues and topics are locked internally, and the rest is `Send` and `Sync`.
unsafe impl Send for Sender {}
// SAFETY: as above.
unsafe impl Sync for Sender {}

impl Sender {
    /// Creates the producer. `wake` is called when [`take_reports`](Self::take_reports) has work.
    /// It runs under a librdkafka lock, so it may only signal.
    ///
    /// # Errors
    /// As [`Settings::create`].
    pub fn new(settings: &Settings, wake: impl Fn() + Send + Sync + 'static) -> Result<Self> {
        let inbox = Inbox {
            reports: Mutex::default(),
            wake: Box::new(wake),
        };
        let producer: BaseProducer<Context<Inbox>> = settings.create(inbox)?;
        let inbox = &producer.context().state;
        // SAFETY: the client is alive. The inbox sits in its `Arc` until the producer is dropped,
        // and `drop` removes the callback before that.
        let events = unsafe {
            let events = rd_kafka_queue_get_main(producer.client().native_ptr());
            let inbox = ptr::from_ref(inbox).cast_mut().cast();
            rd_kafka_queue_cb_event_enable(events, Some(on_event), inbox);
            events
        };
        // The callback fires only when the queue stops being empty, and a request for a token is
        // already in it.
        (inbox.wake)();
        Ok(Self {
            events,
            topics: Mutex::default(),
            producer,
        })
    }

    /// Hands a copy of `message` to librdkafka. One [`Report`] with `ticket` follows.
    ///
    /// # Errors
    /// librdkafka's code if it refuses the record on the spot. Then no report follows.
    pub fn send(
        &self,
        topic: &str,
        partition: Option<i32>,
        message: &Message<impl AsRef<[u8]>>,
        ticket: usize,
    ) -> Result<(), RDKafkaErrorCode> {
        let (key, value) = (message.key(), message.value());
        self.send_parts(topic, partition, key, value, message.headers(), ticket)
    }

    /// As [`send`](Self::send), for a record that is not held as a [`Message`].
    pub(crate) fn send_parts<'a>(
        &self,
        topic: &str,
        partition: Option<i32>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: impl Iterator<Item = Header<'a>>,
        ticket: usize,
    ) -> Result<(), RDKafkaErrorCode> {
        let record = BaseRecord {
            topic,
            partition,
            key,
            payload: value,
            headers: owned_headers(headers),
            timestamp: None,
            delivery_opaque: ticket,
        };
        // SAFETY: it is always this producer, which is dropped after `topics`.
        unsafe {
            self.topics
                .lock()
                .produce(self.producer.client().native_client(), record)
        }
    }

    /// Serves logs, tokens and errors, and appends the reports that have come. Never waits.
    pub fn take_reports(&self, reports: &mut Vec<Report>) {
        // SAFETY: `events` is ours until `drop`.
        while unsafe { rd_kafka_queue_length(self.events) } > 0 {
            self.producer.poll(Duration::ZERO);
        }
        reports.append(&mut self.producer.context().state.reports.lock());
    }

    /// The producer itself, for transactions, metadata and purging.
    pub fn producer(&self) -> &BaseProducer<Context<Inbox>> {
        &self.producer
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        // SAFETY: the client is still alive, and `events` is not used again.
        unsafe {
            rd_kafka_queue_cb_event_enable(self.events, None, ptr::null_mut());
            rd_kafka_queue_destroy(self.events);
        }
    }
}

impl ProducerContext for Context<Inbox> {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, ticket: usize) {
        let outcome = result.as_ref().map(drop).map_err(|(error, _)| code(error));
        let offset = result.as_ref().map_or(-1, rdkafka::Message::offset);
        self.state.reports.lock().push(Report {
            ticket,
            outcome,
            offset,
        });
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").finish_non_exhaustive()
    }
}

unsafe extern "C" fn on_event(_: *mut RDKafka, inbox: *mut c_void) {
    // SAFETY: `Sender::new` registered this pointer, and it is valid while registered.
    (unsafe { &*inbox.cast::<Inbox>() }.wake)();
}

fn code(error: &KafkaError) -> RDKafkaErrorCode {
    error
        .rdkafka_error_code()
        .unwrap_or(RDKafkaErrorCode::Unknown)
}
