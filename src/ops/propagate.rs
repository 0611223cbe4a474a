//! The angular spectrum method, with the band limit of Matsushima and Shimobaba (2009).
//!
//! Frequencies beyond the band limit are not multiplied by zero: they are never stored.

use super::{Frequencies, Metres, PropagateOptions};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, MAX_VALUES};
use crate::kernel::{half_angle, phasor, phasor_of_half, times, vectorised};
use crate::memory::{Block, Real};

/// Past this many wavelengths, double precision no longer gives the phase to a thousandth of a turn.
const MOST_WAVELENGTHS: f64 = 1e13;
/// A wave that has decayed this far is far below the rounding errors, and would soon be a slow subnormal number.
const FAINTEST: f64 = 1e-25;
/// Values whose phasors are computed together.
const BATCH: usize = 64;

/// The transfer function H. Frequencies are counted in cycles per wavelength.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// Of the last axis but one, and of the last.
    pub frequencies: [Frequencies; 2],
    spacings: [f64; 2],
    /// The distance, in wavelengths.
    distance: f64,
    turns_on_axis: f64,
}

impl Transfer {
    pub fn new(options: &PropagateOptions, shape: &Dims) -> Result<Self> {
        let PropagateOptions { wavelength: Metres(wavelength), pitch: Metres(pitch), pad, .. } = *options;
        let Some(lengths) = shape.last_chunk::<2>() else {
            return Err(Error::invalid("propagate acts on the last two axes, and the array has one"));
        };
        for (name, metres) in [("wavelength", wavelength), ("pitch", pitch)] {
            if !(metres.is_normal() && metres > 0.0) {
                return Err(Error::invalid(format!("the {name} must be a positive length, not {metres:?} m")));
            }
        }
        let distance = options.distance.0 / wavelength;
        for (name, wavelengths, least) in
            [("distance", distance, 0.0), ("pitch", pitch / wavelength, MOST_WAVELENGTHS.recip())]
        {
            if !(least..=MOST_WAVELENGTHS).contains(&wavelengths.abs()) {
                return Err(Error::invalid(format!(
                    "the {name} is {wavelengths:.1e} wavelengths, at which no phase can be computed"
                ))
                .with_help("check the units: a plain number is in metres"));
            }
        }
        if !(1.0..=(MAX_VALUES / lengths[0].max(lengths[1])) as f64).contains(&pad) {
            return Err(Error::invalid(format!("the field cannot be padded to {pad:?} times its size"))
                .with_help("give 1 for no padding, or a little more, such as 2 or 4"));
        }
        let padded = lengths.map(|len| (len as f64 * pad).round() as usize);
        let spacings = padded.map(|length| wavelength / (length as f64 * pitch));
        let frequencies = [0, 1].map(|axis| {
            let limit = (2.0 * distance * spacings[axis]).hypot(1.0).recip();
            // A frequency that is on the limit but for rounding is inside it.
            let reach = (limit / spacings[axis] * (1.0 + 4.0 * f64::EPSILON)) as usize;
            Frequencies::within(if options.no_band_limit { padded[axis] } else { reach }, padded[axis], false)
        });
        Ok(Self { frequencies, spacings, distance, turns_on_axis: distance.fract() })
    }

    /// Multiplies a block of the spectrum by H.
    pub fn apply<T: Real>(&self, block: &mut Block<'_, T>) {
        debug_assert_eq!(block.view().domain, Domain::Complex);
        let (along, first) = (block.stretch_axis(), block.region().ndim() - 2);
        block.for_each_stretch_mut(|at, row| {
            let frequency = |axis: usize, ahead: usize| self.frequencies[axis].at(at[first + axis] + ahead);
            let square = |axis: usize| (frequency(axis, 0) * self.spacings[axis]).powi(2);
            let row = row.as_chunks_mut().0;
            let Some(axis) = along.checked_sub(first) else {
                return self.multiply(row, square(0) + square(1), 0.0, 0.0);
            };
            let turn = self.frequencies[axis].turn().saturating_sub(at[along]).min(row.len());
            let (rising, negative) = row.split_at_mut(turn);
            for (part, ahead) in [(rising, 0), (negative, turn)] {
                self.multiply(part, square(1 - axis), frequency(axis, ahead), self.spacings[axis]);
            }
        });
    }

    /// Value i has the squared frequency across + ((start + i) × spacing)², and start + i does not change sign.
    fn multiply<T: Real>(&self, values: &mut [[T; 2]], across: f64, start: f64, spacing: f64) {
        vectorised(
            #[inline(always)]
            || {
                let [mut halves, mut cosines, mut sines] = [[T::zero(); BATCH]; 3];
                for (number, batch) in values.chunks_mut(BATCH).enumerate() {
                    let (start, len) = (start + (number * BATCH) as f64, batch.len().min(BATCH));
                    let square = |ahead: usize| across + ((start + f64::from(ahead as i32)) * spacing).powi(2);
                    if square(0).max(square(len - 1)) > 1.0 {
                        (0..len).for_each(|ahead| batch[ahead] = times(batch[ahead], self.at(square(ahead))));
                        continue;
                    }
                    // Three short loops, so that each has the vector width of its own precision.
                    for (ahead, half) in halves[..len].iter_mut().enumerate() {
                        *half = half_angle(self.turns(square(ahead)));
                    }
                    for ahead in 0..len {
                        (cosines[ahead], sines[ahead]) = phasor_of_half(halves[ahead]);
                    }
                    for ahead in 0..len {
                        batch[ahead] = times(batch[ahead], (cosines[ahead], sines[ahead]));
                    }
                }
            },
        );
    }

    /// The phase, distance × √(1 − square), less whole turns. Written as the lag behind the wave on the axis, its
    /// rounding error shrinks with the angle and does not grow with the distance alone.
    #[inline(always)]
    fn turns(&self, square: f64) -> f64 {
        self.turns_on_axis - self.distance * square / (1.0 + (1.0 - square).sqrt())
    }

    /// H at a squared frequency, which may be an evanescent wave's.
    fn at<T: Real>(&self, square: f64) -> (T, T) {
        if square <= 1.0 {
            return phasor(self.turns(square));
        }
        let decay = (-std::f64::consts::TAU * self.distance.abs() * (square - 1.0).sqrt()).exp();
        (T::nearest(if decay < FAINTEST { 0.0 } else { decay }), T::zero())
    }
}
