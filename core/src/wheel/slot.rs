//! The hierarchy: a slot holds a bucket of timers, or a dial of sixteen finer slots.

use std::mem;

use super::bucket::{Bucket, Timer, append, crowd};
use super::sweep::Cursor;

const DIGIT_BITS: u32 = 4;
const SLOTS: usize = 1 << DIGIT_BITS;

/// A dial that a sweep leaves with fewer timers than this becomes a bucket again.
const SPARSE: usize = 256;

pub(super) enum Slot<T> {
    Bucket(Bucket<T>),
    /// Never empty.
    Dial(Dial<T>),
}

pub(super) struct Dial<T> {
    pub scale: Scale,
    pub slots: Box<[Slot<T>; SLOTS]>,
}

/// The time that a dial covers: sixteen slots of `1 << shift` microseconds, from `start_us`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Scale {
    start_us: u64,
    shift: u32,
}

impl Scale {
    /// The finest scale that covers two times: that of the highest digit in which they differ.
    fn covering(a_us: u64, b_us: u64) -> Self {
        let shift = ((a_us ^ b_us) | 1).ilog2() / DIGIT_BITS * DIGIT_BITS;
        let start_us = a_us & (u64::MAX << shift << DIGIT_BITS);
        Self { start_us, shift }
    }

    /// The slot for a time, if the scale covers it.
    #[inline]
    pub fn index(self, time_us: u64) -> Option<usize> {
        let index = (time_us ^ self.start_us) >> self.shift;
        (index < SLOTS as u64).then_some(index as usize)
    }

    /// The slot for a time that the scale is known to cover.
    #[inline]
    fn digit(self, time_us: u64) -> usize {
        (time_us >> self.shift) as usize % SLOTS
    }

    /// The number of slots that end before a time.
    fn slots_before(self, time_us: u64) -> usize {
        (time_us.saturating_sub(self.start_us) >> self.shift).min(SLOTS as u64) as usize
    }
}

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self::Bucket(Bucket::default())
    }
}

impl<T> Slot<T> {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Bucket(bucket) if bucket.is_empty())
    }

    /// A time before which none of its timers is due.
    pub fn earliest_us(&self) -> u64 {
        match self {
            Self::Bucket(bucket) => bucket.earliest_us,
            Self::Dial(dial) => {
                let first = dial.slots.iter().find(|slot| !slot.is_empty());
                first.map_or(u64::MAX, Self::earliest_us)
            }
        }
    }

    /// Adds a timer behind those that share its deadline, in a wheel of `pending` timers.
    #[inline]
    pub fn push(&mut self, timer: Timer<T>, pending: usize) {
        // Follow the digits without checking each dial's range: the bucket at the end knows
        // whether the deadline is one of its own.
        let (mut slot, mut shift) = (&mut *self, u64::BITS);
        let refused = loop {
            match slot {
                Self::Dial(dial) => {
                    shift = dial.scale.shift;
                    slot = &mut dial.slots[dial.scale.digit(timer.deadline_us)];
                }
                Self::Bucket(bucket) => break bucket.try_push(timer, shift),
            }
        };
        if let Err(timer) = refused {
            self.push_with_care(timer, pending);
        }
    }

    #[inline(never)]
    fn push_with_care(&mut self, timer: Timer<T>, pending: usize) {
        self.bucket_for(timer.deadline_us, pending).push(timer);
    }

    /// The bucket that a deadline belongs in, with room for it.
    #[inline]
    pub fn bucket_for(&mut self, deadline_us: u64, pending: usize) -> &mut Bucket<T> {
        let mut slot = self;
        loop {
            if !slot.has_room_for(deadline_us, crowd(pending)) {
                slot.make_room_for(deadline_us);
                continue;
            }
            match slot {
                Self::Bucket(bucket) => return bucket,
                Self::Dial(dial) => slot = &mut dial.slots[dial.scale.digit(deadline_us)],
            }
        }
    }

    /// Takes out the first timers: a bucket of at most `limit`, or a chunk of a single instant.
    pub fn take_first(&mut self, limit: usize) -> Bucket<T> {
        match self {
            Self::Bucket(bucket) if bucket.is_one_instant() => bucket.split_off_first_chunk(),
            Self::Bucket(bucket) if bucket.len() <= limit => mem::take(bucket),
            Self::Bucket(bucket) => {
                *self = Self::cascade(mem::take(bucket));
                self.take_first(limit)
            }
            Self::Dial(dial) => {
                let slot = dial.slots.iter_mut().find(|slot| !slot.is_empty());
                let first = slot.map(|slot| slot.take_first(limit));
                // A dial with one occupied slot stays: it keeps new near timers out of a far bucket.
                if dial.slots.iter().all(Self::is_empty) {
                    *self = Self::default();
                }
                first.unwrap_or_default()
            }
        }
    }

    /// Sweeps one piece of the first bucket at or after `cursor`, and moves the cursor past it.
    ///
    /// Returns how many timers it looked at and how many it dropped, or `None` at the end.
    pub fn sweep(
        &mut self,
        cursor: &mut Cursor,
        keep: &impl Fn(&Timer<T>) -> bool,
    ) -> Option<(usize, usize)> {
        let from_us = cursor.from_us?;
        match self {
            Self::Bucket(bucket) if bucket.is_empty() || bucket.latest_us < from_us => None,
            Self::Bucket(bucket) => {
                let (len_before, latest_us) = (bucket.len(), bucket.latest_us);
                let (visited, next_chunk) = bucket.sweep(cursor.chunk, keep);
                cursor.chunk = next_chunk.unwrap_or(0);
                if next_chunk.is_none() {
                    cursor.from_us = latest_us.checked_add(1);
                }
                Some((visited, len_before - bucket.len()))
            }
            Self::Dial(dial) => {
                let ahead = &mut dial.slots[dial.scale.slots_before(from_us)..];
                let swept = ahead.iter_mut().find_map(|slot| slot.sweep(cursor, keep));
                self.merge_sparse_dial();
                self.drop_needless_dial();
                swept
            }
        }
    }

    #[inline]
    fn has_room_for(&self, deadline_us: u64, crowd: usize) -> bool {
        match self {
            Self::Bucket(bucket) => bucket.has_room_for(deadline_us, crowd),
            Self::Dial(dial) => dial.scale.index(deadline_us).is_some(),
        }
    }

    /// Cascades a crowded bucket, or puts a coarser dial above what cannot take the deadline.
    #[cold]
    fn make_room_for(&mut self, deadline_us: u64) {
        let own_us = match self {
            Self::Bucket(bucket) if !bucket.is_one_instant() => {
                *self = Self::cascade(mem::take(bucket));
                return;
            }
            Self::Bucket(bucket) => bucket.earliest_us,
            Self::Dial(dial) => dial.scale.start_us,
        };
        let scale = Scale::covering(own_us, deadline_us);
        let mut slots: Box<[Self; SLOTS]> = Default::default();
        slots[scale.digit(own_us)] = mem::take(self);
        *self = Self::Dial(Dial { scale, slots });
    }

    /// Deals a bucket out over a new dial. Counting first gives each new bucket one exact chunk.
    fn cascade(bucket: Bucket<T>) -> Self {
        let scale = Scale::covering(bucket.earliest_us, bucket.latest_us);
        let mut counts = [0; SLOTS];
        for chunk in bucket.chunks() {
            for timer in chunk {
                counts[scale.digit(timer.deadline_us)] += 1;
            }
        }
        let mut chunks = counts.map(Vec::with_capacity);
        for chunk in bucket.into_chunks() {
            for timer in chunk {
                append(&mut chunks[scale.digit(timer.deadline_us)], timer);
            }
        }
        let slots = Box::new(chunks.map(|chunk| Self::Bucket(chunk.into())));
        Self::Dial(Dial { scale, slots })
    }

    /// Replaces a dial that no longer tells timers apart by its only occupied slot, if any.
    fn drop_needless_dial(&mut self) {
        let Self::Dial(dial) = self else { return };
        let mut occupied = dial.slots.iter_mut().filter(|slot| !slot.is_empty());
        if let (only, None) = (occupied.next(), occupied.next()) {
            *self = only.map(mem::take).unwrap_or_default();
        }
    }

    fn merge_sparse_dial(&mut self) {
        let Self::Dial(dial) = self else { return };
        let lens = dial.slots.iter().map(|slot| match slot {
            Self::Bucket(bucket) => bucket.len(),
            Self::Dial(_) => SPARSE,
        });
        let len = lens.sum();
        if len >= SPARSE {
            return;
        }
        let mut merged = Vec::with_capacity(len);
        for slot in dial.slots.iter_mut() {
            if let Self::Bucket(bucket) = mem::take(slot) {
                merged.extend(bucket.into_chunks().flatten());
            }
        }
        *self = Self::Bucket(merged.into());
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU64;

    use super::*;
    use crate::wheel::bucket::{CROWDED, FULL};

    #[test]
    fn a_scale_is_that_of_the_highest_digit_that_differs() {
        let scale = Scale::covering(0x7142, 0x71c8);
        let indexes = [0x70ff, 0x7100, 0x71c8, 0x71ff, 0x7200].map(|us| scale.index(us));
        assert_eq!(indexes, [None, Some(0), Some(0xc), Some(0xf), None]);
        let before = [0, 0x710f, 0x7110, u64::MAX].map(|us| scale.slots_before(us));
        assert_eq!(before, [0, 0, 1, 16]);
    }

    #[test]
    fn a_bucket_is_crowded_later_in_a_large_wheel_but_never_past_full() {
        for (pending, limit) in [(0, CROWDED), (usize::MAX, FULL)] {
            let (mut slot, mut pushed) = (Slot::default(), 0);
            while matches!(slot, Slot::Bucket(_)) {
                pushed += 1;
                let timer = Timer {
                    deadline_us: pushed as u64,
                    arrival: NonZeroU64::MIN,
                    value: (),
                };
                slot.push(timer, pending);
            }
            // A bucket is weighed only when it needs a new chunk.
            assert!((limit..limit + limit / 16).contains(&pushed), "{pushed}");
        }
    }

    #[test]
    fn the_coarsest_scale_covers_all_of_time() {
        let scale = Scale::covering(u64::MAX, 0);
        assert_eq!((scale.index(0), scale.index(u64::MAX)), (Some(0), Some(15)));
    }
}
