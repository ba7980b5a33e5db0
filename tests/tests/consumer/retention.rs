use std::assert_matches;
use std::ops::Range;

use futures::executor::block_on;
use rdkafka::admin::AdminOptions;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tourbillon_kafka::consumer::Event;
use tourbillon_kafka::{Message, Route};
use tourbillon_tests::{Kafka, PATIENCE, unique, wait_until};

use crate::fixture::*;

/// Moves the start of the log, as retention does.
fn delete_before(kafka: &Kafka, topic: &str, offset: i64) {
    let mut cut = TopicPartitionList::new();
    cut.add_partition_offset(topic, 0, Offset::Offset(offset))
        .unwrap();
    let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
    let outcome = block_on(kafka.admin().delete_records(&cut, &options)).unwrap();
    outcome.elements()[0].error().unwrap();
}

fn expired(event: &Event) -> Option<Range<i64>> {
    match event {
        Event::Expired { offsets, .. } => Some(offsets.clone()),
        _ => None,
    }
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn records_that_expire_while_their_partition_is_paused_are_reported() {
    let kafka = Kafka::shared();
    let topic = kafka.topic("expiring", 1);
    kafka.produce(
        &topic,
        None,
        std::iter::repeat_n(Message::new([7; 1000]), 1000),
    );
    let route = Route::new(&topic).rate_limit(1);
    let member = Member::start(builder(&kafka, &unique("group"), route).look_ahead_bytes(1));
    wait_until("the pause", || member.handle.stats().paused == 1);
    delete_before(&kafka, &topic, 900);
    member.handle.set_rate_limit(&topic, None).unwrap();

    let gap = member.events.find(expired);
    assert_eq!(gap.end, 900);
    let rest: Vec<_> = (0..gap.start).chain(900..1000).collect();
    assert_eq!(offsets(&member.records(rest.len())), rest);
    member.stop().unwrap();
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn records_that_expire_while_the_group_is_down_are_reported_though_none_follows() {
    let (kafka, group) = (Kafka::shared(), unique("group"));
    let topic = kafka.topic("expired", 1);
    fill(&kafka, &topic, 1, 0..5);
    let first = Member::start(builder(&kafka, &group, Route::new(&topic)));
    first.records(5);
    first.stop().unwrap();
    fill(&kafka, &topic, 1, 5..20);
    delete_before(&kafka, &topic, 20);

    let second = Member::start(builder(&kafka, &group, Route::new(&topic)));
    assert_eq!(second.events.find(expired), 5..20);
    fill(&kafka, &topic, 1, 20..21);
    assert_eq!(offsets(&second.records(1)), [20]);
    assert_eq!(second.handle.stats().expired, 15);
    second.stop().unwrap();
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn the_gaps_that_transactions_leave_are_no_expiry() {
    let kafka = Kafka::shared();
    let topic = kafka.topic("transactional", 1);
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", kafka.address())
        .set("transactional.id", &topic)
        .create()
        .unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for commits in [true, false, true] {
        producer.begin_transaction().unwrap();
        producer
            .send(BaseRecord::<(), _>::to(&topic).payload("x"))
            .unwrap();
        producer.flush(PATIENCE).unwrap();
        match commits {
            true => producer.commit_transaction(PATIENCE).unwrap(),
            false => producer.abort_transaction(PATIENCE).unwrap(),
        }
    }
    let member = Member::start(builder(&kafka, &unique("group"), Route::new(&topic)));
    assert_eq!(offsets(&member.records(2)), [0, 4]);
    let events = member.events.clone();
    member.stop().unwrap();
    assert_matches!(events.all()[..], [Event::Assigned(_)]);
}
