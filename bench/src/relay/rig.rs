//! Fresh topics for one case, with a writer before the daemon and a reader behind it.

use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;

use super::daemon::Daemon;
use super::reader::{Arrivals, Reader};
use super::{Lab, PARTITIONS, SECOND_US};
use crate::clock::now_us;
use crate::cluster::Topic;
use crate::frame::Suite;
use crate::writer::Writer;

pub const EXACTLY_ONCE: &str = "exactly-once";
pub const AT_LEAST_ONCE: &str = "at-least-once";

const DAY_US: u64 = 86_400 * SECOND_US;

pub struct Rig<'a> {
    pub writer: Writer,
    pub reader: Reader,
    pub input: Topic<'a>,
    _other_topics: [Topic<'a>; 3],
    lab: &'a Lab,
    delivery: &'static str,
    scratch: TempDir,
}

impl<'a> Rig<'a> {
    pub fn new(
        suite: &Suite,
        lab: &'a Lab,
        delivery: &'static str,
        partitions: i32,
    ) -> Result<Self> {
        let cluster = &lab.cluster;
        let input = cluster.topic("input", partitions)?;
        let destination = cluster.topic("destination", PARTITIONS)?;
        let made_by_relay = |suffix| cluster.adopt(format!("{}-{suffix}", &*input), partitions);
        Ok(Self {
            writer: Writer::new(&Writer::settings(cluster, 5), &input, Some(&destination))?,
            reader: Reader::new(&destination)?,
            _other_topics: [destination, made_by_relay("state"), made_by_relay("errors")],
            input,
            lab,
            delivery,
            scratch: suite.scratch()?,
        })
    }

    pub fn data_dir(&self, instance: &str) -> PathBuf {
        self.scratch.path().join(instance)
    }

    /// Starts an instance with default settings. The group is named after the input.
    pub fn spawn(&self, instance: &str) -> Result<Daemon> {
        let variables = [
            ("KAFKA_BROKERS", &*self.lab.cluster.brokers),
            ("KAFKA_TOPIC", &self.input),
            ("KAFKA_GROUP_ID", &self.input),
            ("DELIVERY", self.delivery),
        ];
        self.lab.program.start(&variables, &self.data_dir(instance))
    }

    /// Starts an instance and waits until it delivers.
    pub fn start(&mut self, instance: &str) -> Result<Daemon> {
        let daemon = self.spawn(instance)?;
        self.settle()?;
        Ok(daemon)
    }

    /// Sends one record through each partition of the input.
    pub fn send_probes(&mut self, due_us: u64) -> Result<()> {
        (0..self.input.partitions).try_for_each(|number| self.writer.send(Some(number), due_us))?;
        self.writer.flush()
    }

    pub fn await_probes(&mut self) -> Result<Arrivals> {
        self.reader.collect(self.input.partitions as u64)
    }

    /// Waits until the daemon has read all of its input, which a probe's arrival shows.
    pub fn settle(&mut self) -> Result<()> {
        self.writer.flush()?;
        self.send_probes(now_us())?;
        self.await_probes().map(drop)
    }

    /// Leaves `count` more records pending, with deadlines spread over tomorrow.
    pub fn load(&mut self, count: u64) -> Result<()> {
        let tomorrow_us = now_us() + DAY_US;
        self.writer
            .flood(count, || tomorrow_us + fastrand::u64(..DAY_US))?;
        self.settle()
    }

    /// Sends `count` records at `rate` a second, and reads them as they are delivered.
    pub fn flow(
        &mut self,
        rate: u64,
        count: u64,
        delay_us: impl FnMut() -> u64 + Send,
    ) -> Result<Arrivals> {
        let writer = &mut self.writer;
        self.reader
            .collect_while(count, || writer.pace(rate, count, delay_us))
    }
}
