//! The sampled Rayleigh-Sommerfeld kernel, Δx Δy z (1/r − ik) exp(ikr) / 2πr².
//!
//! Only its offsets below the field's N samples reach the result, so the rest of a longer window is free. Far away,
//! the kernel varies slowly. If it is faded smoothly into its next period there, its spectrum along x ends early, and
//! the other frequencies need not be stored, sent or transformed. The result is the same.
//!
//! ```text
//! | 0 1 .. N-1 | h(x) fades into h(length - x) | N-1 .. 2 1 |
//! ```

use std::f64::consts::{PI, TAU};

use num_complex::Complex64;

use super::light::Light;
use crate::kernel::{next_fast_length, phasor};
use crate::ops::Frequencies;

/// What falls as exp(−x) is lost in rounding from here on.
const E_FOLDS: f64 = 30.0;

#[derive(Clone, Copy)]
pub struct Spherical {
    light: Light,
    turns_on_axis: f64,
    /// The field's samples along x.
    len: usize,
    pub frequencies: Frequencies,
}

impl Spherical {
    /// Those along x that it needs, for a field of `len` samples there.
    pub fn frequencies(light: Light, len: usize) -> Frequencies {
        let pitch = light.pitches[1];
        // A fade of some √N samples adds as little to the window as it does to the band. Vectors divide the length.
        let length = 32 * next_fast_length((2 * len + 6 * len.isqrt()).div_ceil(32));
        let (fade, middle) = ((length - 2 * len) as f64 * pitch, (length / 2) as f64 * pitch);
        // The ray to the middle of the fade has the frequency sin θ. The fade's slope is a Gaussian, whose own spectrum
        // and the rise of that frequency across it add as the sides of a triangle. The amplitude has poles at ±iz.
        let path = middle.hypot(light.distance);
        let rise = 0.5 * fade * light.distance.powi(2) / path.powi(3);
        let highest = middle / path + rise.hypot(2.0 * E_FOLDS / (PI * fade)) + E_FOLDS / (TAU * light.distance);
        // With fewer columns than ranks, each column would be cut among them.
        let reach = ((highest * length as f64 * pitch).ceil() as usize).max(len / 16);
        if reach < len { Frequencies::within(reach, length, false) } else { Frequencies::all(2 * len, false) }
    }

    /// On the [`frequencies`](Self::frequencies) that it needs or more, or on all those of a window of 2 `len` or more.
    pub fn new(light: Light, len: usize, frequencies: Frequencies) -> Self {
        Self { light, turns_on_axis: light.distance.fract(), len, frequencies }
    }

    /// The lags at x = 0 and at the farthest x, for a squared y in samples.
    fn lags(&self, y_square: f64) -> [f64; 2] {
        let farthest = (self.frequencies.length - self.len) as f64;
        [0.0, farthest * farthest].map(|x_square| self.path(x_square, y_square).1)
    }

    /// As [`Light::path`], from squares in samples.
    #[inline]
    fn path(&self, x_square: f64, y_square: f64) -> (f64, f64) {
        let [y_pitch, x_pitch] = self.light.pitches;
        self.light.path(x_square * x_pitch * x_pitch + y_square * y_pitch * y_pitch)
    }

    /// The turns that all of a row has in common. Without them, rows change slowly with y.
    pub fn carrier(&self, y_square: f64) -> f64 {
        let [nearest, farthest] = self.lags(y_square);
        self.light.direction * (nearest + farthest) / 2.0
    }

    /// How fast they do between two squares of y, without the carrier: the radians by which a phase strays from its
    /// middle, and half the interval over its distance from the singularity at y² = −z².
    pub fn variation(&self, [low, high]: [f64; 2]) -> (f64, f64) {
        let [spread_low, spread_high] =
            [low, high].map(|square| self.lags(square)).map(|[near, far]| (far - near) / 2.0);
        let distance = self.light.distance / self.light.pitches[0];
        (PI * (spread_low - spread_high).abs(), (high - low) / (2.0 * distance * distance + low + high))
    }

    /// The value at an index of the window along x and a squared y in samples, with `carrier` turns taken out.
    #[inline]
    pub fn at(&self, index: usize, y_square: f64, carrier: f64) -> Complex64 {
        let Light { pitches, distance, direction } = self.light;
        let sample = |x: usize| {
            let (path, lag) = self.path((x as f64).powi(2), y_square);
            let (cosine, sine) = phasor(direction * (self.turns_on_axis + lag) - carrier);
            let size = distance * (pitches[0] / path) * (pitches[1] / path);
            Complex64::new(size / (TAU * path), -direction * size) * Complex64::new(cosine, sine)
        };
        let length = self.frequencies.length;
        let x = index.min(length - index);
        if x < self.len {
            return sample(x);
        }
        let weight = 0.5 * libm::erfc(E_FOLDS.sqrt() * (length - 2 * x) as f64 / (length - 2 * self.len + 2) as f64);
        (1.0 - weight) * sample(x) + weight * sample(length - x)
    }
}
