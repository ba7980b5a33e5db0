//! Memory follows the pending timers, and no call moves much of it.

use fastrand::Rng;
use tourbillon::Wheel;

use crate::heap::Meter;
use crate::{HOUR_US, SECOND_US, TODAY_US, YEAR_US};

const MILLION: u64 = 1_000_000;

type Shape = fn(u64, &mut Rng) -> u64;

/// The delay of each timer, given its number.
const SHAPES: [(&str, Shape); 5] = [
    ("over a minute", |_, rng| rng.u64(..60 * SECOND_US)),
    ("one instant", |_, _| 0),
    ("ascending", |id, _| id * 60),
    ("descending", |id, _| HOUR_US - id * 60),
    ("heavy-tailed", |_, rng| rng.u64(..YEAR_US) >> rng.u32(..32)),
];

#[test]
fn an_empty_wheel_is_small_and_allocates_nothing() {
    let meter = Meter::start();
    let mut wheel = Wheel::<u64>::new(TODAY_US);
    assert_eq!(wheel.pop(u64::MAX), None);
    assert_eq!(meter.turnover_bytes(), 0);
    assert!(size_of_val(&wheel) <= 384);
}

#[test]
fn a_timer_with_an_eight_byte_value_takes_at_most_26_bytes() {
    for (name, delay_us) in SHAPES {
        let mut rng = Rng::with_seed(1);
        let meter = Meter::start();
        let mut wheel = Wheel::new(0);
        for id in 0..MILLION {
            wheel.insert(TODAY_US + delay_us(id, &mut rng), id);
        }
        let bytes = meter.held_bytes();
        assert!(bytes <= 26 * wheel.len(), "{name}: {bytes}");
    }
}

/// Moving timers means allocating or freeing their chunks, so turnover stands in for time.
#[test]
fn memory_is_given_back_as_timers_leave_and_no_call_moves_much_of_it() {
    const COUNT: u64 = 400_000;
    for (name, delay_us) in SHAPES {
        let mut rng = Rng::with_seed(2);
        let mut keys = Vec::with_capacity(COUNT as usize);
        let whole = Meter::start();
        let mut wheel = Wheel::new(0);
        let mut step = |call: &mut dyn FnMut(&mut Wheel<u64>)| {
            let meter = Meter::start();
            call(&mut wheel);
            let (moved, held) = (meter.turnover_bytes(), whole.held_bytes());
            assert!(moved < 4_000_000, "{name}: one call moved {moved} B");
            assert!(held < 100 * wheel.len() + 500_000, "{name}: {held} B held");
        };
        for id in 0..COUNT {
            let deadline_us = TODAY_US + delay_us(id, &mut rng);
            step(&mut |wheel| keys.push(wheel.insert(deadline_us, id)));
        }
        rng.shuffle(&mut keys);
        for &key in &keys[COUNT as usize / 10..] {
            step(&mut |wheel| assert!(wheel.cancel(key)));
        }
        for _ in 1..COUNT / 10 {
            step(&mut |wheel| assert!(wheel.pop(u64::MAX).is_some()));
        }
        let held = whole.held_bytes();
        assert!(held < 40_000, "{name}: {held} B for the last timer");
    }
}

#[test]
fn memory_is_flat_under_endless_insert_and_cancel_beside_a_few_old_timers() {
    for pending in [1, 20_000] {
        let mut rng = Rng::with_seed(3);
        let mut keys = Vec::with_capacity(pending + 1);
        let meter = Meter::start();
        let mut wheel = Wheel::new(0);
        let mut peaks = [0; 4];
        for id in 0..MILLION {
            if id < 50_000 && id % 10_000 == 0 {
                wheel.insert(YEAR_US, id);
            }
            keys.push(wheel.insert(id + rng.u64(..HOUR_US), id));
            if keys.len() > pending {
                assert!(wheel.cancel(keys.swap_remove(rng.usize(..keys.len()))));
            }
            let peak = &mut peaks[(4 * id / MILLION) as usize];
            *peak = meter.held_bytes().max(*peak);
        }
        assert!(peaks[3] <= peaks[1] + peaks[1] / 10, "{peaks:?}");
        assert!(peaks[3] < 70 * pending + 30_000, "{peaks:?}");
    }
}

#[test]
fn near_timers_that_come_one_at_a_time_leave_the_far_ones_alone() {
    for far in [130, 5_000] {
        let mut wheel = Wheel::new(0);
        for id in 0..far {
            wheel.insert(TODAY_US + YEAR_US + id, id);
        }
        let meter = Meter::start();
        for now_us in TODAY_US..TODAY_US + 20_000 {
            wheel.insert(now_us, 0);
            assert_eq!(wheel.pop(now_us), Some((now_us, 0)));
        }
        let moved = meter.turnover_bytes();
        assert!(moved < 1_000 * far as usize, "{moved} B beside {far}");
    }
}
