//! Admin requests, straight through librdkafka. rdkafka has no `DescribeTopics`, which is the only
//! source of topic ids and of permissions, and its admin client is asynchronous.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::time::Duration;
use std::{ptr, slice};

use rdkafka::bindings::rd_kafka_admin_op_t as Op;
use rdkafka::bindings::{self as rd, rd_kafka_AclOperation_t as Acl};
use rdkafka::client::{Client, ClientContext};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{IsError, RDKafkaErrorCode as Code};

use crate::Result;
use crate::client::{Context, Settings};
use crate::relay::format::TopicId;

const TIMEOUT: Duration = Duration::from_secs(2);

/// Creating waits for the controller, and for the new partitions' leaders.
const CREATION_TIMEOUT: Duration = Duration::from_secs(15);

/// What the broker says, or its error code.
pub(super) type Answer<T> = std::result::Result<T, Code>;

/// The names and values of a topic's settings.
pub(super) type TopicSettings = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub(super) struct Description {
    pub id: TopicId,
    pub partitions: Vec<Replicas>,
    /// Each is true too if the broker does not say.
    pub may_read: bool,
    pub may_write: bool,
    pub may_read_settings: bool,
}

/// The replicas of one partition.
#[derive(Clone, Copy, Debug)]
pub(super) struct Replicas {
    pub has_leader: bool,
    pub in_sync: usize,
    pub all: usize,
}

/// A client for questions. It sees open transactions, as `read_uncommitted`.
pub(super) struct Admin {
    pub client: BaseConsumer<Context>,
}

/// The event that answers a request.
struct Reply(*mut rd::rd_kafka_event_t);

impl Drop for Reply {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and is not null.
        unsafe { rd::rd_kafka_event_destroy(self.0) }
    }
}

impl Admin {
    pub fn new(settings: &Settings) -> Result<Self> {
        let client = settings.create(())?;
        Ok(Self { client })
    }

    /// Serves logs and requests for tokens.
    pub fn serve(&self) {
        while self.client.poll(Duration::from_millis(1)).is_some() {}
    }

    /// Why the brokers do not answer, in librdkafka's words where it has any.
    pub fn explain(&self, code: Code) -> String {
        self.serve();
        let trouble = self.client.context().last_error();
        trouble.unwrap_or_else(|| code.to_string())
    }

    /// An answer for each name. The names must differ.
    pub fn describe(&self, topics: &[&str]) -> Answer<BTreeMap<String, Answer<Description>>> {
        let names = topics
            .iter()
            .map(|name| text(name))
            .collect::<Answer<Vec<_>>>()?;
        let mut names: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        // SAFETY: the names outlive the collection, which the request copies. The descriptions
        // belong to the reply, and are read while it lives.
        unsafe {
            let op = Op::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
            let reply = self.request(op, TIMEOUT, |client, options, queue| {
                let topics =
                    rd::rd_kafka_TopicCollection_of_topic_names(names.as_mut_ptr(), names.len());
                rd::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
                rd::rd_kafka_DescribeTopics(client, topics, options, queue);
                rd::rd_kafka_TopicCollection_destroy(topics);
            })?;
            let topics = list(|len| rd::rd_kafka_DescribeTopics_result_topics(reply.0, len));
            let name = |topic| string(rd::rd_kafka_TopicDescription_name(topic));
            Ok(topics.iter().map(|&t| (name(t), description(t))).collect())
        }
    }

    /// The same from plain metadata, which has no topic id and no permissions.
    pub fn glance(&self, topic: &str) -> Answer<Description> {
        let metadata = self.client.fetch_metadata(Some(topic), TIMEOUT);
        let metadata = metadata.map_err(|_| Code::OperationTimedOut)?;
        let found = metadata.topics().first().ok_or(Code::BadMessage)?;
        found.error().map_or(Ok(()), check)?;
        let partitions = found.partitions().iter().map(|partition| Replicas {
            has_leader: partition.leader() >= 0,
            in_sync: partition.isr().len(),
            all: partition.replicas().len(),
        });
        Ok(Description {
            id: 1,
            partitions: partitions.collect(),
            may_read: true,
            may_write: true,
            may_read_settings: true,
        })
    }

    pub fn settings(&self, topic: &str) -> Answer<TopicSettings> {
        let name = text(topic)?;
        // SAFETY: the request copies the resource. The entries belong to the reply, and are read
        // while it lives.
        unsafe {
            let op = Op::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS;
            let reply = self.request(op, TIMEOUT, |client, options, queue| {
                let kind = rd::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
                let mut resource = rd::rd_kafka_ConfigResource_new(kind, name.as_ptr());
                rd::rd_kafka_DescribeConfigs(client, &mut resource, 1, options, queue);
                rd::rd_kafka_ConfigResource_destroy(resource);
            })?;
            let resources = list(|len| rd::rd_kafka_DescribeConfigs_result_resources(reply.0, len));
            let &resource = resources.first().ok_or(Code::BadMessage)?;
            check(rd::rd_kafka_ConfigResource_error(resource))?;
            let entries = list(|len| rd::rd_kafka_ConfigResource_configs(resource, len));
            let setting = |&entry: &_| {
                let name = string(rd::rd_kafka_ConfigEntry_name(entry));
                (name, string(rd::rd_kafka_ConfigEntry_value(entry)))
            };
            Ok(entries.iter().map(setting).collect())
        }
    }

    pub fn create(
        &self,
        topic: &str,
        partitions: i32,
        replicas: i32,
        settings: &[(&str, String)],
    ) -> Answer<()> {
        let name = text(topic)?;
        let settings = settings
            .iter()
            .map(|(name, value)| Ok((text(name)?, text(value)?)));
        let settings = settings.collect::<Answer<Vec<_>>>()?;
        // SAFETY: the new topic is checked for null, copies its strings, and is copied by the
        // request. The results belong to the reply, and are read while it lives.
        unsafe {
            let mut new =
                rd::rd_kafka_NewTopic_new(name.as_ptr(), partitions, replicas, ptr::null_mut(), 0);
            if new.is_null() {
                return Err(Code::InvalidPartitions);
            }
            for (name, value) in &settings {
                rd::rd_kafka_NewTopic_set_config(new, name.as_ptr(), value.as_ptr());
            }
            let op = Op::RD_KAFKA_ADMIN_OP_CREATETOPICS;
            let reply = self.request(op, CREATION_TIMEOUT, |client, options, queue| {
                rd::rd_kafka_CreateTopics(client, &mut new, 1, options, queue);
                rd::rd_kafka_NewTopic_destroy(new);
            })?;
            let results = list(|len| rd::rd_kafka_CreateTopics_result_topics(reply.0, len));
            let mut results = results.iter();
            results.try_for_each(|&result| check(rd::rd_kafka_topic_result_error(result)))
        }
    }

    pub fn grow(&self, topic: &str, partitions: usize) -> Answer<()> {
        let name = text(topic)?;
        // SAFETY: as in `create`.
        unsafe {
            let mut new =
                rd::rd_kafka_NewPartitions_new(name.as_ptr(), partitions, ptr::null_mut(), 0);
            if new.is_null() {
                return Err(Code::InvalidPartitions);
            }
            let op = Op::RD_KAFKA_ADMIN_OP_CREATEPARTITIONS;
            let reply = self.request(op, CREATION_TIMEOUT, |client, options, queue| {
                rd::rd_kafka_CreatePartitions(client, &mut new, 1, options, queue);
                rd::rd_kafka_NewPartitions_destroy(new);
            })?;
            let results = list(|len| rd::rd_kafka_CreatePartitions_result_topics(reply.0, len));
            let mut results = results.iter();
            results.try_for_each(|&result| check(rd::rd_kafka_topic_result_error(result)))
        }
    }

    /// Has `send` start a request, and waits for the reply.
    fn request(
        &self,
        op: Op,
        timeout: Duration,
        send: impl FnOnce(
            *mut rd::rd_kafka_t,
            *mut rd::rd_kafka_AdminOptions_t,
            *mut rd::rd_kafka_queue_t,
        ),
    ) -> Answer<Reply> {
        let (client, timeout_ms) = (
            self.client.client().native_ptr(),
            timeout.as_millis() as i32,
        );
        // SAFETY: the client is alive. The options and the queue are ours, and the request holds
        // copies or references of its own. An error string of size zero is not written to.
        unsafe {
            let options = rd::rd_kafka_AdminOptions_new(client, op);
            let queue = rd::rd_kafka_queue_new(client);
            rd::rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, ptr::null_mut(), 0);
            send(client, options, queue);
            let event = rd::rd_kafka_queue_poll(queue, 2 * timeout_ms);
            rd::rd_kafka_queue_destroy(queue);
            rd::rd_kafka_AdminOptions_destroy(options);
            if event.is_null() {
                return Err(Code::OperationTimedOut);
            }
            let reply = Reply(event);
            check(rd::rd_kafka_event_error(event)).map(|()| reply)
        }
    }
}

/// Has a client look a topic up, so that it knows of every partition that is about to be used.
/// Left to itself it may take a second to do so.
pub(super) fn introduce<C: ClientContext>(client: &Client<C>, topic: &str) {
    // If this fails the client does the same, only later.
    let _ = client.fetch_metadata(Some(topic), Duration::from_secs(1));
}

/// # Safety
/// `topic` must point to a live description.
unsafe fn description(topic: *const rd::rd_kafka_TopicDescription_t) -> Answer<Description> {
    // SAFETY: everything read here belongs to the description.
    unsafe {
        check(rd::rd_kafka_error_code(
            rd::rd_kafka_TopicDescription_error(topic),
        ))?;
        let id = rd::rd_kafka_TopicDescription_topic_id(topic);
        let high = rd::rd_kafka_Uuid_most_significant_bits(id) as u64;
        let low = rd::rd_kafka_Uuid_least_significant_bits(id) as u64;
        let replicas = |&partition: &_| Replicas {
            has_leader: !rd::rd_kafka_TopicPartitionInfo_leader(partition).is_null(),
            in_sync: list(|len| rd::rd_kafka_TopicPartitionInfo_isr(partition, len)).len(),
            all: list(|len| rd::rd_kafka_TopicPartitionInfo_replicas(partition, len)).len(),
        };
        let partitions = list(|len| rd::rd_kafka_TopicDescription_partitions(topic, len));
        let allowed =
            list(|len| rd::rd_kafka_TopicDescription_authorized_operations(topic, len).cast_mut());
        // Whoever may see a topic may describe it, so an empty list says nothing.
        let may = |operation| allowed.is_empty() || allowed.contains(&operation);
        Ok(Description {
            id: TopicId::from(high) << 64 | TopicId::from(low),
            partitions: partitions.iter().map(replicas).collect(),
            may_read: may(Acl::RD_KAFKA_ACL_OPERATION_READ),
            may_write: may(Acl::RD_KAFKA_ACL_OPERATION_WRITE),
            may_read_settings: may(Acl::RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS),
        })
    }
}

/// # Safety
/// `get` must return null, or an array of the length that it stores, which outlives `'a`.
unsafe fn list<'a, T>(get: impl FnOnce(*mut usize) -> *mut T) -> &'a [T] {
    let mut len = 0;
    let items = get(&mut len);
    match items.is_null() {
        true => &[],
        // SAFETY: the caller vouches for the array.
        false => unsafe { slice::from_raw_parts(items, len) },
    }
}

/// # Safety
/// `text` must be null or a C string.
unsafe fn string(text: *const c_char) -> String {
    match text.is_null() {
        true => String::new(),
        // SAFETY: the caller vouches for the string.
        false => unsafe { CStr::from_ptr(text) }.to_string_lossy().into(),
    }
}

fn text(text: &str) -> Answer<CString> {
    CString::new(text).map_err(|_| Code::InvalidTopic)
}

fn check(code: rd::rd_kafka_resp_err_t) -> Answer<()> {
    match code.is_error() {
        true => Err(code.into()),
        false => Ok(()),
    }
}
