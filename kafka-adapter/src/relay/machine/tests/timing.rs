use std::num::NonZeroU32;

use super::*;

#[test]
fn a_record_goes_in_the_microsecond_of_its_deadline() {
    for mut rig in [Rig::exactly_once(), Rig::at_least_once()] {
        rig.send([record("a", "out", DAY_US)]);
        rig.run_for(DAY_US - 1);
        assert!(rig.topic("out").is_empty());
        rig.run_for(1);
        assert_eq!(rig.values("out"), ["a"]);
        assert_eq!(rig.status().lag.sum_us(), 0);
    }
}

#[test]
fn a_clock_that_steps_back_delivers_nothing_early_and_stalls_no_retry() {
    let mut rig = Rig::exactly_once();
    rig.verdicts.insert("out", Verdict::Down);
    rig.send([record("late", "out", 10 * SECOND_US)]);
    rig.run_for(5 * SECOND_US);
    rig.send([record("past", "out", 0)]);
    rig.work();
    rig.now_us -= 4 * SECOND_US;
    rig.verdicts.clear();
    rig.run_for(SECOND_US);
    assert_eq!(rig.values("out"), ["past"]);
    rig.run_for(8 * SECOND_US);
    assert_eq!(rig.values("out"), ["past", "late"]);
}

#[test]
fn a_due_record_waits_for_the_clock_again_after_it_steps_back() {
    let mut rig = Rig::exactly_once();
    rig.verdicts.insert("out", Verdict::Down);
    rig.send([record("a", "out", 10 * SECOND_US)]);
    rig.run_for(10 * SECOND_US);
    rig.now_us -= 5 * SECOND_US;
    rig.verdicts.clear();
    rig.run_for(5 * SECOND_US - 1);
    assert!(rig.topic("out").is_empty());
    rig.run_for(1);
    assert_eq!(rig.values("out"), ["a"]);
}

#[test]
fn a_burst_of_input_does_not_hold_up_a_due_record() {
    let mut rig = Rig::exactly_once();
    rig.send([record("first", "out", 0), record("due", "out", SECOND_US)]);
    rig.run_for(SECOND_US - 1);
    rig.send(vec![record("far", "out", DAY_US); 100_000]);
    rig.now_us += 1;
    rig.step();
    assert_eq!(rig.values("out"), ["first", "due"]);
    assert!(rig.status().pending <= 20_000);
}

#[test]
fn a_backlog_drains_in_order_at_the_set_rate_and_stays_in_its_cache() {
    let mut rig = Rig::new(|rules| {
        rules.max_rate = NonZeroU32::new(1_000);
        rules.max_batch_records = 50;
    });
    let numbers: Vec<_> = (0..3_000).map(|n| n.to_string()).collect();
    rig.send(numbers.iter().map(|n| record(n, "out", SECOND_US)));
    rig.run_for(2 * SECOND_US);
    assert!((1_000..=1_101).contains(&rig.topic("out").len()));
    assert!(rig.cache.as_ref().unwrap().usage().in_hand <= 150);
    assert_eq!(rig.status().oldest_overdue, Duration::from_secs(1));
    rig.run_for(2 * SECOND_US);
    assert_eq!(rig.values("out"), numbers);
}

#[test]
fn a_backlog_stays_in_its_cache_when_bytes_limit_the_rounds() {
    let mut rig = Rig::new(|rules| {
        rules.guarantee = Guarantee::AtLeastOnce;
        rules.max_batch_records = 100;
    });
    rig.send(vec![record(&"x".repeat(90_000), "out", SECOND_US); 400]);
    rig.run_for(SECOND_US - 1);
    rig.now_us += 1;
    for _ in 0..50 {
        rig.step();
        let usage = rig.cache.as_ref().unwrap().usage();
        let uncollected = usage.pending - usage.in_hand;
        assert!(400 - uncollected - rig.topic("out").len() <= 200);
    }
    assert_eq!(rig.topic("out").len(), 400);
}
