//! Counts the heap of each thread, so that tests can run side by side.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
    static FREED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[expect(unsafe_code)]
// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promises are the ones it needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        FREED.set(FREED.get() + layout.size());
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// This thread's use of the heap since the meter was started.
pub struct Meter {
    allocated: usize,
    freed: usize,
}

impl Meter {
    pub fn start() -> Self {
        Self {
            allocated: ALLOCATED.get(),
            freed: FREED.get(),
        }
    }

    pub fn held_bytes(&self) -> usize {
        (ALLOCATED.get() - self.allocated) - (FREED.get() - self.freed)
    }

    /// Bytes allocated plus bytes freed.
    pub fn turnover_bytes(&self) -> usize {
        (ALLOCATED.get() - self.allocated) + (FREED.get() - self.freed)
    }
}
