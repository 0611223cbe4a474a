//! Prefetching what is read next at an even pace, all through the arithmetic on the present lines.
//!
//! A burst of prefetches stalls as the loads would have, and leaves the memory idle afterwards.
//!
//! Where the lines are so long that the next ones would leave the cache again before their turn, the first stage
//! prefetches within the present ones instead, [`LEAD_ROWS`] ahead of its reading.

use crate::simd::prefetch;

/// Memory is fetched in pieces of this many bytes. Strided lines are taken in panels as wide.
pub const PIECE_BYTES: usize = 256;
pub const CACHE_LINE: usize = 64;
pub const LEAD_ROWS: usize = 96;

#[derive(Clone, Copy)]
pub struct Prefetcher {
    next: *const u8,
    step: usize,
    pieces: isize,
    work: isize,
    credit: isize,
}

impl Prefetcher {
    /// Fetches nothing.
    pub const IDLE: Self = Self { next: std::ptr::null(), step: 0, pieces: 0, work: 1, credit: -1 };

    /// Fetches `pieces` pieces, `stride` reals apart, in the time of `work` pairs passing a stage.
    ///
    /// The addresses need not be valid.
    #[inline]
    pub fn strided<T>(first: *const T, stride: usize, pieces: usize, work: usize) -> Self {
        // A piece that starts within a cache line shares that line with the one before it, which has been fetched.
        let next = first.cast::<u8>().wrapping_add(CACHE_LINE - 1);
        Self { next, step: stride * size_of::<T>(), pieces: pieces as isize, work: work.max(1) as isize, credit: -1 }
    }

    #[inline]
    pub fn dense<T>(first: *const T, reals: usize, work: usize) -> Self {
        let piece = PIECE_BYTES / size_of::<T>();
        Self::strided(first, piece, reals.div_ceil(piece), work)
    }

    #[inline(always)]
    pub fn advance(&mut self, work: usize) {
        self.credit += work as isize * self.pieces;
        while self.credit >= 0 {
            for line in 0..PIECE_BYTES / CACHE_LINE {
                prefetch::<2>(self.next.wrapping_add(line * CACHE_LINE));
            }
            self.next = self.next.wrapping_add(self.step);
            self.credit -= self.work;
        }
    }
}
