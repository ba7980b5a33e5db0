//! The rdkafka consumer, made to wait for nothing: rebalances and commits come back as notices.

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::bindings::{
    rd_kafka_commit_queue, rd_kafka_get_watermark_offsets, rd_kafka_queue_destroy,
    rd_kafka_queue_get_consumer, rd_kafka_queue_length,
};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{IsError, KafkaError, KafkaResult};
use rdkafka::types::{RDKafkaQueue, RDKafkaRespErr};
use tourbillon::Alarm;

use crate::client::{Context, Settings};
use crate::consumer::machine::Watermarks;
use crate::{Error, Result};

pub(super) type Client = BaseConsumer<Context<Notices>>;

pub(super) struct Member {
    events: *mut RDKafkaQueue,
    pub client: Client,
}

#[derive(Default)]
pub(super) struct Notices {
    /// Each stays at the front until it is answered. The group waits for that.
    pub rebalances: Mutex<VecDeque<Rebalance>>,
    pub committed: Mutex<Option<KafkaResult<()>>>,
    is_closing: AtomicBool,
}

#[derive(Clone)]
pub(super) struct Rebalance {
    pub partitions: TopicPartitionList,
    pub change: Change,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    Assign,
    Revoke,
    Lose,
}

// SAFETY: librdkafka's queues are locked internally, and the client is `Send`.
unsafe impl Send for Member {}

impl Member {
    /// A client that is in no group yet. `alarm` rings when there is something to poll.
    pub fn new(settings: &Settings, alarm: Alarm) -> Result<Self> {
        let mut client: Client = settings.create(Notices::default())?;
        client.set_nonempty_callback(move || alarm.ring());
        // SAFETY: the client is alive, and has this queue because it has a group id.
        let events = unsafe { rd_kafka_queue_get_consumer(client.client().native_ptr()) };
        Ok(Self { events, client })
    }

    pub fn join(settings: &Settings, topics: &[&str], alarm: Alarm) -> Result<Self> {
        let member = Self::new(settings, alarm)?;
        let subscribed = member.client.subscribe(topics);
        subscribed.map_err(|cause| Error::kafka("subscribe", cause))?;
        Ok(member)
    }

    pub fn notices(&self) -> &Notices {
        &self.client.context().state
    }

    /// A poll that returns nothing does not mean this: it may have served a notice.
    pub fn is_drained(&self) -> bool {
        // SAFETY: `events` is ours until `drop`.
        unsafe { rd_kafka_queue_length(self.events) == 0 }
    }

    /// rdkafka's own commits either block or never report how they went.
    pub fn start_commit(&self, offsets: &TopicPartitionList) -> KafkaResult<()> {
        let client = self.client.client().native_ptr();
        // SAFETY: the client and the queue are alive, and the list is copied.
        let code = unsafe {
            rd_kafka_commit_queue(client, offsets.ptr(), self.events, None, ptr::null_mut())
        };
        match code.is_error() {
            true => Err(KafkaError::ConsumerCommit(code.into())),
            false => Ok(()),
        }
    }

    /// What the last fetch said, without a request. Both are negative before the first.
    pub fn watermarks(&self, topic: &CStr, partition: i32) -> Watermarks {
        let client = self.client.client().native_ptr();
        let (mut low, mut high) = (-1, -1);
        // SAFETY: the client is alive and the topic ends in NUL. On an error nothing is written.
        unsafe {
            rd_kafka_get_watermark_offsets(client, topic.as_ptr(), partition, &mut low, &mut high)
        };
        Watermarks { low, high }
    }

    /// Carries out the oldest rebalance, which lets the group go on.
    pub fn answer_rebalance(&self) -> KafkaResult<()> {
        let oldest = self.notices().rebalances.lock().pop_front();
        oldest.map_or(Ok(()), |rebalance| rebalance.apply(&self.client))
    }
}

/// Leaves the group. With the coordinator down, that can block for a session timeout.
impl Drop for Member {
    fn drop(&mut self) {
        self.notices().is_closing.store(true, Ordering::Relaxed);
        while !self.notices().rebalances.lock().is_empty() {
            // The member is leaving, whether or not this works.
            let _ = self.answer_rebalance();
        }
        // SAFETY: the client is still alive, and `events` is not used again.
        unsafe { rd_kafka_queue_destroy(self.events) };
    }
}

impl Rebalance {
    fn apply(&self, client: &Client) -> KafkaResult<()> {
        match (self.change, client.rebalance_protocol()) {
            (Change::Assign, RebalanceProtocol::Cooperative) => {
                client.incremental_assign(&self.partitions)
            }
            (_, RebalanceProtocol::Cooperative) => client.incremental_unassign(&self.partitions),
            (Change::Assign, _) => client.assign(&self.partitions),
            (_, _) => client.unassign(),
        }
    }
}

impl ConsumerContext for Context<Notices> {
    fn rebalance(
        &self,
        client: &Client,
        code: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let change = match code {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => Change::Assign,
            _ if client.assignment_lost() => Change::Lose,
            _ => Change::Revoke,
        };
        let partitions = partitions.clone();
        let rebalance = Rebalance { partitions, change };
        if self.state.is_closing.load(Ordering::Relaxed) {
            // The member is leaving, whether or not this works.
            let _ = rebalance.apply(client);
        } else {
            self.state.rebalances.lock().push_back(rebalance);
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, offsets: &TopicPartitionList) {
        // The result is an error only if every partition failed.
        let each = || {
            offsets
                .elements()
                .iter()
                .try_for_each(|partition| partition.error())
        };
        *self.state.committed.lock() = Some(result.and_then(|()| each()));
    }
}
