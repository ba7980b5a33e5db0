//! A hierarchical timing wheel whose slots cascade when they are crowded, not when they are due.
//!
//! A *dial* has sixteen slots, one for each value of one hexadecimal digit of a deadline. A slot
//! holds either a *bucket* of timers, in order of arrival, or a finer dial. Only the digits that
//! tell timers apart get a dial, so the wheel covers all of `u64` and is a few dials deep.
//!
//! ```text
//!                  dial 0x7_··   [ 0 | 1 | 2 | 3 | … | f ]
//!                                      │       └─ bucket: 0x7390, 0x7305
//!                  dial 0x71_·   [ 0 | … | 4 | … | c | … ]
//!                                  │       │       └─ bucket: 0x71c8
//!                                  │       └─ bucket: 0x7142, 0x7140
//!                                  ▼
//!   pop ◄── front: 0x7101, 0x7107  (the first bucket, taken out and sorted)
//! ```
//!
//! # A worked example
//!
//! Suppose that four timers crowd a bucket. (It really takes 24,576 or more.)
//!
//! 1. 0x7142, 0x7107, 0x7140 and 0x7101 arrive. The wheel is one bucket, and they are appended.
//! 2. 0x71c8 finds that bucket crowded. The five agree down to 0x71, so the bucket *cascades*
//!    into the dial `0x71_·`, and 0x71c8 goes to slot `c`.
//! 3. 0x7390 lies outside that dial. The dial `0x7_··` is put above it, and no timer moves.
//!    0x7305 follows 0x7390 into slot 3.
//! 4. `pop(0x7101)` finds the first bucket due, sorts it into the *front*, and returns 0x7101.
//!    Until then the wheel is as drawn. A new timer due before 0x7140 now joins the front.
//! 5. Cancelling 0x7390 clears one bit in the set of pending timers. The timer stays where it is
//!    until it reaches the front, or a *sweep* passes because the dead outnumber the living.
//!
//! Each step handles a bucket's worth of timers at most, and streams through memory as it does.
//! None depends on the present time, so a clock that jumps either way costs nothing.

mod bucket;
mod front;
mod pending;
mod place;
mod slot;
mod sort;
mod sweep;
#[cfg(test)]
mod tests;

use std::fmt;

use bucket::Timer;
use front::Front;
use pending::Pending;
use slot::Slot;
use sweep::Sweep;

/// Names one timer of one [`Wheel`], for cancelling it.
///
/// A wheel never gives out the same key twice, so an old key cannot cancel a newer timer. A key
/// means nothing to another wheel.
///
/// ```
/// let mut wheel = tourbillon::Wheel::new(0);
/// let old = wheel.insert(10, "old");
/// wheel.pop(10);
/// wheel.insert(20, "new");
/// assert!(!wheel.cancel(old));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimerKey(u64);

impl TimerKey {
    /// The key as a number, which is never zero and is below 2^63.
    pub(crate) fn to_bits(self) -> u64 {
        self.0
    }

    pub(crate) fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

/// Holds values until their deadlines, and gives them back by deadline, then by arrival.
///
/// It has no clock and no thread: time is an argument, in microseconds from any origin, and may
/// jump either way. Inserting, cancelling and popping take amortised constant time. A timer takes
/// a little over 16 bytes beside its value, and memory is given back as timers leave.
///
/// ```
/// let mut wheel = tourbillon::Wheel::new(0);
/// wheel.insert(300, "tea");
/// wheel.insert(100, "toast");
/// let eggs = wheel.insert(200, "eggs");
/// wheel.cancel(eggs);
///
/// let mut served = Vec::new();
/// while let Some(now_us) = wheel.next_wake() {
///     // A real caller sleeps until `now_us` here.
///     while let Some((_deadline_us, dish)) = wheel.pop(now_us) {
///         served.push(dish);
///     }
/// }
/// assert_eq!(served, ["toast", "tea"]);
/// ```
pub struct Wheel<T> {
    /// The first few timers, in order. All of them come before all of those under `root`.
    front: Front<T>,
    root: Slot<T>,
    /// No timer under `root` is due before this.
    root_earliest_us: u64,
    pending: Pending,
    /// The number of cancelled timers that are still stored.
    dead: usize,
    sweep: Sweep,
}

impl<T> Wheel<T> {
    /// Makes an empty wheel, without allocating.
    ///
    /// Any time will do for `now_us`: the wheel takes its shape from the deadlines it is given,
    /// and those may lie before it.
    ///
    /// ```
    /// let mut wheel = tourbillon::Wheel::new(1_000);
    /// wheel.insert(5, "overdue");
    /// assert_eq!(wheel.pop(1_000), Some((5, "overdue")));
    /// ```
    pub fn new(now_us: u64) -> Self {
        let _ = now_us;
        Self {
            front: Front::new(),
            root: Slot::default(),
            root_earliest_us: u64::MAX,
            pending: Pending::new(),
            dead: 0,
            sweep: Sweep::default(),
        }
    }

    /// Holds `value` until `deadline_us`, which may be any time at all.
    ///
    /// ```
    /// let mut wheel = tourbillon::Wheel::new(0);
    /// wheel.insert(u64::MAX, "the end of time");
    /// assert_eq!(wheel.pop(u64::MAX - 1), None);
    /// ```
    #[inline]
    pub fn insert(&mut self, deadline_us: u64, value: T) -> TimerKey {
        let arrival = self.pending.add();
        let timer = Timer {
            deadline_us,
            arrival,
            value,
        };
        if self.front.covers(deadline_us) {
            self.insert_in_front(timer);
        } else {
            self.root_earliest_us = self.root_earliest_us.min(deadline_us);
            self.root.push(timer, self.pending.len());
        }
        TimerKey(arrival.get())
    }

    /// Cancels a timer, and says whether it was still pending.
    ///
    /// Its value is dropped later: by its deadline, once cancelled timers far outnumber pending
    /// ones, or when the wheel becomes empty.
    ///
    /// ```
    /// let mut wheel = tourbillon::Wheel::new(0);
    /// let key = wheel.insert(10, ());
    /// assert!(wheel.cancel(key));
    /// assert!(!wheel.cancel(key));
    /// ```
    #[inline]
    pub fn cancel(&mut self, key: TimerKey) -> bool {
        self.front.settle(&mut self.pending);
        let was_pending = self.pending.cancel(key.0);
        if was_pending {
            self.dead += 1;
            self.reclaim();
        }
        was_pending
    }

    /// Takes the first timer that is due at `now_us`, with its deadline. `None` means none is due.
    ///
    /// The work in one call has a bound, however many timers are pending. Beyond it comes only
    /// dropping the cancelled values that are due ahead of the answer.
    ///
    /// ```
    /// let mut wheel = tourbillon::Wheel::new(0);
    /// wheel.insert(10, "first");
    /// wheel.insert(10, "second");
    /// assert_eq!(wheel.pop(9), None);
    /// assert_eq!(wheel.pop(25), Some((10, "first")));
    /// ```
    #[inline]
    pub fn pop(&mut self, now_us: u64) -> Option<(u64, T)> {
        if self.dead > 0 || self.front.is_empty() {
            self.find_first(now_us);
        }
        let timer = self.front.take_first_if(|t| t.deadline_us <= now_us)?;
        self.pending.fire();
        self.reclaim();
        Some((timer.deadline_us, timer.value))
    }

    /// When to call [`pop`](Self::pop) next, or `None` if no timer is pending.
    ///
    /// It is never late. It is early only where it is the deadline of a cancelled timer, and is
    /// always after the time of a `pop` that has just returned `None`.
    ///
    /// ```
    /// let mut wheel = tourbillon::Wheel::new(0);
    /// assert_eq!(wheel.next_wake(), None);
    /// wheel.insert(65, ());
    /// assert_eq!(wheel.next_wake(), Some(65));
    /// ```
    #[inline]
    pub fn next_wake(&self) -> Option<u64> {
        let first_us = self.front.first().map(|timer| timer.deadline_us);
        (!self.is_empty()).then(|| first_us.unwrap_or(self.root_earliest_us))
    }

    /// The number of timers that have been neither popped nor cancelled.
    ///
    /// ```
    /// let mut wheel = tourbillon::Wheel::new(0);
    /// wheel.insert(10, ());
    /// assert_eq!(wheel.len(), 1);
    /// ```
    pub fn len(&self) -> usize {
        self.pending.len()
    }

    /// Whether no timer is pending.
    ///
    /// ```
    /// assert!(tourbillon::Wheel::<()>::new(0).is_empty());
    /// ```
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A guess at the value that comes `n` pops after the next, for prefetching what it refers to.
    #[inline]
    pub(crate) fn upcoming(&self, n: usize) -> Option<&T> {
        self.front.nth(n).map(|timer| &timer.value)
    }

    #[inline(never)]
    fn insert_in_front(&mut self, timer: Timer<T>) {
        self.front.insert(timer, &mut self.pending);
        if self.front.is_overrun() {
            self.front.narrow();
            self.dissolve_front();
        }
    }

    /// Leaves a pending timer first in the front, or else the front empty and nothing due.
    #[inline(never)]
    fn find_first(&mut self, now_us: u64) {
        loop {
            // A cancelled timer goes even before it is due, or it would cause a wake for nothing.
            let is_dead = |timer: &Timer<T>| !self.pending.has(timer.arrival);
            while self.dead > 0 && self.front.take_first_if(is_dead).is_some() {
                self.dead -= 1;
            }
            if !self.front.is_empty() || self.root_earliest_us > now_us || self.root.is_empty() {
                return;
            }
            self.refill_front();
        }
    }

    /// Sorts the first bucket into the empty front.
    #[inline(never)]
    fn refill_front(&mut self) {
        let mut bucket = self.root.take_first(self.front.widen());
        self.root_earliest_us = self.root.earliest_us();
        // Where few are dead, looking each timer up twice costs more than sorting those few.
        if self.dead > self.len() / 8 {
            self.dead -= bucket.retain(|timer| self.pending.has(timer.arrival));
        }
        let others_us = (!self.root.is_empty()).then_some(self.root_earliest_us);
        self.front.fill(bucket, others_us, &mut self.pending);
    }

    /// Puts the front's timers back under the root, and frees its buffers.
    fn dissolve_front(&mut self) {
        let mut timers = self.front.take_all(&mut self.pending);
        let Some(last_us) = timers.last().map(|timer| timer.deadline_us) else {
            return;
        };
        // Only the last deadline can be shared with timers under the root, which arrived later.
        let last = timers.split_off(timers.partition_point(|timer| timer.deadline_us < last_us));
        let bucket = self.root.bucket_for(last_us, self.pending.len());
        bucket.prepend(last_us, last);
        for timer in timers {
            self.root.push(timer, self.pending.len());
        }
        self.root_earliest_us = self.root.earliest_us();
    }
}

impl<T> fmt::Debug for Wheel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wheel")
            .field("len", &self.len())
            .field("next_wake", &self.next_wake())
            .finish_non_exhaustive()
    }
}
