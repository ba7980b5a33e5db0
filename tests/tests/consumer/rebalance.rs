use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use tourbillon_kafka::Route;
use tourbillon_kafka::consumer::{Builder, GroupProtocol, Record};
use tourbillon_tests::{Kafka, unique, wait_until};

use crate::fixture::*;

/// Nothing is committed by the clock, so every commit seen here is a rebalance's or a shutdown's.
fn member_of(group: &str, protocol: GroupProtocol, route: Route) -> Builder {
    let builder = match protocol {
        GroupProtocol::Kip848 => untimed_builder(&Kafka::shared(), group, route),
        _ => builder(&Kafka::shared(), group, route),
    };
    builder.protocol(protocol).commit_interval(HOUR)
}

/// A poll loop holds one batch of everything, and crawls until a second member has taken over.
fn a_member_joins_in_mid_batch(protocol: GroupProtocol) {
    const EACH: i64 = 3000;
    let (kafka, group) = (Kafka::shared(), unique("group"));
    let topic = kafka.topic("moving", 2);
    fill(&kafka, &topic, 2, 0..EACH);
    let (handled, has_joined): (Log<Record>, _) = (Log::new(), Arc::new(AtomicBool::new(false)));
    let (revoked, joined) = (Log::new(), Arc::clone(&has_joined));
    let hook = revoked.clone();
    let first = member_of(&group, protocol, Route::new(&topic))
        .max_poll_records(10_000)
        .on_revoke(move |progress| hook.push(progress.to_vec()))
        .build()
        .unwrap();
    let handle = first.handle();
    wait_until("the whole backlog", || {
        handle.stats().look_ahead_bytes > 2 * EACH as usize * 37
    });
    let log = handled.clone();
    let first = thread::spawn(move || {
        while let Some(batch) = first.recv()? {
            batch.each(|record| {
                log.push(record.clone());
                if !joined.load(SeqCst) {
                    thread::sleep(Duration::from_millis(20));
                }
                Ok(())
            });
        }
        first.close()
    });

    handled.at_least(10);
    let log = handled.clone();
    let second = Member::handling(
        member_of(&group, protocol, Route::new(&topic)),
        move |record| {
            has_joined.store(true, SeqCst);
            log.push(record.clone());
            Ok(())
        },
    );
    handled.at_least(2 * EACH as usize);
    assert!(second.seen.len() > 0 && revoked.len() > 0);
    handle.shut_down();
    first.join().unwrap().unwrap();
    second.wait_to_own(2);
    second.stop().unwrap();
    assert_once_in_order(&handled.all(), 2, EACH);
    assert!((0..2).all(|partition| kafka.committed(&group, &topic, partition) == Some(EACH)));
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn an_eager_rebalance_in_mid_batch_loses_and_repeats_nothing() {
    a_member_joins_in_mid_batch(GroupProtocol::Eager);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_cooperative_rebalance_in_mid_batch_loses_and_repeats_nothing() {
    a_member_joins_in_mid_batch(GroupProtocol::Cooperative);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_kip_848_rebalance_in_mid_batch_loses_and_repeats_nothing() {
    a_member_joins_in_mid_batch(GroupProtocol::Kip848);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_paused_partition_that_moves_away_and_back_within_its_delay_skips_nothing() {
    let kafka = Kafka::shared();
    let topic = kafka.topic("paused", 2);
    fill(&kafka, &topic, 2, 0..10_000);
    let protocols = [
        GroupProtocol::Eager,
        GroupProtocol::Cooperative,
        GroupProtocol::Kip848,
    ];
    let scenario = |protocol| {
        let group = unique("group");
        let delayed = |delay| {
            member_of(&group, protocol, Route::new(&topic).delay(delay)).look_ahead_bytes(1)
        };
        // The limit holds the partitions paused for as long as the moves take.
        let owner = Member::start(delayed(Duration::from_secs(2)));
        owner.handle.set_rate_limit(&topic, Some(1)).unwrap();
        wait_until("both to pause", || owner.handle.stats().paused == 2);
        let visitor = Member::start(delayed(HOUR));
        wait_until("one to move", || visitor.handle.stats().paused == 1);
        visitor.stop().unwrap();
        owner.wait_to_own(2);
        owner.handle.set_rate_limit(&topic, None).unwrap();
        assert_once_in_order(&owner.records(20_000), 2, 10_000);
        assert!(owner.revoked.len() > 0);
        owner.stop().unwrap();
    };
    thread::scope(|scope| {
        for protocol in protocols {
            scope.spawn(move || scenario(protocol));
        }
    });
}

/// The newcomer wants only the slow topic, whose handlers hold up the revocation.
fn a_revocation_waits_for_a_handler(protocol: GroupProtocol) {
    const STEPS: i64 = 25;
    let (kafka, group) = (Kafka::shared(), unique("group"));
    let (slow, fast) = (kafka.topic("slow", 2), kafka.topic("fast", 1));
    fill(&kafka, &slow, 2, 0..1);
    let (gate, topic) = (Arc::new(OnceLock::new()), slow.clone());
    let opened = Arc::clone(&gate);
    // The limit spreads the steps over several heartbeats.
    let routes =
        member_of(&group, protocol, Route::new(&slow)).route(Route::new(&fast).rate_limit(10));
    let first = Member::handling(routes, move |record| {
        if record.topic() == topic {
            opened.wait();
        }
        Ok(())
    });
    first.records(2);
    let second = Member::start(member_of(&group, protocol, Route::new(&slow)));
    let step = |number: i64| {
        kafka.produce(&fast, None, numbered(number..number + 1));
        first.records(3 + number as usize)
    };
    (0..STEPS).for_each(|number| drop(step(number)));
    assert_eq!(first.revoked.len(), 0);

    gate.set(()).unwrap();
    wait_until("the move", || second.handle.stats().partitions > 0);
    assert_once_in_order(&step(STEPS)[2..], 1, STEPS + 1);
    assert_eq!(second.seen.len(), 0);
    second.stop().unwrap();
    first.stop().unwrap();
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn partitions_that_are_kept_flow_while_a_revocation_waits_for_a_handler() {
    thread::scope(|scope| {
        for protocol in [GroupProtocol::Cooperative, GroupProtocol::Kip848] {
            scope.spawn(move || a_revocation_waits_for_a_handler(protocol));
        }
    });
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn each_missing_topic_is_reported() {
    let topics = [unique("typo"), unique("typo")];
    let builder = builder(&Kafka::shared(), &unique("group"), Route::new(&topics[0]));
    let member = Member::start(builder.route(Route::new(&topics[1])));
    for topic in &topics {
        member
            .events
            .find(|event| event.to_string().contains(topic).then_some(()));
    }
    member.stop().unwrap();
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_slow_batch_handler_gets_smaller_batches_and_is_not_evicted() {
    let (kafka, group) = (Kafka::shared(), unique("group"));
    let topic = kafka.topic("slow", 1);
    fill(&kafka, &topic, 1, 0..100);
    let revoked = Log::new();
    let hook = revoked.clone();
    let consumer = builder(&kafka, &group, Route::new(&topic))
        .session_timeout(Duration::from_secs(3))
        .max_poll_interval(Duration::from_secs(3))
        .max_poll_records(40)
        .on_revoke(move |_| hook.push(()))
        .build()
        .unwrap();
    wait_until("the backlog", || {
        consumer.handle().stats().look_ahead_bytes > 100 * 35
    });
    let first = consumer.recv().unwrap().unwrap();
    assert_eq!(first.records().len(), 40);
    // The work: longer than the max poll interval.
    thread::sleep(Duration::from_secs(4));
    first.ack();
    let second = consumer.recv().unwrap().unwrap();
    assert!(second.records().len() <= 10 && second.records()[0].offset() == 40);
    assert_eq!(revoked.len(), 0);
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_member_that_cannot_join_stops_with_the_reason() {
    let (kafka, group) = (Kafka::shared(), unique("group"));
    let route = Route::new(kafka.topic("mixed", 1));
    let eager = Member::start(member_of(&group, GroupProtocol::Eager, route.clone()));
    eager.wait_to_own(1);
    let cooperative = Member::start(member_of(&group, GroupProtocol::Cooperative, route.clone()));
    let error = cooperative.join().unwrap_err().to_string();
    assert!(error.contains("another `protocol`"), "{error}");
    let hasty =
        builder(&kafka, &unique("group"), route).session_timeout(Duration::from_millis(500));
    let error = hasty.build().unwrap().recv().unwrap_err().to_string();
    assert!(error.contains("`session_timeout`"), "{error}");
    eager.stop().unwrap();
}
