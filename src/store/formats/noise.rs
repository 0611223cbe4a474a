//! Uniform noise in [-1, 1), a function of the seed and the global index alone.
//!
//! Real number `n` of the array, counted in C order, is output `n` of a SplitMix64 generator, cut to as many bits
//! as its type holds exactly.

use crate::geometry::{Dims, Region, View};
use crate::memory::{Block, Real};
use crate::store::Dtype;

const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline(always)]
fn mix(mut state: u64) -> u64 {
    state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}

pub struct Noise {
    /// The whole array, packed.
    layout: View,
    origin: u64,
    bits: u32,
}

impl Noise {
    pub fn new(shape: &Dims, dtype: Dtype, seed: u64) -> Self {
        let bits = match dtype {
            Dtype::Float16 => half::f16::MANTISSA_DIGITS,
            Dtype::Float32 | Dtype::Complex64 => f32::MANTISSA_DIGITS,
            _ => f64::MANTISSA_DIGITS,
        };
        Self { layout: View::packed(&Region::whole(shape), dtype.domain()), origin: mix(seed), bits }
    }

    pub fn fill<T: Real>(&self, block: &mut Block<'_, T>) {
        let unit = ((1u64 << (self.bits - 1)) as f64).recip();
        let number = |place: usize| {
            let state = self.origin.wrapping_add((place as u64 + 1).wrapping_mul(GOLDEN_STEP));
            T::nearest((mix(state) as i64 >> (64 - self.bits)) as f64 * unit)
        };
        let (step, stored) = (self.layout.strides[block.view().dense_axis()], self.layout.domain.width());
        let width = block.view().domain.width();
        block.for_each_row_mut(|global, row| {
            let first = self.layout.offset(global);
            if step == width && stored == width {
                return row.iter_mut().enumerate().for_each(|(at, real)| *real = number(first + at));
            }
            for (at, value) in row.chunks_exact_mut(width).enumerate() {
                for (part, real) in value.iter_mut().enumerate() {
                    *real = if part < stored { number(first + at * step + part) } else { T::zero() };
                }
            }
        });
    }
}
