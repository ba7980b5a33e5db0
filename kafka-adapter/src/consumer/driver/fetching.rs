//! Moving records from librdkafka's queue into the machine.

use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, Timestamp};

use super::Driver;
use crate::client::raw_headers;
use crate::consumer::Event;
use crate::consumer::machine::{Fetch, Partition};

/// librdkafka repeats an error at every reconnection.
const REPEAT_ERROR_AFTER: Duration = Duration::from_secs(30);

impl Driver {
    /// Takes up to one full fetch of records, so that a pause takes effect in time.
    pub(super) fn drain(&mut self, fetch: &mut Fetch) {
        let mut source = None;
        let mut partition = None;
        let mut bytes = 0;
        let error = loop {
            let record = match self.member.client.poll(Duration::ZERO) {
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
            self.handle_error(error);
        }
    }

    /// Tells the machine where each log stands. Only right while nothing is left to drain.
    pub(super) fn survey(&self) {
        let Ok(positions) = self.member.client.position() else {
            return;
        };
        for (partition, position) in self.offsets(&positions) {
            let log = self.watermarks(partition);
            if log.low >= 0 && log.high >= 0 {
                self.shared
                    .update(|machine, now| machine.handle_drained(partition, position, log, now));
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
                .update(|machine, now| machine.handle_fetched(partition, records, log, now));
        }
    }

    fn handle_error(&mut self, error: KafkaError) {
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
                None => return self.report_error(&error),
            },
        };
        self.shared.fail(action, error);
    }

    fn report_error(&mut self, error: &KafkaError) {
        let code = error.rdkafka_error_code().map(|code| code as i32);
        let is_recent = |at: &Instant| at.elapsed() < REPEAT_ERROR_AFTER;
        if !self.errors_reported.get(&code).is_some_and(is_recent) {
            self.errors_reported.insert(code, Instant::now());
            let detail = self.member.client.context().last_error();
            self.hooks.report(&Event::trouble(
                "consume",
                detail.unwrap_or_else(|| error.to_string()),
            ));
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
