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
                if width == 1 {
                    reals
                        .iter_mut()
                        .zip(&factors)
                        .for_each(|(real, factor)| *real = T::nearest((*real).into() * factor.re));
                    continue;
                }
                for ([re, im], factor) in reals.as_chunks_mut().0.iter_mut().zip(&factors) {
                    let product = Complex64::new((*re).into(), (*im).into()) * factor;
                    (*re, *im) = (T::nearest(product.re), T::nearest(product.im));
                }
            }
        });
    }
}
