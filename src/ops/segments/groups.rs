//! Groups of neighbouring segments, and the mean of all segments from the groups' own.

use std::ops::Range;

use super::ReadBox;
use crate::error::Result;
use crate::geometry::{Dims, Domain, Region, Tiling, View};
use crate::memory::{Block, Real};

/// The values of the result that are summed at a time, and the reals that are read for them at a time.
const TILE_VALUES: usize = 1 << 12;
const READ_REALS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Groups {
    /// The shape of one group's means.
    pub(super) shape: Dims,
    pub(super) domain: Domain,
    pub(super) segments: usize,
    /// The segments in each but the last.
    pub(super) size: usize,
}

impl Groups {
    pub(super) const BYTES: usize = (2 * TILE_VALUES + READ_REALS) * size_of::<f64>();

    pub(super) fn count(&self) -> usize {
        self.segments.div_ceil(self.size)
    }

    pub(super) fn segments(&self, groups: Range<usize>) -> Range<usize> {
        groups.start * self.size..self.segments.min(groups.end * self.size)
    }

    pub(super) fn least(&self) -> Dims {
        Tiling::of_size(&Region::whole(&self.shape), TILE_VALUES).tile(0).shape
    }

    /// `read` gives the groups' means, along the first axis.
    pub(super) fn fill<T: Real>(&self, block: &mut Block<'_, T>, read: &ReadBox<'_, T>) -> Result<()> {
        let mut means = vec![T::zero(); READ_REALS];
        for tile in Tiling::of_size(block.region(), TILE_VALUES).tiles() {
            let mut sums = vec![0.0; tile.count() * self.domain.width()];
            let at_once = READ_REALS / sums.len();
            for first in (0..self.count()).step_by(at_once) {
                let groups = first..self.count().min(first + at_once);
                let region =
                    Region { start: tile.start.inserted(0, first), shape: tile.shape.inserted(0, groups.len()) };
                read(&mut Block::new(&mut means, View::packed(&region, self.domain)))?;
                for (group, means) in groups.zip(means.chunks(sums.len())) {
                    let weight = self.segments(group..group + 1).len() as f64 / self.segments as f64;
                    sums.iter_mut().zip(means).for_each(|(sum, &mean)| *sum += weight * mean.into());
                }
            }
            means.iter_mut().zip(sums).for_each(|(mean, sum)| *mean = T::nearest(sum));
            block.copy_from(&Block::new(&mut means, View::packed(&tile, self.domain)));
        }
        Ok(())
    }
}
