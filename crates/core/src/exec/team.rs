//! A rank's threads with what they need for one stage, and copying shared out among them.

use super::Hooks;
use crate::geometry::{Region, View};
use crate::kernel::LineKernel;
use crate::memory::{Block, Buffer, PerThread, Pool, Real, Stores};

/// A thread is not woken for fewer reals than this.
const SMALLEST_TASK: usize = 1 << 14;

pub struct ThreadTeam<'a, T: Real> {
    pub pool: &'a Pool,
    pub buffers: &'a PerThread<Buffer<T>>,
    /// The kernels' part of each buffer.
    pub scratch_len: usize,
    pub kernels: &'a [LineKernel<T>],
    pub hooks: &'a dyn Hooks<T>,
}

impl<T: Real> ThreadTeam<'_, T> {
    /// Into how many tasks to cut light work on this many reals.
    pub fn tasks(&self, reals: usize) -> usize {
        self.pool.threads().min(reals / SMALLEST_TASK).max(1)
    }

    /// Makes `count` copies of up to `reals` each. `pair` gives a copy's target and source, unless it has none.
    ///
    /// # Safety
    /// No target overlaps a source or another target. `pair` may be asked more than once for the same copy.
    pub unsafe fn copy<'b>(
        &self,
        count: usize,
        reals: usize,
        stores: Stores,
        pair: impl Fn(usize) -> Option<(Block<'b, T>, Block<'b, T>)> + Sync,
    ) {
        let pieces = if count >= 4 * self.pool.threads() { 1 } else { self.tasks(reals) };
        let task = |_thread: usize, number: usize| {
            if let Some((mut target, source)) = pair(number / pieces) {
                let shared = View { region: target.region().intersection(source.region()), ..*target.view() };
                target.part(&piece(&shared, pieces, number % pieces)).copy_with(stores, &source);
            }
        };
        if self.tasks(count * reals) > 1 {
            self.pool.for_each(count * pieces, &task);
        } else {
            (0..count * pieces).for_each(|number| task(0, number));
        }
    }
}

/// One of `pieces` parts of a box, cut along the outermost axis that is long enough to share out.
pub fn piece(view: &View, pieces: usize, number: usize) -> Region {
    let axes = view.order.iter().rev().copied();
    let axis = axes.max_by_key(|&axis| view.region.shape[axis].min(4 * pieces)).expect("a box has an axis");
    view.region.part(axis, pieces, number)
}
