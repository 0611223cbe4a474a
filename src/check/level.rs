//! The size of an array's values, from sums that threads, ranks and resumed runs can add up.

use std::ops::Range;

use crate::geometry::{Domain, Precision};
use crate::kernel::vectorised;
use crate::memory::{Block, Real};

/// Squares of doubles can overflow or vanish. Outside these bounds they are summed apart, scaled by `RESCALE`.
const PLAIN_SQUARES: Range<f64> = 1e-200..1e200;
const RESCALE: f64 = 1e180;
/// Separate sums let the compiler use vectors.
const WAYS: usize = 16;

/// Adds `squares`, which is the plain sum of the squares of `reals`, to the sums of the small, the plain and the large.
#[inline]
pub fn add_squares<'a, T: Real>(sums: &mut [f64], squares: f64, reals: impl Iterator<Item = &'a T>) {
    let scaled = |scale: f64| reals.map(|&real| (real.into() * scale).powi(2)).sum::<f64>();
    if T::PRECISION == Precision::Single || PLAIN_SQUARES.contains(&squares) {
        sums[1] += squares;
    } else if squares >= PLAIN_SQUARES.end {
        sums[2] += scaled(RESCALE.recip());
    } else {
        sums[0] += scaled(RESCALE);
    }
}

/// The root mean square of `count` values, from the three sums of their squares.
pub fn root_mean_square(sums: &[f64], count: f64) -> f64 {
    let root = |range: usize| (sums[range] / count).sqrt();
    (root(0) / RESCALE).hypot(root(1)).hypot(root(2) * RESCALE)
}

/// The three sums of the squares of the real parts, those of the imaginary parts, and the number of values.
#[derive(Clone, Copy, Default)]
pub struct LevelSums(pub [f64; Self::SUMS]);

impl LevelSums {
    pub const SUMS: usize = 7;

    /// If `domain` is real, so are the values, even in a complex block.
    pub fn of<T: Real>(block: &Block<'_, T>, domain: Domain) -> Self {
        let (mut level, width) = (Self::default(), block.view().domain.width());
        let mut add = |reals: &[T]| {
            let [even, odd] = vectorised(
                #[inline(always)]
                || alternate_squares(reals),
            );
            let parts = if width == 1 { [even + odd, 0.0] } else { [even, odd] };
            for (part, squares) in parts.into_iter().enumerate().take(domain.width().min(width)) {
                if squares != 0.0 || !is_zero(reals, part, width) {
                    add_squares(&mut level.0[3 * part..], squares, reals.iter().skip(part).step_by(width));
                }
            }
        };
        match block.as_packed() {
            Some(reals) => add(reals),
            None => block.for_each_stretch(|_, reals| add(reals)),
        }
        level.0[6] = block.region().count() as f64;
        level
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, part)| *sum += part);
    }

    /// Whether all the values were.
    pub fn is_finite(&self) -> bool {
        self.0.iter().all(|sum| sum.is_finite())
    }

    /// The root mean squares of the real and of the imaginary parts, if any value was seen.
    pub fn parts(&self) -> Option<[f64; 2]> {
        (self.0[6] > 0.0).then(|| [0, 3].map(|first| root_mean_square(&self.0[first..], self.0[6])))
    }

    /// The root of the sum of the squared magnitudes.
    pub fn norm(&self) -> f64 {
        self.magnitude().unwrap_or(0.0) * self.0[6].sqrt()
    }

    /// The root mean square of the magnitudes, if any value was seen.
    pub fn magnitude(&self) -> Option<f64> {
        self.parts().map(|[re, im]| re.hypot(im))
    }
}

/// Of one part of values whose squares sum to zero. Only those of doubles can have vanished.
fn is_zero<T: Real>(reals: &[T], part: usize, width: usize) -> bool {
    T::PRECISION == Precision::Single || reals.iter().skip(part).step_by(width).all(|real| real.is_zero())
}

/// The sums of the squares at even and at odd places.
#[inline(always)]
fn alternate_squares<T: Real>(reals: &[T]) -> [f64; 2] {
    let (mut ways, mut sums) = ([0.0; WAYS], [0.0; 2]);
    let (groups, rest) = reals.as_chunks::<WAYS>();
    for group in groups {
        ways.iter_mut().zip(group).for_each(|(sum, &real)| *sum += real.into() * real.into());
    }
    ways.iter().enumerate().for_each(|(at, sum)| sums[at % 2] += sum);
    rest.iter().enumerate().for_each(|(at, &real)| sums[at % 2] += real.into() * real.into());
    sums
}
