//! Convolution, correlation and broadcasting, as SciPy and NumPy define them.

use std::ops::Range;

use super::{ConvolveMode, ConvolveOptions, Frequencies};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain};
use crate::kernel::next_fast_length;
use crate::program::{LineOp, Side, resolve_axes};

/// How a kernel meets an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelUse {
    Convolve,
    /// The kernel is reversed and conjugated, and so its spectrum conjugated.
    Correlate,
}

impl KernelUse {
    pub fn name(self) -> &'static str {
        match self {
            Self::Convolve => "convolve",
            Self::Correlate => "correlate",
        }
    }
}

/// What is done along an axis on which the arrays are convolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Convolved {
    pub axis: usize,
    pub frequencies: Frequencies,
    /// The part of the full convolution that is the result.
    pub kept: Range<usize>,
    /// The input's index on which the kernel's middle lies for the first of these.
    pub shift: isize,
    /// A correlation's negative lags, which come first in its full result and last in the inverse transform.
    pub(super) lags: usize,
    /// Else the array has one value along it, which is repeated.
    pub is_listed: bool,
}

impl Convolved {
    /// The inverse transform, of which the kept part is stored.
    pub fn backward(&self) -> LineOp {
        let (Range { start, end }, length) = (self.kept.clone(), self.frequencies.length);
        let (zero, mut line) = (self.lags.clamp(start, end), self.frequencies.backward(0..0));
        let negative = (0, length + start - self.lags, zero - start);
        let others = (zero - start, zero.saturating_sub(self.lags), end - zero);
        line.output = Side::of_runs(end - start, line.output.domain, [negative, others]);
        line
    }
}

/// The axes that need a transform, from the last to the first. On the others the arrays are multiplied.
pub fn convolution(
    kernel_use: KernelUse,
    options: &ConvolveOptions,
    shape: &Dims,
    kernel: &Dims,
    domain: Domain,
) -> Result<Vec<Convolved>> {
    let misfit = |why: &str| Error::invalid(format!("its shape is {shape} and the kernel's is {kernel}, but {why}"));
    if shape.len() != kernel.len() {
        return Err(misfit("they need as many axes").with_remedy(
            "axes",
            "",
            "with the axes that the kernel lies along",
        ));
    }
    let listed = resolve_axes(options.axes.as_deref(), None, shape.len())?;
    let are_long = |axis: &usize| shape[*axis] > 1 && kernel[*axis] > 1;
    if let Some(axis) =
        (0..shape.len()).filter(are_long).find(|axis| !listed.contains(axis) && shape[*axis] != kernel[*axis])
    {
        return Err(misfit(&format!(
            "along axis {axis}, which is not convolved, the lengths must be equal or one be 1"
        )));
    }
    let fits_in =
        |inner: &Dims, outer: &Dims| listed.iter().copied().filter(are_long).all(|axis| inner[axis] <= outer[axis]);
    if options.mode == ConvolveMode::Valid && !fits_in(kernel, shape) && !fits_in(shape, kernel) {
        return Err(misfit("mode valid needs one to fit inside the other").with_help("use mode same or full"));
    }

    let mut axes = Vec::new();
    for axis in (0..shape.len()).rev() {
        let (n, k) = (shape[axis], kernel[axis]);
        if k == 1 || (n == k && !listed.contains(&axis)) {
            continue;
        }
        let full = n + k - 1;
        // Repeating a single value along the kernel, as broadcasting does, is a convolution too.
        let kept = match options.mode {
            ConvolveMode::Circular if listed.contains(&axis) => 0..n,
            ConvolveMode::Full | ConvolveMode::Circular => 0..full,
            ConvolveMode::Same => (k - 1) / 2..(k - 1) / 2 + n,
            ConvolveMode::Valid => n.min(k) - 1..n.max(k),
        };
        // What wraps round may land on values that are not kept.
        let length = match options.mode {
            ConvolveMode::Circular => kept.end,
            _ => next_fast_length(kept.end.max(full - kept.start)),
        };
        let frequencies = Frequencies::all(length, domain == Domain::Real && axes.is_empty());
        let (shift, is_listed) = (kept.start as isize - ((k - 1) / 2) as isize, listed.contains(&axis));
        let wraps = options.mode == ConvolveMode::Circular && is_listed;
        let lags = if kernel_use == KernelUse::Correlate && !wraps { k - 1 } else { 0 };
        axes.push(Convolved { axis, frequencies, kept, shift, lags, is_listed });
    }
    Ok(axes)
}

/// The axes along which an array of `shape` is repeated to meet `other`, which has as many or fewer, with their ops.
pub fn broadcasting(shape: &Dims, other: &Dims, domain: Domain) -> Result<Vec<(usize, LineOp)>> {
    let pairs = (0..shape.len()).rev().zip(other.iter().rev().copied());
    let repeat = |(axis, len): (usize, usize)| match shape[axis] {
        1 => Ok((axis, LineOp::repeat(len, domain))),
        _ => Err(Error::invalid(format!("shapes {shape} and {other} cannot be broadcast together"))
            .with_help("counted from the last axis, the lengths must be equal or one be 1")),
    };
    pairs.filter(|&(axis, len)| len != 1 && len != shape[axis]).map(repeat).collect()
}
