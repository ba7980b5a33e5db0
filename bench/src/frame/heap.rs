//! Counting heap bytes, only while someone asks: timed code pays one load of a flag that rests.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

use mimalloc::MiMalloc;

static COUNTING: AtomicBool = AtomicBool::new(false);
static BYTES: AtomicIsize = AtomicIsize::new(0);

/// mimalloc, with a count of bytes while a [`HeapMeter`] lives.
#[derive(Debug)]
pub struct CountingAllocator;

#[inline]
fn count(bytes: isize) {
    if COUNTING.load(Relaxed) {
        BYTES.fetch_add(bytes, Relaxed);
    }
}

#[allow(unsafe_code)]
// SAFETY: every call goes to mimalloc unchanged.
unsafe impl GlobalAlloc for CountingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are the ones mimalloc needs.
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: as in `alloc`.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size as isize - layout.size() as isize);
        // SAFETY: as in `alloc`.
        unsafe { MiMalloc.realloc(block, layout, new_size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: as in `alloc`.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

/// Counts the heap of all threads until it is dropped. Use one at a time, and time nothing meanwhile.
#[derive(Debug)]
pub struct HeapMeter(());

impl HeapMeter {
    /// Starts at zero.
    pub fn start() -> Self {
        BYTES.store(0, Relaxed);
        COUNTING.store(true, Relaxed);
        Self(())
    }

    /// Bytes allocated since the start, less those freed. Spare capacity counts.
    pub fn bytes(&self) -> f64 {
        BYTES.load(Relaxed) as f64
    }
}

impl Drop for HeapMeter {
    fn drop(&mut self) {
        COUNTING.store(false, Relaxed);
    }
}
