use std::thread;
use std::time::{Duration, SystemTime};

use futures::executor::block_on;
use tempfile::TempDir;
use tourbillon::{ManualClock, Scheduler, to_micros};
use tourbillon_kafka::{Message, Producer};
use tourbillon_tests::{Isolation, Kafka, PATIENCE, java};

use crate::fixture::{assert_once_in_order, awkward_messages, mock, numbered, numbers, open};

const HOUR: Duration = Duration::from_secs(3_600);

fn every_byte_survives_every_codec(kafka: &Kafka, topic: &str) {
    let mut sent = Vec::new();
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let (_dir, producer) = open(&kafka.connection().set("compression.type", codec));
        // librdkafka compresses only what shrinks.
        let mut messages = awkward_messages();
        messages.push(Message::new(codec.repeat(10_000)));
        producer.send_batch(topic, &messages).unwrap();
        producer.flush(PATIENCE).unwrap();
        sent.extend(messages);
    }
    let seen = kafka
        .read(topic, sent.len())
        .into_iter()
        .map(|seen| seen.message);
    assert_eq!(seen.collect::<Vec<_>>(), sent);
}

#[test]
fn every_byte_survives_every_codec_on_the_mock() {
    let (_cluster, kafka) = mock(&["bytes"]);
    every_byte_survives_every_codec(&kafka, "bytes");
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn every_byte_survives_every_codec_on_a_broker() {
    let kafka = Kafka::shared();
    every_byte_survives_every_codec(&kafka, &kafka.topic("bytes", 1));
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn javas_consumer_reads_what_was_sent() {
    let kafka = Kafka::shared();
    let topic = kafka.topic("java", 1);
    let (_dir, producer) = open(&kafka.connection().set("compression.type", "zstd"));
    let long = "compressible ".repeat(100);
    let messages = [
        Message::new(&long).with_key("").with_header("h", "1"),
        Message::tombstone("k"),
    ];
    producer.send_batch(&topic, messages).unwrap();

    let output = java("org.apache.kafka.tools.consumer.ConsoleConsumer")
        .args(["--bootstrap-server", kafka.address(), "--topic", &topic])
        .args("--partition 0 --offset 0 --max-messages 2 --timeout-ms 60000".split(' '))
        .args(
            "--formatter-property print.key=true --formatter-property print.headers=true"
                .split(' '),
        )
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(printed, format!("h:1\t\t{long}\nNO_HEADERS\tk\tnull\n"));
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn past_times_go_at_once_and_a_long_delay_holds_up_no_short_one() {
    let kafka = Kafka::shared();
    let topic = kafka.topic("times", 3);
    let (_dir, producer) = open(&kafka.connection());
    let (now, to) = (SystemTime::now(), (&topic, 2));
    let soon = now + Duration::from_millis(300);
    let cancelled = producer.send_after(HOUR, to, &Message::new("98")).unwrap();
    producer
        .send_after(Duration::MAX, to, &Message::new("99"))
        .unwrap();
    let mut sends = producer.batch();
    let before_1970 = SystemTime::UNIX_EPOCH - HOUR;
    let times = [
        before_1970,
        now - 48 * HOUR,
        now - Duration::from_secs(1),
        now,
        soon,
    ];
    for (number, when) in times.into_iter().enumerate().rev() {
        sends
            .send_at(when, to, &Message::new(number.to_string()))
            .unwrap();
    }
    block_on(sends.commit_async()).unwrap();

    let seen = kafka.read(&topic, 5);
    assert_eq!(numbers(&seen), [0, 1, 2, 3, 4]);
    assert!(seen.iter().all(|seen| seen.partition == 2));
    assert!(seen[4].timestamp_ms.unwrap() as u64 >= to_micros(soon) / 1_000);
    assert!(producer.cancel(cancelled).unwrap());
    producer.flush(PATIENCE).unwrap();
    assert_eq!(producer.stats().pending, 1);
}

#[test]
fn schedules_and_cancels_outlast_a_restart_and_follow_the_clock() {
    let (_cluster, kafka) = mock(&["later"]);
    let (dir, clock) = (TempDir::new().unwrap(), ManualClock::new(SystemTime::now()));
    let start = || {
        let scheduler = Scheduler::builder()
            .clock(clock.clone())
            .open(&dir)
            .unwrap();
        Producer::builder(&kafka.connection())
            .start(scheduler)
            .unwrap()
    };
    let producer = start();
    let ids = ["0", "1", "2"].map(|n| {
        producer
            .send_after(HOUR, "later", &Message::new(n))
            .unwrap()
    });
    assert!(producer.cancel(ids[0]).unwrap());
    drop(producer);

    let producer = start();
    assert!(producer.cancel(ids[1]).unwrap());
    clock.advance(HOUR - Duration::from_micros(1));
    producer.flush(PATIENCE).unwrap();
    assert_eq!(producer.stats().delivered, 0);
    clock.advance(Duration::from_micros(2));
    assert_eq!(numbers(&kafka.read("later", 1)), [2]);
    assert!(!producer.cancel(ids[2]).unwrap());
}

#[test]
fn closing_delivers_what_is_due_and_the_next_start_repeats_nothing() {
    let (_cluster, kafka) = mock(&["once"]);
    let dir = TempDir::new().unwrap();
    for round in 0..3 {
        let builder = Producer::builder(&kafka.connection()).close_timeout(PATIENCE);
        let producer = builder.open(&dir).unwrap();
        assert_eq!(producer.stats().pending, 0);
        producer
            .send_batch("once", numbered(round * 100..round * 100 + 100))
            .unwrap();
    }
    assert_once_in_order(&kafka.read_all("once", Isolation::Uncommitted), 300);
}

#[test]
fn threads_share_a_producer_and_each_keeps_its_order() {
    let (_cluster, kafka) = mock(&["shared"]);
    let (_dir, producer) = open(&kafka.connection());
    thread::scope(|scope| {
        for first in [0, 50, 100, 150] {
            let producer = producer.clone();
            scope.spawn(move || {
                numbered(first..first + 50).for_each(|m| _ = producer.send("shared", &m).unwrap());
            });
        }
    });
    let mut seen = numbers(&kafka.read("shared", 200));
    seen.sort_by_key(|number| number / 50);
    assert!(seen.into_iter().eq(0..200));
}
