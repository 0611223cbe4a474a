//! The lengths of a propagation, in wavelengths, and which of them cannot be meant.

use crate::error::{Error, Result};
use crate::ops::{Metres, PropagateOptions};

/// Past this many wavelengths, double precision no longer gives the phase to a thousandth of a turn.
const MOST_WAVELENGTHS: f64 = 1e13;
/// A pitch and a wavelength that differ by this factor may well be in different units.
const SUSPECT_RATIO: f64 = 1e4;
/// A pitch that was meant in micrometres is at least this number, and a wavelength of light in metres is far below it.
const SMALLEST_BARE_PITCH: f64 = 0.01;
const UNITS: &str = "check the units: a plain number is in metres, so write 633nm, 4um or 20mm";

#[derive(Clone, Copy, Debug)]
pub struct Light {
    pub pitch: f64,
    /// Never negative.
    pub distance: f64,
    /// 1 forwards and −1 backwards, where every multiplier is the conjugate.
    pub direction: f64,
}

impl Light {
    /// For a field whose longer side has `samples`.
    pub fn new(options: &PropagateOptions, samples: usize) -> Result<Self> {
        let PropagateOptions {
            wavelength: Metres(wavelength), pitch: Metres(pitch), distance: Metres(distance), ..
        } = *options;
        for (name, metres) in [("wavelength", wavelength), ("pitch", pitch)] {
            if !(metres.is_normal() && metres > 0.0) {
                return Err(Error::invalid(format!("the {name} must be a positive length, not {metres:?} m")));
            }
        }
        let light =
            Self { pitch: pitch / wavelength, distance: distance.abs() / wavelength, direction: distance.signum() };
        let width = samples as f64 * light.pitch;
        let is_speck = width < 0.01 || (width < 1.0 && light.pitch < SUSPECT_RATIO.recip());
        let has_huge_samples = pitch >= SMALLEST_BARE_PITCH && wavelength < SMALLEST_BARE_PITCH / 100.0;
        let stays_in_its_samples = light.pitch > SUSPECT_RATIO && light.distance > 0.0 && light.distance < width;

        let absurdity = if !(light.distance <= MOST_WAVELENGTHS && light.pitch <= MOST_WAVELENGTHS) {
            format!("no phase can be computed over {:.1e} wavelengths", light.distance.max(light.pitch))
        } else if is_speck {
            format!("the whole field is only {width:.1e} wavelengths wide")
        } else if has_huge_samples && stays_in_its_samples {
            format!("the field is {:?} m wide, and no light would leave its sample", samples as f64 * pitch)
        } else {
            return Ok(light);
        };
        let given =
            format!("a wavelength of {wavelength:?} m, a pitch of {pitch:?} m and a distance of {distance:?} m");
        Err(Error::invalid(format!("with {given}, {absurdity}")).with_help(UNITS))
    }

    /// The distance up to which H is sampled finely enough, along an axis of `len` samples that is padded `pad` times.
    ///
    /// By then the steepest wave that the samples hold, at sin θ = λ / 2Δ, has moved `len` samples sideways. If it
    /// grazes, the kernel takes over as soon as it is wider than a sample.
    pub fn critical_distance(&self, len: usize, pad: f64) -> f64 {
        if len == 1 {
            return f64::INFINITY;
        }
        let cotangent = ((2.0 * self.pitch).powi(2) - 1.0).max(0.0).sqrt();
        (len as f64 * cotangent).max(4.0) * self.pitch * (pad / 2.0).min(pad - 1.0)
    }

    /// The path to a point whose offset from the axis has this square, and its lag behind the path on the axis. A
    /// phase that is made from the lag has a rounding error that shrinks with the angle, however long the path.
    #[inline(always)]
    pub fn path(&self, square: f64) -> (f64, f64) {
        let path = (self.distance * self.distance + square).sqrt();
        (path, square / (path + self.distance))
    }
}
