//! Boxes of an array, and the two ways to cut one: into a part for each rank, and into tiles.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Dims;

/// Part `index` of `0..len` cut in `parts`. All have ⌈len / parts⌉ entries but the last ones, which may be empty.
pub fn part(len: usize, parts: usize, index: usize) -> Range<usize> {
    let size = len.div_ceil(parts);
    (index * size).min(len)..((index + 1) * size).min(len)
}

/// A box of an array, in global indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Region {
    pub start: Dims,
    pub shape: Dims,
}

impl Region {
    pub fn whole(shape: &Dims) -> Self {
        Self { start: Dims::filled(shape.len(), 0), shape: *shape }
    }

    pub fn ndim(&self) -> usize {
        self.shape.len()
    }

    /// The number of values.
    pub fn count(&self) -> usize {
        self.shape.product()
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    pub fn range(&self, axis: usize) -> Range<usize> {
        self.start[axis]..self.start[axis] + self.shape[axis]
    }

    /// The same box with another range along one axis.
    pub fn with(mut self, axis: usize, range: Range<usize>) -> Self {
        self.start[axis] = range.start;
        self.shape[axis] = range.len();
        self
    }

    /// Part `index` of this box cut in `parts` along `axis`.
    pub fn part(self, axis: usize, parts: usize, index: usize) -> Self {
        let Range { start, end } = part(self.shape[axis], parts, index);
        self.with(axis, self.start[axis] + start..self.start[axis] + end)
    }

    /// One of `pieces` parts, cut along the outermost axis of `order` that is long enough to share out.
    pub fn piece(self, order: &Dims, pieces: usize, number: usize) -> Self {
        let axis = order.iter().rev().max_by_key(|&&axis| self.shape[axis].min(4 * pieces));
        self.part(*axis.expect("a box has an axis"), pieces, number)
    }

    /// What lies in both boxes; empty if they do not meet.
    pub fn intersection(&self, other: &Self) -> Self {
        (0..self.ndim()).fold(*self, |shared, axis| {
            let (mine, theirs) = (self.range(axis), other.range(axis));
            shared.with(axis, mine.start.max(theirs.start)..mine.end.min(theirs.end))
        })
    }

    pub fn contains(&self, other: &Self) -> bool {
        other.is_empty() || self.intersection(other) == *other
    }
}

/// As NumPy indexes it: `[0:4, 2:8]`.
impl std::fmt::Display for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ranges: Vec<_> =
            (0..self.ndim()).map(|axis| format!("{}:{}", self.start[axis], self.range(axis).end)).collect();
        write!(f, "[{}]", ranges.join(", "))
    }
}

/// A box cut in tiles of one shape, numbered in C order. Tiles at the far edges are clipped.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    region: Region,
    tile: Dims,
    counts: Dims,
}

impl Tiling {
    pub fn new(region: &Region, tile: &Dims) -> Self {
        let tile: Dims = tile.iter().map(|&len| len.max(1)).collect();
        let counts = region.shape.iter().zip(&*tile).map(|(len, step)| len.div_ceil(*step)).collect();
        Self { region: *region, tile, counts }
    }

    /// Tiles of at most `values` values (one at the least) that are as contiguous in C order as can be.
    pub fn of_size(region: &Region, values: usize) -> Self {
        Self::in_order(region, &(0..region.ndim()).collect(), values)
    }

    /// As [`of_size`](Self::of_size), for axes that nest as `order` says.
    pub fn in_order(region: &Region, order: &Dims, values: usize) -> Self {
        let (mut tile, mut left) = (region.shape, values);
        for &axis in order.iter().rev() {
            tile[axis] = tile[axis].min(left).max(1);
            left /= tile[axis];
        }
        Self::new(region, &tile)
    }

    pub fn count(&self) -> usize {
        self.counts.product()
    }

    /// Tile `number`, which is below [`count`](Self::count).
    pub fn tile(&self, mut number: usize) -> Region {
        let mut tile = self.region;
        for axis in (0..tile.ndim()).rev() {
            let offset = number % self.counts[axis] * self.tile[axis];
            number /= self.counts[axis];
            tile.start[axis] += offset;
            tile.shape[axis] = self.tile[axis].min(self.region.shape[axis] - offset);
        }
        tile
    }

    pub fn tiles(self) -> impl Iterator<Item = Region> {
        (0..self.count()).map(move |number| self.tile(number))
    }
}
