//! Instructions that steer the caches. Every processor of a target has them, so there is nothing to choose.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

/// Asks for the cache line at any address, valid or not, into the first or the second level of cache.
#[inline(always)]
pub fn prefetch<const LEVEL: usize>(address: *const impl Sized) {
    // SAFETY: a prefetch is a hint, which never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        match LEVEL {
            1 => _mm_prefetch::<_MM_HINT_T0>(address.cast()),
            _ => _mm_prefetch::<_MM_HINT_T1>(address.cast()),
        }
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "prfm pldl{level}keep, [{}]", in(reg) address.addr(), level = const LEVEL,
            options(nostack, nomem, preserves_flags),
        );
    }
}

/// Copies words past the caches, where the processor can.
///
/// # Safety
/// As [`std::ptr::copy_nonoverlapping`]. [`end_streaming`] comes before any other use of the target.
#[inline]
pub unsafe fn stream(from: *const i32, to: *mut i32, words: usize) {
    // SAFETY: all words are the caller's, and vectors are stored at multiples of 16 bytes.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        let head = (to.addr().wrapping_neg() % 16 / 4).min(words);
        let tail = head + (words - head) / 4 * 4;
        (0..head).for_each(|at| _mm_stream_si32(to.add(at), *from.add(at)));
        for at in (head..tail).step_by(4) {
            _mm_stream_si128(to.add(at).cast(), _mm_loadu_si128(from.add(at).cast()));
        }
        (tail..words).for_each(|at| _mm_stream_si32(to.add(at), *from.add(at)));
    }
    // SAFETY: the caller's promise.
    #[cfg(not(target_arch = "x86_64"))]
    unsafe {
        std::ptr::copy_nonoverlapping(from, to, words);
    }
}

/// Puts what this thread has streamed in order with what follows.
#[inline]
pub fn end_streaming() {
    // SAFETY: a fence touches no memory.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        _mm_sfence();
    }
}
