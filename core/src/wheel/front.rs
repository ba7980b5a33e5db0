//! The first few timers, in exact order.

use std::mem;

use super::bucket::{Bucket, CROWDED, Timer};
use super::sort::sort_indexes;

/// A front this short is cheap to insert into, however often.
const SHORT: usize = 128;

/// Timers stay in the place where they were put; only their indexes are sorted and shifted.
pub(super) struct Front<T> {
    places: Vec<Option<Timer<T>>>,
    /// Indexes into `places`: the vacant ones up to `next`, then the timers in order.
    order: Vec<u32>,
    next: usize,
    /// No timer in the front is due after this, and none outside it before.
    end_us: u64,
    /// How many more inserts are cheaper than sorting a narrower front.
    inserts_left: usize,
    /// The most timers to be filled with. A wide front is the fastest way to drain timers, and a
    /// narrow one is seldom hit by new ones, so the width follows the traffic.
    width: usize,
}

impl<T> Front<T> {
    pub fn new() -> Self {
        Self {
            places: Vec::new(),
            order: Vec::new(),
            next: 0,
            end_us: 0,
            inserts_left: 0,
            width: CROWDED,
        }
    }

    pub fn len(&self) -> usize {
        self.order.len() - self.next
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.next >= self.order.len()
    }

    pub fn capacity(&self) -> usize {
        self.places.capacity()
    }

    /// Whether a new timer with this deadline belongs in the front.
    #[inline]
    pub fn covers(&self, deadline_us: u64) -> bool {
        deadline_us < self.end_us
    }

    #[inline]
    pub fn first(&self) -> Option<&Timer<T>> {
        self.nth(0)
    }

    #[inline]
    pub fn nth(&self, n: usize) -> Option<&Timer<T>> {
        self.places[*self.order.get(self.next + n)? as usize].as_ref()
    }

    #[inline]
    pub fn take_first_if(&mut self, wanted: impl FnOnce(&Timer<T>) -> bool) -> Option<Timer<T>> {
        let place = &mut self.places[*self.order.get(self.next)? as usize];
        let timer = place.take_if(|timer| wanted(timer))?;
        self.next += 1;
        Some(timer)
    }

    /// Takes every timer, in order, and leaves a front that covers nothing and owns no memory.
    pub fn take_all(&mut self) -> Vec<Timer<T>> {
        let mut old = mem::replace(self, Self::new());
        self.width = old.width;
        let mut timers = Vec::with_capacity(old.len());
        timers.extend(std::iter::from_fn(|| old.take_first_if(|_| true)));
        timers
    }

    /// Fills an empty front. It will also take new timers up to where the others start, if any do.
    pub fn fill(&mut self, bucket: Bucket<T>, others_us: Option<u64>) {
        let bounds_us = bucket.earliest_us..=bucket.latest_us;
        self.end_us = others_us.unwrap_or(bucket.latest_us);
        self.inserts_left = bucket.len() / 8;
        self.next = 0;
        self.places.clear();
        self.places.reserve_exact(bucket.len());
        for chunk in bucket.into_chunks() {
            self.places.extend(chunk.into_iter().map(Some));
        }
        sort_indexes(&self.places, deadline_us, bounds_us, &mut self.order);
    }

    /// Adds a timer behind all those that are due no later.
    pub fn insert(&mut self, timer: Timer<T>) {
        if self.next == 0 {
            self.order.insert(0, self.places.len() as u32);
            self.places.push(None);
        } else {
            self.next -= 1;
        }
        let order = &mut self.order[self.next..];
        let place = order[0];
        let is_ahead = |i: u32| deadline_us(&self.places[i as usize]) <= timer.deadline_us;
        let ahead = partition_point(&order[1..], is_ahead);
        order.copy_within(1..=ahead, 0);
        order[ahead] = place;
        self.places[place as usize] = Some(timer);
        self.inserts_left = self.inserts_left.saturating_sub(1);
    }

    /// Whether so many new timers land in the front that it should be narrower.
    pub fn is_overrun(&self) -> bool {
        self.inserts_left == 0 && self.len() > SHORT
    }

    pub fn narrow(&mut self) {
        self.width = (self.len() / 4).clamp(SHORT / 2, CROWDED);
    }

    /// Lets the next fill be a little wider, and returns the most timers it may have.
    pub fn widen(&mut self) -> usize {
        self.width = (self.width + self.width / 16).min(CROWDED);
        self.width
    }
}

/// As the slice method, but by quarters. Each probe is two loads in a row, and three can overlap.
#[inline]
fn partition_point(order: &[u32], is_ahead: impl Fn(u32) -> bool) -> usize {
    let (mut start, mut len) = (0, order.len());
    while len > 3 {
        let quarter = len / 4;
        let passed = |n: usize| usize::from(is_ahead(order[start + n * quarter - 1]));
        start += (passed(1) + passed(2) + passed(3)) * quarter;
        len -= 3 * quarter;
    }
    start
        + order[start..][..len]
            .iter()
            .filter(|&&i| is_ahead(i))
            .count()
}

#[inline]
fn deadline_us<T>(place: &Option<Timer<T>>) -> u64 {
    place.as_ref().map_or(0, |timer| timer.deadline_us)
}
