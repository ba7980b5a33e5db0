//! What a cancel does to its timer, to the others and to the value.

use std::cell::Cell;

use fastrand::Rng;
use tourbillon::{TimerKey, Wheel};

use crate::{HOUR_US, run_out};

#[test]
fn of_two_timers_due_together_the_second_can_still_be_cancelled() {
    let mut wheel = Wheel::new(0);
    let (first, second) = (wheel.insert(5, 'a'), wheel.insert(5, 'b'));
    assert_eq!(wheel.pop(5), Some((5, 'a')));
    assert!(!wheel.cancel(first));
    assert!(wheel.cancel(second));
    assert_eq!((wheel.pop(5), wheel.next_wake()), (None, None));
}

#[test]
fn cancel_after_slot_reuse_leaves_the_new_timer() {
    let mut wheel = Wheel::new(0);
    let stale = wheel.insert(5, 0);
    for id in 1..20_000 {
        assert_eq!(wheel.pop(5), Some((5, id - 1)));
        wheel.insert(5, id);
        assert!(!wheel.cancel(stale));
    }
}

#[test]
fn old_timers_can_be_cancelled_or_fire_after_many_others_have_passed() {
    let mut wheel = Wheel::new(0);
    let mut old = Vec::new();
    for id in 0..400_000 {
        if id % 100_000 == 0 {
            old.push(wheel.insert(HOUR_US + id, id));
        }
        let key = wheel.insert(id, id);
        assert!(wheel.cancel(key));
    }
    assert!(wheel.cancel(old[1]));
    let fired: Vec<_> = run_out(&mut wheel).into_iter().map(|(_, id)| id).collect();
    assert_eq!(fired, [0, 200_000, 300_000]);
    assert!(!old.into_iter().any(|key| wheel.cancel(key)));
}

#[test]
fn cancelled_timers_seldom_wake_an_idle_caller() {
    let mut wheel = Wheel::new(0);
    let keys: Vec<_> = (0..200_000).map(|id| wheel.insert(id * 99, ())).collect();
    for &key in &keys[..90_000] {
        wheel.cancel(key);
    }
    let mut idle_wakes = 0;
    while wheel.pop(wheel.next_wake().unwrap()).is_none() {
        idle_wakes += 1;
    }
    assert!(idle_wakes < 30, "{idle_wakes}");
}

/// Neither `Copy`, `Default` nor `Debug`.
struct CountsDrops<'a>(&'a Cell<u8>);

impl Drop for CountsDrops<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() + 1);
    }
}

#[test]
fn every_value_is_dropped_once_and_cancelled_ones_before_the_wheel_is() {
    let drops = vec![Cell::new(0); 100_000];
    let dropped = || drops.iter().filter(|drops| drops.get() > 0).count();
    let mut rng = Rng::with_seed(1);
    let mut wheel = Wheel::new(0);
    let insert = |drops| wheel.insert(rng.u64(..HOUR_US), CountsDrops(drops));
    let keys: Vec<_> = drops.iter().map(insert).collect();
    for &key in &keys[..90_000] {
        wheel.cancel(key);
    }
    assert!(dropped() > 75_000, "{}", dropped());
    assert!(drops[90_000..].iter().all(|drops| drops.get() == 0));
    while wheel.pop(HOUR_US / 2).is_some() {}
    drop(wheel);
    assert!(drops.iter().all(|drops| drops.get() == 1));
}

#[test]
fn a_wheel_can_be_shared_and_a_key_is_eight_bytes() {
    fn key_size(_: impl Send + Sync) -> usize {
        size_of::<TimerKey>()
    }
    assert_eq!(key_size(Wheel::<String>::new(0)), 8);
}
