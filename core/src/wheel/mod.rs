//! Timers in exact order of deadline, then of arrival.

use std::collections::BTreeMap;

/// Names one timer of one [`Wheel`], for cancelling it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimerKey(u64);

#[allow(dead_code)]
impl TimerKey {
    pub(crate) fn to_bits(self) -> u64 {
        self.0
    }

    pub(crate) fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

/// Holds values until their deadlines. It has no clock: time is an argument.
pub struct Wheel<T> {
    timers: BTreeMap<(u64, u64), T>,
    deadlines: BTreeMap<u64, u64>,
    arrivals: u64,
}

impl<T> Wheel<T> {
    /// Makes an empty wheel.
    pub fn new(_now_us: u64) -> Self {
        Self {
            timers: BTreeMap::new(),
            deadlines: BTreeMap::new(),
            arrivals: 0,
        }
    }

    /// Holds `value` until `deadline_us`.
    pub fn insert(&mut self, deadline_us: u64, value: T) -> TimerKey {
        self.arrivals += 1;
        self.timers.insert((deadline_us, self.arrivals), value);
        self.deadlines.insert(self.arrivals, deadline_us);
        TimerKey(self.arrivals)
    }

    /// Cancels a timer, and says whether it was still pending.
    pub fn cancel(&mut self, key: TimerKey) -> bool {
        let deadline_us = self.deadlines.remove(&key.0);
        deadline_us.is_some_and(|at| self.timers.remove(&(at, key.0)).is_some())
    }

    /// Takes the first timer that is due at `now_us`.
    pub fn pop(&mut self, now_us: u64) -> Option<(u64, T)> {
        let first = self.timers.first_entry().filter(|e| e.key().0 <= now_us)?;
        let ((deadline_us, arrival), value) = first.remove_entry();
        self.deadlines.remove(&arrival);
        Some((deadline_us, value))
    }

    /// When to call [`pop`](Self::pop) next: may be early, never late.
    pub fn next_wake(&self) -> Option<u64> {
        self.timers.first_key_value().map(|(key, _)| key.0)
    }

    /// The number of pending timers.
    pub fn len(&self) -> usize {
        self.timers.len()
    }

    /// Whether no timer is pending.
    pub fn is_empty(&self) -> bool {
        self.timers.is_empty()
    }
}

impl<T> std::fmt::Debug for Wheel<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Wheel").field("len", &self.len()).finish()
    }
}
