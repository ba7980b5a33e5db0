use std::assert_matches;
use std::time::Duration;

use tourbillon_kafka::consumer::{Builder, Record};
use tourbillon_kafka::{Consumer, Route};
use tourbillon_tests::{Kafka, PATIENCE, unique, wait_until};

use crate::fixture::*;

/// Builds the consumer and waits until it has fetched all `records`, so that no test depends on
/// which fetch returns first.
fn fetched(builder: Builder, records: usize) -> Consumer {
    let consumer = builder.max_poll_records(100).build().unwrap();
    // Each holds three digits, and the chunks add a little.
    wait_until("the backlog", || {
        consumer.handle().stats().look_ahead_bytes >= records * 37
    });
    consumer
}

/// How many records of the next batch are from `topic`, and how many are not.
fn split(consumer: &Consumer, topic: &str) -> (usize, usize) {
    let batch = consumer.poll(PATIENCE).unwrap().unwrap();
    let of_topic = |record: &&Record| record.topic() == topic;
    let count = batch.records().iter().filter(of_topic).count();
    let split = (count, batch.records().len() - count);
    batch.ack();
    split
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn nine_to_one_holds_on_one_and_thirty_partitions_until_the_heavy_topic_is_idle() {
    let kafka = Kafka::shared();
    let (heavy, light) = (kafka.topic("heavy", 1), kafka.topic("light", 30));
    fill(&kafka, &heavy, 1, 100..1000);
    fill(&kafka, &light, 30, 100..200);
    let builder =
        builder(&kafka, &unique("group"), Route::new(&heavy).weight(9)).route(Route::new(&light));
    let consumer = fetched(builder, 3900);
    for _ in 0..9 {
        assert_matches!(split(&consumer, &heavy), (89..=91, 9..=11));
    }
    split(&consumer, &heavy);
    split(&consumer, &heavy);
    assert_eq!(split(&consumer, &heavy), (0, 100));

    let before = consumer.handle().stats().look_ahead_bytes;
    fill(&kafka, &heavy, 1, 0..1);
    wait_until("the new record", || {
        consumer.handle().stats().look_ahead_bytes > before
    });
    assert_eq!(split(&consumer, &heavy), (1, 99));
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn strict_priority_follows_weights_and_limits_that_change_while_running() {
    let kafka = Kafka::shared();
    let (first, second) = (kafka.topic("first", 1), kafka.topic("second", 1));
    fill(&kafka, &first, 1, 100..1000);
    fill(&kafka, &second, 1, 100..1000);
    let builder = builder(&kafka, &unique("group"), Route::new(&first).weight(2))
        .route(Route::new(&second).delay(Duration::from_millis(1)))
        .strict_priority();
    let consumer = fetched(builder, 1800);
    assert_eq!(split(&consumer, &first), (100, 0));
    consumer.handle().set_weight(&second, 3).unwrap();
    assert_eq!(split(&consumer, &first), (0, 100));
    consumer.handle().set_rate_limit(&second, Some(1)).unwrap();
    assert_eq!(split(&consumer, &first), (99, 1));
}
