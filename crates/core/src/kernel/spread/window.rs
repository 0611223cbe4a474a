//! The window that a point is spread with: exp(β (√(1 − z²) − 1)) for |z| ≤ 1, over a width of a few cells.

use std::f64::consts::{FRAC_PI_2, PI};

/// The widest window, in cells.
pub const MAX_WIDTH: usize = 16;

/// The cells of a fine grid for each mode along an axis, usually and where the points are many more than the cells.
pub const USUAL_FINENESS: f64 = 2.0;
pub const CROWDED_FINENESS: f64 = 2.25;
/// What that finer grid leaves of the error, for each cell of the width. A fit.
const CROWDED_GAIN: f64 = 0.925;

/// β over the width, from width 2 on, for a grid twice as fine as the modes. Each gives the least root-mean-square
/// error over 16 modes and all offsets, in a scan by steps of 0.01.
const STEEPNESS: [f64; MAX_WIDTH - 1] =
    [1.8, 2.1, 2.2, 2.24, 2.27, 2.29, 2.31, 2.32, 2.25, 2.27, 2.28, 2.34, 2.34, 2.31, 2.31];
const QUADRATURE_NODES: usize = 256;
/// Enough of the transform's Taylor series for the widest window at the highest mode.
const SERIES_TERMS: usize = 28;

/// The relative error that aliasing causes along one axis, as a root mean square over modes and offsets. A fit.
pub fn aliasing(width: usize, fineness: f64) -> f64 {
    let gain = if fineness >= CROWDED_FINENESS { CROWDED_GAIN } else { 1.0 };
    4.2e-2 / 8.7f64.powi(width as i32 - 2) * gain.powi(width as i32)
}

/// The window's value `distance` cells from its centre.
pub(super) fn value(width: usize, fineness: f64, distance: f64) -> f64 {
    let squared = (2.0 * distance / width as f64).powi(2);
    // The transform's main lobe reaches the highest mode's nearest alias, which a finer grid puts further out.
    let steepness = STEEPNESS[width - 2] * (1.0 - 0.5 / fineness) / (1.0 - 0.5 / USUAL_FINENESS);
    // √(1 − z²) − 1 without the cancellation, which β would magnify.
    (-steepness * width as f64 * squared / (1.0 + (1.0 - squared).sqrt())).exp()
}

/// The window's value in cell `cell` of its `width`, as a polynomial in the point's offset; lowest power first.
///
/// The offset runs from −1 to 1 as the point crosses a cell.
pub(super) fn polynomial(width: usize, fineness: f64, cell: usize) -> Vec<f64> {
    let terms = width + 3;
    let angles = || (0..terms).map(|node| PI * (node as f64 + 0.5) / terms as f64);
    let centre = cell as f64 + 0.5 - width as f64 / 2.0;
    let samples: Vec<f64> = angles().map(|angle| value(width, fineness, centre - angle.cos() / 2.0)).collect();
    // Interpolates at Chebyshev's nodes, and expands each of his polynomials in powers by their recurrence.
    let (mut sum, mut previous, mut current) = (vec![0.0; terms], vec![0.0; terms + 1], vec![0.0; terms + 1]);
    current[0] = 1.0;
    for degree in 0..terms {
        let twice = if degree == 0 { 1.0 } else { 2.0 };
        let overlap: f64 = angles().zip(&samples).map(|(angle, sample)| sample * (degree as f64 * angle).cos()).sum();
        sum.iter_mut().zip(&current).for_each(|(sum, power)| *sum += twice * overlap / terms as f64 * power);
        for power in 0..=terms {
            previous[power] = power.checked_sub(1).map_or(0.0, |lower| twice * current[lower]) - previous[power];
        }
        std::mem::swap(&mut previous, &mut current);
    }
    sum
}

/// The window's Fourier transform, as a series in the square of the frequency. It holds up to π/2 radians a cell.
pub struct WindowSpectrum([f64; SERIES_TERMS]);

impl WindowSpectrum {
    pub fn new(width: usize, fineness: f64) -> Self {
        let mut series = [0.0; SERIES_TERMS];
        // With z = sin θ the integrand of each moment is smooth, so the midpoint rule converges fast.
        let step = FRAC_PI_2 / QUADRATURE_NODES as f64;
        for node in (0..QUADRATURE_NODES).rev() {
            let (sin, cos) = (step * (node as f64 + 0.5)).sin_cos();
            let distance = sin * width as f64 / 2.0;
            let mut term = value(width, fineness, distance) * cos * step * width as f64;
            for (order, coefficient) in series.iter_mut().enumerate() {
                *coefficient += term;
                term *= -distance * distance / ((2 * order + 1) * (2 * order + 2)) as f64;
            }
        }
        Self(series)
    }

    /// At a frequency in radians a cell.
    pub fn at(&self, frequency: f64) -> f64 {
        self.0.iter().rev().fold(0.0, |sum, coefficient| sum * (frequency * frequency) + coefficient)
    }
}
