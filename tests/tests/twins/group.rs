//! A real group, as its test steers it.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use tempfile::NamedTempFile;
use tourbillon_kafka::Message;
use tourbillon_tests::{Kafka, Process, this_test, wait_for, wait_until};

use crate::journal::{Deed, Journal, Line};
use crate::member;
use crate::outcome::Outcome;
use crate::setup::PARTITIONS;

pub struct Group {
    kafka: Kafka,
    topic: String,
    journal: NamedTempFile,
    produced: usize,
}

impl Group {
    pub fn new(kafka: &Kafka) -> Self {
        Self {
            kafka: kafka.clone(),
            topic: kafka.topic("twin", PARTITIONS as i32),
            journal: NamedTempFile::new().unwrap(),
            produced: 0,
        }
    }

    pub fn command(&self) -> Command {
        let mut command = this_test();
        command
            .env(member::BROKERS, self.kafka.address())
            .env(member::TOPIC, &self.topic)
            .env(member::JOURNAL, self.journal.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null());
        command
    }

    pub fn join(&self) -> Process {
        Process::spawn(&mut self.command())
    }

    /// Deals the next numbers out over the partitions, and returns the first.
    pub fn produce(&mut self, count: usize) -> usize {
        let first = self.produced;
        self.produced += count;
        for partition in 0..PARTITIONS {
            let numbers = (first..self.produced).filter(|number| number % PARTITIONS == partition);
            let messages = numbers.map(|number| Message::new(number.to_string()));
            self.kafka
                .produce(&self.topic, Some(partition as i32), messages);
        }
        first
    }

    /// Waits until `member` notes this deed with a number from `least` on.
    #[track_caller]
    pub fn wait_for(&self, member: &Process, deed: Deed, least: usize) {
        wait_until(&format!("{deed:?} {least}"), || {
            let mut noted = self.noted(member, deed);
            noted.any(|number| number >= least)
        });
    }

    /// Waits until these members have equal shares, and all that was produced has been handled.
    #[track_caller]
    pub fn settle(&self, members: &[&Process]) {
        let share = Some(PARTITIONS / members.len());
        wait_until("equal shares", || {
            let owned = |member| self.noted(member, Deed::Owns).last();
            members.iter().all(|member| owned(member) == share)
        });
        wait_until("every record", || {
            let handled = self.lines().filter(|line| line.deed == Deed::Handled);
            let numbers: BTreeSet<_> = handled.map(|line| line.number).collect();
            numbers.len() == self.produced
        });
    }

    /// Stops the last members. Their commits show that nothing is left to come again.
    pub fn finish<const N: usize>(self, members: [Process; N]) -> Outcome {
        self.settle(&members.each_ref());
        let each = self.produced / PARTITIONS;
        members.into_iter().for_each(stop);
        for partition in 0..PARTITIONS as i32 {
            let committed = self.kafka.committed(&self.topic, &self.topic, partition);
            assert_eq!(committed, Some(each as i64));
        }
        Outcome::real(&Journal::read(&self.journal))
    }

    fn lines(&self) -> impl Iterator<Item = Line> {
        Journal::read(&self.journal).into_iter()
    }

    fn noted(&self, member: &Process, deed: Deed) -> impl Iterator<Item = usize> {
        let lines = self.lines();
        let own = lines.filter(move |line| (line.member, line.deed) == (member.id(), deed));
        own.map(|line| line.number)
    }
}

/// Asks a member to shut down, and waits for it.
pub fn stop(mut member: Process) {
    drop(member.stdin.take());
    let status = wait_for("the member to stop", || member.try_wait().unwrap());
    assert!(status.success());
}
