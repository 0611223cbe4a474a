//! The same values under other indices, and a block shared out among threads.

use bytemuck::Pod;

use super::{Block, Pool};
use crate::geometry::{Dims, Region, Tiling, View};

/// The view that begins at `start`, less some axes.
fn relabelled(view: &View, start: &Dims, absent: &[usize]) -> View {
    absent.iter().rev().fold(View { region: Region { start: *start, ..view.region }, ..*view }, without_axis)
}

fn without_axis(View { region, strides, domain, order }: View, &axis: &usize) -> View {
    let region = Region { start: region.start.without(axis), shape: region.shape.without(axis) };
    let order = order.iter().filter(|&&other| other != axis).map(|&other| other - usize::from(other > axis));
    View { region, strides: strides.without(axis), domain, order: order.collect() }
}

impl<T: Pod> Block<'_, T> {
    fn seen_as(&mut self, view: View) -> Block<'_, T> {
        // SAFETY: each caller's view names this block's values once each, and the block stays borrowed uniquely.
        unsafe { self.alias(0, view) }
    }

    /// The block with its first index along `axis` called `start`.
    pub fn moved(&mut self, axis: usize, start: usize) -> Block<'_, T> {
        let mut view = *self.view();
        view.region.start[axis] = start;
        self.seen_as(view)
    }

    /// The block with `axis` and the next one exchanged.
    pub fn swapped(&mut self, axis: usize) -> Block<'_, T> {
        let mut view = *self.view();
        for dims in [&mut view.region.start, &mut view.region.shape, &mut view.strides] {
            dims.swap(axis, axis + 1);
        }
        for named in view.order.iter_mut().filter(|named| (axis..axis + 2).contains(named)) {
            *named = 2 * axis + 1 - *named;
        }
        self.seen_as(view)
    }

    /// The block without an axis along which it has one index, and which is not its dense axis.
    pub fn without_axis(&mut self, axis: usize) -> Block<'_, T> {
        assert!(self.region().shape[axis] == 1 && axis != self.view().dense_axis(), "only a trivial axis is dropped");
        self.seen_as(without_axis(*self.view(), &axis))
    }

    /// The block with a new axis, outermost in memory, along which it has only `index`.
    pub fn with_axis(&mut self, axis: usize, index: usize) -> Block<'_, T> {
        let View { region, strides, domain, order } = *self.view();
        let region = Region { start: region.start.inserted(axis, index), shape: region.shape.inserted(axis, 1) };
        let order: Dims = order.iter().map(|&other| other + usize::from(other >= axis)).collect();
        self.seen_as(View { region, strides: strides.inserted(axis, 0), domain, order: order.inserted(0, axis) })
    }

    /// Shows `visit` the block without the `absent` axes, which are in rising order and have one index each, and with
    /// its first value called `start` along the others. If no dense axis is left, the values go through a copy.
    pub fn visit_as(&mut self, start: &Dims, absent: &[usize], visit: impl FnOnce(&mut Block<'_, T>)) {
        let (own, seen) = (*self.view(), relabelled(self.view(), start, absent));
        if seen.strides[seen.dense_axis()] == seen.domain.width() {
            return visit(&mut self.seen_as(seen));
        }
        let packed = View::packed_in_order(&own.region, own.domain, &own.order);
        let mut reals = vec![T::zeroed(); packed.span()];
        let mut copy = Block::new(&mut reals, packed);
        copy.copy_from(self);
        visit(&mut copy.seen_as(relabelled(&packed, start, absent)));
        self.copy_from(&copy);
    }

    /// As [`visit_as`](Self::visit_as), to read a block that has no gaps.
    pub fn lend_as(&self, start: &Dims, absent: &[usize], visit: impl FnOnce(&Block<'_, T>)) {
        // SAFETY: the view names this block's values, which stay borrowed and are only read.
        visit(&unsafe { self.alias(0, relabelled(self.view(), start, absent)) });
    }

    /// Calls `task(thread, tile)` for each tile, on all threads. The tiling is of a part of this block.
    pub fn for_each_tile(&mut self, tiling: &Tiling, pool: &Pool, task: &(dyn Fn(usize, &mut Block<'_, T>) + Sync))
    where
        T: Sync,
    {
        let whole = &*self;
        pool.for_each(tiling.count(), &|thread, number| {
            // SAFETY: tiles are disjoint, each is one task's, and the block is borrowed uniquely.
            task(thread, &mut unsafe { whole.shared_part(&tiling.tile(number)) })
        });
    }
}
