use std::ops::Range;

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use tempfile::TempDir;
use tourbillon_kafka::{Connection, Header, Message, Producer};
use tourbillon_tests::{Kafka, Seen};

/// A mock cluster with a broker for each of `topics`, which leads its one partition.
pub fn mock(topics: &[&str]) -> (MockCluster<'static, DefaultProducerContext>, Kafka) {
    let cluster = MockCluster::new(topics.len() as i32).unwrap();
    for (topic, broker) in topics.iter().zip(1..) {
        cluster.create_topic(topic, 1, 1).unwrap();
        cluster.partition_leader(topic, 0, Some(broker)).unwrap();
    }
    let kafka = Kafka::at(cluster.bootstrap_servers());
    (cluster, kafka)
}

/// A producer on a fresh log. The folder is first, so that it is dropped last.
pub fn open(connection: &Connection) -> (TempDir, Producer) {
    let dir = TempDir::new().unwrap();
    let producer = Producer::open(&dir, connection).unwrap();
    (dir, producer)
}

/// Messages whose value is their number, spread over a few keys.
pub fn numbered(numbers: Range<u32>) -> impl Iterator<Item = Message> {
    numbers.map(|number| Message::new(number.to_string()).with_key(format!("k{}", number % 16)))
}

pub fn numbers(seen: &[Seen]) -> Vec<u32> {
    seen.iter()
        .map(|seen| seen.text().parse().unwrap())
        .collect()
}

/// Each of `0..count` is there exactly once, and in order within its partition.
#[track_caller]
pub fn assert_once_in_order(seen: &[Seen], count: u32) {
    let mut seen = seen.to_vec();
    seen.sort_by_key(|seen| seen.partition);
    for partition in seen.chunk_by(|a, b| a.partition == b.partition) {
        assert!(
            numbers(partition).is_sorted(),
            "partition {} is out of order",
            partition[0].partition
        );
    }
    let mut all = numbers(&seen);
    all.sort_unstable();
    assert!(
        all.iter().copied().eq(0..count),
        "{} records for {count} sent",
        all.len()
    );
}

/// Every mix of null, empty and odd bytes.
pub fn awkward_messages() -> Vec<Message> {
    let fields: [Option<&[u8]>; 3] = [None, Some(b""), Some(b"\0\xff\r\n")];
    let names: [&[u8]; 4] = [b"twice", b"", b"\xff\xfenot UTF-8", b"twice"];
    let headers = names
        .into_iter()
        .flat_map(|name| fields.map(|value| Header { name, value }));
    let pairs = fields
        .into_iter()
        .flat_map(|key| fields.map(|value| (key, value)));
    pairs
        .flat_map(|(key, value)| {
            [
                Message::from_parts(key, value, []),
                Message::from_parts(key, value, headers.clone()),
            ]
        })
        .collect()
}
