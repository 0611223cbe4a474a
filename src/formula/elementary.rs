//! Elementary functions of many doubles, in loops with no branches, which the compiler turns into vector instructions.
//!
//! Each is good to a few units in the last place, and gives the same bits on every processor. The few arguments that
//! its series cannot take are found afterwards, and left to the C library.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E};
use std::iter::zip;

use crate::kernel::vectorised;

/// Adding this rounds to a whole number, which is then in the sum's lowest bits.
const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const EXPONENT_BIAS: u64 = 1023;
/// In two parts, the first so short that its product with any exponent is exact.
const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
/// Likewise π/2, of which the first three parts have 24 bits or fewer.
const QUARTER_TURN: [f64; 4] =
    [1.570_796_251_296_997, 7.549_789_415_861_596e-8, 5.390_302_529_957_765e-15, 3.282_003_542_873_500_5e-22];
/// Below this, the number of quarter turns has 29 bits.
const LARGEST_ANGLE: f64 = 8e8;

/// 1/first!, 1/(first + 2)! and so on.
const fn every_other_inverse_factorial<const N: usize>(first: usize) -> [f64; N] {
    let (mut table, mut n, mut factorial) = ([1.0; N], 1, 1.0);
    while n <= first + 2 * (N - 1) {
        factorial *= n as f64;
        if n >= first && (n - first).is_multiple_of(2) {
            table[(n - first) / 2] = 1.0 / factorial;
        }
        n += 1;
    }
    table
}

#[inline(always)]
fn polynomial<const N: usize>(coefficients: [f64; N], x: f64) -> f64 {
    let (mut sum, mut degree) = (coefficients[N - 1], N - 1);
    while degree > 0 {
        degree -= 1;
        sum = sum * x + coefficients[degree];
    }
    sum
}

/// Of an integer from −1022 to 1023.
#[inline(always)]
fn two_to_the(power: f64) -> f64 {
    f64::from_bits((power + ROUNDER).to_bits().wrapping_add(EXPONENT_BIAS) << FRACTION_BITS)
}

/// Whether a test holds for all the values. It does not stop early, and so is done on vectors.
#[inline(always)]
fn all(values: &[f64], holds: impl Fn(f64) -> bool) -> bool {
    values.iter().fold(0u64, |failures, &value| failures | u64::from(!holds(value))) == 0
}

#[inline(always)]
pub fn map(arguments: &[f64], results: &mut [f64], function: impl Fn(f64) -> f64) {
    vectorised(
        #[inline(always)]
        || {
            for (result, &x) in zip(results, arguments) {
                *result = function(x);
            }
        },
    );
}

#[inline(always)]
pub fn map_pairs(firsts: &[f64], seconds: &[f64], results: &mut [f64], function: impl Fn(f64, f64) -> f64) {
    vectorised(
        #[inline(always)]
        || {
            for (result, (&x, &y)) in zip(results, zip(firsts, seconds)) {
                *result = function(x, y);
            }
        },
    );
}

/// Gives each argument that is not `usual` the result of a slower function.
#[inline(always)]
fn mend(arguments: &[f64], results: &mut [f64], is_usual: impl Fn(f64) -> bool, function: fn(f64) -> f64) {
    let are_usual = vectorised(
        #[inline(always)]
        || all(arguments, &is_usual),
    );
    if !are_usual {
        zip(results, arguments).filter(|pair| !is_usual(*pair.1)).for_each(|(result, &x)| *result = function(x));
    }
}

pub fn exp(arguments: &[f64], results: &mut [f64]) {
    map(
        arguments,
        results,
        #[inline(always)]
        |x| {
            // A product that underflows is slow, and the tails of a Gaussian may be most of an array.
            let vanishes = x < -746.0;
            let x = if vanishes { 0.0 } else { x };
            let x = if x > 710.0 { 710.0 } else { x };
            let power = (x * LOG2_E + ROUNDER) - ROUNDER;
            let rest = x - power * LN_2[0] - power * LN_2[1];
            let even = polynomial(const { every_other_inverse_factorial::<7>(0) }, rest * rest);
            let odd = polynomial(const { every_other_inverse_factorial::<7>(1) }, rest * rest);
            // In two factors, since the power may be one of a subnormal number.
            let half = (0.5 * power + ROUNDER) - ROUNDER;
            let result = (even + rest * odd) * two_to_the(half) * two_to_the(power - half);
            if vanishes { 0.0 } else { result }
        },
    );
}

pub fn log(arguments: &[f64], results: &mut [f64]) {
    const INVERSE_ODDS: [f64; 10] = {
        let (mut table, mut n) = ([0.0; 10], 0);
        while n < table.len() {
            table[n] = 1.0 / (2 * n + 1) as f64;
            n += 1;
        }
        table
    };
    map(
        arguments,
        results,
        #[inline(always)]
        |x| {
            // x = 2^power × m with m from √½ to √2, and log m = 2 atanh((m − 1) / (m + 1)).
            let lifted = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
            let power =
                f64::from_bits(ROUNDER.to_bits() + (lifted >> FRACTION_BITS)) - (ROUNDER + EXPONENT_BIAS as f64);
            let m = f64::from_bits((lifted & ((1 << FRACTION_BITS) - 1)) + FRAC_1_SQRT_2.to_bits());
            let ratio = (m - 1.0) / (m + 1.0);
            power * LN_2[0] + (2.0 * ratio * polynomial(INVERSE_ODDS, ratio * ratio) + power * LN_2[1])
        },
    );
    mend(arguments, results, |x| (f64::MIN_POSITIVE..=f64::MAX).contains(&x), f64::ln);
}

pub fn cos_sin(angles: &[f64], cosines: &mut [f64], sines: &mut [f64]) {
    vectorised(
        #[inline(always)]
        || {
            for (&angle, (cosine, sine)) in zip(angles, zip(&mut *cosines, &mut *sines)) {
                let rounded = angle * FRAC_2_PI + ROUNDER;
                let (quarters, quadrant) = (rounded - ROUNDER, rounded.to_bits());
                let [a, b, c, d] = QUARTER_TURN;
                let rest = angle - quarters * a - quarters * b - quarters * c - quarters * d;
                let even = polynomial(const { every_other_inverse_factorial::<9>(0) }, -rest * rest);
                let odd = polynomial(const { every_other_inverse_factorial::<8>(1) }, -rest * rest) * rest;
                let (x, y) = if quadrant & 1 == 0 { (even, odd) } else { (-odd, even) };
                let sign = (quadrant & 2) << 62;
                (*cosine, *sine) = (f64::from_bits(x.to_bits() ^ sign), f64::from_bits(y.to_bits() ^ sign));
            }
        },
    );
    let is_usual = |angle: f64| angle.abs() < LARGEST_ANGLE;
    mend(angles, cosines, is_usual, f64::cos);
    mend(angles, sines, is_usual, f64::sin);
}

pub fn hypot(xs: &[f64], ys: &[f64], results: &mut [f64]) {
    map_pairs(xs, ys, results, |x, y| (x * x + y * y).sqrt());
    for (result, (x, y)) in zip(results, zip(xs, ys)).filter(|(result, _)| !(1e-150..1e150).contains(*result)) {
        *result = x.hypot(*y);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_function_is_within_a_few_roundings_of_the_c_librarys() {
        let mut random = fastrand::Rng::with_seed(1);
        let draw = |_| (random.f64() - 0.5) * 10f64.powi(random.i32(-12..12));
        let edges = [0.0, 1.0, -745.0, -720.0, 709.7, 709.8, 5e-324, f64::MAX, f64::INFINITY, -f64::INFINITY, f64::NAN];
        let xs: Vec<f64> = (0..100_000).map(draw).chain(edges).collect();
        let [mut exps, mut logs, mut cosines, mut sines] = [(); 4].map(|()| vec![0.0; xs.len()]);
        exp(&xs, &mut exps);
        log(&xs, &mut logs);
        cos_sin(&xs, &mut cosines, &mut sines);
        for (at, x) in xs.iter().enumerate() {
            for (found, wanted) in
                [(exps[at], x.exp()), (logs[at], x.ln()), (cosines[at], x.cos()), (sines[at], x.sin())]
            {
                let is_near = (found - wanted).abs() <= 4.0 * f64::EPSILON * wanted.abs() + 5e-324;
                assert!(is_near || found == wanted || (found.is_nan() && wanted.is_nan()), "{x}: {found}, {wanted}");
            }
        }
    }
}
