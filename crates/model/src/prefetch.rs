//! Series do not all fit the cache, and a write or a read visits thousands of them.
//! Asking for them a little ahead lets the misses overlap.

use crate::Labels;

/// How many series ahead to ask.
pub const AHEAD: usize = 6;
const LINE_BYTES: usize = 64;
/// From there on, the processor notices a run by itself.
const LEADING_BYTES: usize = 6 * LINE_BYTES;

/// Hints that the cache line at this address will be read soon.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
fn line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
}

#[inline(always)]
pub fn element<T>(slice: &[T], position: usize) {
    line(slice.as_ptr().wrapping_add(position));
}

/// The first lines of a value.
#[inline(always)]
pub fn start<T: ?Sized>(value: &T) {
    let first = std::ptr::from_ref(value).cast::<u8>();
    let offsets = (0..size_of_val(value).min(LEADING_BYTES)).step_by(LINE_BYTES);
    offsets.for_each(|offset| line(first.wrapping_add(offset)));
}

/// The last lines of a tail's column, which hold a usual window.
#[inline(always)]
pub fn end<T>(column: &[T]) {
    for back in [1, 9, 17, 24] {
        element(column, column.len().saturating_sub(back));
    }
}

#[inline(always)]
pub fn labels(soon: Option<&Labels>) {
    if let Some(labels) = soon {
        let text = labels.borrowed().encoded();
        // A clone changes the count of references, which lies just before the text.
        line(text.as_ptr().wrapping_sub(2 * size_of::<usize>()));
        start(text);
    }
}

/// Each label set, already on its way into the cache.
#[inline]
pub fn each(all: &[Labels]) -> impl Iterator<Item = &Labels> {
    all.iter().enumerate().map(|(position, next)| {
        labels(all.get(position + AHEAD));
        next
    })
}
