//! The spectrum in a band, by Bluestein's method. With frequencies f + 2sk in cycles per sample, and e(t) = exp(2πi t),
//!
//! ```text
//! Σ x[j] e(−(f + 2sk) j)  =  e(−sk²) Σ x[j] e(−fj − sj²) e(s (k − j)²)
//! ```
//!
//! which is a convolution between two multiplications by a chirp.

use std::ops::Range;
use std::sync::Arc;

use num_complex::Complex64;

use super::{Frequencies, Profile, ZoomOptions};
use crate::error::{Error, Result};
use crate::geometry::{Domain, MAX_VALUES};
use crate::kernel::{next_fast_length, phasor, vectorised};
use crate::program::resolve_axes;

/// Beyond this many cycles per sample, a double keeps too little of a frequency's fraction to be meant.
const HIGHEST_FREQUENCY: f64 = 1e6;

/// What is asked along one axis.
#[derive(Clone, Copy)]
pub struct Band {
    pub axis: usize,
    pub low: f64,
    pub high: f64,
    /// Of the frequencies, of which the last lies one step below `high`.
    pub count: usize,
}

impl ZoomOptions {
    /// The number of axes that the lists are for, unless they have one entry for all.
    pub fn axis_count(&self) -> usize {
        self.axes.as_ref().map_or(self.band.0.len().max(self.shape.len()), Vec::len)
    }

    /// From the last axis to the first.
    pub fn bands(&self, ndim: usize) -> Result<Vec<Band>> {
        let (bands, counts, wanted) = (&self.band.0, &self.shape, self.axis_count());
        if let Some((given, what)) =
            [(bands.len(), "bands"), (counts.len(), "lengths")].into_iter().find(|list| ![1, wanted].contains(&list.0))
        {
            return Err(Error::invalid(format!("{given} {what} are given for {wanted} axes"))
                .with_help("give one for all axes, or one for each"));
        }
        if let Some(count) = counts.iter().find(|&&count| count > MAX_VALUES) {
            return Err(Error::invalid(format!("{count} frequencies are past the limit")));
        }
        let band = |(place, axis): (usize, usize)| {
            let [low, high] = bands[place % bands.len()];
            Band { axis, low, high, count: counts[place % counts.len()] }
        };
        let mut all: Vec<_> =
            resolve_axes(self.axes.as_deref(), Some(wanted), ndim)?.into_iter().enumerate().map(band).collect();
        all.sort_by_key(|band| std::cmp::Reverse(band.axis));
        Ok(all)
    }
}

/// e(a + bj + cj²). Its phases are fractions of a turn in 128 bits, which wrap as turns do, so no line is too long.
#[derive(Clone, Copy, Debug, Default)]
pub struct QuadraticPhase {
    constant: u128,
    linear: u128,
    quadratic: u128,
}

/// The fraction of a turn, in units of 2^−128.
fn fixed(turns: f64) -> u128 {
    (((turns - turns.round()) * 2f64.powi(127)) as i128 as u128) << 1
}

fn turns(phase: u128) -> f64 {
    (phase >> 64) as i64 as f64 * 2f64.powi(-64)
}

impl QuadraticPhase {
    fn phase(&self, index: usize) -> u128 {
        let index = index as u128;
        self.quadratic.wrapping_mul(index).wrapping_add(self.linear).wrapping_mul(index).wrapping_add(self.constant)
    }

    pub(super) fn fill(&self, first: usize, values: &mut [Complex64]) {
        let (mut phase, bend) = (self.phase(first), self.quadratic.wrapping_mul(2));
        let mut slope = self.phase(first + 1).wrapping_sub(phase);
        for value in values.iter_mut() {
            value.re = turns(phase);
            (phase, slope) = (phase.wrapping_add(slope), slope.wrapping_add(bend));
        }
        vectorised(
            #[inline(always)]
            || {
                for value in values {
                    (value.re, value.im) = phasor(value.re);
                }
            },
        );
    }

    pub fn along(self, axis: usize, len: usize) -> Profile {
        Profile::new("a chirp", axis, len, Domain::Complex, Arc::new(move |first, values| self.fill(first, values)))
    }
}

/// The parts of the method, along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Zoom {
    len: usize,
    count: usize,
    /// f and s.
    low: u128,
    half_step: u128,
}

impl Zoom {
    /// For `len` samples that lie `spacing` apart.
    pub fn new(Band { axis, low, high, count }: Band, len: usize, spacing: f64) -> Result<Self> {
        if low.abs().max(high.abs()) * spacing.abs() > HIGHEST_FREQUENCY {
            let rate = spacing.abs().recip();
            return Err(Error::invalid(format!(
                "the band {low:?}:{high:?} is over a million times the sampling rate of axis {axis}, which is {rate:?}"
            ))
            .with_help("give the band in cycles per unit of the axis's coordinates"));
        }
        // The quotient's remainder counts too, since the square of an index multiplies it.
        let (width, halves) = ((high - low) * spacing, 2.0 * count as f64);
        let rounded = width / halves;
        let half_step = fixed(rounded).wrapping_add(fixed((-rounded).mul_add(halves, width) / halves));
        Ok(Self { len, count, low: fixed(low * spacing), half_step })
    }

    /// What multiplies the samples.
    pub fn before(&self) -> QuadraticPhase {
        QuadraticPhase { constant: 0, linear: self.low.wrapping_neg(), quadratic: self.half_step.wrapping_neg() }
    }

    /// Of the convolution.
    pub fn frequencies(&self) -> Frequencies {
        Frequencies::all(next_fast_length(self.kept().end), false)
    }

    /// The part of the convolution that holds the band. The kernel is as long as that reaches.
    pub fn kept(&self) -> Range<usize> {
        self.len - 1..self.len - 1 + self.count
    }

    pub fn kernel(&self, index: usize) -> Complex64 {
        let chirp = QuadraticPhase { quadratic: self.half_step, ..QuadraticPhase::default() };
        let (re, im) = phasor(turns(chirp.phase(index.abs_diff(self.len - 1))));
        Complex64::new(re, im)
    }

    /// What multiplies the band, if the samples are those of a longer line from `offset` on.
    pub fn after(&self, offset: usize) -> QuadraticPhase {
        let delayed = |phase: u128| phase.wrapping_mul(offset as u128).wrapping_neg();
        QuadraticPhase { constant: delayed(self.low), linear: delayed(self.half_step << 1), ..self.before() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::root_of_unity;

    #[test]
    fn a_chirp_is_exact_far_along_a_long_line() {
        let count = 1_000_000_007;
        let zoom = Zoom::new(Band { axis: 0, low: 0.0, high: 1.0, count }, 1, 1.0).unwrap();
        let (first, mut values) = (count - 100, [Complex64::ZERO; 100]);
        zoom.before().fill(first, &mut values);
        for (value, index) in values.into_iter().zip(first..) {
            let truth = root_of_unity(index * index, 2 * count);
            assert!((value - truth).norm() < 1e-14 && (zoom.kernel(index).conj() - truth).norm() < 1e-14, "{index}");
        }
    }
}
