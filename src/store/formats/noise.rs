//! Uniform noise in [-1, 1), a function of the seed and the global index alone.
//!
//! Real number `n` of the array, counted in C order, is output `n` of a SplitMix64 generator, cut to as many bits
//! as its type holds exactly.

use crate::geometry::{Dims, Region, View};
use crate::kernel::vectorised;
use crate::memory::{Block, Real};
use crate::store::Dtype;
use crate::store::runs::run_len;

pub const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;
/// The bits of a double's integer below its leading 32.
const LOW_BITS: u32 = f64::MANTISSA_DIGITS - 32;
/// One part of this many complex values is drawn at a time.
const BATCH: usize = 128;

#[inline(always)]
fn scramble(state: u64) -> u64 {
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb)
}

#[inline(always)]
pub fn mix(state: u64) -> u64 {
    let scrambled = scramble(state);
    scrambled ^ (scrambled >> 31)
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
        let (view, stored) = (*block.view(), self.layout.domain.width());
        let is_one_run =
            view.domain == self.layout.domain && run_len(&self.layout, &view.region) == view.region.count();
        if is_one_run && let Some(reals) = block.as_packed_mut() {
            return self.draw(self.layout.offset(&view.region.start), 1, reals);
        }
        let (step, width) = (self.layout.strides[block.stretch_axis()], view.domain.width());
        block.for_each_stretch_mut(|global, reals| {
            let first = self.layout.offset(global);
            if stored == width && (width == 1 || step == width) {
                return self.draw(first, step / width, reals);
            }
            let mut numbers = [T::zero(); BATCH];
            for (values, first) in reals.chunks_mut(2 * BATCH).zip((first..).step_by(BATCH * step)) {
                let (values, _) = values.as_chunks_mut::<2>();
                for part in 0..2 {
                    let numbers = &mut numbers[..values.len()];
                    if part < stored {
                        self.draw(first + part, step, numbers)
                    } else {
                        numbers.fill(T::zero())
                    }
                    values.iter_mut().zip(numbers).for_each(|(value, number)| value[part] = *number);
                }
            }
        });
    }

    /// Every `step`th number from the `first` on. Vectors cannot convert 64-bit integers, so the bits go in 32 or less.
    fn draw<T: Real>(&self, first: usize, step: usize, reals: &mut [T]) {
        let start = self.origin.wrapping_add((first as u64 + 1).wrapping_mul(GOLDEN_STEP));
        let (stride, bits) = ((step as u64).wrapping_mul(GOLDEN_STEP), self.bits);
        let unit = ((1u64 << (bits - 1)) as f64).recip();
        if bits <= f32::MANTISSA_DIGITS {
            // The last shift of `mix` does not reach these bits.
            let leading = |state: u64| (scramble(state) >> 32) as i32 >> (32 - bits);
            return generate(start, stride, reals, |state| T::nearest((leading(state) as f32 * unit as f32).into()));
        }
        generate(start, stride, reals, |state| {
            let (high, low) = ((mix(state) >> 32) as i32, (mix(state) as u32 >> (32 - LOW_BITS)) as i32);
            T::nearest((f64::from(high) * f64::from(1 << LOW_BITS) + f64::from(low)) * unit)
        });
    }
}

#[inline(always)]
fn generate<T>(mut state: u64, stride: u64, reals: &mut [T], number: impl Fn(u64) -> T) {
    vectorised(
        #[inline(always)]
        move || {
            for real in reals {
                *real = number(state);
                state = state.wrapping_add(stride);
            }
        },
    );
}
