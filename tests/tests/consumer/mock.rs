//! What needs injected faults, and a first check of the rest that needs no Java.

use std::assert_matches;
use std::time::Duration;

use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use tourbillon_kafka::consumer::{Builder, Event, GroupProtocol};
use tourbillon_kafka::{Connection, Consumer, Error, Route};
use tourbillon_tests::{Kafka, PATIENCE, free_port};

use crate::fixture::*;

type Cluster = MockCluster<'static, DefaultProducerContext>;

/// `orders` has `records` in its one partition.
fn mock(records: i64) -> (Cluster, Kafka) {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("orders", 1, 1).unwrap();
    cluster.create_topic("orders-dlt", 1, 1).unwrap();
    let kafka = Kafka::at(cluster.bootstrap_servers());
    kafka.produce("orders", None, numbered(0..records));
    (cluster, kafka)
}

/// The mock takes three seconds to form a classic group.
fn quick(kafka: &Kafka, route: Route) -> Builder {
    untimed_builder(kafka, "group", route).protocol(GroupProtocol::Kip848)
}

fn trouble(event: &Event) -> Option<&str> {
    match event {
        Event::Trouble { action, .. } => Some(action),
        _ => None,
    }
}

#[test]
fn a_delayed_backlog_larger_than_the_look_ahead_comes_once_in_order_and_never_early() {
    let (_cluster, kafka) = mock(20_000);
    let delay = Duration::from_millis(700);
    let member =
        Member::start(quick(&kafka, Route::new("orders").delay(delay)).look_ahead_bytes(1));
    assert_once_in_order(&member.records(20_000), 1, 20_000);
    for (record, at) in member.seen.all() {
        assert_eq!(record.deadline(), Some(record.timestamp().unwrap() + delay));
        assert!(Some(at) >= record.deadline());
    }
    member.stop().unwrap();
    assert_eq!(kafka.committed("group", "orders", 0), Some(20_000));
}

#[test]
fn a_panicking_handler_is_retried_and_then_dead_lettered() {
    let (_cluster, kafka) = mock(3);
    let route = Route::new("orders").retry(quick_retries(2)).dead_letters();
    let member = Member::handling(quick(&kafka, route), |record| {
        assert_ne!(record.offset(), 1, "on purpose");
        Ok(())
    });
    assert_eq!(offsets(&member.records(4)), [0, 1, 1, 2]);
    let letter = kafka.read("orders-dlt", 1).remove(0);
    assert!(
        letter
            .message
            .header("kafka_dlt-exception-message")
            .unwrap()
            .starts_with(b"panicked: ")
    );
    member.stop().unwrap();
}

#[test]
fn a_refused_commit_is_reported_and_tried_again() {
    let (cluster, kafka) = mock(5);
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    cluster.request_errors(RDKafkaApiKey::OffsetCommit, &[refusal; 3]);
    let builder = quick(&kafka, Route::new("orders")).commit_timeout(Duration::from_millis(1));
    let member = Member::start(builder);
    wait_for_commit(&kafka, "group", "orders", 5);
    assert!(
        member
            .events
            .all()
            .iter()
            .any(|event| trouble(event) == Some("commit offsets"))
    );
    member.stop().unwrap();
}

#[test]
fn closing_with_the_broker_down_ends_and_says_what_is_uncommitted() {
    let (cluster, kafka) = mock(5);
    let consumer = quick(&kafka, Route::new("orders")).shutdown_timeout(Duration::from_secs(1));
    let consumer = consumer.commit_interval(HOUR).build().unwrap();
    consumer.poll(PATIENCE).unwrap().unwrap().ack();
    cluster.broker_down(1).unwrap();
    assert_matches!(consumer.close(), Err(Error::Uncommitted(_)));
}

#[test]
fn the_shutdown_hook_runs_though_no_broker_ever_answered() {
    let address = format!("127.0.0.1:{}", free_port());
    let nowhere = Connection::new(&address);
    let member = Member::start(Consumer::builder(&nowhere, "group").route(Route::new("orders")));
    member.events.find(|event| trouble(event).map(drop));
    assert!(
        member
            .handle
            .stats()
            .last_trouble
            .unwrap()
            .contains(&address)
    );
    let shutdowns = member.shutdowns.clone();
    member.stop().unwrap();
    assert_eq!(shutdowns.all(), [[]]);
}

#[test]
fn a_handler_that_never_returns_does_not_hold_up_the_shutdown() {
    let (_cluster, kafka) = mock(5);
    let builder = quick(&kafka, Route::new("orders")).shutdown_timeout(Duration::from_secs(2));
    let member = Member::handling(builder, |record| {
        while record.offset() == 3 {
            std::thread::park();
        }
        Ok(())
    });
    member.records(4);
    wait_for_commit(&kafka, "group", "orders", 3);
    assert_matches!(member.stop(), Err(Error::Uncommitted(_)));
    assert_eq!(kafka.committed("group", "orders", 0), Some(3));
}

#[test]
fn a_panicking_hook_does_not_stop_the_last_commit() {
    let (_cluster, kafka) = mock(1);
    let builder = quick(&kafka, Route::new("orders")).commit_interval(HOUR);
    let builder = builder
        .on_event(|_| panic!("on purpose"))
        .on_shutdown(|_| panic!("on purpose"));
    let consumer = builder.build().unwrap();
    consumer.poll(PATIENCE).unwrap().unwrap().ack();
    drop(consumer);
    assert_eq!(kafka.committed("group", "orders", 0), Some(1));
}

#[test]
fn a_dropped_batch_comes_again_and_polling_ends_with_the_shutdown() {
    let (_cluster, kafka) = mock(1);
    let consumer = quick(&kafka, Route::new("orders")).build().unwrap();
    drop(consumer.recv().unwrap().unwrap());
    consumer.recv().unwrap().unwrap().fail("once");
    let batch = consumer.poll(Duration::MAX).unwrap().unwrap();
    assert_eq!(batch.records()[0].attempt(), 2);
    batch.ack();
    assert!(consumer.poll(Duration::ZERO).unwrap().is_none());
    consumer.handle().shut_down();
    assert!(consumer.recv().unwrap().is_none());
    assert_matches!(consumer.poll(PATIENCE), Err(Error::ShutDown));
}

#[test]
fn records_that_wait_in_a_group_that_starts_at_the_end_reach_the_next_owner() {
    let (_cluster, kafka) = mock(5);
    let latest = kafka.connection().set("auto.offset.reset", "Latest");
    let start = |route| {
        let builder = Consumer::builder(&latest, "group").route(route);
        Member::start(builder.protocol(GroupProtocol::Kip848))
    };
    let first = start(Route::new("orders").delay(HOUR));
    wait_for_commit(&kafka, "group", "orders", 5);
    kafka.produce("orders", None, numbered(5..8));
    first.stop().unwrap();
    let second = start(Route::new("orders"));
    assert_eq!(offsets(&second.records(3)), [5, 6, 7]);
    second.stop().unwrap();
}
