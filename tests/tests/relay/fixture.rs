//! An input, a destination, and relays between them.

use std::collections::BTreeMap;
use std::ops::{Deref, Range};
use std::process::Command;
use std::time::{Duration, SystemTime};

use futures::executor::block_on;
use rdkafka::admin::AdminOptions;
use rdkafka::{Offset, TopicPartitionList};
use tempfile::TempDir;
use tourbillon_kafka::{Message, wire};
use tourbillon_tests::{Isolation, Kafka, PATIENCE, RelayProcess, Seen, relay_command, wait_until};

pub const PROGRESS_KEY: &[u8] = b"\xf7tourbillon";
pub const EXACTLY_ONCE: &str = "exactly-once";
pub const AT_LEAST_ONCE: &str = "at-least-once";

pub struct Site {
    kafka: Kafka,
    pub input: String,
    pub output: String,
    partitions: i32,
    dirs: TempDir,
}

impl Site {
    pub fn new(partitions: i32) -> Self {
        Self::on(&Kafka::shared(), partitions)
    }

    pub fn on(kafka: &Kafka, partitions: i32) -> Self {
        Self {
            kafka: kafka.clone(),
            input: kafka.topic("input", partitions),
            output: kafka.topic("output", 1),
            partitions,
            dirs: TempDir::new().unwrap(),
        }
    }

    pub fn state(&self) -> String {
        format!("{}-state", self.input)
    }

    pub fn errors(&self) -> String {
        format!("{}-errors", self.input)
    }

    pub fn dir(&self, instance: &str) -> std::path::PathBuf {
        self.dirs.path().join(instance)
    }

    /// A relay with this instance's data directory, and a short session.
    pub fn command(&self, instance: &str) -> Command {
        let mut command = relay_command(self, &self.input, self.dir(instance));
        command.args(["-Xsession.timeout.ms=3000", "-Xheartbeat.interval.ms=200"]);
        command
    }

    pub fn start(&self, instance: &str, variables: &[(&str, &str)]) -> RelayProcess {
        RelayProcess::start(self.command(instance).envs(variables.iter().copied()))
    }

    /// A record for the output.
    pub fn record(&self, value: &str, due: SystemTime) -> Message {
        addressed(Message::new(value), &self.output, due)
    }

    /// Sends records whose values are these numbers, spread over the partitions.
    pub fn send_numbers(&self, numbers: Range<usize>, due: SystemTime) {
        let record = |n: usize| self.record(&n.to_string(), due).with_key(n.to_string());
        self.produce(&self.input, None, numbers.map(record));
    }

    /// Waits until `relay` has accepted all the input, and `pending` records are left.
    #[track_caller]
    pub fn wait_pending(&self, relay: &RelayProcess, pending: usize) {
        self.wait_accepted();
        wait_until(&format!("{pending} to be pending"), || {
            // From one page: a partition that is being taken over again has nothing pending.
            let (_, page) = relay.get("/metrics");
            let shows = |name, value| page.contains(&format!("\ntourbillon_{name} {value}\n"));
            shows("partitions", self.partitions as usize)
                && shows("ready", 1)
                && shows("pending", pending)
        });
    }

    /// Waits until the group's offsets are past every record of the input.
    #[track_caller]
    pub fn wait_accepted(&self) {
        let input = self.read_all(&self.input, Isolation::Committed);
        let last: BTreeMap<_, _> = input.iter().map(|r| (r.partition, r.offset)).collect();
        for (partition, offset) in last {
            wait_until("the input to be accepted", || {
                self.committed(&self.input, &self.input, partition) > Some(offset)
            });
        }
    }

    /// Lets the last relay finish and stops it, so that nothing more can come. Returns the output.
    #[track_caller]
    pub fn finish(&self, mut relay: RelayProcess, expected: usize) -> Vec<Seen> {
        self.read(&self.output, expected);
        self.wait_pending(&relay, 0);
        assert!(relay.stop().success());
        self.read(&self.output, expected)
    }

    /// The partition of each key of a topic.
    pub fn placement(&self, topic: &str) -> BTreeMap<Option<Vec<u8>>, i32> {
        let records = self.read_all(topic, Isolation::Committed);
        let place = |record: &Seen| (record.message.key().map(Vec::from), record.partition);
        records.iter().map(place).collect()
    }

    /// Removes every record from a partition, as retention would.
    pub fn expire(&self, topic: &str, partition: i32) {
        let mut before = TopicPartitionList::new();
        before
            .add_partition_offset(topic, partition, Offset::End)
            .unwrap();
        let left = block_on(self.admin().delete_records(&before, &patiently())).unwrap();
        left.elements()[0].error().unwrap();
    }
}

impl Deref for Site {
    type Target = Kafka;

    fn deref(&self) -> &Kafka {
        &self.kafka
    }
}

pub fn patiently() -> AdminOptions {
    let options = AdminOptions::new().request_timeout(Some(PATIENCE));
    options.operation_timeout(Some(PATIENCE))
}

pub fn addressed(message: Message, topic: &str, due: SystemTime) -> Message {
    message
        .with_header(wire::TOPIC, topic)
        .with_header(wire::UNTIL, tourbillon::to_micros(due).to_string())
}

pub fn in_ms(milliseconds: u64) -> SystemTime {
    SystemTime::now() + Duration::from_millis(milliseconds)
}

pub fn tomorrow() -> SystemTime {
    in_ms(86_400_000)
}

pub fn texts(records: &[Seen]) -> Vec<&str> {
    records.iter().map(Seen::text).collect()
}

pub fn cause(record: &Seen) -> &str {
    str::from_utf8(record.message.header(wire::ERROR).unwrap()).unwrap()
}

/// How often each number below `count` arrived.
fn tally(records: &[Seen], count: usize) -> Vec<usize> {
    let mut tally = vec![0; count];
    for record in records {
        tally[record.text().parse::<usize>().unwrap()] += 1;
    }
    tally
}

#[track_caller]
pub fn assert_each_once(records: &[Seen], count: usize) {
    let tally = tally(records, count);
    let lost = tally.iter().filter(|&&copies| copies == 0).count();
    let repeated = tally.iter().filter(|&&copies| copies > 1).count();
    assert_eq!((lost, repeated), (0, 0), "lost and repeated, of {count}");
}

pub fn lost(records: &[Seen], count: usize) -> usize {
    let tally = tally(records, count);
    tally.iter().filter(|&&copies| copies == 0).count()
}

/// Waits until the relay has delivered `more` records beyond those so far.
#[track_caller]
pub fn wait_delivering(relay: &RelayProcess, more: usize) {
    let goal = relay.metric("delivered_total") + more as f64;
    wait_until("deliveries", || relay.metric("delivered_total") >= goal);
}
