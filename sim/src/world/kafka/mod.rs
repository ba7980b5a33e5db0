//! One broker: topics, a group coordinator and a transaction coordinator.

mod group;
mod log;
mod records;
mod transactions;

use tourbillon_kafka::Message;
use tourbillon_kafka::rdkafka::error::RDKafkaErrorCode as Code;

pub use group::{Credentials, MemberId};
pub use log::Log;
pub use records::{Records, Stored};
pub use transactions::TransactionId;

use super::Time;
use crate::settings::Settings;
use group::Group;
use transactions::Transactions;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    /// The topic's place in [`Cluster::topics`].
    pub topic: usize,
    pub index: i32,
}

/// What a topic is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The group reads it.
    Input,
    /// What becomes visible in it counts as delivered.
    Output,
    /// It is compacted.
    State,
}

pub struct Topic {
    pub name: String,
    pub role: Role,
    pub logs: Vec<Log>,
    /// It applies to whole batches.
    pub max_bytes: usize,
    pub forbidden_until_us: u64,
}

pub struct Cluster {
    pub topics: Vec<Topic>,
    pub group: Group,
    /// What has become visible in the outputs since this was last emptied.
    pub published: Vec<(Partition, Message)>,
    pub down_until_us: u64,
    pub lossy_until_us: u64,
    /// `delete.retention.ms`.
    pub tombstone_life_us: u64,
    transactions: Transactions,
    has_changed: bool,
}

impl Cluster {
    pub fn new(settings: &Settings) -> Self {
        Self {
            topics: Vec::new(),
            group: Group::new(settings),
            published: Vec::new(),
            down_until_us: 0,
            lossy_until_us: 0,
            tombstone_life_us: 86_400 * super::SECOND,
            transactions: Transactions::default(),
            has_changed: false,
        }
    }

    pub fn create_topic(&mut self, name: &str, role: Role, partitions: i32) -> usize {
        let topic = self.topics.len();
        self.topics.push(Topic {
            name: name.to_owned(),
            role,
            logs: (0..partitions).map(|_| Log::default()).collect(),
            max_bytes: 1 << 20,
            forbidden_until_us: 0,
        });
        if role == Role::Input {
            let partitions = (0..partitions).map(|index| Partition { topic, index });
            self.group.partitions.extend(partitions);
        }
        topic
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.topics.iter().position(|topic| topic.name == name)
    }

    pub fn log(&self, partition: Partition) -> &Log {
        &self.topics[partition.topic].logs[partition.index as usize]
    }

    pub fn log_mut(&mut self, partition: Partition) -> &mut Log {
        &mut self.topics[partition.topic].logs[partition.index as usize]
    }

    pub fn committed(&self, partition: Partition) -> Option<i64> {
        self.group.offsets.get(&partition).copied()
    }

    /// Returns the record's offset.
    pub fn append(
        &mut self,
        partition: Partition,
        message: Message<impl AsRef<[u8]>>,
        clock_us: u64,
        within: Option<TransactionId>,
    ) -> Result<i64, Code> {
        match within.map(|id| self.transactions.open.get_mut(&id)) {
            Some(Some(transaction)) => transaction.writes.push((partition, message.detach())),
            Some(None) => return Err(Code::InvalidProducerEpoch),
            None => self.publish(partition, &message),
        }
        self.has_changed = true;
        Ok(self
            .log_mut(partition)
            .append(message.encoded(), clock_us, within))
    }

    /// Cleans every compacted topic.
    pub fn compact(&mut self, clock_us: u64) {
        let horizon_ms = ((clock_us - self.tombstone_life_us) / 1000) as i64;
        let compacted = self.topics.iter_mut().filter(|t| t.role == Role::State);
        for log in compacted.flat_map(|topic| &mut topic.logs) {
            log.compact(horizon_ms);
        }
    }

    /// Runs before the clients' steps, in which they find all that has changed so far.
    pub fn begin_round(&mut self) {
        self.has_changed = false;
    }

    /// Runs after the clients' steps, and asks for another round of them if they have news.
    pub fn step(&mut self, time: &mut Time) {
        if time.reached(self.down_until_us) {
            self.has_changed |= self.group.step(time);
            self.time_transactions_out(time);
        }
        if std::mem::take(&mut self.has_changed) {
            time.wake_at(time.now_us());
        }
    }

    /// For a change to the group that other members are to find.
    pub fn announce(&mut self) {
        self.has_changed = true;
    }

    fn publish(&mut self, partition: Partition, message: &Message<impl AsRef<[u8]>>) {
        if self.topics[partition.topic].role == Role::Output {
            self.published.push((partition, message.detach()));
        }
    }
}
