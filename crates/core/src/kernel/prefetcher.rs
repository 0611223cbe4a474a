//! Prefetching the next lines at an even pace, all through the arithmetic on the present ones.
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

/// Pieces that lie `step` bytes apart.
#[derive(Clone, Copy)]
struct Pieces {
    next: *const u8,
    step: usize,
}

impl Pieces {
    const NONE: Self = Self { next: std::ptr::null(), step: 0 };

    #[inline]
    fn new<T>(first: *const T, stride: usize) -> Self {
        // A piece that starts within a cache line shares that line with the one before it, which has been fetched.
        Self { next: first.cast::<u8>().wrapping_add(CACHE_LINE - 1), step: stride * size_of::<T>() }
    }

    #[inline(always)]
    fn fetch(&mut self) {
        for line in 0..PIECE_BYTES / CACHE_LINE {
            prefetch::<2>(self.next.wrapping_add(line * CACHE_LINE));
        }
        self.next = self.next.wrapping_add(self.step);
    }
}

#[derive(Clone, Copy)]
pub struct Prefetcher {
    source: Pieces,
    /// None where the target is the source. A store that misses the caches waits as a load does.
    target: Pieces,
    pieces: isize,
    work: isize,
    credit: isize,
}

impl Prefetcher {
    /// Fetches nothing.
    pub const IDLE: Self = Self { source: Pieces::NONE, target: Pieces::NONE, pieces: 0, work: 1, credit: -1 };

    /// Fetches `pieces` pieces of a source and of a target, each given by its first and the reals from one to the next,
    /// in the time of `work` pairs passing a stage.
    ///
    /// The addresses need not be valid.
    #[inline]
    pub fn strided<T>(source: (*mut T, usize), target: (*mut T, usize), pieces: usize, work: usize) -> Self {
        let target = if target.0 == source.0 { Pieces::NONE } else { Pieces::new(target.0, target.1) };
        let source = Pieces::new(source.0, source.1);
        Self { source, target, pieces: pieces as isize, work: work.max(1) as isize, credit: -1 }
    }

    #[inline]
    pub fn dense<T>(source: *mut T, target: *mut T, reals: usize, work: usize) -> Self {
        let piece = PIECE_BYTES / size_of::<T>();
        Self::strided((source, piece), (target, piece), reals.div_ceil(piece), work)
    }

    #[inline(always)]
    pub fn advance(&mut self, work: usize) {
        self.credit += work as isize * self.pieces;
        while self.credit >= 0 {
            self.source.fetch();
            if self.target.step != 0 {
                self.target.fetch();
            }
            self.credit -= self.work;
        }
    }
}
