//! Tapers, as `scipy.signal.get_window` gives them: periodic, and under its names.

use std::f64::consts::PI;
use std::str::FromStr;

use serde::Serialize;

use crate::error::{Error, Result};

const EXPECTED: &str = "expected boxcar, hann, hamming, blackman, blackmanharris, nuttall, flattop, bartlett, triang, \
    barthann, bohman, cosine, lanczos, parzen, tukey[:ALPHA], kaiser:BETA, gaussian:SIGMA or exponential[:TAU]";
/// Past this, Kaiser's Bessel function overflows.
const LARGEST_BETA: f64 = 700.0;
/// A longer taper's mean square is that of this many of its points.
const MOST_POINTS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Taper {
    Boxcar,
    Hann,
    Hamming,
    Blackman,
    BlackmanHarris,
    Nuttall,
    Flattop,
    Bartlett,
    Triang,
    Barthann,
    Bohman,
    Cosine,
    Lanczos,
    Parzen,
    /// The share of its length that is not flat.
    Tukey(f64),
    Kaiser(f64),
    /// These two have a width in samples.
    Gaussian(f64),
    Exponential(f64),
}

impl FromStr for Taper {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, parameter) = match text.split_once([':', ',']) {
            Some((name, number)) => (name, Some(number.trim().parse::<f64>().or(Err(EXPECTED))?)),
            None => (text, None),
        };
        let is_width = |width: f64| width > 0.0 && width.is_finite();
        Ok(match (name.trim().to_lowercase().as_str(), parameter) {
            ("boxcar" | "rect" | "rectangular" | "none", None) => Self::Boxcar,
            ("hann" | "hanning", None) => Self::Hann,
            ("hamming", None) => Self::Hamming,
            ("blackman", None) => Self::Blackman,
            ("blackmanharris", None) => Self::BlackmanHarris,
            ("nuttall", None) => Self::Nuttall,
            ("flattop", None) => Self::Flattop,
            ("bartlett", None) => Self::Bartlett,
            ("triang" | "triangle", None) => Self::Triang,
            ("barthann", None) => Self::Barthann,
            ("bohman", None) => Self::Bohman,
            ("cosine", None) => Self::Cosine,
            ("lanczos", None) => Self::Lanczos,
            ("parzen", None) => Self::Parzen,
            ("tukey", None) => Self::Tukey(0.5),
            ("tukey", Some(alpha @ 0.0..=1.0)) => Self::Tukey(alpha),
            ("tukey", _) => return Err("expected tukey:ALPHA, with ALPHA from 0 to 1"),
            ("kaiser", Some(beta @ 0.0..=LARGEST_BETA)) => Self::Kaiser(beta),
            ("kaiser", _) => return Err("expected kaiser:BETA, with BETA from 0 to 700"),
            ("gaussian", Some(sigma)) if is_width(sigma) => Self::Gaussian(sigma),
            ("gaussian", _) => return Err("expected gaussian:SIGMA, with SIGMA above 0, in samples"),
            ("exponential", None) => Self::Exponential(1.0),
            ("exponential", Some(tau)) if is_width(tau) => Self::Exponential(tau),
            _ => return Err(EXPECTED),
        })
    }
}

impl Taper {
    /// At an index of `len`, which may lie between two. The taper is symmetric over one point more.
    pub fn at(self, index: f64, len: usize) -> f64 {
        let (half, points) = (len as f64 / 2.0, (len + 1) as f64);
        let distance = (index - half).abs();
        // From 0 in the middle to 1 at the ends.
        let out = distance / half;
        let cosines =
            |terms: &[f64]| terms.iter().zip(0..).map(|(term, k)| term * (PI * f64::from(k) * out).cos()).sum();
        match self {
            _ if len == 1 => 1.0,
            Self::Boxcar => 1.0,
            Self::Hann => cosines(&[0.5, 0.5]),
            Self::Hamming => cosines(&[0.54, 0.46]),
            Self::Blackman => cosines(&[0.42, 0.5, 0.08]),
            Self::BlackmanHarris => cosines(&[0.35875, 0.48829, 0.14128, 0.01168]),
            Self::Nuttall => cosines(&[0.3635819, 0.4891775, 0.1365995, 0.0106411]),
            Self::Flattop => cosines(&[0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368]),
            Self::Bartlett => 1.0 - out,
            Self::Triang => 1.0 - distance / (points / 2.0).ceil(),
            Self::Barthann => cosines(&[0.62, 0.38]) - 0.24 * out,
            Self::Bohman => (1.0 - out) * (PI * out).cos() + (PI * out).sin() / PI,
            Self::Cosine => (PI * distance / points).cos(),
            Self::Lanczos if out == 0.0 => 1.0,
            Self::Lanczos => (PI * out).sin() / (PI * out),
            Self::Parzen => {
                let share = 2.0 * distance / points;
                if out <= 0.5 { 1.0 - 6.0 * share * share * (1.0 - share) } else { 2.0 * (1.0 - share).powi(3) }
            }
            Self::Tukey(alpha) if out <= 1.0 - alpha => 1.0,
            Self::Tukey(alpha) => 0.5 - 0.5 * (PI * (1.0 - out) / alpha).cos(),
            Self::Kaiser(beta) => bessel_i0(beta * (1.0 - out * out).sqrt()) / bessel_i0(beta),
            Self::Gaussian(sigma) => (-0.5 * (distance / sigma).powi(2)).exp(),
            Self::Exponential(tau) => (-distance / tau).exp(),
        }
    }

    /// The factor that gives it a mean square of 1 over `len` points, so that white noise keeps its power.
    pub fn normalising(self, len: usize) -> Result<f64> {
        let points = len.min(MOST_POINTS);
        let square = |point: usize| self.at(point as f64 * (len as f64 / points as f64), len).powi(2);
        let mean = (0..points).map(square).sum::<f64>() / points as f64;
        if !mean.is_normal() {
            return Err(Error::invalid(format!("the taper is 0 at all of {len} points")).with_help("make it wider"));
        }
        Ok(mean.sqrt().recip())
    }
}

/// The modified Bessel function, by its power series, whose terms are all positive.
fn bessel_i0(x: f64) -> f64 {
    let (mut sum, mut term, mut k) = (1.0, 1.0, 0.0);
    while term > sum * f64::EPSILON / 4.0 {
        k += 1.0;
        term *= (x / (2.0 * k)).powi(2);
        sum += term;
    }
    sum
}
