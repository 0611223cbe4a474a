//! A slab of the fine grid cut in tiles, and the way from a tile's buffer to the slab and back.
//!
//! A point belongs to the tile that holds the first cell of its window, so a buffer reaches past its tile:
//!
//! ```text
//! |<------ tile ------>|<- width − 1 ->|     Along axis 0 the last tiles reach into the slab's halo.
//!                                            Along the other axes they wrap around.
//! ```

use std::ops::Range;

use super::Stencil;
use crate::geometry::{Dims, Region, Tiling};

/// A tile without its rim. With it, a buffer about fills a second-level cache.
const TILE_BYTES: usize = 256 << 10;
/// Room for a whole vector past the last row.
const SLACK_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Tiles {
    stencil: Stencil,
    first_row: usize,
    tiling: Tiling,
    /// A tile's edges are these powers of two.
    shifts: [u32; 3],
    counts: [usize; 3],
    /// A buffer's strides, in cells.
    pub pitches: [usize; 3],
    pub buffer_cells: usize,
}

impl Tiles {
    /// Of the slab that has these rows of axis 0.
    pub fn new(stencil: &Stencil, rows: Range<usize>) -> Self {
        let slab = Region::whole(&stencil.shape).with(0, rows.clone());
        let (ndim, mut shifts) = (slab.ndim(), [0; 3]);
        for _ in 0..(TILE_BYTES / stencil.cell_bytes()).ilog2() {
            let growing = (0..ndim).rev().filter(|&axis| 1 << shifts[axis] < slab.shape[axis]);
            growing.min_by_key(|&axis| shifts[axis]).into_iter().for_each(|axis| shifts[axis] += 1);
        }
        let (mut counts, mut pitches, mut buffer_cells) = ([1; 3], [0; 3], 1);
        for axis in (0..ndim).rev() {
            counts[axis] = slab.shape[axis].div_ceil(1 << shifts[axis]);
            pitches[axis] = buffer_cells;
            // Odd, so that a window's rows fall in different sets of the cache.
            buffer_cells *= (slab.shape[axis].min(1 << shifts[axis]) + stencil.width - 1) | 1;
        }
        let tiling = Tiling::new(&slab, &shifts[..ndim].iter().map(|shift| 1 << shift).collect());
        Self { stencil: *stencil, first_row: rows.start, tiling, shifts, counts, pitches, buffer_cells }
    }

    pub fn count(&self) -> usize {
        self.tiling.count()
    }

    /// The reals in a buffer.
    pub fn buffer_len(&self) -> usize {
        self.buffer_cells * self.stencil.cell_len() + SLACK_BYTES / self.stencil.precision.bytes()
    }

    /// The tile that holds a cell of the slab, and the cell's place in that tile's buffer.
    #[inline]
    pub fn locate(&self, mut cell: [usize; 3]) -> (usize, usize) {
        cell[0] = cell[0].wrapping_sub(self.first_row);
        (0..3).fold((0, 0), |(tile, place), axis| {
            let (index, within) = (cell[axis] >> self.shifts[axis], cell[axis] & ((1 << self.shifts[axis]) - 1));
            (tile * self.counts[axis] + index, place + within * self.pitches[axis])
        })
    }

    /// Visits the stretches that a tile's buffer and the slab share: where each starts in the buffer, and its
    /// reals in the slab, whose `strides` count reals.
    pub fn for_each_stretch(&self, tile: usize, strides: &Dims, mut visit: impl FnMut(usize, Range<usize>)) {
        let Stencil { shape, width, .. } = self.stencil;
        let (mut tile, cell, last) = (self.tiling.tile(tile), self.stencil.cell_len(), shape.len() - 1);
        tile.start[0] -= self.first_row;
        let reach = |axis: usize| tile.shape[axis] + width - 1;
        let unwrapped = if last == 0 { reach(0) } else { reach(last).min(shape[last] - tile.start[last]) };
        let mut row = |buffer: usize, slab: usize| {
            let start = slab + tile.start[last] * cell;
            visit(buffer * cell, start..start + unwrapped * cell);
            if unwrapped < reach(last) {
                visit((buffer + unwrapped) * cell, slab..slab + (reach(last) - unwrapped) * cell);
            }
        };
        for x in 0..if last > 0 { reach(0) } else { 1 } {
            let (buffer, slab) = (x * self.pitches[0], if last > 0 { (tile.start[0] + x) * strides[0] } else { 0 });
            if last < 2 {
                row(buffer, slab);
                continue;
            }
            for y in 0..reach(1) {
                row(buffer + y * self.pitches[1], slab + (tile.start[1] + y) % shape[1] * strides[1]);
            }
        }
    }

    /// Where each row of a window starts in a buffer, in reals from the window's first cell.
    pub fn window_rows(&self) -> impl Iterator<Item = usize> {
        let [(planes, plane), (rows, row)] = self.window_levels();
        (0..planes).flat_map(move |x| (0..rows).map(move |y| x * plane + y * row))
    }

    /// The two loops around a window's rows: their lengths, and their strides in reals. An absent axis has one step.
    fn window_levels(&self) -> [(usize, usize); 2] {
        [3, 2].map(|from_end| match self.stencil.shape.len().checked_sub(from_end) {
            Some(axis) => (self.stencil.width, self.pitches[axis] * self.stencil.cell_len()),
            None => (1, 0),
        })
    }
}
