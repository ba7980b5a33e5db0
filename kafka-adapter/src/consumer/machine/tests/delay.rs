use std::assert_matches;

use super::*;

const LOG: Watermarks = Watermarks { low: 0, high: 0 };

fn delayed(delay: Duration) -> Rig {
    let mut rules = rules(2);
    rules.routes[0].delay = delay;
    Rig::new(rules, &[A0, A1, B0])
}

#[test]
fn a_record_comes_at_its_timestamp_plus_the_delay_and_not_a_microsecond_sooner() {
    let mut rig = delayed(Duration::from_nanos(10_000_000_001));
    rig.fetch(A0, 0..1);
    while rig.take(Shape::Mixed).is_none() {
        let wait_us = rig.machine.next_handout_in_us(rig.now).unwrap();
        rig.pass(wait_us);
    }
    assert_eq!(rig.now.wall_us, START + 10 * SECOND + 1);
}

#[test]
fn an_earlier_timestamp_does_not_overtake_in_its_partition() {
    let mut rig = delayed(Duration::from_secs(10));
    rig.fetch(A0, 0..1);
    rig.fetch_stamped(A0, 1..2, 0, LOG);
    assert_eq!(rig.handle_all(), NOTHING);
    rig.pass(10 * SECOND);
    assert_eq!(rig.handle_all(), [0, 1]);
}

#[test]
fn other_partitions_and_topics_flow_while_one_waits() {
    let mut rig = delayed(Duration::from_secs(10));
    rig.fetch(A0, 0..5);
    rig.fetch_stamped(A1, 10..11, 0, LOG);
    rig.fetch(B0, 20..21);
    assert_eq!(rig.handle_all(), [10, 20]);
}

#[test]
fn missing_and_far_future_timestamps_count_from_the_fetch_and_are_reported_once() {
    for timestamp_ms in [-1, i64::MIN, i64::MAX, ((START + HOUR) / MS) as i64 + 1] {
        let mut rig = delayed(Duration::from_secs(10));
        rig.fetch_stamped(A0, 0..2, timestamp_ms, LOG);
        rig.fetch_stamped(A0, 2..3, timestamp_ms, LOG);
        rig.pass(10 * SECOND - 1);
        assert_eq!(rig.handle_all(), NOTHING);
        rig.pass(1);
        assert_eq!(rig.handle_all(), [0, 1, 2]);
        rig.actions();
        assert_matches!(rig.events[..], [Event::BadTimestamp { offset: 0, .. }]);
    }
}

#[test]
fn a_timestamp_within_the_allowed_skew_is_believed() {
    let mut rig = delayed(Duration::from_secs(10));
    rig.fetch_stamped(A0, 0..1, ((START + HOUR) / MS) as i64, LOG);
    rig.pass(HOUR + 10 * SECOND - 1);
    assert_eq!(rig.handle_all(), NOTHING);
    rig.pass(1);
    assert_eq!(rig.handle_all(), [0]);
}

#[test]
fn a_route_with_no_delay_ignores_timestamps() {
    let mut rig = delayed(Duration::from_secs(10));
    rig.fetch_stamped(B0, 0..1, i64::MAX, LOG);
    assert_eq!(rig.handle_all(), [0]);
}

#[test]
fn the_longest_delay_waits_without_overflow_and_without_waking_the_driver() {
    let mut rig = delayed(Duration::MAX);
    rig.fetch(A0, 0..1);
    rig.pass(100 * 365 * 24 * HOUR);
    assert_eq!(rig.handle_all(), NOTHING);
    assert_eq!(rig.machine.next_action_in_us(rig.now), None);
}

#[test]
fn a_record_that_was_due_waits_again_when_the_clock_steps_back() {
    let mut rig = delayed(Duration::from_secs(10));
    rig.fetch_stamped(A0, 0..1, ((START - 10 * SECOND) / MS) as i64, LOG);
    rig.now.wall_us -= HOUR;
    assert_eq!(rig.handle_all(), NOTHING);
    rig.pass(HOUR);
    assert_eq!(rig.handle_all(), [0]);
}
