//! Moving records from librdkafka's queue into the machine.

use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, Timestamp};

use super::{Driver, StandIn};
use crate::client::raw_headers;
use crate::consumer::machine::{Fetch, Partition};
use crate::failure::Failure;

/// librdkafka repeats an error at every reconnection.
const REPEAT_ERROR_AFTER: Duration = Duration::from_secs(30);

/// What tells errors apart: their code, and their words if those name a topic. The words about a
/// connection differ each time.
pub(super) type Concern = (i32, Option<String>);

impl Driver {
    /// Takes up to one full fetch of records, so that a pause takes effect in time.
    pub(super) fn drain(&mut self, fetch: &mut Fetch) {
        let mut source = None;
        let mut partition = None;
        let mut bytes = 0;
        let client = &self.fetcher().client;
        let error = loop {
            let record = match client.poll(Duration::ZERO) {
                Some(Ok(record)) => record,
                other => break other.and_then(Result::err),
            };
            // Comparing names for each record would cost more than copying it.
            let from = Some((record.topic_ptr(), record.partition()));
            if from != source {
                bytes += fetch.memory_bytes();
                self.hand_in(partition, fetch);
                (source, partition) = (from, self.partition(record.topic(), record.partition()));
            }
            let timestamp_ms = match record.timestamp() {
                Timestamp::CreateTime(at_ms) | Timestamp::LogAppendTime(at_ms) => at_ms,
                Timestamp::NotAvailable => -1,
            };
            fetch.push(
                record.offset(),
                timestamp_ms,
                record.key(),
                record.payload(),
                raw_headers(&record),
            );
            if bytes + fetch.memory_bytes() >= Fetch::FULL_BYTES {
                break None;
            }
        };
        self.hand_in(partition, fetch);
        if let Some(error) = error {
            let detail = client.context().last_error();
            self.handle_error(error, detail);
        }
        // The member's own client still has notices and errors, but no records that count.
        if let StandIn::Fetching(_) = self.stand_in
            && let Some(error) = self
                .member
                .client
                .poll(Duration::ZERO)
                .and_then(Result::err)
        {
            self.handle_error(error, self.member.client.context().last_error());
        }
    }

    /// Tells the machine where each log stands. Only right while nothing is left to drain.
    pub(super) fn survey(&self) {
        let Ok(positions) = self.fetcher().client.position() else {
            return;
        };
        for (partition, position) in self.offsets(&positions) {
            let log = self.watermarks(partition);
            if log.low >= 0 && log.high >= 0 {
                self.shared
                    .with(|machine, now| machine.handle_drained(partition, position, log, now));
            }
        }
    }

    fn hand_in(&self, partition: Option<Partition>, fetch: &mut Fetch) {
        if fetch.is_empty() {
            return;
        }
        let records = fetch.take();
        if let Some(partition) = partition {
            let log = self.watermarks(partition);
            self.shared
                .with(|machine, now| machine.handle_fetched(partition, records, log, now));
        }
    }

    fn handle_error(&mut self, error: KafkaError, detail: Option<String>) {
        let code = error.rdkafka_error_code();
        let action = match code {
            Some(Code::InconsistentGroupProtocol) => {
                "join a group whose members use another `protocol`"
            }
            Some(Code::InvalidSessionTimeout) => {
                "join with a `session_timeout` outside the broker's limits"
            }
            Some(Code::InvalidGroupId) => "join a group of this name",
            _ => match self.member.client.client().fatal_error() {
                Some((code, _)) => {
                    return self
                        .shared
                        .fail("consume", KafkaError::MessageConsumptionFatal(code));
                }
                None => return self.report_error(&error, detail),
            },
        };
        self.shared.fail(action, error);
    }

    fn report_error(&mut self, error: &KafkaError, detail: Option<String>) {
        let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
        let mut cause = detail.unwrap_or_else(|| error.to_string());
        if code == Code::AllBrokersDown {
            cause = format!("no answer from {}: {cause}", self.settings.brokers());
        }
        let topic = (Failure::of(code) == Failure::Destination).then(|| cause.clone());
        self.errors_reported
            .retain(|_, at| at.elapsed() < REPEAT_ERROR_AFTER);
        if let Entry::Vacant(entry) = self.errors_reported.entry((code as i32, topic)) {
            entry.insert(Instant::now());
            self.report_trouble("consume", cause);
        }
    }
}

/// librdkafka's special offsets, such as -1001 for none, go no further than this.
pub(super) fn absolute(offset: Offset) -> Option<i64> {
    match offset {
        Offset::Offset(offset) => Some(offset),
        _ => None,
    }
}
