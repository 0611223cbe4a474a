//! Reading and writing as a [`Regrouping`] says.

use std::ops::Range;
use std::sync::Arc;

use crate::comm::Comm;
use crate::error::Result;
use crate::exchange::Reshaper;
use crate::geometry::{Region, View};
use crate::job::plan::regrouping::Regrouping;
use crate::machine::Machine;
use crate::memory::{Block, Buffer, Pool, Real};
use crate::plan::Reshape;

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    FromFile,
    ToFile,
}

/// All ranks' part in moving tiles to or from a file.
pub struct Regrouper<'a> {
    pub regrouping: &'a Regrouping,
    pub flow: Flow,
    pub comm: &'a Comm,
    pub pool: &'a Arc<Pool>,
}

impl Regrouper<'_> {
    /// Collective. The ranks hold the tiles with these `numbers`, as `tile_of` says, and a rank that has none has no
    /// block. `transfer` reads or writes a portion, and is told the fraction done. A failure ends only its own group.
    pub fn run<T: Real>(
        &self,
        numbers: Range<usize>,
        tile_of: &dyn Fn(usize) -> Option<Region>,
        block: Option<&mut Block<'_, T>>,
        transfer: &mut dyn FnMut(&mut Block<'_, T>, f64) -> Result<()>,
    ) -> Result<()> {
        let own = tile_of(self.comm.rank());
        let found = own
            .and_then(|own| self.regrouping.groups(numbers).enumerate().find(|(_, (_, bounds))| bounds.contains(&own)));
        let group = self.comm.split(found.as_ref().map_or(0, |(number, _)| number + 1));
        let (Some((_, (_, bounds))), Some(block)) = (found, block) else { return Ok(()) };
        let tiles: Vec<_> = (0..self.comm.size()).filter_map(tile_of).filter(|tile| bounds.contains(tile)).collect();

        let (portions, domain) = (self.regrouping.portions(&bounds), block.view().domain);
        let (shape, machine) = (self.regrouping.shape, Machine::new(group.size(), self.pool.threads()));
        let mut reals = group.together(Buffer::<T>::zeroed(portions.tile(0).count() * domain.width()))?;
        let (steps, mut status) = (portions.count().div_ceil(group.size()), Ok(()));
        for step in 0..steps {
            let tile = |member: usize| tiles[member];
            let portion = |member: usize| match step * group.size() + member {
                number if number < portions.count() => portions.tile(number),
                _ => bounds.with(0, 0..0),
            };
            let (held, wanted): (&dyn Fn(usize) -> Region, &dyn Fn(usize) -> Region) =
                if self.flow == Flow::ToFile { (&tile, &portion) } else { (&portion, &tile) };
            let reshape = Reshape::new(&shape, (domain, T::PRECISION), held, wanted, group.rank(), &machine);
            let mut staged = Block::new(&mut reals, View::packed(&portion(group.rank()), domain));
            let (is_idle, done) = (staged.region().is_empty(), (step + 1) as f64 / steps as f64);
            if self.flow == Flow::FromFile && !is_idle {
                status = transfer(&mut staged, done);
            }
            let mut reshaper =
                group.together(status.clone().and_then(|()| Reshaper::new(&group, self.pool, reshape)))?;
            let (from, to) = if self.flow == Flow::ToFile { (&*block, &staged) } else { (&staged, &*block) };
            // SAFETY: both blocks are borrowed uniquely, and hold the boxes that were named.
            unsafe { reshaper.copy(&from.strided(), &to.strided()) };
            if self.flow == Flow::ToFile && !is_idle {
                status = transfer(&mut staged, done);
            }
        }
        status
    }
}
