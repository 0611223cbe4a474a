//! Work on single values, in loops that the compiler turns into vector instructions.

use crate::geometry::{Dims, Domain};
use crate::memory::{Block, Real};
use crate::simd::vectorised;

/// The cosine and the sine of 2π × `turns`, which is below 2^51 in size. Whole turns are dropped in double precision.
#[inline(always)]
pub fn phasor<T: Real>(turns: f64) -> (T, T) {
    phasor_of_half(half_angle(turns))
}

/// The part of [`phasor`] that needs double precision. It lies within ±π/2, where Taylor's series need no cases.
#[inline(always)]
pub fn half_angle<T: Real>(turns: f64) -> T {
    // Adding this leaves no bits for a fraction, so the sum is rounded to a whole number.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    T::nearest((turns - ((turns + ROUNDER) - ROUNDER)) * std::f64::consts::PI)
}

/// The rest of it.
#[inline(always)]
pub fn phasor_of_half<T: Real>(half: T) -> (T, T) {
    const INVERSE_FACTORIALS: [f64; 22] = {
        let (mut table, mut n, mut factorial) = ([1.0; 22], 1, 1.0);
        while n < table.len() {
            factorial *= n as f64;
            table[n] = 1.0 / factorial;
            n += 1;
        }
        table
    };
    let (minus_square, mut cosine, mut sine) = (-half * half, T::zero(), T::zero());
    let mut term = if size_of::<T>() == 4 { 7 } else { 11 };
    while term > 0 {
        term -= 1;
        cosine = cosine * minus_square + T::nearest(INVERSE_FACTORIALS[2 * term]);
        sine = sine * minus_square + T::nearest(INVERSE_FACTORIALS[2 * term + 1]);
    }
    sine *= half;
    ((cosine - sine) * (cosine + sine), (sine + sine) * cosine)
}

/// The product of two complex values.
#[inline(always)]
pub fn times<T: Real>(value: [T; 2], (re, im): (T, T)) -> [T; 2] {
    [value[0] * re - value[1] * im, value[0] * im + value[1] * re]
}

/// Multiplies each value by the factor's at the same global index, or by its only one along an axis.
///
/// A real block takes the factor's real parts.
pub fn multiply<T: Real>(block: &mut Block<'_, T>, factor: &Block<'_, T>) {
    let (view, other) = (*block.view(), *factor.view());
    if view.region.is_empty() {
        return;
    }
    let step = |axis: usize| {
        let (needed, held) = (view.region.range(axis), other.region.range(axis));
        assert!(
            held.len() == 1 || (held.start <= needed.start && needed.end <= held.end),
            "the factor covers the block"
        );
        if held.len() == 1 { 0 } else { other.strides[axis] }
    };
    let steps: Dims = (0..view.region.ndim()).map(step).collect();
    let step = steps[view.dense_axis()];
    let multiply_row = |at: &Dims, row: &mut [T]| {
        let offsets = at.iter().zip(&*other.region.start).zip(&*steps);
        let offset: usize = offsets.map(|((at, start), step)| at.saturating_sub(*start) * step).sum();
        let count = row.len() / view.domain.width();
        // SAFETY: the factor covers the row, so its first and last values for it lie in one allocation. Nothing
        // writes to that while the factor is shared, for operands are never cut among writers.
        let reals = unsafe {
            std::slice::from_raw_parts(factor.as_ptr().add(offset), (count - 1) * step + other.domain.width())
        };
        vectorised(
            #[inline(always)]
            || match (view.domain, other.domain) {
                (Domain::Real, _) => scale::<T, 1>(row, reals, step),
                (Domain::Complex, Domain::Real) => scale::<T, 2>(row, reals, step),
                (Domain::Complex, Domain::Complex) => {
                    let values = row.as_chunks_mut().0.iter_mut();
                    match step {
                        2 => values
                            .zip(reals.as_chunks().0)
                            .for_each(|(value, &[re, im])| *value = times(*value, (re, im))),
                        _ => values
                            .zip(0..)
                            .for_each(|(value, at)| *value = times(*value, (reals[at * step], reals[at * step + 1]))),
                    }
                }
            },
        );
    };
    block.for_each_row_mut(multiply_row);
}

#[inline(always)]
fn scale<T: Real, const WIDTH: usize>(row: &mut [T], factors: &[T], step: usize) {
    let values = row.as_chunks_mut::<WIDTH>().0.iter_mut();
    match step {
        1 => values.zip(factors).for_each(|(value, &factor)| *value = value.map(|part| part * factor)),
        _ => values.zip(0..).for_each(|(value, at)| *value = value.map(|part| part * factors[at * step])),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phasor_keeps_its_precision_after_many_turns() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let turns = (random.f64() - 0.5) * 10f64.powi(random.i32(0..10));
            let (sine, cosine) = (std::f64::consts::TAU * (turns - turns.round())).sin_cos();
            let error = |found: (f64, f64)| (found.0 - cosine).hypot(found.1 - sine);
            let single = phasor::<f32>(turns);
            assert!(error((single.0.into(), single.1.into())) < 5e-7, "{turns}");
            assert!(error(phasor(turns)) < 1e-15, "{turns}");
        }
    }
}
