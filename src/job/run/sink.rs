//! The last things done to the result: it is looked at, finished and written.

use crate::error::Result;
use crate::geometry::{Dims, Tiling, View};
use crate::job::plan::SELECTED_BYTES;
use crate::job::run::callbacks::Callbacks;
use crate::memory::{Block, Borrowed, Real, Stores, Strided};
use crate::store::{self, Output, Selection};

/// A piece is written while the check still has it in the last level of cache.
const PIECE_BYTES: usize = 4 << 20;
const TASK_VALUES: usize = 1 << 14;

pub struct Sink<'a> {
    pub output: &'a mut Output,
    /// What the output has of the result, unless that is all of it.
    pub outlet: Option<Selection>,
}

/// Local: shows a block of the result to the check, and leaves the output's values in it.
pub fn finish<T: Real>(callbacks: &Callbacks<T>, block: &mut Block<'_, T>) {
    if !block.region().is_empty() {
        let tasks = Tiling::in_order(block.region(), &block.view().order, TASK_VALUES);
        block.for_each_tile(&tasks, &callbacks.pool, &|thread, tile| callbacks.finish(thread, tile));
    }
}

impl Sink<'_> {
    /// Local. The block's values are spent. `progress` is told the fraction that is done.
    pub fn write<T: Real>(
        &mut self,
        callbacks: &Callbacks<T>,
        block: &mut Block<'_, T>,
        progress: &mut dyn FnMut(f64),
    ) -> Result<()> {
        let view = *block.view();
        if view.region.is_empty() {
            return Ok(());
        }
        let (ndim, values) = (view.region.ndim(), PIECE_BYTES / (size_of::<T>() * view.domain.width()));
        let pieces =
            store::tiles(&view.region, &Dims::filled(ndim, 1), &(0..ndim).collect(), view.dense_axis(), values);
        for (number, piece) in pieces.tiles().enumerate() {
            let mut piece = block.part(&piece);
            finish(callbacks, &mut piece);
            match &self.outlet {
                Some(outlet) => write_selected(self.output, outlet, &piece)?,
                None => self.output.write(&piece)?,
            }
            progress((number + 1) as f64 / pieces.count() as f64);
        }
        Ok(())
    }
}

fn write_selected<T: Real>(output: &mut Output, outlet: &Selection, piece: &Block<'_, T>) -> Result<()> {
    let Some(part) = outlet.part_within(piece.region()) else { return Ok(()) };
    let (whole, domain) = (piece.strided(), piece.view().domain);
    let stride = |axis: usize| whole.strides[axis] * outlet.picks[axis].step * size_of::<T>() as isize;
    let strides: Vec<_> = outlet.sources.iter().map(|source| source.map_or(0, stride)).collect();
    let values = SELECTED_BYTES / (size_of::<T>() * domain.width());
    let mut reals = vec![T::zero(); part.count().min(values) * domain.width()];
    Tiling::of_size(&part, values).tiles().try_for_each(|tile| {
        let first = whole.at(&outlet.index(&tile.start)).cast();
        let gathered = Block::new(&mut reals, View::packed(&tile, domain));
        let picked = Strided::new(Borrowed { first, strides: &strides }, tile, domain);
        // SAFETY: the picked values lie in the piece, which is borrowed and apart from the buffer.
        unsafe { gathered.strided().copy_from(&picked, Stores::Cached) };
        output.write(&gathered)
    })
}
