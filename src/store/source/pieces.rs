//! How an input is best cut, as it is stored and as a selection shows it.

use crate::geometry::{Dims, Region, Tiling};
use crate::store::decode::array::{StoredArray, TILE_VALUES};
use crate::store::describe::selection::{Pick, Selection};
use crate::store::runs::{c_order, tiles};

#[derive(Clone, Copy)]
pub struct Chunking {
    /// All ones, where there are no chunks.
    pub chunk_shape: Dims,
    /// The axes from outermost to innermost.
    pub order: Dims,
    /// The values in a thread's piece of work, unless a chunk has more.
    pub values: usize,
}

/// Pieces of work that cover a box. No two share a chunk.
pub struct Pieces {
    region: Region,
    tiling: Tiling,
    /// What the box takes of the tiles.
    selection: Selection,
}

impl Chunking {
    pub fn plain(ndim: usize) -> Self {
        Self { chunk_shape: Dims::filled(ndim, 1), order: c_order(ndim), values: TILE_VALUES }
    }

    pub fn of(array: &StoredArray) -> Self {
        Self { chunk_shape: array.needs.chunk_shape, order: array.order(), values: array.piece_values() }
    }

    /// Of such arrays along a new first axis.
    pub fn stacked(self) -> Self {
        let order = std::iter::once(0).chain(self.order.iter().map(|axis| axis + 1)).collect();
        Self { chunk_shape: self.chunk_shape.inserted(0, 1), order, ..self }
    }

    /// In the axes of a selection. Its chunks begin where the stored ones do only if it does.
    pub fn selected(&self, selection: &Selection) -> Self {
        let chunk_len = |axis: usize| self.chunk_shape[axis].div_ceil(selection.picks[axis].spacing());
        let new_axes = (0..selection.sources.len()).filter(|&axis| selection.sources[axis].is_none());
        Self {
            chunk_shape: selection.sources.iter().map(|source| source.map_or(1, chunk_len)).collect(),
            order: new_axes.chain(self.order.iter().filter_map(|&axis| selection.target(axis))).collect(),
            values: self.values,
        }
    }

    /// Whether boxes of a selection that begin and end on multiples of its chunks' shape share stored chunks.
    pub fn is_cut_by(&self, selection: &Selection) -> bool {
        selection.picks.iter().zip(&*self.chunk_shape).any(|(pick, &len)| {
            let skipped = if pick.step > 0 { pick.start % len } else { len - 1 - pick.start % len };
            let is_aligned = len.is_multiple_of(pick.spacing()) && skipped < pick.spacing();
            pick.spacing() < len && pick.start / len != pick.at(pick.count - 1) / len && !is_aligned
        })
    }

    /// For a box of a selection that is not empty, in a block whose dense axis is `across`.
    pub fn pieces(&self, selection: &Selection, region: &Region, across: usize) -> Pieces {
        // Where no two entries share a chunk, the gaps between them do not count.
        let (mut selection, mut chunk_shape) = (selection.clone(), self.chunk_shape);
        for (pick, chunk_len) in selection.picks.iter_mut().zip(&mut *chunk_shape) {
            if pick.spacing() >= *chunk_len {
                (*pick, *chunk_len) = (Pick::all(pick.count), 1);
            }
        }
        let across = selection.sources[across].unwrap_or(self.order[self.order.len() - 1]);
        let tiling = tiles(&selection.hull(region), &chunk_shape, &self.order, across, self.values);
        Pieces { region: *region, tiling, selection }
    }
}

impl Pieces {
    pub fn count(&self) -> usize {
        self.tiling.count()
    }

    pub fn piece(&self, number: usize) -> Option<Region> {
        self.selection.within(&self.tiling.tile(number), &self.region)
    }

    pub fn all(self) -> impl Iterator<Item = Region> {
        (0..self.count()).filter_map(move |number| self.piece(number))
    }
}
