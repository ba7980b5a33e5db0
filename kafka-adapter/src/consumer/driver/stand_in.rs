//! Fetching through a slow revocation.
//!
//! librdkafka pauses all of a member's partitions until it answers a revocation, and offers no way
//! to resume those that it keeps. So when a handler holds up the answer, a second client, which
//! joins no group, fetches them meanwhile.

use std::time::{Duration, Instant};
use std::{iter, mem, thread};

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::member::Member;
use super::{CALL_TIMEOUT, Driver};
use crate::consumer::machine::Reading;
use crate::{Error, Result};

/// Most revocations are answered sooner than a new client could connect.
const WORTH_IT_AFTER: Duration = Duration::from_millis(300);

pub(super) enum StandIn {
    Needless,
    Due(Instant),
    Fetching(Member),
}

impl StandIn {
    pub fn soon() -> Self {
        Self::Due(Instant::now() + WORTH_IT_AFTER)
    }

    fn member(&self) -> Option<&Member> {
        match self {
            Self::Fetching(member) => Some(member),
            _ => None,
        }
    }
}

impl Driver {
    /// The client that records come from.
    pub(super) fn fetcher(&self) -> &Member {
        self.stand_in.member().unwrap_or(&self.member)
    }

    pub(super) fn clients(&self) -> impl Iterator<Item = &Member> {
        iter::once(&self.member).chain(self.stand_in.member())
    }

    pub(super) fn call_stand_in_if_due(&mut self) {
        if !matches!(self.stand_in, StandIn::Due(at) if at <= Instant::now()) {
            return;
        }
        self.stand_in = StandIn::Needless;
        let kept = self.shared.with(|machine, _| machine.readings());
        if kept.is_empty() {
            return;
        }
        match self.start_stand_in(&kept) {
            Ok(member) => self.stand_in = StandIn::Fetching(member),
            Err(error) => self.report_trouble("fetch during a rebalance", error),
        }
    }

    /// The member's own client goes on from where the stand-in got to.
    pub(super) fn dismiss_stand_in(&mut self) {
        let StandIn::Fetching(member) = mem::replace(&mut self.stand_in, StandIn::Needless) else {
            return;
        };
        // Closing a client blocks. If there is no thread for that, it is closed here.
        let _ = thread::Builder::new().spawn(move || drop(member));
        let mut kept = self.shared.with(|machine, _| machine.readings());
        kept.retain(|reading| reading.next_offset.is_some());
        if !kept.is_empty()
            && let Err(error) = self.seek(&kept)
        {
            self.report_trouble("skip what was fetched during a rebalance", error);
        }
    }

    fn start_stand_in(&self, kept: &[Reading]) -> Result<Member> {
        let settings = (self.settings.clone())
            .remove("group.instance.id")
            .remove("group.protocol")
            .remove("group.remote.assignor");
        let member = Member::new(&settings, self.shared.driver_alarm.clone())?;
        let paused = self.positions(kept.iter().filter(|reading| reading.is_paused));
        (member.client.assign(&self.positions(kept)))
            .and_then(|()| member.client.pause(&paused))
            .map_err(|cause| Error::kafka("assign partitions", cause))?;
        Ok(member)
    }

    fn seek(&self, readings: &[Reading]) -> KafkaResult<()> {
        let list = self.positions(readings);
        let list = self.member.client.seek_partitions(list, CALL_TIMEOUT)?;
        list.elements().iter().try_for_each(|each| each.error())
    }

    fn positions<'a>(&self, readings: impl IntoIterator<Item = &'a Reading>) -> TopicPartitionList {
        self.list_of(readings.into_iter().map(|reading| {
            let offset = reading.next_offset.map_or(Offset::Stored, Offset::Offset);
            (reading.partition, offset)
        }))
    }
}
