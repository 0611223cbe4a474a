//! What the caller does to the values between two transforms.

use num_complex::Complex64;

use crate::geometry::Dims;
use crate::memory::{Block, Real};

/// What a program's hooks do. Each value is shown to each hook once, in blocks whose axes may nest in any order.
pub trait Hooks<T>: Sync {
    fn apply(&self, hook: usize, thread: usize, block: &mut Block<'_, T>);
}

/// For a program that has no hooks.
pub struct NoHooks;

impl<T> Hooks<T> for NoHooks {
    fn apply(&self, _hook: usize, _thread: usize, _block: &mut Block<'_, T>) {}
}

/// A filter's hook. It gives the factors of neighbouring values of a spectrum: from a global index on, along an axis.
pub struct Factors<'a>(pub &'a (dyn Fn(Dims, usize, &mut [Complex64]) + Sync));

impl Factors<'_> {
    /// For the directions that ask for none.
    pub const NONE: Self = Self(&|_, _, _| ());
}

impl<T: Real> Hooks<T> for Factors<'_> {
    fn apply(&self, _hook: usize, _thread: usize, block: &mut Block<'_, T>) {
        const BATCH: usize = 64;
        let (dense, width) = (block.view().dense_axis(), block.view().domain.width());
        let mut factors = [Complex64::ZERO; BATCH];
        block.for_each_row_mut(|first, row| {
            for (reals, start) in row.chunks_mut(BATCH * width).zip((first[dense]..).step_by(BATCH)) {
                self.0(first.with(dense, start), dense, &mut factors[..reals.len() / width]);
                for (value, factor) in reals.chunks_exact_mut(width).zip(&factors) {
                    let product = Complex64::new(value[0].into(), value.get(1).map_or(0.0, |&im| im.into())) * factor;
                    value.iter_mut().zip([product.re, product.im]).for_each(|(real, new)| *real = T::nearest(new));
                }
            }
        });
    }
}
