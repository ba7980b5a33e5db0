use std::num::NonZeroU32;

use super::*;

fn named(value: &str, key: &str, id: &str) -> Message {
    let record = record(value, "out", SECOND_US);
    record.with_key(key).with_header(wire::ID, id)
}

#[test]
fn only_records_with_an_id_wait_for_input_that_has_not_been_fetched() {
    let mut rig = Rig::exactly_once();
    let plain = record("plain", "out", SECOND_US);
    rig.send([named("cancelled", "k", "a"), named("kept", "k", "b"), plain]);
    rig.run_for(SECOND_US / 2);
    rig.fetched_to = 3;
    rig.send([cancel("a")]);
    rig.run_for(10 * SECOND_US);
    assert_eq!(rig.values("out"), ["plain"]);
    rig.fetched_to = usize::MAX;
    rig.work();
    assert_eq!(rig.values("out"), ["plain", "kept"]);
}

#[test]
fn a_replacement_needs_the_same_key_whether_or_not_both_come_in_one_round() {
    for pause_us in [0, SECOND_US / 2] {
        let mut rig = Rig::exactly_once();
        rig.send([named("old", "k", "a"), named("other key", "l", "a")]);
        if pause_us > 0 {
            rig.run_for(pause_us);
        }
        rig.send([named("new", "k", "a")]);
        rig.run_for(2 * SECOND_US);
        assert_eq!(rig.values("out"), ["other key", "new"]);
        assert_eq!(rig.status().replaced, 1);
    }
}

#[test]
fn a_cancel_removes_every_record_with_its_id_in_rounds_of_bounded_size() {
    let mut rig = Rig::exactly_once();
    rig.send((0..21_000).map(|n| named("gone", &n.to_string(), "a")));
    rig.run_for(SECOND_US / 2);
    rig.send([cancel("a"), named("later", "0", "a")]);
    rig.run_for(SECOND_US);
    assert_eq!(rig.values("out"), ["later"]);
    assert_eq!(rig.status().cancelled, 21_000);
    assert!(rig.attempts.iter().all(|writes| writes.len() <= 20_001));
}

#[test]
fn an_id_is_found_again_in_an_intact_cache_and_in_a_rebuilt_one() {
    for new in [Rig::exactly_once, Rig::at_least_once] {
        for wipes in [false, true] {
            let mut rig = new();
            rig.send([named("gone", "k", "a")]);
            rig.run_for(SECOND_US / 2);
            if wipes {
                rig.disk = Arc::default();
            }
            rig.restart();
            rig.restart();
            rig.send([cancel("a")]);
            rig.run_for(SECOND_US);
            assert_eq!((rig.status().cancelled, rig.topic("out")), (1, &[][..]));
        }
    }
}

#[test]
fn a_record_that_waits_for_its_destination_can_still_be_cancelled() {
    let mut rig = Rig::exactly_once();
    rig.verdicts.insert("out", Verdict::Down);
    rig.send([named("cancelled", "k", "a"), named("kept", "k", "b")]);
    rig.run_for(5 * SECOND_US);
    rig.send([cancel("a")]);
    rig.work();
    rig.verdicts.clear();
    rig.run_for(SECOND_US);
    assert_eq!(rig.values("out"), ["kept"]);
}

#[test]
fn a_copied_cancel_spares_later_timestamps_and_counts_a_tie() {
    let stamp_ms = START_US / 1000;
    for (mark, cancelled, tied) in [
        ((stamp_ms - 1).to_string(), 0, 0),
        (stamp_ms.to_string(), 1, 1),
        ((stamp_ms + 1).to_string(), 1, 0),
        (" All".into(), 1, 0),
    ] {
        let mut rig = Rig::exactly_once();
        let copy = cancel("a").with_header(wire::CANCEL_COPY.to_lowercase(), mark);
        rig.send([named("before", "k", "a"), copy, named("after", "l", "a")]);
        rig.run_for(SECOND_US);
        let status = rig.status();
        assert_eq!((status.cancelled, status.tied_cancels), (cancelled, tied));
        assert_eq!(rig.values("out").last(), Some(&"after"));
    }
}

#[test]
fn cancels_are_copied_ahead_of_a_backlog_and_spend_none_of_the_rate() {
    for guarantee in [Guarantee::ExactlyOnce, Guarantee::AtLeastOnce] {
        let mut rig = Rig::new(|rules| {
            rules.guarantee = guarantee;
            rules.max_rate = NonZeroU32::new(1);
            rules.max_batch_records = 10;
        });
        let two_partitions = Verdict::Open(Capacity {
            partitions: 2,
            max_bytes: None,
            needs_key: false,
        });
        rig.verdicts.insert("in", two_partitions);
        rig.send(vec![record("backlog", "out", 0); 1_000]);
        rig.run_for(SECOND_US / 2);
        rig.send((0..50).map(|n| cancel(&n.to_string())));
        rig.run_for(SECOND_US / 10);
        assert_eq!(rig.topic("in").len(), 1_000 + 50 + 50);
        rig.run_for(10 * SECOND_US);
        assert_eq!(rig.topic("out").len(), 11);
    }
}

#[test]
fn a_backlog_with_ids_stays_in_its_cache_and_holds_others_up_only_briefly() {
    let mut rig = Rig::new(|rules| rules.max_batch_records = 50);
    rig.send((0..1_000).map(|n| named("named", "k", &n.to_string())));
    rig.send([record("plain", "out", SECOND_US)]);
    rig.unanswered = Some(Vec::new());
    rig.run_for(SECOND_US + SECOND_US / 20);
    assert_eq!(rig.cache.as_ref().unwrap().usage().in_hand, 50);
    rig.run_for(SECOND_US / 20);
    assert_eq!(rig.values("out"), ["plain"]);
    for tenure in rig.unanswered.take().unwrap() {
        rig.machine.handle_input_end(tenure, 1_001);
    }
    rig.run_for(1);
    assert_eq!(rig.topic("out").len(), 1_001);
}
