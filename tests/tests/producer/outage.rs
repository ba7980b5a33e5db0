use std::assert_matches;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, thread};

use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use tempfile::TempDir;
use tourbillon::Scheduler;
use tourbillon_kafka::{Connection, Error, Message, Producer};
use tourbillon_tests::{Broker, Isolation, PATIENCE, Process, this_test, wait_until};

use crate::fixture::{assert_once_in_order, mock, numbered, numbers, open};

#[test]
fn a_backlog_outlasts_a_restart_and_replays_in_order_no_faster_than_the_rate() {
    let (cluster, kafka) = mock(&["t"]);
    cluster.broker_down(1).unwrap();
    let dir = TempDir::new().unwrap();
    let builder = || Producer::builder(&kafka.connection()).close_timeout(Duration::ZERO);
    let producer = builder().open(&dir).unwrap();
    producer.send_batch("t", numbered(0..2_000)).unwrap();
    wait_until("the trouble to show", || producer.stats().trouble.is_some());
    let Err(Error::Undelivered { cause }) = producer.flush(Duration::ZERO) else {
        panic!()
    };
    assert!(cause.contains(kafka.address()), "{cause}");
    drop(producer);

    cluster.broker_up(1).unwrap();
    let start = Instant::now();
    let producer = builder().max_rate(2_000).open(&dir).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert!(start.elapsed() >= Duration::from_millis(999));
    assert_once_in_order(&kafka.read_all("t", Isolation::Uncommitted), 2_000);
}

#[test]
fn a_topic_with_no_leader_blocks_no_other() {
    let (cluster, kafka) = mock(&["stuck", "free"]);
    cluster.partition_leader("stuck", 0, None).unwrap();
    let (_dir, producer) = open(&kafka.connection());
    producer.send_batch("stuck", numbered(0..20_000)).unwrap();
    producer.send_batch("free", numbered(0..100)).unwrap();
    assert_once_in_order(&kafka.read("free", 100), 100);
    assert!(producer.stats().pending >= 20_000);

    cluster.partition_leader("stuck", 0, Some(1)).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert_once_in_order(&kafka.read("stuck", 20_000), 20_000);
}

#[test]
fn passing_and_fatal_errors_lose_nothing_and_keep_the_order() {
    let (cluster, kafka) = mock(&["t"]);
    cluster.request_errors(
        RDKafkaApiKey::InitProducerId,
        &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED],
    );
    cluster.request_errors(
        RDKafkaApiKey::Produce,
        &[
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN,
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
        ],
    );
    let (_dir, producer) = open(&kafka.connection());
    producer.send_batch("t", numbered(0..500)).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert_once_in_order(&kafka.read("t", 500), 500);
    assert_eq!(producer.stats().refused, 0);
}

#[test]
fn a_full_log_refuses_sends_and_takes_them_again_once_kafka_has_drained_it() {
    let (cluster, kafka) = mock(&["t"]);
    cluster.broker_down(1).unwrap();
    let dir = TempDir::new().unwrap();
    let scheduler = Scheduler::builder()
        .max_disk_bytes(16 << 20)
        .open(&dir)
        .unwrap();
    let producer = Producer::builder(&kafka.connection())
        .start(scheduler)
        .unwrap();
    let message = Message::new(vec![7; 100_000]);
    let taken = (0..1_000)
        .take_while(|_| producer.send("t", &message).is_ok())
        .count();
    assert_matches!(producer.send("t", &message), Err(Error::Storage(error)) if error.is_full());

    cluster.broker_up(1).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert_eq!(producer.stats().delivered, taken as u64);
    wait_until("room in the log", || producer.send("t", &message).is_ok());
}

/// Shortens every timeout of the client's, so that a short outage outlasts them all.
fn impatient(connection: Connection) -> Connection {
    connection
        .set("request.timeout.ms", "1000")
        .set("socket.timeout.ms", "1000")
        .set("socket.connection.setup.timeout.ms", "1000")
        .set("metadata.max.age.ms", "1000")
        .set("reconnect.backoff.max.ms", "500")
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_broker_that_freezes_then_restarts_under_load_gets_each_record_once_and_in_order() {
    let mut broker = Broker::start();
    let topic = broker.topic("outage", 3);
    let (_dir, producer) = open(&impatient(broker.connection()));
    let send = |numbers| producer.send_batch(&topic, numbered(numbers)).unwrap();
    let wait_for_lag = |lag| wait_until("the outage to last", || producer.stats().lag > lag);
    send(0..10_000);
    producer.flush(PATIENCE).unwrap();

    broker.signal("STOP");
    send(10_000..30_000);
    wait_for_lag(Duration::from_secs(3));
    broker.signal("CONT");
    wait_until("delivery to resume", || producer.stats().delivered > 10_000);

    thread::scope(|scope| {
        scope.spawn(|| (30..80).for_each(|step| drop(send(step * 1_000..(step + 1) * 1_000))));
        broker.stop();
    });
    send(80_000..100_000);
    wait_for_lag(Duration::from_secs(2));
    broker.restart();
    producer.flush(PATIENCE).unwrap();
    assert_once_in_order(&broker.read_all(&topic, Isolation::Uncommitted), 100_000);
    assert_eq!(producer.stats().trouble, None);
}

/// Sends until it is killed, and prints how many records the producer has taken.
fn send_for_ever(job: &str) -> ! {
    let [brokers, topic, first, dir] = job.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        panic!()
    };
    let producer = Producer::open(dir, &Connection::new(brokers)).unwrap();
    let first: u32 = first.parse().unwrap();
    for next in (first..first + 1_000_000).step_by(100) {
        producer
            .send_batch(topic, numbered(next..next + 100))
            .unwrap();
        println!("\ntaken {}", next + 100);
    }
    panic!("nobody killed the sender");
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_process_killed_in_an_outage_or_in_full_flow_loses_nothing() {
    if let Ok(job) = env::var("SEND_FOR_EVER") {
        send_for_ever(&job);
    }
    let kafka = tourbillon_tests::Kafka::shared();
    let (topic, dir) = (kafka.topic("killed", 1), TempDir::new().unwrap());
    let (down, down_kafka) = mock(&["unused"]);
    down.broker_down(1).unwrap();

    let mut taken = Vec::new();
    for (brokers, first) in [(down_kafka.address(), 0), (kafka.address(), 1_000_000)] {
        let job = format!("{brokers} {topic} {first} {}", dir.path().display());
        let mut child =
            Process::spawn(this_test().env("SEND_FOR_EVER", job).stdout(Stdio::piped()));
        let lines = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let mut ends = lines.filter_map(|line| line.strip_prefix("taken ")?.parse::<u32>().ok());
        let end = ends.nth(50).unwrap();
        if first > 0 {
            kafka.read(&topic, 1_000);
        }
        child.kill().unwrap();
        taken.extend(first..ends.last().unwrap_or(end));
    }

    let producer = Producer::open(&dir, &kafka.connection()).unwrap();
    producer.flush(PATIENCE).unwrap();
    // What was in flight at the kill comes twice. First copies must be in order.
    let mut first_copies: Vec<u32> = Vec::new();
    for number in numbers(&kafka.read_all(&topic, Isolation::Uncommitted)) {
        if first_copies.last() < Some(&number) {
            first_copies.push(number);
        }
    }
    assert!(
        taken
            .iter()
            .all(|number| first_copies.binary_search(number).is_ok())
    );
}
