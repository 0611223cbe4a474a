//! The transfer function H of the angular spectrum method.

use std::f64::consts::TAU;
use std::iter::zip;

use super::light::Light;
use crate::geometry::Domain;
use crate::kernel::{half_angle, phasor, phasor_of_half, times, vectorised};
use crate::memory::{Block, Real};
use crate::ops::Frequencies;

/// A wave that has decayed this far is far below the rounding errors, and would soon be a slow subnormal number.
const FAINTEST: f64 = 1e-25;
/// Values whose phasors are computed together.
const BATCH: usize = 64;
/// Values that are kept for two patches of a block.
const PATCH: usize = 1024;
/// Shorter rows are taken down their columns.
const SHORTEST_ROW: usize = 8;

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
        let (along, region) = (block.stretch_axis(), *block.region());
        let first = region.ndim() - 2;
        let has_rows = block.view().dense_axis() == first + 1 && region.shape[first + 1] >= SHORTEST_ROW;
        if has_rows && region.shape[first] == self.frequencies[0].stored && region.shape[first] > 1 {
            return self.apply_to_whole_columns(block);
        }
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

    /// H is even, so each patch of it serves the rows of the negative frequencies too.
    fn apply_to_whole_columns<T: Real>(&self, block: &mut Block<'_, T>) {
        let (region, stored) = (*block.region(), self.frequencies[0].stored);
        let (down, across) = (region.ndim() - 2, region.ndim() - 1);
        let square = |side: usize, index: usize| (self.frequencies[side].at(index) * self.spacings[side]).powi(2);
        let (mut squares, mut factors) = ([0.0; PATCH], [[T::zero(); 2]; PATCH]);
        for left in region.range(across).step_by(PATCH) {
            let columns = left..region.range(across).end.min(left + PATCH);
            let of_columns: Vec<_> = columns.clone().map(|column| square(1, column)).collect();
            let (width, height) = (columns.len(), PATCH / columns.len());
            for top in (0..=stored / 2).step_by(height) {
                let rows = top..(top + height).min(stored / 2 + 1);
                for (row, squares) in zip(rows.clone(), squares.chunks_exact_mut(width)) {
                    let of_row = square(0, row);
                    zip(squares, &of_columns).for_each(|(square, of_column)| *square = of_row + of_column);
                }
                self.fill(&squares[..rows.len() * width], &mut factors);
                let mirrored = (stored + 1 - rows.end).max(stored / 2 + 1)..stored + 1 - top.max(1);
                for rows in [rows, mirrored].into_iter().filter(|rows| !rows.is_empty()) {
                    block.part(&region.with(down, rows).with(across, columns.clone())).for_each_row_mut(|at, row| {
                        let own = at[down].min(stored - at[down]) - top;
                        multiply_each(row.as_chunks_mut().0, &factors[own * width..]);
                    });
                }
            }
        }
    }

    /// Value i has the squared frequency across + ((start + i) × spacing)².
    fn multiply<T: Real>(&self, values: &mut [[T; 2]], across: f64, start: f64, spacing: f64) {
        let (mut squares, mut factors) = ([0.0; BATCH], [[T::zero(); 2]; BATCH]);
        for (number, batch) in values.chunks_mut(BATCH).enumerate() {
            let start = start + (number * BATCH) as f64;
            for (square, ahead) in zip(&mut squares, 0..) {
                *square = across + ((start + f64::from(ahead)) * spacing).powi(2);
            }
            self.fill(&squares[..batch.len()], &mut factors);
            multiply_each(batch, &factors);
        }
    }

    /// H at these squared frequencies.
    fn fill<T: Real>(&self, squares: &[f64], factors: &mut [[T; 2]]) {
        vectorised(
            #[inline(always)]
            || {
                let [mut halves, mut cosines, mut sines] = [[T::zero(); BATCH]; 3];
                for (squares, factors) in zip(squares.chunks(BATCH), factors.chunks_mut(BATCH)) {
                    if squares.iter().fold(0u64, |evanescent, &square| evanescent | u64::from(square > 1.0)) != 0 {
                        zip(factors, squares).for_each(|(factor, &square)| *factor = self.at(square).into());
                        continue;
                    }
                    // Short loops, so that each has the vector width of its own precision.
                    for (half, &square) in zip(&mut halves, squares) {
                        *half = half_angle(self.turns(square));
                    }
                    for ahead in 0..squares.len().min(BATCH) {
                        (cosines[ahead], sines[ahead]) = phasor_of_half(halves[ahead]);
                    }
                    for (factor, (&cosine, &sine)) in zip(factors, zip(&cosines, &sines)) {
                        *factor = [cosine, sine];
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

#[inline(always)]
fn multiply_each<T: Real>(values: &mut [[T; 2]], factors: &[[T; 2]]) {
    vectorised(
        #[inline(always)]
        || {
            for (value, &[re, im]) in zip(values, factors) {
                *value = times(*value, (re, im));
            }
        },
    );
}
