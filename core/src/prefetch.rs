//! Asking for memory before it is needed.

pub(crate) const CACHE_LINE_BYTES: usize = 64;

/// Asks for memory that is about to be used, in an order that the processor cannot foresee.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code)]
    // SAFETY: a prefetch is a hint that accepts any address, and every x86-64 has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}

/// Asks for every cache line of a short slice.
#[inline]
pub(crate) fn prefetch_all<T>(items: &[T]) {
    let (start, last) = (items.as_ptr(), size_of_val(items).saturating_sub(1));
    for offset in (0..last).step_by(CACHE_LINE_BYTES) {
        prefetch(start.wrapping_byte_add(offset));
    }
    prefetch(start.wrapping_byte_add(last));
}
