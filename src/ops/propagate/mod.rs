//! Propagation in free space. Lengths are in wavelengths here, and frequencies in cycles per wavelength.
//!
//! The field is convolved with the Rayleigh-Sommerfeld kernel, whose transform is the transfer function H. Up to an
//! axis's critical distance H is sampled finely enough along it, and from there on the kernel is. So each axis takes
//! the one that is right:
//!
//! | Past its critical distance | The spectrum is multiplied by |
//! |---|---|
//! | neither axis | H |
//! | the shorter axis, y | the transform along y of a cylindrical wave for each frequency of x |
//! | both | the transform of a spherical wave |

mod cylindrical;
mod light;
mod panels;
mod sampled;
mod spherical;
mod transfer;

use self::cylindrical::Cylindrical;
use self::light::Light;
pub use self::sampled::SampledKernel;
use self::sampled::Wavefront;
use self::spherical::Spherical;
pub use self::transfer::TransferFunction;
use super::{Frequencies, PropagateOptions};
use crate::error::{Error, Result};
use crate::geometry::{Dims, MAX_VALUES};
use crate::kernel::next_fast_length;

pub struct Propagation {
    /// The axes that are transformed, in the order of their forward transforms.
    pub axes: Vec<(usize, Frequencies)>,
    pub multiplier: Multiplier,
}

pub enum Multiplier {
    Transfer(TransferFunction),
    Kernel(SampledKernel),
}

impl Propagation {
    /// None if the distance is 0. The planner transforms lines of up to `longest_line` values in one piece.
    pub fn new(options: &PropagateOptions, shape: &Dims, longest_line: usize) -> Result<Option<Self>> {
        let Some(down) = shape.len().checked_sub(2) else {
            return Err(Error::invalid("propagate acts on the last two axes, and the array has one"));
        };
        let (across, mut pad) = (down + 1, options.pad);
        let longest = shape[down].max(shape[across]);
        let light = Light::new(options, longest)?;
        if !(1.0..=(MAX_VALUES / longest) as f64).contains(&pad) {
            return Err(Error::invalid(format!("the field cannot be padded to {pad:?} times its size"))
                .with_help("give 1 for a periodic field, or a little more, such as 2 or 4"));
        }
        if light.distance == 0.0 {
            return Ok(None);
        }

        let is_past = |axis: usize, pad: f64| light.distance > light.critical_distance(shape[axis], pad);
        let is_periodic = pad == 1.0 || options.no_band_limit;
        if !is_periodic && (is_past(down, pad) || is_past(across, pad)) {
            // Less padding leaves no room for the kernel.
            pad = pad.max(2.0);
        }
        let padded = |axis: usize| if shape[axis] == 1 { 1 } else { (shape[axis] as f64 * pad).round() as usize };
        let past = [down, across].map(|axis| !is_periodic && is_past(axis, pad));
        if past == [false, false] {
            let transfer = TransferFunction::new(light, [padded(down), padded(across)]);
            let axes = [(across, transfer.frequencies[1]), (down, transfer.frequencies[0])];
            return Ok(Some(Self::of(axes, Multiplier::Transfer(transfer))));
        }

        // Ranks and files hold rows, so y runs down where it can: then only the middle transforms need an exchange.
        let is_too_tall = 2 * shape[down] > longest_line && shape[down] > shape[across];
        let (y, x) = if !past[0] || (past[1] && is_too_tall) { (across, down) } else { (down, across) };
        let wave = match past {
            [true, true] => Wavefront::Spherical(Spherical::new(light, shape[x])),
            _ => Wavefront::Cylindrical(Cylindrical::new(light, padded(x))),
        };
        let along_y = Frequencies::all(next_fast_length(2 * shape[y]), false);
        let axes = [(x, wave.frequencies()), (y, along_y)];
        let kernel = SampledKernel::new(wave, shape, [y, x], along_y.length, longest_line);
        Ok(Some(Self::of(axes, Multiplier::Kernel(kernel))))
    }

    fn of(axes: [(usize, Frequencies); 2], multiplier: Multiplier) -> Self {
        Self { axes: axes.into_iter().filter(|(_, frequencies)| frequencies.length > 1).collect(), multiplier }
    }
}
