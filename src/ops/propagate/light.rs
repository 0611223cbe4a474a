//! The lengths of a propagation, in wavelengths, and which of them cannot be meant.

use crate::error::{Error, Result};

/// Past this many wavelengths, double precision no longer gives the phase to a thousandth of a turn.
const MOST_WAVELENGTHS: f64 = 1e13;
/// A pitch and a wavelength that differ by this factor may well be in different units.
const SUSPECT_RATIO: f64 = 1e4;
/// A pitch that was meant in micrometres is at least this number, and a wavelength of light in metres is far below it.
const SMALLEST_BARE_PITCH: f64 = 0.01;
const UNITS: &str = "check the units: a plain number is in metres, so write 633nm, 4um or 20mm";

#[derive(Clone, Copy, Debug)]
pub struct Light {
    /// Of the last axis but one and of the last; for a kernel, of y and of x.
    pub pitches: [f64; 2],
    /// Never negative.
    pub distance: f64,
    /// 1 forwards and −1 backwards, where every multiplier is the conjugate.
    pub direction: f64,
}

impl Light {
    /// From lengths in metres, for a field with these numbers of samples.
    pub fn new(wavelength: f64, pitches: [f64; 2], distance: f64, lens: [usize; 2]) -> Result<Self> {
        for (name, metres) in [("wavelength", wavelength), ("pitch", pitches[0]), ("pitch", pitches[1])] {
            if !(metres.is_normal() && metres > 0.0) {
                return Err(Error::invalid(format!("the {name} must be a positive length, not {metres:?} m")));
            }
        }
        let light = Self {
            pitches: pitches.map(|pitch| pitch / wavelength),
            distance: distance.abs() / wavelength,
            direction: distance.signum(),
        };
        let wider = usize::from(lens[1] as f64 * pitches[1] >= lens[0] as f64 * pitches[0]);
        let (samples, pitch, ratio) = (lens[wider], pitches[wider], light.pitches[wider]);
        let (width, longest) = (samples as f64 * ratio, light.distance.max(light.pitches[0]).max(light.pitches[1]));
        let is_speck = width < 0.01 || (width < 1.0 && ratio < SUSPECT_RATIO.recip());
        let has_huge_samples = pitch >= SMALLEST_BARE_PITCH && wavelength < SMALLEST_BARE_PITCH / 100.0;
        let stays_in_its_samples = ratio > SUSPECT_RATIO && light.distance > 0.0 && light.distance < width;

        let absurdity = if longest > MOST_WAVELENGTHS {
            format!("no phase can be computed over {longest:.1e} wavelengths")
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

    /// With its pitches in this order.
    pub fn along(self, sides: [usize; 2]) -> Self {
        Self { pitches: sides.map(|side| self.pitches[side]), ..self }
    }

    /// The distance up to which H is sampled finely enough, along a side of `len` samples that is padded `pad` times.
    ///
    /// By then the steepest wave that the samples hold, at sin θ = λ / 2Δ, has moved `len` samples sideways. If it
    /// grazes, the kernel takes over as soon as it is wider than a sample.
    pub fn critical_distance(&self, side: usize, len: usize, pad: f64) -> f64 {
        if len == 1 {
            return f64::INFINITY;
        }
        let pitch = self.pitches[side];
        let cotangent = ((2.0 * pitch).powi(2) - 1.0).max(0.0).sqrt();
        (len as f64 * cotangent).max(4.0) * pitch * (pad / 2.0).min(pad - 1.0)
    }

    /// The path to a point whose offset from the axis has this square, and its lag behind the path on the axis. A
    /// phase that is made from the lag has a rounding error that shrinks with the angle, however long the path.
    #[inline(always)]
    pub fn path(&self, square: f64) -> (f64, f64) {
        let path = (self.distance * self.distance + square).sqrt();
        (path, square / (path + self.distance))
    }
}
