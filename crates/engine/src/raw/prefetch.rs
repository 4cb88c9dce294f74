//! The tails of all series do not fit the cache, and a write visits a few thousand of them.
//! Asking for them a little ahead lets the misses overlap.

/// How many series ahead to ask.
pub const AHEAD: usize = 6;

/// Hints that the cache line of this element will be read soon.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub fn element<T>(slice: &[T], position: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(slice.as_ptr().wrapping_add(position).cast());
    }
}

/// The last lines of a tail's column, which hold a usual window.
#[inline(always)]
pub fn end<T>(column: &[T]) {
    for back in [1, 9, 17, 24] {
        element(column, column.len().saturating_sub(back));
    }
}
