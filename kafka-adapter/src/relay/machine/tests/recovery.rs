use super::*;

/// Whether a restart after `upset` reads the state topic, which only a rebuild has to.
fn rebuilds(upset: impl FnOnce(&mut Rig)) -> bool {
    let mut rig = Rig::exactly_once();
    rig.send([record("a", "out", 30 * DAY_US)]);
    rig.run_for(SECOND_US);
    upset(&mut rig);
    rig.restart();
    assert_eq!(rig.status().pending, 1);
    rig.status().restored > 0
}

#[test]
fn a_cache_is_rebuilt_exactly_when_it_cannot_be_trusted() {
    assert!(!rebuilds(|rig| rig.now_us += DAY_US / 3));
    assert!(!rebuilds(|rig| rig.run_for(10 * DAY_US)), "idle");
    assert!(rebuilds(|rig| rig.now_us += DAY_US / 2), "old");
    assert!(rebuilds(|rig| rig.state_id = 2), "recreated");
    let cut = |rig: &mut Rig| drop(rig.topics.get_mut("in-state").unwrap().pop());
    assert!(rebuilds(cut), "ahead");
}

#[test]
fn a_commit_whose_answer_is_lost_is_not_repeated() {
    let mut rig = Rig::exactly_once();
    rig.send([record("a", "out", SECOND_US), record("b", "out", DAY_US)]);
    rig.run_for(SECOND_US / 2);
    rig.loses_answer = true;
    rig.run_for(DAY_US);
    assert_eq!(rig.values("out"), ["a", "b"]);
}

#[test]
fn a_commit_that_kafka_reports_and_then_undoes_is_done_again() {
    for is_last_in_the_topic in [true, false] {
        let mut rig = Rig::exactly_once();
        rig.send([record("a", "out", SECOND_US)]);
        rig.run_for(SECOND_US / 2);
        let before = rig.topic("in-state").to_vec();
        rig.run_for(SECOND_US);
        rig.topics.remove("out").unwrap();
        rig.aborted_state = before.len()..rig.topic("in-state").len();
        if !is_last_in_the_topic {
            let state = rig.topics.get_mut("in-state").unwrap();
            state.extend(before.last().cloned());
        }
        rig.restart();
        rig.run_for(SECOND_US);
        assert_eq!(rig.values("out"), ["a"]);
    }
}

#[test]
fn a_state_topic_that_takes_no_writes_costs_a_destination_one_aborted_copy_at_most() {
    let mut rig = Rig::exactly_once();
    rig.send([record("a", "out", SECOND_US)]);
    rig.run_for(SECOND_US / 2);
    rig.refuse = Box::new(|topic, _| (topic == "in-state").then_some(Failure::Passing));
    rig.run_for(600 * SECOND_US);
    let copies = rig.attempts.iter().flatten().filter(|name| *name == "out");
    assert_eq!(copies.count(), 1);
    assert!(!rig.status().ready);
    rig.refuse = Box::new(|_, _| None);
    rig.run_for(60 * SECOND_US);
    assert_eq!(rig.values("out"), ["a"]);
}

#[test]
fn without_transactions_input_that_is_read_again_is_stored_once() {
    let mut rig = Rig::at_least_once();
    let named = |value| {
        let record = record(value, "out", DAY_US);
        record.with_key("k").with_header(wire::ID, "a")
    };
    rig.send([record("plain", "out", DAY_US), named("old"), named("new")]);
    // Long enough for the state records, and too short for the progress record.
    rig.run_for(LINGER_US);
    assert_eq!(rig.status().pending, 2);
    rig.restart();
    rig.run_for(SECOND_US);
    assert_eq!(rig.status().accepted, 3);
    rig.disk = Arc::default();
    rig.restart();
    rig.run_for(DAY_US);
    assert_eq!(rig.values("out"), ["plain", "new"]);
}

#[test]
fn without_transactions_a_closing_round_keeps_the_next_owner_from_repeating() {
    for (closes, copies) in [(true, 1), (false, 2)] {
        let mut rig = Rig::at_least_once();
        rig.send([record("a", "out", SECOND_US)]);
        rig.run_for(SECOND_US);
        while closes && let Some(round) = rig.machine.poll_closing_round(rig.now_us).unwrap() {
            rig.write(round);
        }
        rig.restart();
        assert_eq!(rig.topic("out").len(), copies);
    }
}

#[test]
fn the_state_topic_of_another_input_is_refused_untouched() {
    for wipes in [false, true] {
        let mut rig = Rig::exactly_once();
        let state = rig.topic("in-state").to_vec();
        (rig.rules.input_topic, rig.input_id) = ("other".into(), 8);
        if wipes {
            rig.disk = Arc::default();
        }
        rig.restart();
        assert_eq!(rig.topic("in-state"), state);
        let error = rig.error.unwrap().to_string();
        assert!(error.contains(r#"state of the input "in""#), "{error}");
    }
}

#[test]
fn offsets_that_kafka_uses_again_after_losing_input_replace_nothing() {
    for new in [Rig::exactly_once, Rig::at_least_once] {
        let mut rig = new();
        let values = ["a", "b", "c"];
        for value in values {
            rig.send([record(value, "out", DAY_US)]);
            rig.run_for(SECOND_US);
            rig.restart();
            rig.topics.remove("in");
            rig.restart();
        }
        rig.disk = Arc::default();
        rig.restart();
        rig.run_for(DAY_US);
        assert_eq!(rig.values("out"), values);
    }
}

#[test]
fn rounds_shrink_until_the_state_topic_takes_their_batches() {
    for mut rig in [Rig::exactly_once(), Rig::at_least_once()] {
        rig.state_batch_bytes = 60_000;
        rig.send(vec![record("a", "out", DAY_US); 5_000]);
        rig.run_for(60 * SECOND_US);
        assert_eq!(rig.status().pending, 5_000);
    }
}
