//! From the numbers that are computed with to those of an output's type.

use half::f16;

use crate::memory::Real;
use crate::store::Dtype;

/// Numbers pass through doubles on the stack, this many at a time.
const BATCH: usize = 512;

/// Replaces the first `count` reals by numbers of `dtype`, which are no wider.
pub fn narrow_in_place<T: Real>(buffer: &mut [u8], count: usize, dtype: Dtype) {
    let (mut batch, bytes) = ([0.0; BATCH], dtype.bytes() / dtype.domain().width());
    // From the front, so that no number lands on a real that is still to be read.
    for first in (0..count).step_by(BATCH) {
        let doubles = &mut batch[..BATCH.min(count - first)];
        let reals = &bytemuck::cast_slice::<u8, T>(buffer)[first..];
        doubles.iter_mut().zip(reals).for_each(|(double, &real)| *double = real.into());
        narrow(doubles, dtype, &mut buffer[first * bytes..][..doubles.len() * bytes]);
    }
}

/// Doubles hold every narrower type exactly. A 64-bit integer in `packed` stays if it rounds to its double, so a
/// caller that has the exact values puts them there.
pub fn narrow(doubles: &[f64], dtype: Dtype, packed: &mut [u8]) {
    fn each<N: bytemuck::Pod>(doubles: &[f64], packed: &mut [u8], narrow: impl Fn(f64, N) -> N) {
        bytemuck::cast_slice_mut(packed).iter_mut().zip(doubles).for_each(|(to, &from)| *to = narrow(from, *to));
    }
    match dtype {
        Dtype::Bool | Dtype::Uint8 => each(doubles, packed, |double, _| double as u8),
        Dtype::Uint16 => each(doubles, packed, |double, _| double as u16),
        Dtype::Uint32 => each(doubles, packed, |double, _| double as u32),
        Dtype::Uint64 => {
            each(doubles, packed, |double, exact: u64| if exact as f64 == double { exact } else { double as u64 })
        }
        Dtype::Int8 => each(doubles, packed, |double, _| double as i8),
        Dtype::Int16 => each(doubles, packed, |double, _| double as i16),
        Dtype::Int32 => each(doubles, packed, |double, _| double as i32),
        Dtype::Int64 => {
            each(doubles, packed, |double, exact: i64| if exact as f64 == double { exact } else { double as i64 })
        }
        Dtype::Float16 => each(doubles, packed, |double, _| f16::from_f64(double).to_bits()),
        Dtype::Float32 | Dtype::Complex64 => each(doubles, packed, |double, _| double as f32),
        Dtype::Float64 | Dtype::Complex128 => each(doubles, packed, |double, _| double),
    }
}
