//! Seeded histories, played on the wheel and on a `BTreeMap` at once.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::invariants::check;
use crate::wheel::bucket::CROWDED;
use crate::wheel::{TimerKey, Wheel};

/// How the deadlines of one phase of a history are drawn.
#[derive(Clone, Copy)]
enum Deadlines {
    Within(u64),
    OneInstant(u64),
    Ascending,
    Descending,
    HeavyTailed,
    Overdue,
    AtTheEnds,
}

/// How often the histories got to the parts of the wheel that small tests never reach.
#[derive(Debug, Default)]
struct Reached {
    deep_cascades: usize,
    crowded_instants: usize,
    sweeps: usize,
    inserts_in_front: usize,
    overrun_fronts: usize,
}

struct History<'a> {
    rng: Rng,
    now_us: u64,
    wheel: Wheel<u64>,
    /// The pending timers, as (deadline, arrival).
    model: BTreeMap<(u64, u64), TimerKey>,
    /// Timers that have not been cancelled, though they may have fired.
    issued: Vec<((u64, u64), TimerKey)>,
    arrivals: u64,
    reached: &'a mut Reached,
}

impl History<'_> {
    fn play(seed: u64, phases: usize, max_steps: usize, reached: &mut Reached) {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let now_us = rng.u64(..) >> rng.u32(..64);
        let mut history = History {
            rng,
            now_us,
            wheel: Wheel::new(now_us),
            model: BTreeMap::new(),
            issued: Vec::new(),
            arrivals: 0,
            reached,
        };
        for _ in 0..phases {
            history.phase(max_steps);
        }
        history.now_us = u64::MAX;
        while history.pop() {}
        assert_eq!(check(&history.wheel).stored, 0);
    }

    fn phase(&mut self, max_steps: usize) {
        let span_us = 1 << self.rng.u32(..40);
        let deadlines = match self.rng.u32(..9) {
            0 | 1 => Deadlines::OneInstant(self.now_us.saturating_add(span_us)),
            2 => Deadlines::Ascending,
            3 => Deadlines::Descending,
            4 => Deadlines::HeavyTailed,
            5 => Deadlines::Overdue,
            6 => Deadlines::AtTheEnds,
            _ => Deadlines::Within(span_us),
        };
        // Out of a hundred steps: inserts, and inserts or cancels. The others pop.
        let mixes = [(100, 100), (90, 95), (50, 50), (40, 70), (5, 98), (5, 10)];
        let (inserts, changes) = mixes[self.rng.usize(..mixes.len())];
        for _ in 0..self.rng.usize(max_steps / 2..max_steps) {
            match self.rng.u32(..100) {
                roll if roll < inserts => self.insert(deadlines),
                roll if roll < changes => self.cancel(),
                _ if self.pop() => {}
                _ => self.move_the_clock(),
            }
            assert_eq!(self.wheel.len(), self.model.len());
            let (wake_us, first_us) = (self.wheel.next_wake(), self.first_deadline_us());
            assert!(wake_us <= first_us && wake_us.is_some() == first_us.is_some());
        }
        let census = check(&self.wheel);
        self.reached.deep_cascades += usize::from(census.depth >= 3);
        self.reached.crowded_instants += usize::from(census.largest_bucket > CROWDED);
    }

    fn insert(&mut self, deadlines: Deadlines) {
        let (now_us, rng) = (self.now_us, &mut self.rng);
        self.arrivals += 1;
        let deadline_us = match deadlines {
            Deadlines::Within(span_us) => now_us.saturating_add(rng.u64(..span_us)),
            Deadlines::OneInstant(at_us) => at_us,
            Deadlines::Ascending => now_us.saturating_add(self.arrivals / 3),
            Deadlines::Descending => now_us.saturating_add((1 << 24) - self.arrivals),
            Deadlines::HeavyTailed => now_us.saturating_add(rng.u64(..) >> rng.u32(..64)),
            Deadlines::Overdue => now_us.saturating_sub(rng.u64(..5_000)),
            Deadlines::AtTheEnds => rng.u64(..6).wrapping_sub(3),
        };
        let in_front = self.wheel.front.covers(deadline_us);
        let key = self.wheel.insert(deadline_us, self.arrivals);
        self.reached.inserts_in_front += usize::from(in_front);
        self.reached.overrun_fronts += usize::from(in_front && self.wheel.front.is_empty());
        self.model.insert((deadline_us, self.arrivals), key);
        self.issued.push(((deadline_us, self.arrivals), key));
    }

    fn cancel(&mut self) {
        let (timer, key) = match self.model.first_key_value() {
            Some((&timer, &key)) if self.rng.u32(..8) == 0 => (timer, key),
            _ if self.issued.is_empty() => return,
            _ => self.issued.swap_remove(self.rng.usize(..self.issued.len())),
        };
        let dead_before = self.wheel.dead;
        assert_eq!(self.wheel.cancel(key), self.model.remove(&timer).is_some());
        assert!(!self.wheel.cancel(key));
        self.reached.sweeps += usize::from(self.wheel.dead < dead_before && !self.model.is_empty());
    }

    fn pop(&mut self) -> bool {
        let due = self.model.first_entry();
        let due = due.filter(|first| first.key().0 <= self.now_us);
        let expected = due.map(|first| first.remove_entry().0);
        assert_eq!(self.wheel.pop(self.now_us), expected);
        if expected.is_none() {
            assert!(self.wheel.next_wake().is_none_or(|us| us > self.now_us));
        }
        expected.is_some()
    }

    fn move_the_clock(&mut self) {
        let jump_us = self.rng.u64(..1 << 32) >> self.rng.u32(..32);
        self.now_us = match self.rng.u32(..200) {
            0 => self.now_us.saturating_sub(jump_us),
            1 => self.now_us.saturating_add(jump_us),
            // Staying at the end of time would make every later deadline the same.
            _ => self.wheel.next_wake().unwrap_or(self.now_us).min(1 << 63),
        };
    }

    fn first_deadline_us(&self) -> Option<u64> {
        self.model.first_key_value().map(|(timer, _)| timer.0)
    }
}

#[test]
fn small_wheels_agree_with_an_ordered_map() {
    let mut reached = Reached::default();
    for seed in 0..60 {
        History::play(seed, 20, 4 << (seed % 10), &mut reached);
    }
    assert!(reached.inserts_in_front > 1_000, "{reached:?}");
    assert!(reached.overrun_fronts > 10, "{reached:?}");
}

#[test]
fn wheels_that_cascade_and_sweep_agree_with_an_ordered_map() {
    let mut reached = Reached::default();
    for seed in 0..3 {
        History::play(seed, 10, 3 * CROWDED, &mut reached);
    }
    assert!(reached.deep_cascades > 3, "{reached:?}");
    assert!(reached.crowded_instants > 0, "{reached:?}");
    assert!(reached.sweeps > 10, "{reached:?}");
}

#[test]
#[ignore = "takes a minute in a release build"]
fn many_long_histories_agree_with_an_ordered_map() {
    let mut reached = Reached::default();
    for seed in 100..400 {
        History::play(seed, 40, 256 << (seed % 10), &mut reached);
    }
    assert!(reached.sweeps > 1_000, "{reached:?}");
}

#[test]
fn a_key_survives_being_stored_as_a_number_and_no_other_number_cancels() {
    let mut wheel = Wheel::new(0);
    let bits = wheel.insert(5, ()).to_bits();
    for other in [0, bits - 1, bits + 1, u64::MAX] {
        assert!(!wheel.cancel(TimerKey::from_bits(other)));
    }
    assert!(wheel.cancel(TimerKey::from_bits(bits)));
}
