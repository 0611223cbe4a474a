//! Local work: each thread takes a tile, and runs the whole chain on it while it is in cache.

use super::ThreadTeam;
use crate::geometry::{Region, Tiling, View};
use crate::memory::{Block, Real};
use crate::plan::Chain;
use crate::program::Op;

impl<T: Real> ThreadTeam<'_, T> {
    /// Takes `source` to `target`. They are disjoint, or aliases in which each tile overlaps only itself.
    /// After each of its tiles, this thread calls `poll` with an estimate of the fraction that is done.
    pub fn run_chain(&self, chain: &Chain, source: Block<'_, T>, target: Block<'_, T>, poll: &mut dyn FnMut(f64)) {
        if chain.links.is_empty() {
            return;
        }
        let tiling = Tiling::new(source.region(), &chain.tile);
        let (step, mut done) = (self.pool.threads() as f64 / tiling.count() as f64, 0.0);
        let task = |thread: usize, number: usize| self.run_tile(chain, &source, &target, &tiling.tile(number), thread);
        self.pool.for_each_polling(tiling.count(), &task, &mut || {
            done += step;
            poll(done);
        });
    }

    pub fn run_tile(&self, chain: &Chain, source: &Block<'_, T>, target: &Block<'_, T>, tile: &Region, thread: usize) {
        let mut buffer = self.buffers.get(thread);
        let (scratch, buffer) = buffer.split_at_mut(self.scratch_len);
        let buffer = super::Arena::new(buffer);
        let home = target.view().offset(&tile.start);
        // SAFETY: tiles are disjoint, and each is given to one thread.
        let mut now = unsafe { source.shared_part(tile) };
        let mut kernels = self.kernels.iter();
        for link in &chain.links {
            let (axis, line) = match &link.op {
                Op::Hook(hook) => {
                    self.hooks.apply(*hook, thread, &mut now);
                    continue;
                }
                Op::Line(axis, line) => (*axis, line),
            };
            let stored = View { region: *now.region(), ..*target.view() };
            let stored = stored.transformed(axis, 0..line.output.slots(), line.output.domain);
            // SAFETY: the buffer is this thread's, and no two transforms in a row write to it. In the target, the
            // planner's strides leave each tile room for every state that it passes through.
            let mut next = unsafe {
                if link.to_buffer {
                    buffer.block(0, View::packed_in_order(&stored.region, stored.domain, &stored.order))
                } else {
                    target.alias(home, stored)
                }
            };
            kernels.next().expect("each transform has a kernel").run(axis, &now, &mut next, scratch);
            now = next;
        }
    }
}
