//! Gives memory back as timers leave, a bounded piece at a time.

use super::Wheel;
use super::bucket::Timer;
use super::slot::Slot;

/// A sweep starts when the dead outnumber the pending by this many.
const TOLERATED_DEAD: usize = 256;

/// How many timers a sweep looks at for each that leaves. A whole pass is then over before a
/// quarter of the pending timers have left.
const PACE: isize = 8;

/// What finding a piece to sweep costs, in timers looked at.
const SEARCH_COST: usize = 16;

/// The front may keep buffers for this many timers, however few are pending.
const TOLERATED_FRONT: usize = 512;

#[derive(Default)]
pub(super) struct Sweep {
    cursor: Cursor,
    /// How many timers the sweep may look at. It works in pieces, so it runs into debt.
    credit: isize,
}

/// Where a sweep goes on. The wheel changes between pieces; what that hides waits for a later pass.
pub(super) struct Cursor {
    /// `None` is past the end of time.
    pub from_us: Option<u64>,
    pub chunk: usize,
}

impl Default for Cursor {
    fn default() -> Self {
        Self {
            from_us: Some(0),
            chunk: 0,
        }
    }
}

impl<T> Wheel<T> {
    /// Called each time a timer stops being pending.
    #[inline]
    pub(super) fn reclaim(&mut self) {
        let len = self.len();
        if len == 0 {
            self.drop_the_dead();
        } else if self.dead > len + TOLERATED_DEAD {
            self.sweep.credit += PACE;
            if self.sweep.credit > 0 {
                self.sweep_piece();
            }
        }
        if self.front.capacity() > 16 * len + TOLERATED_FRONT {
            self.dissolve_front();
        }
    }

    /// Empties a wheel in which nothing is pending. The sweep has left little to drop.
    #[inline(never)]
    fn drop_the_dead(&mut self) {
        self.front.settle(&mut self.pending);
        if self.dead > 0 {
            self.front.take_all(&mut self.pending);
            self.root = Slot::default();
            self.root_earliest_us = u64::MAX;
            self.dead = 0;
            self.sweep = Sweep::default();
        }
    }

    #[inline(never)]
    fn sweep_piece(&mut self) {
        let keep = |timer: &Timer<T>| self.pending.has(timer.arrival);
        let work = if let Some((visited, dropped)) = self.root.sweep(&mut self.sweep.cursor, &keep)
        {
            self.dead -= dropped;
            visited
        } else {
            // The next pass starts with the front's timers, which may be dead too.
            let moved = self.front.len();
            self.dissolve_front();
            self.sweep.cursor = Cursor::default();
            moved
        };
        self.sweep.credit -= (work + SEARCH_COST) as isize;
        self.root_earliest_us = self.root.earliest_us();
    }
}
