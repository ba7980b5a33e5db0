use std::collections::VecDeque;

use rdkafka::error::RDKafkaErrorCode as Code;
use tourbillon::Id;

use super::backlog::{Backlog, Due};
use super::ticket::Channel;
use super::window::{Shape, Window};
use crate::failure::Failure;
use crate::producer::envelope::Envelope;
use crate::producer::refusal::Verdict;

/// About what Kafka's format adds to a record.
const OVERHEAD_BYTES: usize = 16;

/// The waits after failures in a row double from the first to the longest.
const FIRST_PAUSE_US: u64 = 100_000;
const LONGEST_PAUSE_US: u64 = 5_000_000;

/// One topic's records, from the moment they are due until the broker has answered.
#[derive(Debug)]
pub(super) struct Lane {
    pub backlog: Backlog,
    /// The record that found the topic missing or forbidden, until another gets through.
    pub held_by: Option<Verdict>,
    window: Window,
    /// From the oldest record that is not confirmed to the last one sent.
    flight: VecDeque<Sent>,
    flight_bytes: usize,
    first_sequence: u32,
    unanswered: usize,
    round: Round,
    failed_rounds: u32,
    paused_until_us: u64,
}

#[derive(Debug)]
struct Sent {
    due: Due,
    bytes: usize,
    names_partition: bool,
    outcome: Option<Result<(), Code>>,
}

/// What happened since the flight was last empty.
#[derive(Debug, Default)]
struct Round {
    records: usize,
    peak_bytes: usize,
    shapes: Shape,
    channel: Channel,
    /// Nothing more is sent until everything is answered.
    closed: bool,
    /// Set from when the window fills until half of it is free.
    is_full: bool,
}

impl Lane {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            backlog: Backlog::default(),
            held_by: None,
            window: Window::new(max_bytes),
            flight: VecDeque::new(),
            flight_bytes: 0,
            first_sequence: 0,
            unanswered: 0,
            round: Round::default(),
            failed_rounds: 0,
            paused_until_us: 0,
        }
    }

    /// The bytes that the flight may grow to in one burst, or `None` if nothing may be sent.
    pub fn allowance(&mut self, now_us: u64) -> Option<usize> {
        // A clock that stepped back must not lengthen the pause.
        self.paused_until_us = self
            .paused_until_us
            .min(now_us.saturating_add(LONGEST_PAUSE_US));
        // Refilling after every answer would shrink each partition's batches to a few records.
        self.round.is_full &= self.flight_bytes > self.window.proven_bytes() / 2;
        if self.round.closed || self.round.is_full || now_us < self.paused_until_us {
            return None;
        }
        self.paused_until_us = 0;
        self.window.forgive(now_us);
        Some(if self.flight.is_empty() {
            self.window.trial_bytes()
        } else {
            self.window.proven_bytes()
        })
    }

    /// Whether `envelope` can follow what is in flight. If only a trial can make room for it,
    /// this closes the round.
    pub fn admits(&mut self, envelope: &Envelope<'_>, allowance_bytes: usize) -> bool {
        if self.flight.is_empty() {
            return true;
        }
        let shape = shape(envelope);
        let fits = self.flight_bytes + shape.bytes <= allowance_bytes;
        self.round.closed |=
            self.window.is_suspect(shape) || (!fits && self.window.can_grow_by(shape.bytes));
        self.round.is_full = !fits;
        fits && !self.round.closed
    }

    /// The number by which the next record sent will be answered.
    pub fn next_sequence(&self) -> u32 {
        self.first_sequence.wrapping_add(self.flight.len() as u32)
    }

    /// The way for a record that the lane [admits](Self::admits).
    pub fn channel_for(&self, envelope: &Envelope<'_>) -> Channel {
        let is_doubtful =
            || self.window.is_suspect(shape(envelope)) || self.window.proven_bytes() == 0;
        match self.flight.is_empty() && is_doubtful() {
            true => Channel::Alone,
            false => Channel::Stream,
        }
    }

    /// The way that the records in flight went.
    pub fn channel(&self) -> Channel {
        self.round.channel
    }

    pub fn sent(&mut self, due: Due, envelope: &Envelope<'_>) {
        self.round.channel = self.channel_for(envelope);
        let shape = shape(envelope);
        let (bytes, names_partition) = (shape.bytes, envelope.partition.is_some());
        self.flight.push_back(Sent {
            due,
            bytes,
            names_partition,
            outcome: None,
        });
        self.flight_bytes += bytes;
        self.unanswered += 1;
        self.round.records += 1;
        self.round.peak_bytes = self.round.peak_bytes.max(self.flight_bytes);
        self.round.shapes.widen(shape);
        self.round.closed |= self.round.channel == Channel::Alone;
    }

    /// Notes the broker's answer, and returns the record if it is confirmed.
    pub fn answered(&mut self, sequence: u32, outcome: Result<(), Code>) -> Option<Id> {
        let index = sequence.wrapping_sub(self.first_sequence) as usize;
        let sent = self
            .flight
            .get_mut(index)
            .filter(|sent| sent.outcome.is_none())?;
        sent.outcome = Some(outcome);
        let id = sent.due.id;
        self.unanswered -= 1;
        self.round.closed |= outcome.is_err();
        while let Some(sent) = self
            .flight
            .pop_front_if(|sent| sent.outcome == Some(Ok(())))
        {
            self.flight_bytes -= sent.bytes;
            self.first_sequence = self.first_sequence.wrapping_add(1);
        }
        outcome.is_ok().then_some(id)
    }

    /// No more answers will come.
    pub fn abandon(&mut self) {
        for sent in &mut self.flight {
            sent.outcome.get_or_insert(Err(Code::Fatal));
        }
        self.unanswered = 0;
    }

    /// Ends the round if everything is answered. What failed returns to the backlog, in order.
    pub fn settle(&mut self, now_us: u64) -> Option<Verdict> {
        if self.unanswered > 0 || self.round.records == 0 {
            return None;
        }
        let round = std::mem::take(&mut self.round);
        // A refusal stops the client, and what fails only for that says nothing of the cause.
        let failures = self.flight.iter().filter_map(Sent::failure);
        let Some((due, code, failure)) = failures.min_by_key(|(_, _, kind)| !kind.is_for_good())
        else {
            self.window.accepted(round.peak_bytes, round.shapes);
            (self.held_by, self.failed_rounds) = (None, 0);
            return None;
        };
        let failed_bytes = self.recall_failed();
        match failure {
            Failure::Record if round.records == 1 => {
                self.backlog.pop();
                self.window.reset();
                self.held_by = None;
                Some(Verdict::Record(due.id, code))
            }
            Failure::Record => {
                self.window.refused_together(failed_bytes, now_us);
                None
            }
            Failure::Destination => {
                self.window.reset();
                self.pause(now_us);
                let verdict = Verdict::Topic(due.id, code);
                self.held_by.replace(verdict).is_none().then_some(verdict)
            }
            Failure::Passing => {
                self.window.start_over();
                self.pause(now_us);
                None
            }
        }
    }

    /// When a pause ends.
    pub fn resumes_at_us(&self) -> Option<u64> {
        (self.paused_until_us > 0).then_some(self.paused_until_us)
    }

    /// Whether the broker has `id`, or may yet get it.
    pub fn is_in_flight(&self, id: Id) -> bool {
        self.flight.iter().any(|sent| sent.due.id == id)
    }

    pub fn flight_len(&self) -> usize {
        self.flight.len()
    }

    pub fn flight_bytes(&self) -> usize {
        self.flight_bytes
    }

    pub fn unanswered(&self) -> usize {
        self.unanswered
    }

    pub fn is_idle(&self) -> bool {
        self.round.records == 0 && self.backlog.len() == 0
    }

    /// Since when the longest-waiting record has been due.
    pub fn oldest_us(&self) -> Option<u64> {
        let in_flight = self.flight.front().map(|sent| &sent.due);
        self.backlog
            .heads()
            .chain(in_flight)
            .map(|due| due.since_us)
            .min()
    }

    /// Empties the flight, and returns the size of what had failed.
    fn recall_failed(&mut self) -> usize {
        self.first_sequence = self.next_sequence();
        self.flight_bytes = 0;
        let failed = self
            .flight
            .drain(..)
            .rev()
            .filter(|sent| sent.outcome != Some(Ok(())));
        failed
            .inspect(|sent| self.backlog.put_back(sent.due))
            .map(|sent| sent.bytes)
            .sum()
    }

    fn pause(&mut self, now_us: u64) {
        let pause_us = (FIRST_PAUSE_US << self.failed_rounds.min(16)).min(LONGEST_PAUSE_US);
        self.paused_until_us = now_us.saturating_add(pause_us);
        self.failed_rounds = self.failed_rounds.saturating_add(1);
    }
}

impl Sent {
    fn failure(&self) -> Option<(Due, Code, Failure)> {
        let code = self.outcome?.err()?;
        Some((self.due, code, failure_of(code, self.names_partition)))
    }
}

pub(super) fn failure_of(code: Code, names_partition: bool) -> Failure {
    match code {
        // One wrong number must not hold up the topic's real partitions.
        Code::UnknownPartition if names_partition => Failure::Record,
        code => Failure::of(code),
    }
}

fn shape(envelope: &Envelope<'_>) -> Shape {
    Shape {
        bytes: envelope.message.encoded().len() + OVERHEAD_BYTES,
        is_keyless: envelope.message.key().is_none(),
    }
}
