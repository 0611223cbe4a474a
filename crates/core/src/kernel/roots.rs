//! Roots of unity, and the lengths that factor well.

use std::f64::consts::FRAC_PI_4;

use num_complex::{Complex, Complex64};

use crate::memory::Real;

/// exp(−2πi k/n). The angle is reduced to the first octant in integers, so the error does not grow with k or n.
pub fn root_of_unity(k: usize, n: usize) -> Complex64 {
    let eighths = 8 * (k % n);
    let (octant, rest) = (eighths / n, eighths % n);
    let from_axis = if octant % 2 == 0 { rest } else { n - rest };
    let (sin, cos) = (FRAC_PI_4 * (from_axis as f64 / n as f64)).sin_cos();
    let (re, im) = match octant {
        0 => (cos, sin),
        1 => (sin, cos),
        2 => (-sin, cos),
        3 => (-cos, sin),
        4 => (-cos, -sin),
        5 => (-sin, -cos),
        6 => (sin, -cos),
        _ => (cos, -sin),
    };
    Complex::new(re, -im)
}

pub(super) fn rounded<T: Real>(value: Complex64) -> Complex<T> {
    Complex::new(T::nearest(value.re), T::nearest(value.im))
}

/// Whether no prime factor of `n` is over 7.
pub(super) fn is_smooth(mut n: usize) -> bool {
    for prime in [2, 3, 5, 7] {
        while n > 1 && n.is_multiple_of(prime) {
            n /= prime;
        }
    }
    n == 1
}

/// The smallest length from `n` on with no prime factor over 7. Past 16 it is even, which halves a real transform.
pub fn next_fast_length(n: usize) -> usize {
    let n = n.max(1);
    let powers = |base: usize, first: usize| {
        std::iter::successors(Some(first), move |power| power.checked_mul(base).filter(|_| *power < n))
    };
    powers(7, if n > 16 { 2 } else { 1 })
        .flat_map(|sevens| powers(5, sevens))
        .flat_map(|fives| powers(3, fives))
        .map(|odd| odd * n.div_ceil(odd).next_power_of_two())
        .fold(usize::MAX, usize::min)
}
