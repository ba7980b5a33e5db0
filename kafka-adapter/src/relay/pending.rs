//! Lists what is pending, from the state topic alone.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message as _, Offset};

use super::Config;
use super::driver::{offset_list, reader_settings};
use super::format::{Entry, StateRecord, Task};
use crate::client::Context;
use crate::{Connection, Error, Result};

/// A record that waits for its deadline.
#[derive(Clone, PartialEq, Eq)]
pub struct Pending {
    /// The input partition that it came from.
    pub input_partition: i32,
    /// Its offset there.
    pub input_offset: i64,
    /// When it is due, in microseconds since the Unix epoch.
    pub deadline_us: u64,
    /// Its destination.
    pub topic: String,
    /// The destination's partition, if it names one.
    pub partition: Option<i32>,
    /// The name under which it can be cancelled or replaced.
    pub id: Option<Vec<u8>>,
    /// Its key.
    pub key: Option<Vec<u8>>,
    /// The size of its value, or `None` for null.
    pub value_bytes: Option<usize>,
}

/// Reads a state topic up to the end that it has now, and returns what is pending by deadline.
///
/// Only the records that `keep` accepts are held in memory. `progress` is told the offsets read
/// and their total. It joins no group, and gives up when the broker is silent for `patience`.
///
/// # Errors
/// If the topic cannot be read, is not a state topic, or holds a record in an unknown format.
pub fn read_pending(
    client: &Connection,
    state_topic: &str,
    patience: Duration,
    mut keep: impl FnMut(&Pending) -> bool,
    progress: impl FnMut(u64, u64),
) -> Result<Vec<Pending>> {
    let mut live = BTreeMap::new();
    let mut is_foreign = None;
    scan(
        client,
        state_topic,
        patience,
        progress,
        |partition, record| {
            *is_foreign.get_or_insert(true) &= record == StateRecord::Foreign;
            match record {
                StateRecord::Pending(bundle, entries) => {
                    for entry in entries {
                        let kept = Pending::of(partition, &entry).filter(&mut keep);
                        let place = (partition, bundle, entry.index);
                        live.extend(kept.map(|pending| (place, pending)));
                    }
                }
                StateRecord::Gone(bundle, mask) => {
                    for index in bundle.members(mask) {
                        live.remove(&(partition, bundle, index));
                    }
                }
                StateRecord::Progress(..) | StateRecord::Foreign => {}
            }
            ControlFlow::Continue(())
        },
    )?;
    if is_foreign == Some(true) {
        return Err(Error::Topic {
            topic: state_topic.into(),
            problem: "it is not a relay's state topic: none of its records is a relay's".into(),
        });
    }
    let mut all: Vec<_> = live.into_values().collect();
    all.sort_by_key(|pending| pending.deadline_us);
    Ok(all)
}

/// The name of the input whose state a topic holds, if it holds any.
pub(super) fn read_owner(
    client: &Connection,
    state_topic: &str,
    patience: Duration,
) -> Result<Option<String>> {
    let mut owner = None;
    let visit = |_, record: StateRecord<'_>| {
        let StateRecord::Progress(_, input) = record else {
            return ControlFlow::Continue(());
        };
        owner = Some(input.to_owned());
        ControlFlow::Break(())
    };
    scan(client, state_topic, patience, |_, _| {}, visit)?;
    Ok(owner)
}

/// Calls `visit` with each record and its partition.
fn scan(
    client: &Connection,
    state_topic: &str,
    patience: Duration,
    mut progress: impl FnMut(u64, u64),
    mut visit: impl FnMut(i32, StateRecord<'_>) -> ControlFlow<()>,
) -> Result<()> {
    let failed = |cause| Error::kafka(format!("read the state topic {state_topic:?}"), cause);
    let settings = reader_settings(client, Config::DEFAULT_GROUP_ID, 10)?;
    let reader: BaseConsumer<Context> = settings.set("auto.offset.reset", "earliest").create(())?;
    Context::sign_in(reader.client())?;
    let spans = spans(&reader, state_topic, patience).map_err(failed)?;
    let total = spans.iter().map(|(start, end)| (end - start) as u64).sum();
    let mut done = 0;
    for (partition, (start, end)) in (0..).zip(spans).filter(|(_, (start, end))| start < end) {
        let assignment = offset_list(state_topic, [(partition, Offset::Offset(start))]);
        reader.assign(&assignment).map_err(failed)?;
        while let Some(record) = next_record(&reader, end, patience).map_err(failed)? {
            let offset = record.offset();
            let decoded = StateRecord::decode(record.key(), record.payload());
            let unreadable = || Error::StateRecord {
                topic: state_topic.into(),
                partition,
                offset,
            };
            if visit(partition, decoded.ok_or_else(unreadable)?).is_break() {
                return Ok(());
            }
            if offset % 64 == 0 {
                progress(done + (offset - start) as u64, total);
            }
        }
        done += (end - start) as u64;
        progress(done, total);
    }
    Ok(())
}

/// The first offset and the end of each partition.
fn spans(
    reader: &BaseConsumer<Context>,
    topic: &str,
    patience: Duration,
) -> Result<Vec<(i64, i64)>, KafkaError> {
    let metadata = reader.fetch_metadata(Some(topic), patience)?;
    let mut partitions = 0;
    for topic in metadata.topics() {
        if let Some(code) = topic.error() {
            return Err(KafkaError::MetadataFetch(code.into()));
        }
        partitions = topic.partitions().len() as i32;
    }
    (0..partitions)
        .map(|partition| reader.fetch_watermarks(topic, partition, patience))
        .collect()
}

/// The next record of the one assigned partition, unless the reader has reached `end`.
fn next_record(
    reader: &BaseConsumer<Context>,
    end: i64,
    patience: Duration,
) -> Result<Option<rdkafka::message::BorrowedMessage<'_>>, KafkaError> {
    let mut waiting_since = None;
    let mut trouble = KafkaError::MessageConsumption(RDKafkaErrorCode::OperationTimedOut);
    loop {
        match reader.poll(Duration::from_millis(10)) {
            Some(Ok(record)) => return Ok((record.offset() < end).then_some(record)),
            Some(Err(cause)) => trouble = cause,
            None => {}
        }
        // Transaction markers take offsets and are never returned.
        let positions = reader.position()?;
        let mut positions = positions.elements().into_iter();
        if positions.any(|at| at.offset().to_raw().is_some_and(|at| at >= end)) {
            return Ok(None);
        }
        if waiting_since.get_or_insert_with(Instant::now).elapsed() > patience {
            return Err(trouble);
        }
    }
}

impl Pending {
    /// `None` for what only waits for the error topic or the input to take it.
    fn of(input_partition: i32, entry: &Entry<'_>) -> Option<Self> {
        let Task::Deliver {
            topic,
            partition,
            id,
        } = entry.task
        else {
            return None;
        };
        Some(Self {
            input_partition,
            input_offset: entry.origin().offset,
            deadline_us: entry.deadline_us,
            topic: topic.into(),
            partition,
            id: id.map(Vec::from),
            key: entry.message.key().map(Vec::from),
            value_bytes: entry.message.value().map(<[u8]>::len),
        })
    }
}

impl fmt::Debug for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending")
            .field("input_partition", &self.input_partition)
            .field("input_offset", &self.input_offset)
            .field("deadline_us", &self.deadline_us)
            .field("topic", &self.topic)
            .finish_non_exhaustive()
    }
}
