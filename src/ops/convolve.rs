//! Convolution and broadcasting, as SciPy and NumPy define them: lengths, windows, and the kernel's last transform.

use std::ops::Range;

use super::{ConvolveMode, ConvolveOptions, Frequencies};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Precision, Tiling, View};
use crate::kernel::{LineKernel, footprint, multiply, next_fast_length};
use crate::memory::{Block, Buffer, PerThread, Real};
use crate::program::{Core, LineOp, Side, resolve_axes};

/// What is done along an axis on which the arrays are convolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Convolved {
    pub axis: usize,
    pub frequencies: Frequencies,
    /// The part of the full convolution that is the result.
    pub kept: Range<usize>,
    /// The input's index on which the kernel's middle lies for the first of these.
    pub shift: isize,
}

/// The axes that need a transform, from the last to the first. On the others the arrays are multiplied.
pub fn convolution(options: &ConvolveOptions, shape: &Dims, kernel: &Dims, domain: Domain) -> Result<Vec<Convolved>> {
    let misfit = |why: &str| Error::invalid(format!("its shape is {shape} and the kernel's is {kernel}, but {why}"));
    if shape.len() != kernel.len() {
        return Err(misfit("they need as many axes").with_help("give the smaller one axes of length 1"));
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
        axes.push(Convolved { axis, frequencies, shift: kept.start as isize - ((k - 1) / 2) as isize, kept });
    }
    Ok(axes)
}

/// The axes along which an array of `shape` is repeated to meet `other`, which has as many or fewer, with their ops.
pub fn broadcasting(shape: &Dims, other: &Dims, domain: Domain) -> Result<Vec<(usize, LineOp)>> {
    let pairs = (0..shape.len()).rev().zip(other.iter().rev().copied());
    let repeat = |(axis, len): (usize, usize)| match shape[axis] {
        // The DCT-III of a line that is zero after its first value is that value throughout.
        1 => Ok((axis, LineOp { input: Side::plain(1, len, domain), ..LineOp::plain(Core::Cosine(3), len, domain) })),
        _ => Err(Error::invalid(format!("shapes {shape} and {other} cannot be broadcast together"))
            .with_help("counted from the last axis, the lengths must be equal or one be 1")),
    };
    pairs.filter(|&(axis, len)| len != 1 && len != shape[axis]).map(repeat).collect()
}

/// The kernel's last transform, made a strip at a time where it is multiplied in. Its spectrum, which is as large as
/// the array's, is then never stored.
#[derive(Clone)]
pub struct LastTransform {
    /// Counted from the last axis, which is 0.
    depth: usize,
    line: LineOp,
}

/// Past this, a strip leaves the cache, and a job may not hold its lines whole.
const LONGEST_LINE: usize = 1 << 16;
/// With fewer lines, the strips would be much of the spectrum.
const FEWEST_LINES: usize = 64;
/// The values in a strip, if its lines are short.
const STRIP_VALUES: usize = 1 << 14;
const NARROWEST_STRIP: usize = 16;

impl LastTransform {
    /// If it pays, for arrays that are transformed on all axes but `axis`.
    pub fn new(axis: usize, line: &LineOp, shape: &Dims, kernel: &Dims) -> Option<Self> {
        let (lines, is_short) = (kernel.with(axis, 1), line.input.len < line.output.len && line.length <= LONGEST_LINE);
        let pays = is_short && lines == shape.with(axis, 1) && lines.product() >= FEWEST_LINES;
        pays.then(|| Self { depth: shape.len() - 1 - axis, line: line.clone() })
    }

    fn strip_lines(&self) -> usize {
        (STRIP_VALUES / self.line.length).next_multiple_of(NARROWEST_STRIP).max(NARROWEST_STRIP)
    }

    fn strip_len(&self, side: &Side) -> usize {
        self.strip_lines() * side.len * side.domain.width()
    }

    pub fn bytes(&self, precision: Precision, threads: usize) -> usize {
        let kernel = footprint(&self.line, false, precision);
        let strips = self.strip_len(&self.line.input) + self.strip_len(&self.line.output);
        kernel.table_bytes + threads * (kernel.scratch_bytes + strips * precision.bytes())
    }

    pub fn prepare<T: Real>(&self, threads: usize) -> Result<Strips<T>> {
        let kernel = LineKernel::new(&self.line, false)?;
        let [input, output] = [&self.line.input, &self.line.output].map(|side| self.strip_len(side));
        let buffers = || Ok([Buffer::zeroed(input)?, Buffer::zeroed(output)?, Buffer::zeroed(kernel.scratch_len())?]);
        Ok(Strips { plan: self.clone(), buffers: PerThread::new(threads, buffers)?, kernel })
    }
}

pub struct Strips<T: Real> {
    plan: LastTransform,
    kernel: LineKernel<T>,
    /// The strip before and after, and the transform's scratch.
    buffers: PerThread<[Buffer<T>; 3]>,
}

impl<T: Real> Strips<T> {
    /// Multiplies the block by the transform of `kernel`, which holds its lines whole.
    pub fn multiply(&self, thread: usize, block: &mut Block<'_, T>, kernel: &Block<'_, T>) {
        let (View { region, order, .. }, line) = (*block.view(), &self.plan.line);
        let axis = region.ndim() - 1 - self.plan.depth;
        let order: Dims = [axis].into_iter().chain(order.iter().copied().filter(|&other| other != axis)).collect();
        let (mut tile, mut lines) = (region.shape, self.plan.strip_lines());
        for &other in order[1..].iter().rev() {
            tile[other] = tile[other].clamp(1, lines);
            lines /= tile[other];
        }
        let [input, output, scratch] = &mut *self.buffers.get(thread);
        for strip in Tiling::new(&region, &tile).tiles() {
            let view = |side: &Side| View::packed_in_order(&strip.with(axis, 0..side.len), side.domain, &order);
            let (mut input, mut output) =
                (Block::new(input, view(&line.input)), Block::new(output, view(&line.output)));
            input.copy_from(kernel);
            self.kernel.run(axis, &input, &mut output, scratch);
            multiply(&mut block.part(&strip), &output);
        }
    }
}
