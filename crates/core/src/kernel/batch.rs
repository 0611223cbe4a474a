//! The lines of a pair of blocks, as rows of equally spaced lines.

use std::ops::Range;

use super::prefetcher::Prefetcher;
use crate::geometry::{MAX_DIMS, View};

/// `count` things, `from` reals apart in the source and `to` reals apart in the target.
#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    pub count: usize,
    pub from: usize,
    pub to: usize,
}

/// The other axes from the innermost out. Those that continue each other are merged, and those of length 1 left out.
pub struct Batch {
    levels: [Level; MAX_DIMS],
    depth: usize,
}

impl Batch {
    pub fn new(axis: usize, source: &View, target: &View) -> Self {
        let mut levels = [Level::default(); MAX_DIMS];
        levels[0] = Level { count: 1, from: source.domain.width(), to: target.domain.width() };
        let mut depth = 0;
        for &other in source.order.iter().rev().filter(|&&other| other != axis) {
            let next =
                Level { count: source.region.shape[other], from: source.strides[other], to: target.strides[other] };
            assert_eq!(next.count, target.region.shape[other], "the blocks hold the same lines");
            let last = &mut levels[depth.max(1) - 1];
            if next.count == 1 {
                continue;
            } else if depth > 0 && (next.from, next.to) == (last.count * last.from, last.count * last.to) {
                last.count *= next.count;
            } else {
                levels[depth] = next;
                depth += 1;
            }
        }
        Self { levels, depth: depth.max(1) }
    }

    /// The lines of one row.
    #[inline]
    pub fn row(&self) -> Level {
        self.levels[0]
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.levels[1..self.depth].iter().map(|level| level.count).product()
    }

    /// Reals from the start of the source, and of the target, to the first line of a row.
    #[inline]
    pub fn offsets(&self, mut row: usize) -> (usize, usize) {
        let (mut from, mut to) = (0, 0);
        for level in &self.levels[1..self.depth] {
            let index = row % level.count;
            (from, to, row) = (from + index * level.from, to + index * level.to, row / level.count);
        }
        (from, to)
    }
}

/// What a path works on. A target line overlaps no source line but its own.
pub struct Lines<T> {
    pub batch: Batch,
    /// The start of the first line, and the reals from slot to slot. The source is only read.
    pub source: (*mut T, usize),
    pub target: (*mut T, usize),
}

impl<T> Lines<T> {
    /// The first line of a row of the batch, in the source and in the target.
    #[inline]
    pub fn row_starts(&self, row: usize) -> (*mut T, *mut T) {
        let (from, to) = self.batch.offsets(row);
        (self.source.0.wrapping_add(from), self.target.0.wrapping_add(to))
    }

    /// One for these slots of the panel that starts there.
    #[inline]
    pub fn prefetcher(&self, (from, to): (*mut T, *mut T), slots: &Range<usize>, work: usize) -> Prefetcher {
        let pieces = |first: *mut T, stride: usize| (first.wrapping_add(slots.start * stride), stride);
        Prefetcher::strided(pieces(from, self.source.1), pieces(to, self.target.1), slots.len(), work)
    }
}

/// Upper bounds on a kernel's memory: its tables, and the scratch of each thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    pub table_bytes: usize,
    pub scratch_bytes: usize,
}

impl Footprint {
    pub fn max(self, other: Self) -> Self {
        Self {
            table_bytes: self.table_bytes.max(other.table_bytes),
            scratch_bytes: self.scratch_bytes.max(other.scratch_bytes),
        }
    }
}
