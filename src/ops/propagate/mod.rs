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
//!
//! The distances of a list share one spectrum, on a window that suits them all.

mod cylindrical;
mod light;
mod panels;
mod planes;
mod sampled;
mod spherical;
mod transfer;

use self::cylindrical::Cylindrical;
use self::light::Light;
pub use self::planes::Planes;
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
    pub transfers: Option<Planes<TransferFunction>>,
    /// The cylindrical waves and the spherical ones, where there are any.
    pub kernels: Vec<Planes<SampledKernel>>,
}

/// A distance, and whether it is past the critical one of the last axis but one, and of the last.
#[derive(Clone, Copy)]
struct Journey {
    light: Light,
    past: [bool; 2],
}

impl Propagation {
    /// Of the last two axes, whose `pitches` are in metres. The planner transforms lines of up to `longest_line` values
    /// in one piece.
    pub fn new(options: &PropagateOptions, pitches: [f64; 2], shape: &Dims, longest_line: usize) -> Result<Self> {
        let (down, is_stacked) = (shape.len() - 2, options.distance.is_list);
        let lens = [shape[down], shape[down + 1]];
        let light = |&distance: &f64| Light::new(options.wavelength.0, pitches, distance, lens);
        let lights: Vec<_> = options.distance.metres.iter().map(light).collect::<Result<_>>()?;
        let (journeys, padded) = journeys(options, &lights, lens)?;
        if lights.iter().all(|light| light.distance == 0.0) {
            return Ok(Self { axes: Vec::new(), transfers: None, kernels: Vec::new() });
        }

        // Ranks and files hold rows, so y runs down where it can: then only the middle transforms need an exchange.
        let is_too_tall = 2 * lens[0] > longest_line && lens[0] > lens[1];
        let has = |past: [bool; 2]| journeys.iter().any(|journey| journey.past == past);
        let y = usize::from(has([false, true]) || (is_too_tall && has([true, true]) && !has([true, false])));
        let x = 1 - y;
        let needs = |side: usize, &Journey { light, past }: &Journey| match past {
            [false, false] => TransferFunction::frequencies(light, side, padded[side]),
            _ if side == y => Frequencies::all(next_fast_length(2 * lens[y]), false),
            [true, true] => Spherical::frequencies(light.along([y, x]), lens[x]),
            _ => Frequencies::all(padded[x], false),
        };
        let mut window = [0, 1].map(|side| shared(journeys.iter().map(|journey| needs(side, journey)), padded[side]));
        if journeys.iter().any(|journey| journey.past != [false, false]) {
            window[y] = Frequencies::all(window[y].length, false);
        }

        let (mut transfers, mut cylindrical, mut spherical) = (Vec::new(), Vec::new(), Vec::new());
        let kernel = |wave| SampledKernel::new(wave, shape, [down + y, down + x], window[y].length, longest_line);
        for (plane, &Journey { light, past }) in journeys.iter().enumerate() {
            let turned = light.along([y, x]);
            match past {
                [false, false] => transfers.push((plane, TransferFunction::new(light, window))),
                [true, true] => {
                    spherical.push((plane, kernel(Wavefront::Spherical(Spherical::new(turned, lens[x], window[x])))))
                }
                _ => cylindrical.push((plane, kernel(Wavefront::Cylindrical(Cylindrical::new(turned, padded[x]))))),
            }
        }
        Ok(Self {
            axes: [x, y].into_iter().filter(|&side| lens[side] > 1).map(|side| (down + side, window[side])).collect(),
            transfers: Planes::new(transfers, is_stacked),
            kernels: [cylindrical, spherical]
                .into_iter()
                .filter_map(|kernels| Planes::new(kernels, is_stacked))
                .collect(),
        })
    }
}

/// With the lengths to which H has the two axes padded.
fn journeys(options: &PropagateOptions, lights: &[Light], lens: [usize; 2]) -> Result<(Vec<Journey>, [usize; 2])> {
    let mut pad = options.pad;
    if !(1.0..=(MAX_VALUES / lens[0].max(lens[1])) as f64).contains(&pad) {
        return Err(Error::invalid(format!("the field cannot be padded to {pad:?} times its size"))
            .with_help("give 1 for a periodic field, or a little more, such as 2 or 4"));
    }
    let is_periodic = pad == 1.0 || options.no_band_limit;
    let past = |light: &Light, pad: f64| {
        [0, 1].map(|side| !is_periodic && light.distance > light.critical_distance(side, lens[side], pad))
    };
    if lights.iter().any(|light| past(light, pad) != [false, false]) {
        // Less padding leaves no room for the kernel.
        pad = pad.max(2.0);
    }
    let padded = lens.map(|len| if len == 1 { 1 } else { (len as f64 * pad).round() as usize });
    Ok((lights.iter().map(|&light| Journey { light, past: past(&light, pad) }).collect(), padded))
}

/// The frequencies that serve all these needs along an axis. A kernel gives the same on any window of twice the field
/// or more, so where the lengths differ, that of H is taken.
fn shared(needs: impl Iterator<Item = Frequencies>, padded: usize) -> Frequencies {
    let mut needs: Vec<_> = needs.collect();
    needs.sort_by_key(|need| std::cmp::Reverse(need.stored));
    if needs.iter().all(|need| need.length == needs[0].length) { needs[0] } else { Frequencies::all(padded, false) }
}
