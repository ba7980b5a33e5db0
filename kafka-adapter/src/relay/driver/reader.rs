//! Reads the partitions of one topic from the offsets that the machine names.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use tourbillon::Alarm;

use super::native::{is_drained, last_seen_end};
use super::offset_list;
use crate::client::{Context, Settings};
use crate::{Error, Result};

/// Longer than Kafka takes to abort the transaction of an instance that died.
const STALL: Duration = Duration::from_secs(30);

pub(super) type ReaderClient = BaseConsumer<Context>;

pub(super) struct Reader {
    pub client: Arc<ReaderClient>,
    topic: String,
    assigned: BTreeSet<i32>,
    /// Whether anything has come since the positions were last taken.
    has_moved: bool,
    /// Whether the last poll gave a record. Asking if there is another costs as much as polling.
    is_flowing: bool,
    silent_since: Option<Instant>,
}

pub(super) enum Fetched<'a> {
    Record(BorrowedMessage<'a>),
    /// An offset has expired or never existed. rdkafka does not say on which partition.
    OutOfRange,
    Nothing,
}

impl Reader {
    pub fn new(settings: &Settings, topic: &str, alarm: Alarm) -> Result<Self> {
        let mut client: ReaderClient = settings.create(())?;
        client.set_nonempty_callback(move || alarm.ring());
        Ok(Self {
            client: Arc::new(client),
            topic: topic.into(),
            assigned: BTreeSet::new(),
            has_moved: false,
            is_flowing: false,
            silent_since: None,
        })
    }

    pub fn start(&mut self, partition: i32, offset: i64) -> Result<()> {
        self.assigned.insert(partition);
        self.silent_since = None;
        let list = offset_list(&self.topic, [(partition, Offset::Offset(offset))]);
        let assigned = self.client.incremental_assign(&list);
        assigned.map_err(|cause| self.failed(cause))
    }

    pub fn stop(&mut self, partition: i32) -> Result<()> {
        if !self.assigned.remove(&partition) {
            return Ok(());
        }
        let list = offset_list(&self.topic, [(partition, Offset::Invalid)]);
        let unassigned = self.client.incremental_unassign(&list);
        unassigned.map_err(|cause| self.failed(cause))
    }

    pub fn assigned(&self) -> Vec<i32> {
        self.assigned.iter().copied().collect()
    }

    /// How many offsets lay at or after `offset` at the last fetch.
    pub fn offsets_from(&self, partition: i32, offset: i64) -> u64 {
        let end = last_seen_end(&self.client, &self.topic, partition);
        end.and_then(|end| (end - offset).try_into().ok())
            .unwrap_or(0)
    }

    pub fn is_drained(&self) -> bool {
        is_drained(&self.client)
    }

    /// True once for each long spell without a record, if it is asked often.
    pub fn has_stalled(&mut self) -> bool {
        self.silent_since.get_or_insert_with(Instant::now);
        let stall = self.silent_since.take_if(|since| since.elapsed() >= STALL);
        stall.is_some()
    }

    /// Never waits.
    pub fn next(&mut self) -> Result<Fetched<'_>> {
        while mem::take(&mut self.is_flowing) || !self.is_drained() {
            self.has_moved = true;
            match self.client.poll(Duration::ZERO) {
                Some(Ok(record)) => {
                    (self.is_flowing, self.silent_since) = (true, None);
                    return Ok(Fetched::Record(record));
                }
                Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => {
                    return Ok(Fetched::OutOfRange);
                }
                Some(Err(fatal @ KafkaError::MessageConsumptionFatal(_))) => {
                    return Err(self.failed(fatal));
                }
                // librdkafka retries, and the context has logged it.
                Some(Err(_)) | None => {}
            }
        }
        Ok(Fetched::Nothing)
    }

    /// The next offset of each partition, or nothing if none can have changed.
    pub fn positions(&mut self) -> Result<Vec<(i32, i64)>> {
        if !mem::take(&mut self.has_moved) {
            return Ok(Vec::new());
        }
        let list = self.client.position().map_err(|cause| self.failed(cause))?;
        let known = list
            .elements()
            .into_iter()
            .filter_map(|at| match at.offset() {
                Offset::Offset(next) => Some((at.partition(), next)),
                _ => None,
            });
        Ok(known.collect())
    }

    fn failed(&self, cause: KafkaError) -> Error {
        Error::kafka(format!("read {:?}", self.topic), cause)
    }
}
