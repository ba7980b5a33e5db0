//! The first few timers, in exact order.

use std::mem;
use std::num::NonZeroU64;

use super::bucket::{Bucket, FULL, Timer};
use super::pending::Pending;
use super::place::Place;
use super::sort::sort_indexes;

/// A front this short is cheap to insert into, however often.
const SHORT: usize = 128;

/// How many indexes of a short front a new timer passes in one step.
const STRIDE: usize = 8;

/// Shifting this many indexes takes as long as the rest of an insert.
const INDEXES_PER_INSERT: usize = 1_024;

/// How many timers ahead pending bits are prefetched.
const LOOK_AHEAD: usize = 48;

/// Timers stay in the place where they were put; only their indexes are sorted and shifted.
pub(super) struct Front<T> {
    places: Vec<Place<T>>,
    /// Indexes into `places`: the vacant ones up to `next`, then the timers in order.
    order: Vec<u32>,
    next: usize,
    /// The timers that left from here in `order` up to `next` may still have their pending bits.
    settled: usize,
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
            settled: 0,
            end_us: 0,
            inserts_left: 0,
            width: FULL,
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
        self.places[*self.order.get(self.next + n)? as usize].timer()
    }

    #[inline]
    pub fn take_first_if(&mut self, wanted: impl FnOnce(&Timer<T>) -> bool) -> Option<Timer<T>> {
        let place = &mut self.places[*self.order.get(self.next)? as usize];
        let timer = place.take_if(wanted)?;
        self.next += 1;
        Some(timer)
    }

    /// Clears the pending bits of the timers that have left. That is put off until it matters,
    /// because it is cheapest for a whole front at once.
    #[inline]
    pub fn settle(&mut self, pending: &mut Pending) {
        if self.settled < self.next {
            self.clear_bits(pending);
        }
    }

    #[inline(never)]
    fn clear_bits(&mut self, pending: &mut Pending) {
        let left = &self.order[self.settled..self.next];
        if left.len() == self.places.len() {
            // Places are mostly in order of arrival, so this streams where `order` would scatter.
            for (index, place) in self.places.iter().enumerate() {
                if let Some(later) = self.places.get(index + LOOK_AHEAD) {
                    pending.prefetch(later.arrival().get());
                }
                pending.clear(place.arrival().get());
            }
        } else {
            for &index in left {
                pending.clear(self.places[index as usize].arrival().get());
            }
        }
        self.settled = self.next;
    }

    /// Takes every timer, in order, and leaves a front that covers nothing and owns no memory.
    pub fn take_all(&mut self, pending: &mut Pending) -> Vec<Timer<T>> {
        self.settle(pending);
        let mut old = mem::replace(self, Self::new());
        self.width = old.width;
        let mut timers = Vec::with_capacity(old.len());
        timers.extend(std::iter::from_fn(|| old.take_first_if(|_| true)));
        timers
    }

    /// Fills an empty front. It will also take new timers up to where the others start, if any do.
    pub fn fill(&mut self, bucket: Bucket<T>, others_us: Option<u64>, pending: &mut Pending) {
        self.settle(pending);
        let bounds_us = bucket.earliest_us..=bucket.latest_us;
        self.end_us = others_us.unwrap_or(bucket.latest_us);
        self.inserts_left = bucket.len() / 8;
        (self.next, self.settled) = (0, 0);
        self.places.clear();
        self.places.reserve_exact(bucket.len());
        for chunk in bucket.into_chunks() {
            self.places.extend(chunk.into_iter().map(Place::Held));
        }
        sort_indexes(&self.places, Place::deadline_us, bounds_us, &mut self.order);
    }

    /// Adds a timer behind all those that are due no later.
    pub fn insert(&mut self, timer: Timer<T>, pending: &mut Pending) {
        if self.next == 0 {
            self.order.insert(0, self.places.len() as u32);
            self.places.push(Place::Vacant(NonZeroU64::MIN));
        } else {
            self.next -= 1;
            self.settled = self.settled.min(self.next);
        }
        let order = &mut self.order[self.next..];
        let place = order[0];
        let is_ahead = |i: u32| self.places[i as usize].deadline_us() <= timer.deadline_us;
        let ahead = make_way(order, is_ahead);
        order[ahead] = place;
        let left = mem::replace(&mut self.places[place as usize], Place::Held(timer));
        pending.clear(left.arrival().get());
        let cost = 1 + ahead / INDEXES_PER_INSERT;
        self.inserts_left = self.inserts_left.saturating_sub(cost);
    }

    /// Whether so many new timers land in the front that it should be narrower.
    pub fn is_overrun(&self) -> bool {
        self.inserts_left == 0 && self.len() > SHORT
    }

    pub fn narrow(&mut self) {
        self.width = (self.len() / 4).clamp(SHORT / 2, FULL);
    }

    /// Lets the next fill be a little wider, and returns the most timers it may have.
    pub fn widen(&mut self) -> usize {
        self.width = (self.width + self.width / 16).min(FULL);
        self.width
    }
}

/// Moves the indexes that are ahead down over the first one, and returns how many they are.
#[inline]
fn make_way(order: &mut [u32], is_ahead: impl Fn(u32) -> bool) -> usize {
    if order.len() > SHORT {
        let ahead = order[1..].partition_point(|&index| is_ahead(index));
        order.copy_within(1..=ahead, 0);
        return ahead;
    }
    // The probes of a scan overlap, where those of a binary search wait for each other.
    let mut ahead = 0;
    while let Some(stride) = order.get_mut(ahead..ahead + STRIDE + 1)
        && is_ahead(stride[STRIDE])
    {
        stride.copy_within(1.., 0);
        ahead += STRIDE;
    }
    while let Some(&index) = order.get(ahead + 1)
        && is_ahead(index)
    {
        order[ahead] = index;
        ahead += 1;
    }
    ahead
}
