//! An rdkafka producer that is replaced when it fails.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;
use tourbillon::Alarm;
use tracing::error;

use super::envelope::Envelope;
use super::outbox::Channel;
use crate::Result;
use crate::client::{Report, Sender, Settings};

/// After a fatal error the requests already sent are still answered, and each answer saves a
/// duplicate.
const LAST_ANSWERS_WAIT: Duration = Duration::from_secs(2);

/// Nothing else is sent meanwhile, but only a record for an unknown partition causes the wait.
const METADATA_WAIT: Duration = Duration::from_secs(2);

/// The client of one channel. After a fatal error it is made anew when it is next needed, so the
/// outbox's pauses pace that too.
pub(super) struct Client {
    channel: Channel,
    settings: Settings,
    alarm: Alarm,
    sender: Option<Sender>,
    failed_at: Option<Instant>,
    /// The topics that were looked up in this step, and whether a broker answered.
    looked_up: BTreeMap<String, bool>,
}

impl Client {
    /// `alarm` rings when there are reports.
    pub fn new(channel: Channel, settings: &Settings, alarm: Alarm) -> Result<Self> {
        let is_gapless = channel == Channel::Stream;
        let mut client = Self {
            channel,
            settings: settings.clone().set("enable.gapless.guarantee", is_gapless),
            alarm,
            sender: None,
            failed_at: None,
            looked_up: BTreeMap::new(),
        };
        client.sender()?;
        Ok(client)
    }

    pub fn send(&mut self, ticket: usize, envelope: &Envelope<'_>) -> Result<(), Code> {
        match self.try_send(ticket, envelope) {
            // librdkafka goes by a partition count that can be five minutes old.
            Err(Code::UnknownPartition) if self.look_up(envelope.topic) => {
                self.try_send(ticket, envelope)
            }
            Err(Code::UnknownPartition) => Err(Code::OperationTimedOut),
            result => result,
        }
    }

    /// Refreshes a topic's metadata, once in a step. False if no broker answers.
    fn look_up(&mut self, topic: &str) -> bool {
        if let Some(&is_fresh) = self.looked_up.get(topic) {
            return is_fresh;
        }
        let is_fresh = self.looked_up.values().all(|&was_answered| was_answered)
            && self.sender().is_ok_and(|sender| {
                let client = sender.producer().client();
                client.fetch_metadata(Some(topic), METADATA_WAIT).is_ok()
            });
        self.looked_up.insert(topic.to_owned(), is_fresh);
        is_fresh
    }

    fn try_send(&mut self, ticket: usize, envelope: &Envelope<'_>) -> Result<(), Code> {
        let sender = self.sender().map_err(|cause| {
            error!("{cause}");
            Code::Fatal
        })?;
        sender.send(
            envelope.topic,
            envelope.partition,
            &envelope.message,
            ticket,
        )
    }

    /// Starts a step. Also drops the client if it is beyond use, and returns any new trouble.
    pub fn take_reports(&mut self, reports: &mut Vec<Report>) -> Option<String> {
        self.looked_up.clear();
        let sender = self.sender.as_ref()?;
        let fatal = sender.producer().client().fatal_error();
        sender.take_reports(reports);
        let is_idle = sender.producer().in_flight_count() == 0;
        let Some((_, reason)) = fatal else {
            // No confirmation would clear the trouble of a client that is seldom used.
            let matters = !is_idle || self.channel == Channel::Stream;
            return sender.producer().context().take_error().filter(|_| matters);
        };
        let failed_at = *self.failed_at.get_or_insert_with(Instant::now);
        if is_idle || failed_at.elapsed() >= LAST_ANSWERS_WAIT {
            (self.sender, self.failed_at) = (None, None);
        }
        Some(reason)
    }

    /// Its channel, if it was dropped and not yet replaced.
    pub fn lost_channel(&self) -> Option<Channel> {
        self.sender.is_none().then_some(self.channel)
    }

    fn sender(&mut self) -> Result<&Sender> {
        Ok(match &mut self.sender {
            Some(sender) => sender,
            none => {
                let alarm = self.alarm.clone();
                none.insert(Sender::new(&self.settings, move || alarm.ring())?)
            }
        })
    }
}
