//! An outage is waited out, and is never a record's failure.

use std::sync::Arc;
use std::thread;

use rdkafka::mocking::MockCluster;
use tourbillon_kafka::Message;
use tourbillon_kafka::relay::{Config, Guarantee, Relay};
use tourbillon_tests::{Broker, Isolation, Kafka, wait_until};

use crate::fixture::*;

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn delivery_resumes_by_itself_after_the_broker_was_down_for_longer_than_every_timeout() {
    const COUNT: usize = 10_000;
    let mut broker = Broker::start();
    let sites = [(); 2].map(|()| Site::on(&broker, 2));
    let start =
        |site: &Site, delivery| site.start("a", &[("DELIVERY", delivery), ("MAX_RATE", "100")]);
    let mut relays = [
        start(&sites[0], EXACTLY_ONCE),
        start(&sites[1], AT_LEAST_ONCE),
    ];
    let mut bystander = sites[0].start("b", &[("MAX_RATE", "1")]);
    // A session does not time out in mid-rebalance, so that has to be over.
    wait_until("the bystander's share", || {
        bystander.metric("partitions") == 1.0
    });
    bystander.wait_ready();
    for site in &sites {
        site.send_numbers(0..COUNT, in_ms(0));
    }
    relays.iter().for_each(|relay| wait_delivering(relay, 20));

    broker.kill();
    assert!(bystander.stop().success());
    for relay in &relays {
        wait_until("the session to time out", || {
            relay.metric("partitions") == 0.0
        });
        assert_eq!(relay.get("/health").0, 200);
        assert_eq!(relay.get("/ready").0, 503);
    }
    relays[0].wait_for_log("waiting for Kafka");
    broker.restart();
    for relay in &mut relays {
        wait_delivering(relay, 20);
        assert!(relay.stop().success());
    }

    assert_each_once(&sites[0].finish(sites[0].start("a", &[]), COUNT), COUNT);
    let last = sites[1].start("a", &[("DELIVERY", AT_LEAST_ONCE)]);
    assert_eq!(lost(&sites[1].finish(last, COUNT), COUNT), 0);
    for site in &sites {
        assert_eq!(site.read_all(&site.errors(), Isolation::Uncommitted), []);
    }
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn an_orderly_restart_of_the_broker_in_mid_flow_loses_and_repeats_nothing() {
    const COUNT: usize = 20_000;
    let mut broker = Broker::start();
    let site = Site::on(&broker, 2);
    let mut relay = site.start("a", &[("MAX_RATE", "100")]);
    site.send_numbers(0..COUNT, in_ms(0));
    wait_delivering(&relay, 20);

    broker.stop();
    broker.restart();
    wait_delivering(&relay, 20);
    assert!(relay.stop().success());
    assert_each_once(&site.finish(site.start("a", &[]), COUNT), COUNT);
}

/// One real broker cannot lack a leader, so this runs on the mock.
#[test]
fn a_destination_with_no_leader_holds_up_no_other_and_keeps_its_order() {
    let cluster = MockCluster::new(1).unwrap();
    for topic in ["in", "in-state", "in-errors", "up", "down"] {
        cluster.create_topic(topic, 1, 1).unwrap();
    }
    cluster.partition_leader("down", 0, None).unwrap();
    let (kafka, dir) = (
        Kafka::at(cluster.bootstrap_servers()),
        tempfile::tempdir().unwrap(),
    );
    let record = |n: usize, topic| addressed(Message::new(n.to_string()), topic, in_ms(0));
    let pairs = (0..50).flat_map(|n| [record(n, "down"), record(n, "up")]);
    kafka.produce("in", None, pairs);

    let mut config = Config::new(kafka.connection(), "in");
    config.data_dir = dir.path().into();
    config.guarantee = Guarantee::AtLeastOnce;
    config.create_topic = Some(Arc::new(|topic, _| panic!("{topic} exists")));
    let relay = Relay::new(config).unwrap();
    let handle = relay.handle();
    let running = thread::spawn(|| relay.run());
    assert_each_once(&kafka.read("up", 50), 50);
    wait_until("it to be parked", || {
        handle.status().parked_destinations == 1
    });

    cluster.partition_leader("down", 0, Some(1)).unwrap();
    assert_eq!(texts(&kafka.read("down", 50)), texts(&kafka.read("up", 50)));
    handle.stop();
    running.join().unwrap().unwrap();
    assert_eq!(handle.status().failed, 0);
}
