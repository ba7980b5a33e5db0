//! Keeping page faults out of a race.

use std::ffi::c_long;
use std::hint::black_box;

use libmimalloc_sys::{mi_collect, mi_option_get, mi_option_purge_delay, mi_option_set};

/// Small enough for mimalloc to pack them. Large blocks leave untouched gaps, which a race then gets.
const BLOCK_BYTES: usize = 32 << 10;
const HOUR_MS: c_long = 3_600_000;

/// Free heap memory that has been touched, and that the allocator keeps until this is dropped.
///
/// Touching memory for the first time can cost more than all of a race, above all in a virtual
/// machine. Whoever ran first, or after a pause, would pay that for the others.
#[derive(Debug)]
pub struct WarmHeap {
    usual_delay_ms: c_long,
}

#[allow(unsafe_code)]
impl WarmHeap {
    /// Warms at least `bytes`.
    pub fn new(bytes: usize) -> Self {
        // SAFETY: the option is mimalloc's own, and any delay is valid.
        let usual_delay_ms = unsafe {
            let usual_ms = mi_option_get(mi_option_purge_delay);
            mi_option_set(mi_option_purge_delay, HOUR_MS);
            usual_ms
        };
        black_box(vec![vec![1u8; BLOCK_BYTES]; bytes.div_ceil(BLOCK_BYTES)]);
        Self { usual_delay_ms }
    }
}

#[allow(unsafe_code)]
impl Drop for WarmHeap {
    fn drop(&mut self) {
        // SAFETY: as in `new`, and collecting gives back only memory that is free.
        unsafe {
            mi_option_set(mi_option_purge_delay, self.usual_delay_ms);
            mi_collect(true);
        }
    }
}
