use super::*;

fn numbered(topic: &str, count: usize) -> impl Iterator<Item = Message> {
    (0..count).map(move |n| record(&n.to_string(), topic, SECOND_US))
}

fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|n| n.to_string()).collect()
}

#[test]
fn a_destination_that_is_down_shares_no_transaction_and_keeps_its_order() {
    let mut rig = Rig::exactly_once();
    rig.verdicts.insert("down", Verdict::Down);
    rig.send(numbered("down", 20).chain(numbered("up", 20)));
    rig.run_for(SECOND_US);
    assert_eq!(rig.values("up"), numbers(20));
    rig.run_for(3_600 * SECOND_US);
    assert_eq!(
        (rig.status().parked_destinations, rig.status().aborted),
        (1, 0)
    );
    rig.verdicts.clear();
    rig.run_for(SECOND_US);
    assert_eq!(rig.values("down"), numbers(20));
}

#[test]
fn a_stop_just_after_a_refusal_does_not_repeat_the_records_behind_it() {
    let mut rig = Rig::at_least_once();
    rig.refuse =
        Box::new(|topic, value| (topic == "out" && value == b"bad").then_some(Failure::Record));
    rig.send([record("first", "out", 0)]);
    rig.run_for(SECOND_US);
    rig.send(["bad", "behind"].map(|value| record(value, "out", 0)));
    rig.step();
    assert_eq!(rig.values("out"), ["first", "behind"]);
    while let Some(round) = rig.machine.poll_closing_round(rig.now_us).unwrap() {
        rig.write(round);
    }
    rig.restart();
    rig.run_for(60 * SECOND_US);
    assert_eq!(rig.values("out"), ["first", "behind"]);
    assert_eq!(rig.values("in-errors"), ["bad"]);
}

#[test]
fn writes_that_time_out_are_tried_alone_for_ever_and_never_blamed() {
    for mut rig in [Rig::exactly_once(), Rig::at_least_once()] {
        rig.refuse = Box::new(|topic, _| (topic == "slow").then_some(Failure::Passing));
        rig.send(numbered("slow", 20).chain(numbered("up", 20)));
        rig.run_for(3_600 * SECOND_US);
        assert_eq!(rig.values("up"), numbers(20));
        let has = |writes: &[String], topic: &str| writes.iter().any(|name| name == topic);
        let shared = |writes: &&Vec<String>| has(writes, "slow") && has(writes, "up");
        assert_eq!(rig.attempts.iter().filter(shared).count(), 1);

        rig.refuse = Box::new(|_, _| None);
        rig.run_for(60 * SECOND_US);
        assert_eq!(rig.values("slow"), numbers(20));
        assert_eq!(rig.status().failed, 0);
    }
}

#[test]
fn of_many_records_only_the_one_that_is_refused_alone_fails() {
    let mut rig = Rig::exactly_once();
    let is_bad = |topic: &str, value: &[u8]| topic == "out" && value == b"500";
    rig.refuse = Box::new(move |topic, value| is_bad(topic, value).then_some(Failure::Record));
    rig.send(numbered("out", 1_000));
    rig.run_for(2 * SECOND_US);
    let mut expected = numbers(1_000);
    assert_eq!(rig.values("in-errors"), [expected.remove(500)]);
    assert_eq!(rig.values("out"), expected);
    assert!(rig.attempts.len() < 100, "{}", rig.attempts.len());
}

#[test]
fn a_topic_is_missing_only_if_a_second_check_agrees() {
    let mut rig = Rig::exactly_once();
    rig.verdicts = [("new", Verdict::Missing), ("never", Verdict::Missing)].into();
    rig.send([record("a", "new", 0), record("b", "never", 0)]);
    rig.run_for(SECOND_US / 10);
    rig.verdicts.remove("new");
    rig.run_for(SECOND_US);
    assert_eq!(rig.values("new"), ["a"]);
    assert_eq!(rig.values("in-errors"), ["b"]);
}

#[test]
fn failures_wait_for_an_error_topic_that_is_gone_and_survive_a_restart() {
    let mut rig = Rig::exactly_once();
    rig.verdicts.insert("in-errors", Verdict::Missing);
    rig.send([Message::new("bad"), record("good", "out", 0)]);
    rig.run_for(60 * SECOND_US);
    assert_eq!(rig.values("out"), ["good"]);
    rig.verdicts.clear();
    rig.disk = Arc::default();
    rig.restart();
    assert_eq!(rig.values("in-errors"), ["bad"]);
}

#[test]
fn a_record_too_large_for_the_state_topic_leaves_its_place_on_the_error_topic() {
    let mut rig = Rig::exactly_once();
    let large = "x".repeat(100_000);
    rig.send([record("small", "out", 0), record(&large, "out", DAY_US)]);
    rig.run_for(SECOND_US);
    assert_eq!(rig.values("out"), ["small"]);
    assert_eq!(rig.values("in-errors"), ["null"]);
    let offset = rig.topic("in-errors")[0].header(wire::INPUT_OFFSET);
    assert_eq!(offset, Some(&b"1"[..]));
}

#[test]
fn narrowing_the_allowed_topics_applies_to_what_is_pending() {
    let mut rig = Rig::exactly_once();
    rig.send([record("a", "out", DAY_US)]);
    rig.run_for(SECOND_US);
    rig.rules.allow_topics = vec!["other".into()];
    rig.restart();
    rig.run_for(DAY_US);
    assert_eq!(rig.values("in-errors"), ["a"]);
}

#[test]
fn a_check_from_before_a_record_came_does_not_count_against_it() {
    let mut rig = Rig::exactly_once();
    rig.verdicts.insert("out", Verdict::Missing);
    rig.send([record("a", "out", 0), record("b", "out", 10 * SECOND_US)]);
    rig.run_for(10 * SECOND_US + SECOND_US / 10);
    rig.verdicts.clear();
    rig.run_for(SECOND_US);
    assert_eq!(rig.values("in-errors"), ["a"]);
    assert_eq!(rig.values("out"), ["b"]);
}

#[test]
fn nothing_that_another_relay_would_take_for_its_state_is_delivered() {
    let mut rig = Rig::exactly_once();
    rig.send([record("pending", "out", DAY_US)]);
    rig.run_for(SECOND_US);
    let state = rig.topic("in-state").to_vec();
    let keyed = |key: &[u8]| record("v", "other-state", 0).with_key(key);
    rig.send(state.iter().map(|record| keyed(record.key().unwrap())));
    rig.send([keyed(b"P")]);
    rig.run_for(SECOND_US);
    assert_eq!(rig.topic("in-errors").len(), state.len());
    assert_eq!(rig.topic("other-state"), [Message::new("v").with_key("P")]);
}
