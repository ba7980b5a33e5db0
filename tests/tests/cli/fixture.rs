//! Mock brokers, and commands that are run to their end.

use std::io::{Seek, Write};
use std::net::TcpListener;
use std::ops::Deref;
use std::process::Command;

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use tourbillon_kafka::{Message, wire};
use tourbillon_tests::{Kafka, RelayProcess, tourbillon, wait_for};

pub const INPUT: &str = "timebridge";

/// A mock broker with an input topic of one partition.
pub struct Mock {
    pub cluster: MockCluster<'static, DefaultProducerContext>,
    kafka: Kafka,
}

impl Mock {
    pub fn start() -> Self {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic(INPUT, 1, 1).unwrap();
        let kafka = Kafka::at(cluster.bootstrap_servers());
        Self { cluster, kafka }
    }
}

impl Deref for Mock {
    type Target = Kafka;

    fn deref(&self) -> &Kafka {
        &self.kafka
    }
}

/// A port that takes connections and never answers, for as long as the listener lives.
pub fn silent_broker() -> (TcpListener, Kafka) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let kafka = Kafka::at(listener.local_addr().unwrap().to_string());
    (listener, kafka)
}

/// `tourbillon relay --dev` once it is ready, and its mock broker.
pub fn dev_relay(variables: &[(&str, &str)]) -> (RelayProcess, Kafka) {
    let mut command = tourbillon();
    command
        .args(["relay", "--dev"])
        .env("HTTP_LISTEN", "127.0.0.1:0");
    let relay = RelayProcess::start(command.envs(variables.iter().copied()));
    let address = wait_for("the mock broker's address", || {
        let output = relay.output();
        Some(
            output
                .lines()
                .next()?
                .strip_prefix("Mock broker: ")?
                .to_owned(),
        )
    });
    (relay, Kafka::at(address))
}

/// The binary with these space-separated arguments, pointed at `kafka`.
pub fn command(kafka: &Kafka, arguments: &str) -> Command {
    let mut command = tourbillon();
    command
        .args(arguments.split_whitespace())
        .env("KAFKA_BROKERS", kafka.address());
    command
}

/// An input record.
pub fn delayed(value: &str, topic: &str, delay: &str) -> Message {
    Message::new(value)
        .with_header(wire::TOPIC, topic)
        .with_header(wire::FOR, delay)
}

pub trait Finish {
    fn with_input(&mut self, input: impl AsRef<[u8]>) -> &mut Self;

    /// Standard output and standard error of a run that must end with `code`.
    #[track_caller]
    fn exits(&mut self, code: i32) -> (String, String);

    /// Standard output of a run that must succeed.
    #[track_caller]
    fn succeeds(&mut self) -> String {
        self.exits(0).0
    }

    /// Checks the exit code and that standard error mentions `cause`, and returns all of it.
    #[track_caller]
    fn fails(&mut self, code: i32, cause: &str) -> String {
        let (_, errors) = self.exits(code);
        assert!(errors.contains(cause), "expected {cause:?} in: {errors}");
        errors
    }
}

impl Finish for Command {
    fn with_input(&mut self, input: impl AsRef<[u8]>) -> &mut Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_ref()).unwrap();
        file.rewind().unwrap();
        self.stdin(file)
    }

    fn exits(&mut self, code: i32) -> (String, String) {
        let output = self.output().unwrap();
        let [out, errors] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(output.status.code(), Some(code), "{self:?}\n{out}{errors}");
        (out, errors)
    }
}
