//! Packing an array that the ranks hold: in each step they reshape from their boxes to their shares.

use std::sync::Arc;

use super::packer::Packer;
use crate::error::Result;
use crate::exchange::Reshaper;
use crate::geometry::{Dims, Region, View};
use crate::machine::Machine;
use crate::memory::{Block, Buffer, Pool, Real};
use crate::plan::Reshape;
use crate::store::Dtype;
use crate::store::write::narrow::narrow_in_place;

impl Packer {
    /// Collective. A real output takes the real parts of complex blocks, and values are rounded for a narrower type.
    /// `progress` is told the fraction that is done, and may give up.
    pub fn pack_distributed<T: Real>(
        &mut self,
        block: &Block<'_, T>,
        pool: &Arc<Pool>,
        progress: &mut dyn FnMut(f64) -> Result<()>,
    ) -> Result<()> {
        let (comm, shares, shape, dtype) =
            (self.claim.comm.clone(), self.shares, self.packing.shape, self.packing.dtype);
        let (own, domain, machine) = (block.region(), block.view().domain, Machine::new(comm.size(), pool.threads()));
        let boxes =
            comm.all_gathered(&own.start.iter().chain(&*own.shape).map(|&word| word as u64).collect::<Vec<_>>());
        let dims = |number: usize| -> Dims {
            boxes[number * shape.len()..][..shape.len()].iter().map(|&word| word as usize).collect()
        };
        let held = |rank: usize| Region { start: dims(2 * rank), shape: dims(2 * rank + 1) };

        let mut reals = comm.together(Buffer::<T>::zeroed(shares.shares.tile(0).count() * domain.width()))?;
        for step in 0..shares.steps() {
            let wanted = |rank| shares.share(rank, step).unwrap_or(Region::whole(&shape).with(0, 0..0));
            let reshape = Reshape::new(&shape, (domain, T::PRECISION), &held, &wanted, comm.rank(), &machine);
            let mut reshaper = comm.together(Reshaper::new(&comm, pool, reshape))?;
            let share = Block::new(&mut reals, View::packed(&wanted(comm.rank()), domain));
            // SAFETY: the first block is only read, the second is borrowed uniquely, and they hold the boxes that were named.
            unsafe { reshaper.copy(&block.strided(), &share.strided()) };
            self.pack(step, false, pool, &mut |share, values| {
                let (count, stride) = (share.count() * dtype.domain().width(), domain.width() / dtype.domain().width());
                if stride > 1 {
                    (0..count).for_each(|at| reals[at] = reals[stride * at]);
                }
                let bytes = bytemuck::cast_slice_mut::<T, u8>(&mut reals);
                if dtype != Dtype::of(dtype.domain(), T::PRECISION) {
                    narrow_in_place::<T>(bytes, count, dtype);
                }
                let len = share.count() * dtype.bytes();
                values[..len].copy_from_slice(&bytes[..len]);
                Ok(())
            })?;
            progress((step + 1) as f64 / shares.steps() as f64)?;
        }
        Ok(())
    }
}
