//! A factor that varies along one axis: a taper, or a chirp.

use std::sync::Arc;

use num_complex::Complex64;

use super::Taper;
use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::kernel::multiply;
use crate::memory::{Block, Real};

/// The factors of a longer axis are computed as they are needed, in pieces.
const LONGEST_TABLE: usize = 1 << 18;
const PIECE: usize = 1 << 10;

/// Gives the factors from an index on.
type FactorsFrom = Arc<dyn Fn(usize, &mut [Complex64]) + Send + Sync>;

#[derive(Clone)]
pub struct Profile {
    pub name: &'static str,
    pub axis: usize,
    len: usize,
    domain: Domain,
    factors: FactorsFrom,
}

impl Profile {
    pub(super) fn new(name: &'static str, axis: usize, len: usize, domain: Domain, factors: FactorsFrom) -> Self {
        Self { name, axis, len, domain, factors }
    }

    /// With a mean square of 1.
    pub fn of_taper(taper: Taper, axis: usize, len: usize) -> Result<Self> {
        let scale = taper.normalising(len)?;
        let factors = move |first: usize, factors: &mut [Complex64]| {
            for (factor, index) in factors.iter_mut().zip(first..) {
                *factor = (scale * taper.at(index as f64, len)).into();
            }
        };
        Ok(Self::new("the taper", axis, len, Domain::Real, Arc::new(factors)))
    }

    pub fn bytes(&self, precision: Precision) -> usize {
        self.table_len() * self.domain.width() * precision.bytes()
    }

    fn table_len(&self) -> usize {
        if self.len <= LONGEST_TABLE { self.len } else { 0 }
    }

    /// Fills `reals` with the factors from an index on.
    fn fill<T: Real>(&self, first: usize, reals: &mut [T]) {
        let (mut exact, width) = ([Complex64::ZERO; PIECE], self.domain.width());
        for (reals, first) in reals.chunks_mut(PIECE * width).zip((first..).step_by(PIECE)) {
            (self.factors)(first, &mut exact[..reals.len() / width]);
            match self.domain {
                Domain::Real => reals.iter_mut().zip(&exact).for_each(|(real, factor)| *real = T::nearest(factor.re)),
                Domain::Complex => {
                    let parts: &[f64] = bytemuck::cast_slice(&exact);
                    reals.iter_mut().zip(parts).for_each(|(real, &part)| *real = T::nearest(part));
                }
            }
        }
    }

    /// What multiplies a block by it.
    pub fn multiplication<T: Real>(&self) -> impl Fn(&mut Block<'_, T>) + Send + Sync + use<T> {
        let (profile, axis, width) = (self.clone(), self.axis, self.domain.width());
        let mut table = vec![T::zero(); self.table_len() * width];
        self.fill(0, &mut table);
        move |block| {
            let region = *block.region();
            let line = Region::whole(&Dims::filled(region.ndim(), 1));
            let view = |range| View::packed(&line.with(axis, range), profile.domain);
            if !table.is_empty() {
                return Block::lend(&table, view(0..profile.len), |factors| multiply(block, factors));
            }
            let (mut reals, range) = ([T::zero(); 2 * PIECE], region.range(axis));
            for first in range.clone().step_by(PIECE) {
                let piece = first..range.end.min(first + PIECE);
                profile.fill(first, &mut reals[..piece.len() * width]);
                multiply(&mut block.part(&region.with(axis, piece.clone())), &Block::new(&mut reals, view(piece)));
            }
        }
    }
}
