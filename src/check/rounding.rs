//! How much of a result is rounding.
//!
//! A transform's rounding is in proportion to all of its values together, and falls on each of them alike, as white
//! noise. Later steps may remove the large values, but they pass the noise as they pass any other. So the noise in a
//! result follows from the inputs' levels alone, and the result's own level says how much it matters.

use crate::geometry::Precision;
use crate::program::{Core, LineOp};

/// The relative error past which a result is not good enough for single precision. It is well under the check's
/// tolerance, since rounding is only roughly white.
pub const MOST_ROUNDING: f64 = 2e-5;

/// About the relative error of one transform.
pub fn epsilon(precision: Precision) -> f64 {
    match precision {
        Precision::Single => f32::EPSILON.into(),
        Precision::Double => f64::EPSILON,
    }
}

/// The smallest positive number, and the step between any two that are near it.
pub fn smallest(precision: Precision) -> f64 {
    match precision {
        Precision::Single => f32::from_bits(1).into(),
        Precision::Double => f64::from_bits(1),
    }
}

/// The factor by which an op changes the root mean square of white noise.
pub fn noise_gain(line: &LineOp) -> f64 {
    let inputs: f64 = line.input.runs.iter().map(|run| run.len as f64 * run.weight * run.weight).sum();
    // Each output sums all the inputs. A doubled one has 4 times the square, and meets a wave of mean square ½.
    let mean_square = match line.core {
        Core::Copy => 1.0,
        core if core.doubled_inputs(line.length).is_empty() => inputs,
        _ => 2.0 * inputs,
    };
    line.scale.abs() * mean_square.sqrt()
}

/// The root mean squares of an array's values and of their errors.
#[derive(Clone, Copy, Debug)]
pub struct Signal {
    /// Measured, or else what it would be if nothing cancelled and nothing added up.
    pub level: f64,
    pub noise: f64,
}

impl Signal {
    pub fn exact(level: f64) -> Self {
        Self { level, noise: 0.0 }
    }

    /// The product with another, which may underflow.
    pub fn times(self, factor: Self, precision: Precision) -> Self {
        let noise = (self.noise * factor.level).hypot(self.level * factor.noise);
        let underflow = if self.level > 0.0 && factor.level > 0.0 { smallest(precision) } else { 0.0 };
        Self { level: self.level * factor.level, noise: noise.max(underflow) }
    }

    /// With the rounding of a transform.
    pub fn rounded(self, precision: Precision) -> Self {
        Self { noise: self.noise.hypot(epsilon(precision) * self.level), ..self }
    }
}
