//! The last things done to the result: it is looked at, finished and written.

use crate::error::Result;
use crate::geometry::{Dims, Tiling};
use crate::job::run::callbacks::Callbacks;
use crate::memory::{Block, Real};
use crate::store::{self, Output};

/// A piece is written while the check still has it in the last level of cache.
const PIECE_BYTES: usize = 4 << 20;
const TASK_VALUES: usize = 1 << 14;

pub struct Sink<'a> {
    pub output: &'a mut Output,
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
            self.output.write(&piece)?;
            progress((number + 1) as f64 / pieces.count() as f64);
        }
        Ok(())
    }
}
