//! The entrants that give timers back in exact order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use anyhow::Result;
use tourbillon::{TimerKey, Wheel};

use super::race::Timers;

/// The wheel gets times of today's size, as it does under the scheduler.
const ORIGIN_US: u64 = 1_800_000_000_000_000;

impl Timers for Wheel<u64> {
    type Key = TimerKey;

    fn new(_capacity: usize, _longest_us: u64) -> Result<Self> {
        Ok(Wheel::new(ORIGIN_US))
    }

    #[inline]
    fn insert(&mut self, deadline_us: u64, id: u64) -> TimerKey {
        self.insert(ORIGIN_US + deadline_us, id)
    }

    #[inline]
    fn cancel(&mut self, key: TimerKey) {
        self.cancel(key);
    }

    #[inline]
    fn next_wake_us(&mut self) -> Option<u64> {
        Some(self.next_wake()? - ORIGIN_US)
    }

    #[inline]
    fn poll(&mut self, now_us: u64, mut fire: impl FnMut(u64)) {
        while let Some((_, id)) = self.pop(now_us.saturating_add(ORIGIN_US)) {
            fire(id);
        }
    }
}

/// The fastest way to cancel in a structure that cannot: a bit for each id, looked at on expiry.
/// Unlike a real cancel it gives no memory back, and cannot tell whether the timer has fired.
#[derive(Default)]
pub struct Tombstones(Vec<u64>);

impl Tombstones {
    #[inline]
    pub fn add(&mut self, id: u64) {
        let word = id as usize / 64;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (id % 64);
    }

    #[inline]
    pub fn has(&self, id: u64) -> bool {
        let word = self.0.get(id as usize / 64);
        word.is_some_and(|word| word >> (id % 64) & 1 == 1)
    }
}

pub struct Heap {
    timers: BinaryHeap<Reverse<(u64, u64)>>,
    cancelled: Tombstones,
}

impl Timers for Heap {
    type Key = u64;

    fn new(capacity: usize, _longest_us: u64) -> Result<Self> {
        Ok(Self {
            timers: BinaryHeap::with_capacity(capacity),
            cancelled: Tombstones::default(),
        })
    }

    #[inline]
    fn insert(&mut self, deadline_us: u64, id: u64) -> u64 {
        self.timers.push(Reverse((deadline_us, id)));
        id
    }

    #[inline]
    fn cancel(&mut self, id: u64) {
        self.cancelled.add(id);
    }

    #[inline]
    fn next_wake_us(&mut self) -> Option<u64> {
        self.timers.peek().map(|first| first.0.0)
    }

    #[inline]
    fn poll(&mut self, now_us: u64, mut fire: impl FnMut(u64)) {
        while let Some(&Reverse((deadline_us, id))) = self.timers.peek()
            && deadline_us <= now_us
        {
            self.timers.pop();
            if !self.cancelled.has(id) {
                fire(id);
            }
        }
    }
}

pub type Map = BTreeMap<(u64, u64), ()>;

impl Timers for Map {
    type Key = (u64, u64);

    fn new(_capacity: usize, _longest_us: u64) -> Result<Self> {
        Ok(Map::new())
    }

    fn insert(&mut self, deadline_us: u64, id: u64) -> Self::Key {
        self.insert((deadline_us, id), ());
        (deadline_us, id)
    }

    fn cancel(&mut self, key: Self::Key) {
        self.remove(&key);
    }

    fn next_wake_us(&mut self) -> Option<u64> {
        self.first_key_value().map(|(first, ())| first.0)
    }

    fn poll(&mut self, now_us: u64, mut fire: impl FnMut(u64)) {
        while let Some(first) = self.first_entry().filter(|first| first.key().0 <= now_us) {
            fire(first.remove_entry().0.1);
        }
    }
}
