//! A kernel's last transform, made a strip at a time where it is multiplied in. Its spectrum, which is as large as
//! the array's, is then never stored.

use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision, Region, Tiling, View};
use crate::kernel::{LineKernel, footprint, multiply};
use crate::memory::{Block, Buffer, PerThread, Real};
use crate::program::LineOp;

/// Past this, a strip leaves the cache, and a job may not hold its lines whole.
const LONGEST_LINE: usize = 1 << 16;
/// With fewer lines, the strips would be much of the spectrum.
const FEWEST_LINES: usize = 64;
/// The values in a strip, if its lines are short.
const STRIP_VALUES: usize = 1 << 14;
/// The values in the largest tile of two fused transforms.
const TILE_VALUES: usize = 1 << 19;
/// The lines that fill the widest vector.
pub const LANES: usize = 16;

#[derive(Clone)]
pub struct LastTransform {
    /// Counted from the last axis, which is 0.
    depth: usize,
    line: LineOp,
    strip_lines: usize,
    /// Each line of a strip is in one piece. Otherwise each row is.
    is_dense: bool,
}

/// The lines that have about this many values, in whole vectors.
fn lines_in(values: usize, line: &LineOp) -> usize {
    (values / line.length).next_multiple_of(LANES).max(LANES)
}

impl LastTransform {
    /// If it pays, for arrays that are transformed on all axes but `axis`.
    pub fn new(axis: usize, line: &LineOp, shape: &Dims, kernel: &Dims) -> Option<Self> {
        let (lines, is_short) = (kernel.with(axis, 1), line.input.len < line.output.len && line.length <= LONGEST_LINE);
        let pays = is_short && lines == shape.with(axis, 1) && lines.product() >= FEWEST_LINES;
        pays.then(|| Self {
            strip_lines: lines_in(STRIP_VALUES, line),
            ..Self::along(axis, shape.len(), line.clone(), false)
        })
    }

    /// For a `line` that gives as many values as it takes. Strips are as wide as the executor's tiles, whose rows
    /// would otherwise be swept in pieces, too short for the processor to fetch them ahead.
    pub(super) fn along(axis: usize, ndim: usize, mut line: LineOp, is_dense: bool) -> Self {
        // Strips are transformed in place.
        line.input.domain = Domain::Complex;
        let strip_lines = match is_dense {
            true => STRIP_VALUES.div_ceil(line.length),
            false => lines_in(STRIP_VALUES, &line).max((TILE_VALUES / line.length / LANES).min(4) * LANES),
        };
        Self { depth: ndim - 1 - axis, line, strip_lines, is_dense }
    }

    /// In reals.
    fn buffer_len(&self) -> usize {
        2 * self.strip_lines * self.line.output.len
    }

    pub fn bytes(&self, precision: Precision, threads: usize) -> usize {
        let kernel = footprint(&self.line, self.is_dense, precision);
        kernel.table_bytes + threads * (kernel.scratch_bytes + self.buffer_len() * precision.bytes())
    }

    pub fn prepare<T: Real>(&self, threads: usize) -> Result<StripTransform<T>> {
        let kernel = LineKernel::new(&self.line, self.is_dense)?;
        let buffers = || Ok([Buffer::zeroed(self.buffer_len())?, Buffer::zeroed(kernel.scratch_len())?]);
        Ok(StripTransform { last: self.clone(), buffers: PerThread::new(threads, buffers)?, kernel })
    }
}

pub struct StripTransform<T: Real> {
    last: LastTransform,
    kernel: LineKernel<T>,
    /// The strip, and the transform's scratch.
    buffers: PerThread<[Buffer<T>; 2]>,
}

impl<T: Real> StripTransform<T> {
    /// Multiplies the block by the transform of `kernel`, which holds its lines whole.
    pub fn multiply(&self, thread: usize, block: &mut Block<'_, T>, kernel: &Block<'_, T>) {
        let lines = *block.region();
        self.multiply_by(thread, block, &lines, |reals, view| Block::new(reals, view).copy_from(kernel));
    }

    /// Multiplies the block by the transform of `lines`, which are broadcast along their axes of length 1. `fill`
    /// makes a strip of them: complex and packed, with the transform's axis outermost unless it is dense.
    pub(super) fn multiply_by(
        &self,
        thread: usize,
        block: &mut Block<'_, T>,
        lines: &Region,
        fill: impl Fn(&mut [T], View),
    ) {
        let (View { region, order, .. }, line) = (*block.view(), &self.last.line);
        let axis = region.ndim() - 1 - self.last.depth;
        let others: Dims = order.iter().copied().filter(|&other| other != axis).collect();
        let order = others.inserted(if self.last.is_dense { others.len() } else { 0 }, axis);
        let (mut tile, mut room) = (lines.shape, self.last.strip_lines);
        for &other in others.iter().rev() {
            tile[other] = tile[other].clamp(1, room);
            room /= tile[other];
        }
        let [reals, scratch] = &mut *self.buffers.get(thread);
        for strip in Tiling::new(lines, &tile).tiles() {
            let view = |len: usize| View::packed_in_order(&strip.with(axis, 0..len), Domain::Complex, &order);
            fill(reals, view(line.input.len));
            let mut spectrum = Block::new(reals, view(line.output.len));
            // SAFETY: the two views have the same strides, and meet only in a kernel that works in place.
            let input = unsafe { spectrum.alias(0, view(line.input.len)) };
            self.kernel.run(axis, &input, &mut spectrum, scratch);
            let cut_axes = (0..region.ndim()).filter(|&other| tile[other] < lines.shape[other]);
            let part = cut_axes.fold(region, |part, other| part.with(other, strip.range(other)));
            multiply(&mut block.part(&part), &spectrum);
        }
    }
}
