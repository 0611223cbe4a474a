//! The transfer function H of the angular spectrum method.

use std::f64::consts::TAU;

use super::light::Light;
use crate::geometry::Domain;
use crate::kernel::{half_angle, phasor, phasor_of_half, times, vectorised};
use crate::memory::{Block, Real};
use crate::ops::Frequencies;

/// A wave that has decayed this far is far below the rounding errors, and would soon be a slow subnormal number.
const FAINTEST: f64 = 1e-25;
/// Values whose phasors are computed together.
const BATCH: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct TransferFunction {
    /// Of the last axis but one, and of the last.
    frequencies: [Frequencies; 2],
    spacings: [f64; 2],
    /// Negative backwards.
    distance: f64,
    turns_on_axis: f64,
}

impl TransferFunction {
    /// Those that a side needs on a window of this length. Evanescent waves that die out on the way are not stored.
    pub fn frequencies(light: Light, side: usize, padded: usize) -> Frequencies {
        let spacing = (padded as f64 * light.pitches[side]).recip();
        let highest = (FAINTEST.ln() / (TAU * light.distance)).hypot(1.0);
        Frequencies::within((highest / spacing) as usize, padded, false)
    }

    pub fn new(light: Light, frequencies: [Frequencies; 2]) -> Self {
        let spacings = [0, 1].map(|side| (frequencies[side].length as f64 * light.pitches[side]).recip());
        let distance = light.direction * light.distance;
        Self { frequencies, spacings, distance, turns_on_axis: distance.fract() }
    }

    /// About the root mean square of H, from the share of the stored frequencies that do not decay much.
    pub fn gain(&self) -> f64 {
        let band = 2.0 * (TAU * self.distance).recip().hypot(1.0);
        let share = |axis: usize| ((band / self.spacings[axis] + 1.0) / self.frequencies[axis].stored as f64).min(1.0);
        (share(0) * share(1)).sqrt()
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
            let negative_from = self.frequencies[axis].first_negative().saturating_sub(at[along]).min(row.len());
            let (rising, negative) = row.split_at_mut(negative_from);
            for (part, ahead) in [(rising, 0), (negative, negative_from)] {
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
                    for (ahead, [re, im]) in batch[..len].iter_mut().enumerate() {
                        [*re, *im] = times([*re, *im], (cosines[ahead], sines[ahead]));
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
        let decay = (-TAU * self.distance.abs() * (square - 1.0).sqrt()).exp();
        (T::nearest(if decay < FAINTEST { 0.0 } else { decay }), T::zero())
    }
}
