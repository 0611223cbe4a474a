//! Local work: each of a rank's threads takes a tile, and runs a whole chain on it while it is in cache.

use super::hooks::Hooks;
use crate::geometry::{Region, Tiling, View};
use crate::kernel::LineKernel;
use crate::memory::{Arena, Block, Buffer, PerThread, Pool, Real, Stores, Strided};
use crate::plan::{Chain, Link};
use crate::program::Op;
use crate::stopwatch;

/// Where a state's values lie: in one array, but for a last column that may have spilt into another.
#[derive(Clone, Copy)]
pub struct Parts<'a, T> {
    pub main: Strided<'a, T>,
    pub spill: Option<Strided<'a, T>>,
}

impl<'a, T: Real> Parts<'a, T> {
    pub fn whole(main: Strided<'a, T>) -> Self {
        Self { main, spill: None }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Strided<'a, T>> {
        [&self.main].into_iter().chain(&self.spill)
    }

    /// # Safety
    /// As [`Strided::unbound`].
    pub unsafe fn unbound<'b>(self) -> Parts<'b, T> {
        // SAFETY: the caller's promise.
        unsafe { Parts { main: self.main.unbound(), spill: self.spill.map(|spill| spill.unbound()) } }
    }
}

/// A rank's threads with what they need for one stage.
pub struct ThreadTeam<'a, T: Real> {
    pub pool: &'a Pool,
    /// Each holds the kernels' scratch, the chain's buffer, and a tile of a source that kernels cannot read.
    pub buffers: &'a PerThread<Buffer<T>>,
    pub scratch_len: usize,
    pub kernels: &'a [LineKernel<T>],
    pub hooks: &'a dyn Hooks<T>,
}

/// What a thread has for one tile.
struct TileTask<'a, 'b, T> {
    target: &'a Block<'b, T>,
    thread: usize,
    scratch: &'a mut [T],
    buffer: &'a Arena<'b, T>,
}

impl<T: Real> ThreadTeam<'_, T> {
    /// Takes `source` to `target`. After each of its tiles, this thread calls `poll` with the fraction that is done.
    ///
    /// # Safety
    /// Nothing else uses either. They are apart, or each tile overlaps only itself, and the target's strides leave
    /// each tile room for every state that it passes through.
    pub unsafe fn run_chain(
        &self,
        chain: &Chain,
        source: &Parts<'_, T>,
        target: &Block<'_, T>,
        poll: &mut dyn FnMut(f64),
    ) {
        if chain.links.is_empty() {
            return;
        }
        let order = target.view().order;
        // SAFETY: the caller's promise.
        let in_place = if source.spill.is_none() { unsafe { source.main.block(&order) } } else { None };
        let (dense, Strided { region, domain, .. }) = (target.view().dense_axis(), source.main);
        let region = source.spill.map_or(region, |spill| region.with(dense, 0..spill.region.range(dense).end));
        let tiling = Tiling::new(&region, &chain.tile);
        let task = |thread: usize, number: usize| {
            let (tile, mut buffer) = (tiling.tile(number), self.buffers.get(thread));
            let (scratch, rest) = buffer.split_at_mut(self.scratch_len);
            let (buffer, gathered) = rest.split_at_mut(chain.buffer_len);
            // SAFETY: tiles are disjoint, and each is given to one thread.
            unsafe {
                let values = match &in_place {
                    Some(whole) => whole.shared_part(&tile),
                    None => {
                        let values = Block::new(gathered, View::packed_in_order(&tile, domain, &order));
                        source.iter().for_each(|part| values.strided().copy_from(part, Stores::Cached));
                        values
                    }
                };
                self.run_tile(chain, values, &mut TileTask { target, thread, scratch, buffer: &Arena::new(buffer) });
            }
        };
        let (step, mut done) = (self.pool.threads() as f64 / tiling.count() as f64, 0.0);
        stopwatch::computing(|| {
            self.pool.for_each_polling(tiling.count(), &task, &mut || {
                done += step;
                poll(done);
            });
        });
    }

    /// # Safety
    /// As [`run_chain`](Self::run_chain), for the tile that `values` holds.
    unsafe fn run_tile<'b>(&self, chain: &Chain, values: Block<'b, T>, task: &mut TileTask<'_, 'b, T>) {
        let (links, fanned) = chain.links.split_at(chain.fan_out().unwrap_or(chain.links.len()));
        // SAFETY: the caller's promise.
        let spectrum = unsafe { self.run_links(links, self.kernels, values, task) };
        let Some((axis, repeat)) = fanned.first().and_then(|link| link.op.as_line()) else { return };
        // One transform comes before the repeat, and one after it.
        let (view, kernels) = (*spectrum.view(), &self.kernels[2..]);
        for index in 0..repeat.output.len {
            // The last copy is the spectrum itself.
            let (is_last, region) = (index + 1 == repeat.output.len, view.region.with(axis, index..index + 1));
            // SAFETY: the spectrum has the first half of this thread's buffer, and a copy the second.
            unsafe {
                let offset = if is_last { 0 } else { chain.buffer_len / 2 };
                let mut copy = task.buffer.block(offset, View { region, ..view });
                if !is_last {
                    copy.moved(axis, 0).copy_from(&spectrum);
                }
                self.run_links(&fanned[1..], kernels, copy, task);
            }
        }
    }

    /// Returns where the values then lie.
    ///
    /// # Safety
    /// As [`run_tile`](Self::run_tile).
    unsafe fn run_links<'b>(
        &self,
        links: &[Link],
        kernels: &[LineKernel<T>],
        mut values: Block<'b, T>,
        TileTask { target, thread, scratch, buffer }: &mut TileTask<'_, 'b, T>,
    ) -> Block<'b, T> {
        let Region { start, .. } = *values.region();
        let mut kernels = kernels.iter();
        for link in links {
            let (axis, line) = match &link.op {
                Op::Hook(hook) => {
                    self.hooks.apply(*hook, *thread, &mut values);
                    continue;
                }
                Op::Line(axis, line) => (*axis, line),
            };
            let stored = View { region: *values.region(), ..*target.view() };
            let stored = stored.transformed(axis, 0..line.output.slots(), line.output.domain);
            // SAFETY: the caller's promise. The buffer is this thread's, and no two transforms in a row write to it.
            let mut next = unsafe {
                if link.to_buffer {
                    buffer.block(0, View::packed_in_order(&stored.region, stored.domain, &stored.order))
                } else {
                    target.alias(target.view().offset(&start), stored)
                }
            };
            kernels.next().expect("each transform has a kernel").run(axis, &values, &mut next, scratch);
            values = next;
        }
        values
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
        pair: impl Fn(usize) -> Option<(Strided<'b, T>, Strided<'b, T>)> + Sync,
    ) {
        let pieces = if count >= 4 * self.pool.threads() { 1 } else { self.pool.tasks_for(reals) };
        let task = |_thread: usize, number: usize| {
            if let Some((target, source)) = pair(number / pieces) {
                // SAFETY: the caller's promise, and the pieces are disjoint.
                unsafe { target.part(&source.region).piece(pieces, number % pieces).copy_from(&source, stores) };
            }
        };
        if self.pool.tasks_for(count * reals) > 1 {
            self.pool.for_each(count * pieces, &task);
        } else {
            (0..count * pieces).for_each(|number| task(0, number));
        }
    }
}
