//! The timers of one slot, stored inline in chunks so that none moves when a bucket grows.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::{iter, mem};

use crate::prefetch::{CACHE_LINE_BYTES, prefetch};

/// A bucket of this many timers cascades, unless the wheel is [large](crowd). With small values,
/// it can be sorted within a 1 MiB cache.
pub(super) const CROWDED: usize = 24_576;

/// A bucket of this many timers cascades in any wheel. It bounds the work of any one call.
pub(super) const FULL: usize = 65_536;

/// A sweep stops at the first chunk boundary after this many timers.
const SWEEP_PIECE: usize = 4_096;

/// How much of a chunk to prefetch before the processor follows by itself.
const READ_AHEAD_BYTES: usize = 2_048;

pub(super) struct Timer<T> {
    pub deadline_us: u64,
    /// Never zero, so that an `Option<Timer>` is no larger than a `Timer`.
    pub arrival: NonZeroU64,
    pub value: T,
}

pub(super) type Chunk<T> = Vec<Timer<T>>;

/// Timers in no order, except that those with equal deadlines are in order of arrival.
pub(super) struct Bucket<T> {
    /// The last chunk, which takes new timers.
    tail: Chunk<T>,
    sealed: VecDeque<Chunk<T>>,
    sealed_len: usize,
    /// Bounds on the deadlines. They are exact until timers are removed.
    pub earliest_us: u64,
    pub latest_us: u64,
}

impl<T> Default for Bucket<T> {
    fn default() -> Self {
        Self::from(Vec::new())
    }
}

impl<T> From<Chunk<T>> for Bucket<T> {
    fn from(chunk: Chunk<T>) -> Self {
        let (mut earliest_us, mut latest_us) = (u64::MAX, 0);
        for timer in &chunk {
            earliest_us = earliest_us.min(timer.deadline_us);
            latest_us = latest_us.max(timer.deadline_us);
        }
        Self {
            tail: chunk,
            sealed: VecDeque::new(),
            sealed_len: 0,
            earliest_us,
            latest_us,
        }
    }
}

impl<T> Bucket<T> {
    pub fn len(&self) -> usize {
        self.sealed_len + self.tail.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether all its timers share a deadline. They are then in order, however many they are.
    pub fn is_one_instant(&self) -> bool {
        self.earliest_us == self.latest_us
    }

    #[inline]
    pub fn has_room_for(&self, deadline_us: u64, crowd: usize) -> bool {
        self.len() < crowd || (self.is_one_instant() && self.earliest_us == deadline_us)
    }

    /// Adds a timer if that needs no new chunk and it is sure to belong here, in a slot of
    /// `1 << shift` microseconds.
    #[inline]
    pub fn try_push(&mut self, timer: Timer<T>, shift: u32) -> Result<(), Timer<T>> {
        if self.tail.len() == self.tail.capacity() {
            return Err(timer);
        }
        let deadline_us = timer.deadline_us;
        if deadline_us > self.latest_us {
            if !self.can_stretch_to(deadline_us, shift) {
                return Err(timer);
            }
            self.latest_us = deadline_us;
        } else if deadline_us < self.earliest_us {
            if !self.can_stretch_to(deadline_us, shift) {
                return Err(timer);
            }
            self.earliest_us = deadline_us;
        }
        append(&mut self.tail, timer);
        Ok(())
    }

    #[inline]
    fn can_stretch_to(&self, deadline_us: u64, shift: u32) -> bool {
        // A bucket of one instant may be of any size, and an empty one does not know its slot.
        self.earliest_us < self.latest_us
            && (deadline_us ^ self.earliest_us).unbounded_shr(shift) == 0
    }

    #[inline]
    pub fn push(&mut self, timer: Timer<T>) {
        if self.tail.len() == self.tail.capacity() {
            self.start_chunk();
        }
        self.include(timer.deadline_us);
        append(&mut self.tail, timer);
    }

    /// Puts timers that are all due at `deadline_us` ahead of those in the bucket.
    pub fn prepend(&mut self, deadline_us: u64, chunk: Chunk<T>) {
        self.include(deadline_us);
        self.sealed_len += chunk.len();
        self.sealed.push_front(chunk);
    }

    /// Takes the oldest chunk out, as a bucket of its own.
    pub fn split_off_first_chunk(&mut self) -> Self {
        let Some(chunk) = self.sealed.pop_front() else {
            return mem::take(self);
        };
        self.sealed_len -= chunk.len();
        let first = Self {
            tail: chunk,
            earliest_us: self.earliest_us,
            latest_us: self.latest_us,
            ..Self::default()
        };
        self.reset_if_empty();
        first
    }

    pub fn chunks(&self) -> impl Iterator<Item = &Chunk<T>> {
        read_ahead(self.sealed.iter().chain([&self.tail]))
    }

    pub fn into_chunks(self) -> impl Iterator<Item = Chunk<T>> {
        read_ahead(self.sealed.into_iter().chain([self.tail]))
    }

    /// Drops the timers that `keep` refuses, and returns how many those were.
    pub fn retain(&mut self, keep: impl Fn(&Timer<T>) -> bool) -> usize {
        let len_before = self.len();
        for chunk in self.sealed.iter_mut().chain([&mut self.tail]) {
            retain(chunk, &keep);
        }
        self.sealed_len = self.sealed.iter().map(Vec::len).sum();
        len_before - self.len()
    }

    /// Replaces a few chunks, from number `first` on, by one that holds the timers to `keep`.
    ///
    /// Returns the number of timers it looked at, and the chunk to go on from if any is left.
    pub fn sweep(
        &mut self,
        first: usize,
        keep: impl Fn(&Timer<T>) -> bool,
    ) -> (usize, Option<usize>) {
        self.seal_tail();
        let first = first.min(self.sealed.len());
        let (mut end, mut visited, mut kept) = (first, 0, 0);
        while end < self.sealed.len() && visited < SWEEP_PIECE {
            if let Some(next) = self.sealed.get(end + 1) {
                prefetch_start(next);
            }
            let chunk = &mut self.sealed[end];
            visited += chunk.len();
            retain(chunk, &keep);
            kept += chunk.len();
            end += 1;
        }
        let is_last_piece = end == self.sealed.len();
        let mut survivors = Vec::with_capacity(kept);
        for mut chunk in self.sealed.drain(first..end) {
            survivors.append(&mut chunk);
        }
        if kept > 0 {
            self.sealed.insert(first, survivors);
        }
        if is_last_piece {
            self.sealed.shrink_to_fit();
        }
        self.sealed_len -= visited - kept;
        self.reset_if_empty();
        let next = first + usize::from(kept > 0);
        (visited, (!is_last_piece).then_some(next))
    }

    #[inline]
    fn include(&mut self, deadline_us: u64) {
        self.earliest_us = self.earliest_us.min(deadline_us);
        self.latest_us = self.latest_us.max(deadline_us);
    }

    #[cold]
    fn start_chunk(&mut self) {
        self.seal_tail();
        self.tail = Vec::with_capacity(chunk_capacity(self.len()));
    }

    fn seal_tail(&mut self) {
        if !self.tail.is_empty() {
            self.sealed_len += self.tail.len();
            self.sealed.push_back(mem::take(&mut self.tail));
        }
    }

    fn reset_if_empty(&mut self) {
        if self.is_empty() {
            *self = Self::default();
        }
    }
}

/// How many timers crowd a bucket. It grows with the wheel, because inserts slow down once they go
/// to more buckets than the processor's cache holds the ends of.
#[inline]
pub(super) fn crowd(pending: usize) -> usize {
    (pending / 256).clamp(CROWDED, FULL)
}

/// Adds a timer to a chunk that has room for it.
#[inline]
pub(super) fn append<T>(chunk: &mut Chunk<T>, timer: Timer<T>) {
    let end = chunk.as_ptr_range().end;
    chunk.push(timer);
    prefetch(end.wrapping_byte_add(2 * CACHE_LINE_BYTES));
}

/// Chunks grow with their bucket, so that they are few and yet waste a sixteenth at most.
/// Keeping to powers of two lets the allocator reuse them.
fn chunk_capacity(bucket_len: usize) -> usize {
    match bucket_len {
        0..64 => 32,
        _ => 1 << (bucket_len / 16).clamp(64, 4_096).ilog2(),
    }
}

/// `Vec::retain` without a branch on `keep`, which cancellations make unpredictable.
fn retain<T>(chunk: &mut Chunk<T>, keep: impl Fn(&Timer<T>) -> bool) {
    let mut kept = 0;
    for start in (0..chunk.len()).step_by(64) {
        let group = chunk[start..].iter().take(64).enumerate();
        let mut wanted = group.fold(0u64, |bits, (i, t)| bits | u64::from(keep(t)) << i);
        while wanted != 0 {
            chunk.swap(kept, start + wanted.trailing_zeros() as usize);
            kept += 1;
            wanted &= wanted - 1;
        }
    }
    chunk.truncate(kept);
}

/// Has the start of each chunk on its way while the one before it is worked on.
fn read_ahead<T, C: AsRef<[Timer<T>]>>(chunks: impl Iterator<Item = C>) -> impl Iterator<Item = C> {
    let mut chunks = chunks.peekable();
    iter::from_fn(move || {
        let chunk = chunks.next();
        if let Some(next) = chunks.peek() {
            prefetch_start(next.as_ref());
        }
        chunk
    })
}

fn prefetch_start<T>(chunk: &[Timer<T>]) {
    for offset in (0..size_of_val(chunk).min(READ_AHEAD_BYTES)).step_by(CACHE_LINE_BYTES) {
        prefetch(chunk.as_ptr().wrapping_byte_add(offset));
    }
}
