//! Fourier resampling: a transform and its inverse of another length, with the spectrum cropped or padded between.

use super::{Frequencies, ResampleOptions};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, MAX_VALUES};
use crate::program::{LineOp, Run, resolve_axes};

/// The axes whose length changes, each with its two transforms.
///
/// Axes shrink from the last to the first and then grow the other way, so that the outermost axis, which ranks and
/// scratch files split, is transformed while the array is smallest.
pub fn resampling(options: &ResampleOptions, shape: &Dims, domain: Domain) -> Result<Vec<(usize, [LineOp; 2])>> {
    let axes = resolve_axes(options.axes.as_deref(), Some(options.shape.len()), shape.len())?;
    let mut changes: Vec<_> = axes.into_iter().zip(options.shape.iter().copied()).collect();
    if let Some((axis, len)) = changes.iter().find(|change| !(1..=MAX_VALUES).contains(&change.1)) {
        return Err(Error::invalid(format!("{len} is no length for axis {axis}")));
    }
    changes.retain(|&(axis, len)| len != shape[axis]);
    changes.sort_by_key(|&(axis, len)| if len < shape[axis] { !(axis as isize) } else { axis as isize });
    Ok(changes.into_iter().map(|(axis, len)| (axis, lines(shape[axis], len, domain))).collect())
}

fn lines(from: usize, to: usize, domain: Domain) -> [LineOp; 2] {
    let (shorter, is_half) = (from.min(to), domain == Domain::Real);
    let stored = Frequencies::all(shorter, is_half).stored;
    let mut forward = Frequencies { length: from, stored, is_half }.forward(from, domain);
    let mut backward = Frequencies { length: to, stored, is_half }.backward(0..to);
    backward.scale = (from as f64).recip();
    if shorter.is_multiple_of(2) {
        // The shorter spectrum has one entry for two frequencies of the longer: it is their sum, or half goes to each.
        let (middle, longer) = (shorter / 2, from.max(to));
        let (side, weight) = if to < from { (&mut forward.output, 1.0) } else { (&mut backward.input, 0.5) };
        if is_half {
            *side = side.clone().weighted(middle..middle + 1, if to < from { 2.0 } else { 0.5 });
        } else {
            *side = side.clone().weighted(longer - middle..longer - middle + 1, weight);
            side.runs.push(Run { stored: middle, logical: middle, len: 1, weight });
        }
    }
    [forward, backward]
}
