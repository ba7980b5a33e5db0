//! The relay's own topics and its group.

use std::time::Duration;

use futures::executor::block_on;
use rdkafka::admin::{NewPartitions, ResourceSpecifier};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::Producer;
use rdkafka::{Offset, TopicPartitionList};
use tourbillon_kafka::client::{Context, Sender, Settings};
use tourbillon_tests::{PATIENCE, RelayProcess, unique, wait_until};

use crate::fixture::*;

/// A consumer with librdkafka's defaults, as kafka-timebridge has.
fn plain_consumer(site: &Site, group: &str) -> BaseConsumer<Context> {
    let settings = Settings::new(&site.connection()).unwrap();
    let settings = settings.set("enable.auto.commit", false);
    settings.set("group.id", group).create(()).unwrap()
}

fn commit(site: &Site, group: &str, offset: i64) {
    let mut offsets = TopicPartitionList::new();
    offsets
        .add_partition_offset(&site.input, 0, Offset::Offset(offset))
        .unwrap();
    let consumer = plain_consumer(site, group);
    wait_until("the commit", || {
        consumer.commit(&offsets, CommitMode::Sync).is_ok()
    });
}

#[track_caller]
fn assert_refused(mut relay: RelayProcess, reason: &str) {
    assert!(!relay.wait_exit().success());
    assert!(relay.log().contains(reason), "{reason:?} is not in the log");
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn missing_topics_are_created_with_the_settings_that_they_need() {
    let mut site = Site::new(2);
    site.input = unique("fresh");
    let relay = site.start("a", &[("KAFKA_TOPIC_PARTITIONS", "2")]);
    relay.wait_ready();
    let setting = |topic: &str, name| {
        let (admin, resource) = (site.admin(), ResourceSpecifier::Topic(topic));
        let found = block_on(admin.describe_configs([&resource], &patiently())).unwrap();
        found[0].as_ref().unwrap().get(name)?.value.clone()
    };
    assert_eq!(setting(&site.state(), "cleanup.policy").unwrap(), "compact");
    for topic in [site.state(), site.errors()] {
        assert_eq!(setting(&topic, "max.message.bytes").unwrap(), "17825792");
    }
    site.send_numbers(0..20, in_ms(100));
    assert_each_once(&site.finish(relay, 20), 20);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_setting_that_would_lose_records_stops_the_start_and_is_named() {
    let site = Site::new(1);
    let (compact, roomy) = (
        ("cleanup.policy", "compact"),
        ("max.message.bytes", "9000000"),
    );
    let brief = ("delete.retention.ms", "1000");
    let cases: [(&str, i32, &[_], &str); 5] = [
        ("KAFKA_STATE_TOPIC", 1, &[roomy], "cleanup.policy"),
        ("KAFKA_STATE_TOPIC", 1, &[compact], "max.message.bytes"),
        (
            "KAFKA_STATE_TOPIC",
            1,
            &[compact, roomy, brief],
            "delete.retention.ms",
        ),
        (
            "KAFKA_STATE_TOPIC",
            2,
            &[compact, roomy],
            "has 2 partitions",
        ),
        ("KAFKA_ERROR_TOPIC", 1, &[compact], "cleanup.policy"),
    ];
    for (variable, partitions, settings, reason) in cases {
        let topic = unique("unfit");
        site.create_topic(&topic, partitions, settings);
        assert_refused(site.start("a", &[(variable, &topic)]), reason);
    }
    let site = Site::new(1);
    site.create_topic(&site.state(), 1, &[compact, roomy]);
    let relay = RelayProcess::start(site.command("a").arg("-Xbatch.size=10000000"));
    assert_refused(relay, "lower -X batch.size");
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn partitions_that_are_added_to_the_input_are_read_from_their_start() {
    let site = Site::new(1);
    let relay = site.start("a", &[]);
    relay.wait_ready();
    let more = NewPartitions::new(&site.input, 3);
    let grown = block_on(site.admin().create_partitions([&more], &patiently()));
    grown.unwrap().remove(0).unwrap();
    for partition in 0..3 {
        let record = site.record(&partition.to_string(), in_ms(200));
        site.produce(&site.input, Some(partition), [record]);
    }
    assert_each_once(&site.read(&site.output, 3), 3);
    wait_until("three partitions", || relay.metric("partitions") == 3.0);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn input_that_expired_unread_is_reported() {
    let site = Site::new(1);
    site.send_numbers(0..5, in_ms(0));
    site.finish(site.start("a", &[]), 5);
    site.send_numbers(100..107, in_ms(0));
    site.expire(&site.input, 0);
    site.send_numbers(5..10, in_ms(0));

    let relay = site.start("a", &[]);
    site.wait_pending(&relay, 0);
    assert_eq!(relay.metric("expired_input_total"), 7.0);
    relay.wait_for_log("input expired before it was read");
    assert_each_once(&site.finish(relay, 10), 10);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn an_input_that_is_recreated_is_read_from_its_start_and_nothing_pending_is_lost() {
    let site = Site::new(1);
    site.send_numbers(0..100, in_ms(0));
    let mut slow = site.start("a", &[("MAX_RATE", "1")]);
    site.wait_accepted();
    slow.stop();
    let deleted = block_on(site.admin().delete_topics(&[&site.input], &patiently()));
    deleted.unwrap().remove(0).unwrap();
    site.create_topic(&site.input, 1, &[]);

    site.send_numbers(100..250, in_ms(500));
    assert_each_once(&site.finish(site.start("a", &[]), 250), 250);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn it_waits_for_timebridge_to_leave_the_group_and_goes_on_from_its_offset() {
    let site = Site::new(1);
    site.send_numbers(100..110, in_ms(0));
    site.send_numbers(0..10, in_ms(0));
    commit(&site, &site.input, 10);
    let timebridge = plain_consumer(&site, &site.input);
    timebridge.subscribe(&[&site.input]).unwrap();
    wait_until("the old daemon to join", || {
        timebridge.poll(Duration::from_millis(10));
        timebridge.assignment().unwrap().count() == 1
    });

    let relay = site.start("a", &[]);
    relay.wait_for_log("members of another kind, such as kafka-timebridge");
    assert_eq!(relay.get("/ready").0, 503);
    drop(timebridge);
    assert_each_once(&site.finish(relay, 10), 10);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_first_start_in_an_empty_group_is_refused_when_timebridge_has_read_the_input() {
    let site = Site::new(1);
    site.send_numbers(0..1, in_ms(0));
    commit(&site, "timebridge", 1);
    assert_refused(site.start("a", &[]), "ignores --kafka-group-id");
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_state_topic_is_not_grown_for_another_input_and_one_too_wide_fails_readiness() {
    let (site, wider) = (Site::new(1), Site::new(2));
    let relay = site.start("a", &[]);
    site.wait_pending(&relay, 0);
    let intruder = wider.start("a", &[("KAFKA_STATE_TOPIC", &site.state())]);
    assert_refused(intruder, "a state topic of its own");

    let state = site.state();
    let more = NewPartitions::new(&state, 2);
    let grown = block_on(site.admin().create_partitions([&more], &patiently()));
    grown.unwrap().remove(0).unwrap();
    wait_until("readiness to fail", || {
        let (code, reason) = relay.get("/ready");
        code == 503 && reason.contains("stranded")
    });
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn an_idle_relay_stays_in_its_group_and_reports_input_behind_an_open_transaction() {
    let site = Site::new(1);
    let relay = RelayProcess::start(site.command("a").arg("-Xmax.poll.interval.ms=5000"));
    site.wait_pending(&relay, 0);
    site.send_numbers(0..1, in_ms(7_000));
    site.wait_accepted();

    let settings = Settings::new(&site.connection()).unwrap();
    let settings = settings.set("transactional.id", unique("open"));
    let sender = Sender::new(&settings, || {}).unwrap();
    sender.producer().init_transactions(PATIENCE).unwrap();
    sender.producer().begin_transaction().unwrap();
    let record = site.record("1", in_ms(0));
    sender.send(&site.input, None, &record, 0).unwrap();
    wait_until("the lag to show", || relay.metric("input_lag") == 1.0);
    site.read(&site.output, 1);
    sender.producer().commit_transaction(PATIENCE).unwrap();
    site.read(&site.output, 2);
    wait_until("the lag to end", || relay.metric("input_lag") == 0.0);
    assert!(!relay.log().contains("maximum poll interval"));
}
