//! Gaussian noise of unit variance, a function of the seed and the global index alone.
//!
//! Value `n` of the array, counted in C order, comes from outputs `2n` and `2n + 1` of a SplitMix64 generator by Box
//! and Muller's method, and is rounded to its type. The two parts of a complex value share its variance.

use std::f64::consts::TAU;
use std::iter::zip;

use super::noise::{GOLDEN_STEP, mix};
use crate::formula::elementary::{cos_sin, log, map_pairs};
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::kernel::vectorised;
use crate::memory::{Block, Real};
use crate::store::Dtype;

/// The values that are drawn together.
const BATCH: usize = 128;

pub struct Normal {
    /// The whole array, with a stride of one for each value.
    layout: View,
    origin: u64,
    dtype: Dtype,
}

/// In (0, 1). Vectors cannot convert 64-bit integers, so the bits become the fraction of a number from 1 to 2.
#[inline(always)]
fn uniform(state: u64) -> f64 {
    f64::from_bits(1f64.to_bits() | mix(state) >> 12) - (1.0 - f64::EPSILON / 2.0)
}

impl Normal {
    pub fn new(shape: &Dims, dtype: Dtype, seed: u64) -> Self {
        // Mixed twice, so that it has nothing in common with the uniform noise of this seed.
        let origin = mix(mix(seed).wrapping_add(GOLDEN_STEP));
        Self { layout: View::packed(&Region::whole(shape), Domain::Real), origin, dtype }
    }

    pub fn fill<T: Real>(&self, block: &mut Block<'_, T>) {
        let (step, width) = (self.layout.strides[block.stretch_axis()], block.view().domain.width());
        let mut parts = [[0.0; BATCH]; 2];
        block.for_each_stretch_mut(|global, reals| {
            let firsts = (self.layout.offset(global)..).step_by(BATCH * step);
            for (reals, first) in zip(reals.chunks_mut(width * BATCH), firsts) {
                self.draw(first, step, parts.each_mut().map(|part| &mut part[..reals.len() / width]));
                for (number, part) in parts.iter().enumerate().take(width) {
                    zip(reals[number..].iter_mut().step_by(width), part).for_each(|(real, &x)| *real = T::nearest(x));
                }
            }
        });
    }

    /// Every `step`th value from the `first` on.
    fn draw(&self, first: usize, step: usize, [re, im]: [&mut [f64]; 2]) {
        let mut buffers = [[0.0; BATCH]; 3];
        let [logs, cosines, sines] = buffers.each_mut().map(|buffer| &mut buffer[..re.len()]);
        let mut state = self.origin.wrapping_add((2 * first as u64 + 1).wrapping_mul(GOLDEN_STEP));
        let stride = (2 * step as u64).wrapping_mul(GOLDEN_STEP);
        vectorised(
            #[inline(always)]
            || {
                for (size, angle) in zip(&mut *re, &mut *im) {
                    (*size, *angle) = (uniform(state), TAU * uniform(state.wrapping_add(GOLDEN_STEP)));
                    state = state.wrapping_add(stride);
                }
            },
        );
        log(re, logs);
        cos_sin(im, cosines, sines);
        let is_single = self.dtype.precision() == Precision::Single;
        let factor = -2.0 / self.dtype.domain().width() as f64;
        let part = |log: f64, wave: f64| {
            let exact = (factor * log).sqrt() * wave;
            if is_single { f64::from(exact as f32) } else { exact }
        };
        map_pairs(logs, cosines, re, part);
        match self.dtype.domain() {
            Domain::Real => im.fill(0.0),
            Domain::Complex => map_pairs(logs, sines, im, part),
        }
        if self.dtype == Dtype::Float16 {
            re.iter_mut().for_each(|real| *real = half::f16::from_f64(*real).to_f64());
        }
    }
}
