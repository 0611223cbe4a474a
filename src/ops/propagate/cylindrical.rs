//! The kernel with y in space and x in frequency: Δ iκz H₁⁽¹⁾(κρ) / 2ρ, where κ = √(k² − kx²) and ρ = √(y² + z²).
//!
//! With κ = 2πc, Hankel's expansion for a large a = κρ turns it into Δ z √c ρ^(−3/2) exp(2πi (cρ − 1/8)) S(1/a).

use std::array::from_fn;
use std::f64::consts::{PI, TAU};

use num_complex::Complex64;

use super::light::Light;
use crate::kernel::{half_angle, phasor_of_half, times, vectorised};
use crate::memory::Real;
use crate::ops::Frequencies;

/// S(u) has these coefficients, times 1, i, 1, i, ...
const SERIES: [f64; 6] = [1.0, 3.0 / 8.0, 15.0 / 128.0, -105.0 / 1024.0, -4725.0 / 32768.0, 72765.0 / 262144.0];
/// From this argument on, they give 14 digits.
const SMALLEST_ARGUMENT: f64 = 200.0;

#[derive(Clone, Copy)]
pub struct Cylindrical {
    light: Light,
    /// Along x. None is evanescent: with so fine a pitch, both axes have the same critical distance.
    pub frequencies: Frequencies,
}

impl Cylindrical {
    pub fn new(light: Light, padded: usize) -> Self {
        Self { light, frequencies: Frequencies::all(padded, false) }
    }

    pub fn at(&self, column: usize, row: usize) -> Complex64 {
        let mut value = Complex64::ZERO;
        self.rows(column, row..row + 1, |_, &[[re, im]]| value = Complex64::new(re, im));
        value
    }

    /// Shows `take` each of the `rows` samples of y, at `N` stored frequencies from `first` on.
    #[inline(always)]
    pub fn rows<T: Real, const N: usize>(
        &self,
        first: usize,
        rows: std::ops::Range<usize>,
        mut take: impl FnMut(usize, &[[T; 2]; N]),
    ) {
        let Light { pitch, distance, direction } = self.light;
        let frequency = |lane: usize| self.frequencies.at((first + lane).min(self.frequencies.stored - 1));
        let squares: [f64; N] = from_fn(|lane| (frequency(lane) / (self.frequencies.length as f64 * pitch)).powi(2));
        let cosines = squares.map(|square| (1.0 - square).sqrt());
        let shortfalls: [f64; N] = from_fn(|lane| squares[lane] / (1.0 + cosines[lane]));
        let (roots, reciprocals) =
            (cosines.map(|c| T::nearest(c.sqrt())), cosines.map(|c| T::nearest(1.0 / (TAU * c))));
        let (least, series) = (TAU * cosines.into_iter().fold(1.0, f64::min), SERIES.map(T::nearest));
        let (turns_on_axis, sign) = (distance.fract() - 0.125, T::nearest(direction));
        vectorised(
            #[inline(always)]
            || {
                let (mut halves, mut values) = ([T::zero(); N], [[T::zero(); 2]; N]);
                for row in rows {
                    let (path, lag) = self.light.path((row as f64 * pitch).powi(2));
                    if least * path < SMALLEST_ARGUMENT {
                        take(row, &cosines.map(|cosine| self.near(cosine, path)));
                        continue;
                    }
                    // cρ = z + (ρ − z) − (1 − c)ρ. Two loops, so that each has the vector width of its own precision.
                    for (half, shortfall) in halves.iter_mut().zip(shortfalls) {
                        *half = half_angle(turns_on_axis + lag - shortfall * path);
                    }
                    let (size, nearness) =
                        (T::nearest(pitch * distance / (path * path.sqrt())), T::nearest(1.0 / path));
                    for (lane, value) in values.iter_mut().enumerate() {
                        let (u, size) = (reciprocals[lane] * nearness, roots[lane] * size);
                        let even = series[0] + u * u * (series[2] + u * u * series[4]);
                        let odd = series[1] + u * u * (series[3] + u * u * series[5]);
                        let [re, im] = times([even * size, u * odd * size], phasor_of_half(halves[lane]));
                        *value = [re, im * sign];
                    }
                    take(row, &values);
                }
            },
        );
    }

    /// Within some thirty wavelengths, where the expansion falls short.
    fn near<T: Real>(&self, cosine: f64, path: f64) -> [T; 2] {
        let Light { pitch, distance, direction } = self.light;
        let (argument, size) = (TAU * cosine * path, PI * cosine * pitch * distance / path);
        [-size * libm::y1(argument), direction * size * libm::j1(argument)].map(T::nearest)
    }
}
