//! The kernel with y in space and x in frequency: Δy iκz H₁⁽¹⁾(κρ) / 2ρ, where κ = √(k² − kx²) and ρ = √(y² + z²).
//!
//! With κ = 2πc, Hankel's expansion for a large κρ turns it into Δy z c² (cρ)^(−3/2) exp(2πi (cρ − 1/8)) S(1/κρ).
//! An evanescent wave has κ = iq, and the kernel is then Δy qz K₁(qρ) / πρ.

use std::f64::consts::{PI, TAU};

use super::light::Light;
use crate::kernel::{half_angle, phasor_of_half, times, vectorised};
use crate::memory::Real;
use crate::ops::Frequencies;

/// S(u) has these coefficients, times 1, i, 1, i, ...
const SERIES: [f64; 6] = [1.0, 3.0 / 8.0, 15.0 / 128.0, -105.0 / 1024.0, -4725.0 / 32768.0, 72765.0 / 262144.0];
/// From this κρ on, they give 14 digits.
const SMALLEST_ARGUMENT: f64 = 200.0;
/// Values that are computed together.
const BATCH: usize = 64;

#[derive(Clone, Copy)]
pub struct Cylindrical {
    light: Light,
    /// Along x.
    pub frequencies: Frequencies,
    /// Some values are too near for the expansion, or evanescent.
    is_near: bool,
}

impl Cylindrical {
    pub fn new(light: Light, padded: usize) -> Self {
        let steepest = (padded / 2) as f64 / (padded as f64 * light.pitches[1]);
        let is_near = TAU * (1.0 - steepest * steepest).max(0.0).sqrt() * light.distance < SMALLEST_ARGUMENT;
        Self { light, frequencies: Frequencies::all(padded, false), is_near }
    }

    /// The norm of a column with `len` samples on each side, by ∫ z² / ρ³ dy = y / ρ.
    pub fn norm(&self, len: usize) -> f64 {
        let y = len as f64 * self.light.pitches[0];
        (2.0 * self.light.pitches[0] * y / y.hypot(self.light.distance)).sqrt()
    }

    /// Fills the values. `place` gives the column and the row of each, from its index.
    #[inline(always)]
    pub fn fill<T: Real>(&self, values: &mut [[T; 2]], place: impl Fn(f64) -> (f64, f64)) {
        let light @ Light { pitches: [pitch, x_pitch], distance, direction } = self.light;
        let length = self.frequencies.length as f64;
        let (spacing, turns_on_axis) = ((length * x_pitch).recip(), distance.fract() - 0.125);
        let square_at = |column: f64| ((0.5 * length - (0.5 * length - column).abs()) * spacing).powi(2);
        // c, ρ, and the turns of cρ − 1/8, as z + (ρ − z) − (1 − c)ρ.
        let ray = |index: f64| {
            let (column, row) = place(index);
            let square = square_at(column);
            let (cosine, (path, lag)) = ((1.0 - square).sqrt(), light.path((row * pitch).powi(2)));
            (cosine, path, turns_on_axis + lag - square / (1.0 + cosine) * path)
        };
        vectorised(
            #[inline(always)]
            || {
                let [mut halves, mut cosines, mut paths] = [[T::zero(); BATCH]; 3];
                let ([area, sign, radian], series) =
                    ([pitch * distance, direction, TAU.recip()].map(T::nearest), SERIES.map(T::nearest));
                for (number, batch) in values.chunks_mut(BATCH).enumerate() {
                    // Two loops, so that each has the vector width of its own precision.
                    for ahead in 0..batch.len().min(BATCH) {
                        let (cosine, path, turns) = ray((number * BATCH) as f64 + f64::from(ahead as i32));
                        (halves[ahead], cosines[ahead]) = (half_angle(turns), T::nearest(cosine));
                        paths[ahead] = T::nearest(path);
                    }
                    for (ahead, [re, im]) in batch.iter_mut().enumerate().take(BATCH) {
                        let nearness = (cosines[ahead] * paths[ahead]).recip();
                        let (u, size) = (nearness * radian, area * nearness * cosines[ahead].powi(2) * nearness.sqrt());
                        let even = series[0] + u * u * (series[2] + u * u * series[4]);
                        let odd = series[1] + u * u * (series[3] + u * u * series[5]);
                        let value = times([even * size, u * odd * size], phasor_of_half(halves[ahead]));
                        (*re, *im) = (value[0], value[1] * sign);
                    }
                }
            },
        );
        if self.is_near {
            for (index, value) in values.iter_mut().enumerate() {
                let (cosine, path, _) = ray(index as f64);
                let (argument, size) = (TAU * cosine * path, PI * cosine * pitch * distance / path);
                let excess = square_at(place(index as f64).0) - 1.0;
                if excess >= 0.0 {
                    let decay = scaled_k1(TAU * excess.sqrt() * path);
                    *value = [pitch * distance / (PI * path * path) * decay, 0.0].map(T::nearest);
                } else if argument < SMALLEST_ARGUMENT {
                    *value = [-size * libm::y1(argument), direction * size * libm::j1(argument)].map(T::nearest);
                }
            }
        }
    }
}

/// x K₁(x) = ∫ x cosh t exp(−x cosh t) dt from 0 on, for which the trapezoidal rule converges exponentially.
fn scaled_k1(x: f64) -> f64 {
    const E_FOLDS: f64 = 40.0;
    if !(1e-9..E_FOLDS).contains(&x) {
        return if x < 1.0 { 1.0 } else { 0.0 };
    }
    let step = 0.5 / x.max(6.0).sqrt();
    let heights = (1..).map(|number| x * (f64::from(number) * step).cosh());
    let rest: f64 = heights.take_while(|height| height - x < E_FOLDS).map(|height| height * (-height).exp()).sum();
    step * (0.5 * x * (-x).exp() + rest)
}
