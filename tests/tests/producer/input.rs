use std::assert_matches;
use std::net::TcpListener;
use std::time::Duration;

use tempfile::TempDir;
use tourbillon_kafka::{Connection, Error, Message, Producer};
use tourbillon_tests::{PATIENCE, wait_for};

use crate::fixture::{mock, open};

#[test]
fn properties_that_break_a_guarantee_or_do_not_exist_are_refused_by_name() {
    let (_cluster, kafka) = mock(&["unused"]);
    let dir = TempDir::new().unwrap();
    for (typed, value, named) in [
        ("acks", "1", "acks"),
        (" Enable.Idempotence", "false", "enable.idempotence"),
        ("delivery.timeout.ms", "1000", "message.timeout.ms"),
        ("retries", "3", "retries"),
        ("transactional.id", "t", "transactional.id"),
        (
            "queue.buffering.max.messages",
            "10",
            "queue.buffering.max.messages",
        ),
        (
            "delivery.report.only.error",
            "true",
            "delivery.report.only.error",
        ),
        ("compression.type", "zip", "compression.type"),
        ("message.max.bytes", "1 MB", "message.max.bytes"),
        ("lingr.ms", "1", "lingr.ms"),
    ] {
        let opened = Producer::open(&dir, &kafka.connection().set(typed, value));
        assert_matches!(&opened, Err(Error::Setting { name, .. }) if name == named);
    }
    assert!(
        Producer::builder(&kafka.connection())
            .max_rate(0)
            .open(&dir)
            .is_err()
    );
    Producer::open(&dir, &kafka.connection().set("ACKS", " -1 ")).unwrap();
}

#[test]
fn what_can_never_be_sent_is_refused_at_the_call_and_the_largest_that_can_arrives() {
    let (_cluster, kafka) = mock(&["t"]);
    let (_dir, producer) = open(&kafka.connection().set("message.max.bytes", "1000"));
    let small = Message::new("small");
    for topic in ["", "..", "two words", "nul\0", "ünicode", &"x".repeat(250)] {
        assert_matches!(producer.send(topic, &small), Err(Error::TopicName(_)));
    }
    assert_matches!(
        producer.send(("t", -1), &small),
        Err(Error::Partition { .. })
    );
    let too_large = producer.send_batch("t", [small, Message::new([0; 1_000])]);
    assert_matches!(too_large, Err(Error::MessageTooLarge { limit: 1_000, .. }));
    assert_eq!(producer.stats().pending, 0);

    (0..1_000)
        .rev()
        .find(|len| {
            producer
                .send(" t\r\n", &Message::new(vec![0; *len]))
                .is_ok()
        })
        .unwrap();
    producer.flush(PATIENCE).unwrap();
    assert!(kafka.read("t", 1)[0].message.value().unwrap().len() > 950);
}

#[test]
fn a_log_has_one_producer_until_that_is_closed() {
    let (_cluster, kafka) = mock(&["t"]);
    let (dir, producer) = open(&kafka.connection());
    assert_matches!(
        Producer::open(&dir, &kafka.connection()),
        Err(Error::Storage(_))
    );
    producer.clone().close().unwrap();
    assert_matches!(
        producer.send("t", &Message::new("late")),
        Err(Error::Storage(_))
    );
    assert!(producer.flush(Duration::MAX).is_err());
    Producer::open(&dir, &kafka.connection()).unwrap();
}

#[test]
fn a_port_that_never_answers_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let dir = TempDir::new().unwrap();
    let builder = Producer::builder(&Connection::new(&address)).close_timeout(Duration::ZERO);
    let producer = builder.open(&dir).unwrap();
    producer.send("t", &Message::new("lonely")).unwrap();
    let error = producer.flush(Duration::ZERO).unwrap_err();
    assert!(error.to_string().contains(&address), "{error}");
    assert!(wait_for("trouble", || producer.stats().trouble).contains(&address));
}
