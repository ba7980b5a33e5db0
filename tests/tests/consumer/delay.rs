use std::time::{Duration, SystemTime};

use tourbillon_kafka::consumer::Event;
use tourbillon_kafka::{Message, Route};
use tourbillon_tests::{Kafka, unique, wait_until};

use crate::fixture::*;

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_delay_beyond_the_max_poll_interval_costs_no_membership_and_holds_up_no_other_topic() {
    let kafka = Kafka::shared();
    let [distant, slow, fast] = ["distant", "slow", "fast"].map(|name| kafka.topic(name, 2));
    let delay = Duration::from_secs(7);
    fill(&kafka, &distant, 2, 0..50);
    fill(&kafka, &slow, 2, 0..50);
    fill(&kafka, &fast, 2, 0..5);
    let builder = builder(&kafka, &unique("group"), Route::new(&slow).delay(delay))
        .route(Route::new(&distant).delay(HOUR))
        .route(Route::new(&fast))
        .session_timeout(Duration::from_secs(3))
        .max_poll_interval(Duration::from_secs(3));
    let member = Member::start(builder);

    let (delayed, prompt): (Vec<_>, Vec<_>) = member
        .records(110)
        .into_iter()
        .partition(|r| r.topic() == slow);
    assert_once_in_order(&delayed, 2, 50);
    assert_once_in_order(&prompt, 2, 5);
    for (record, at) in member
        .seen
        .all()
        .iter()
        .filter(|(record, _)| record.topic() == slow)
    {
        assert!(*at >= record.timestamp().unwrap() + delay);
    }
    assert_eq!(member.revoked.all(), []);
    member.stop().unwrap();
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn records_due_now_a_second_ago_and_two_days_ago_all_come_and_a_far_future_one_is_reported() {
    let (kafka, topic) = (Kafka::shared(), unique("stamps"));
    kafka.create_topic(
        &topic,
        1,
        &[("message.timestamp.after.max.ms", &i64::MAX.to_string())],
    );
    let (now, delay) = (SystemTime::now(), Duration::from_millis(300));
    let due = [
        now,
        now - Duration::from_secs(1),
        now - 48 * HOUR,
        now + 100_000 * HOUR,
        now,
    ];
    produce_stamped(&kafka, &topic, &due.map(|due| due - delay));
    let member = Member::start(builder(
        &kafka,
        &unique("group"),
        Route::new(&topic).delay(delay),
    ));
    assert_eq!(offsets(&member.records(5)), [0, 1, 2, 3, 4]);
    assert!(member.seen.all()[3].1 >= now + delay);
    assert!(
        member
            .events
            .all()
            .iter()
            .any(|event| matches!(event, Event::BadTimestamp { offset: 3, .. }))
    );
    member.stop().unwrap();
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn a_large_backlog_stays_within_the_look_ahead_and_drains_at_the_set_rate() {
    const LOOK_AHEAD: usize = 1 << 20;
    let kafka = Kafka::shared();
    let topic = kafka.topic("backlog", 2);
    let record = Message::new([7; 1000]);
    for partition in 0..2 {
        kafka.produce(
            &topic,
            Some(partition),
            std::iter::repeat_n(record.clone(), 10_000),
        );
    }
    let route = Route::new(&topic)
        .delay(Duration::from_millis(1))
        .rate_limit(10_000);
    let member =
        Member::start(builder(&kafka, &unique("group"), route).look_ahead_bytes(LOOK_AHEAD));
    let mut has_paused = false;
    wait_until("the backlog to drain", || {
        let stats = member.handle.stats();
        assert!(
            stats.look_ahead_bytes < LOOK_AHEAD + 2 * (130 << 10),
            "{stats:?}"
        );
        has_paused |= stats.paused > 0;
        stats.handled == 20_000
    });
    assert!(has_paused);
    assert_once_in_order(&member.records(20_000), 2, 10_000);
    let seen = member.seen.all();
    // The limit allows a burst of a tenth of a second.
    assert!(seen[19_999].1 >= seen[0].1 + Duration::from_millis(1800));
    member.stop().unwrap();
}

#[test]
#[ignore = "needs a broker: run tests/kafka.sh"]
fn shutdown_before_the_first_record_is_due_runs_the_hook_and_commits_nothing() {
    let (kafka, group) = (Kafka::shared(), unique("group"));
    let topic = kafka.topic("early", 1);
    fill(&kafka, &topic, 1, 0..3);
    let member = Member::start(builder(&kafka, &group, Route::new(&topic).delay(HOUR)));
    wait_until("the records to be fetched", || {
        member.handle.stats().look_ahead_bytes > 0
    });
    let (seen, shutdowns) = (member.seen.clone(), member.shutdowns.clone());
    member.stop().unwrap();

    let progress = shutdowns.all().concat();
    assert_eq!(
        (progress.len(), progress[0].last_handled, seen.len()),
        (1, None, 0)
    );
    assert_eq!(kafka.committed(&group, &topic, 0), None);
    let successor = Member::start(builder(&kafka, &group, Route::new(&topic)));
    assert_eq!(offsets(&successor.records(3)), [0, 1, 2]);
    successor.stop().unwrap();
}
