//! Timers fire on their deadlines and in order, whatever the deadlines and the clock do.

use std::iter;

use fastrand::Rng;
use tourbillon::Wheel;

use crate::{HOUR_US, SECOND_US, TODAY_US, YEAR_US, run_out};

#[test]
fn short_timers_cross_every_boundary_on_time_beside_one_at_the_end_of_time() {
    let mut wheel = Wheel::new(0);
    wheel.insert(u64::MAX, u64::MAX);
    for boundary_us in (3..64).map(|bit| 1u64 << bit) {
        let deadlines_us = boundary_us - 2..boundary_us + 2;
        for deadline_us in deadlines_us.clone().rev() {
            wheel.insert(deadline_us, deadline_us);
        }
        for deadline_us in deadlines_us {
            assert_eq!(wheel.pop(deadline_us - 1), None);
            assert_eq!(wheel.next_wake(), Some(deadline_us));
            assert_eq!(wheel.pop(deadline_us), Some((deadline_us, deadline_us)));
        }
    }
    assert_eq!(run_out(&mut wheel), [(u64::MAX, u64::MAX)]);
}

#[test]
fn a_timer_inserted_after_idle_years_fires_after_its_delay() {
    let mut wheel = Wheel::new(0);
    let deadline_us = TODAY_US + 10 * SECOND_US;
    wheel.insert(deadline_us, ());
    assert_eq!(wheel.pop(TODAY_US), None);
    assert_eq!(run_out(&mut wheel), [(deadline_us, ())]);
}

#[test]
fn very_long_delays_wait() {
    let wrap_us = (1 << 32) * 1_000;
    let delays_us = [
        wrap_us - 1_000,
        wrap_us + 1_000,
        3 * YEAR_US,
        100 * YEAR_US,
        u64::MAX,
    ];
    let deadlines_us = delays_us.map(|delay_us| TODAY_US.saturating_add(delay_us));
    let mut wheel = Wheel::new(TODAY_US);
    for deadline_us in deadlines_us {
        wheel.insert(deadline_us, ());
    }
    for deadline_us in deadlines_us {
        assert_eq!(wheel.pop(deadline_us - 1), None);
        assert_eq!(wheel.pop(deadline_us), Some((deadline_us, ())));
    }
}

#[test]
fn a_later_insert_does_not_hide_an_earlier_deadline() {
    let mut wheel = Wheel::new(0);
    wheel.insert(65, ());
    assert_eq!(wheel.pop(60), None);
    wheel.insert(70, ());
    assert_eq!(wheel.next_wake(), Some(65));
}

#[test]
fn an_earlier_insert_brings_the_next_wake_forward() {
    let mut wheel = Wheel::new(0);
    wheel.insert(200_000, "late");
    wheel.insert(5_000, "soon");
    assert_eq!(run_out(&mut wheel), [(5_000, "soon"), (200_000, "late")]);
}

#[test]
fn nothing_fires_early_after_the_clock_steps_back() {
    let mut wheel = Wheel::new(TODAY_US);
    wheel.insert(TODAY_US, "taken");
    wheel.insert(TODAY_US, "was due");
    assert_eq!(wheel.pop(TODAY_US), Some((TODAY_US, "taken")));
    let now_us = TODAY_US - HOUR_US;
    wheel.insert(now_us + 1, "new");
    assert_eq!(wheel.pop(now_us), None);
    let expected = [(now_us + 1, "new"), (TODAY_US, "was due")];
    assert_eq!(run_out(&mut wheel), expected);
}

#[test]
fn timers_that_are_all_overdue_come_by_deadline_and_arrival() {
    let mut rng = Rng::with_seed(1);
    let deadline_us = |id| (TODAY_US + rng.u64(..50_000) * 1_001, id);
    let mut timers: Vec<_> = (0..200_000).map(deadline_us).collect();
    let mut wheel = Wheel::new(0);
    for &(deadline_us, id) in &timers {
        wheel.insert(deadline_us, id);
    }
    timers.sort_unstable();
    assert!(iter::from_fn(|| wheel.pop(TODAY_US + 5 * YEAR_US)).eq(timers));
}

#[test]
fn a_crowd_in_one_microsecond_keeps_its_order_while_others_come_and_go() {
    let mut wheel = Wheel::new(0);
    for id in 0..100_000 {
        wheel.insert(TODAY_US, id);
    }
    for id in 0..150_000 {
        if id % 20_000 == 7 {
            wheel.insert(TODAY_US + 1, -1);
            for _ in 0..1_000 {
                wheel.insert(TODAY_US - 1, -1);
            }
            assert_eq!(iter::from_fn(|| wheel.pop(TODAY_US - 1)).count(), 1_000);
        }
        wheel.insert(TODAY_US, 100_000 + id);
        assert_eq!(wheel.pop(TODAY_US), Some((TODAY_US, id)));
    }
}

#[test]
fn a_near_timer_among_many_far_ones_takes_one_wake() {
    let mut rng = Rng::with_seed(2);
    let mut wheel = Wheel::new(0);
    for _ in 0..500_000 {
        wheel.insert(TODAY_US + rng.u64(HOUR_US..YEAR_US), "far");
    }
    let near_us = TODAY_US + 2 * SECOND_US;
    wheel.insert(near_us, "near");
    assert_eq!(wheel.next_wake(), Some(near_us));
    assert_eq!(wheel.pop(near_us), Some((near_us, "near")));
    assert!(wheel.next_wake() >= Some(TODAY_US + HOUR_US));
}
