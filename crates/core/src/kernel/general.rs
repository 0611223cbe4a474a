//! The path that takes any op: gather a few lines, transform each with rustfft, scatter them.

use std::sync::Arc;

use num_complex::Complex;
use rustfft::{Fft, FftDirection, FftPlanner};

use super::batch::Footprint;
use super::batch::Lines;
use super::embed::{Embedding, dft_length, gain, has_maps, is_backward, twiddle_count};
use super::roots::is_smooth;
use crate::geometry::{Domain, Precision};
use crate::memory::Real;
use crate::program::{Core, LineOp, Side};
use crate::simd::Pair;

/// Strided lines are gathered together until they fill this many bytes of a row, or of scratch.
const ROW_BYTES: usize = 128;
const GROUP_BYTES: usize = 4 << 20;

pub struct General<T> {
    op: LineOp,
    embedding: Embedding<T>,
    dft: Arc<dyn Fft<T>>,
    room: ScratchSizes,
}

/// The scratch, in complex values: `lines` lines at `pitch`, the embedding's work, and then rustfft's own.
struct ScratchSizes {
    lines: usize,
    pitch: usize,
    work: usize,
}

impl ScratchSizes {
    fn new(op: &LineOp, dense: bool, precision: Precision) -> Self {
        let value = 2 * precision.bytes();
        // The odd cache line keeps the lines of a group out of each other's cache sets.
        let pitch = op.length + 64 / value;
        let lines = if dense { 1 } else { (GROUP_BYTES / value / pitch).clamp(1, ROW_BYTES / value) };
        let work = if has_maps(op.core) { dft_length(op.core, op.length) } else { 0 };
        Self { lines, pitch, work }
    }

    fn len(&self) -> usize {
        self.lines * self.pitch + self.work
    }
}

pub fn footprint(op: &LineOp, dense: bool, precision: Precision) -> Footprint {
    let (length, value) = (dft_length(op.core, op.length), 2 * precision.bytes());
    // Bluestein's method works on up to four times the length.
    let (tables, scratch) = if is_smooth(length) { (3, 2) } else { (16, 10) };
    Footprint {
        table_bytes: (tables * length + twiddle_count(op.core, op.length) + 1024) * value,
        scratch_bytes: (ScratchSizes::new(op, dense, precision).len() + scratch * length + 64) * value,
    }
}

impl<T: Real> General<T> {
    pub fn new(op: &LineOp, dense: bool) -> Self {
        let direction = if is_backward(op.core) { FftDirection::Inverse } else { FftDirection::Forward };
        Self {
            op: op.clone(),
            embedding: Embedding::new(op.core, op.length),
            dft: FftPlanner::new().plan_fft(dft_length(op.core, op.length), direction),
            room: ScratchSizes::new(op, dense, T::PRECISION),
        }
    }

    pub fn scratch_len(&self) -> usize {
        2 * (self.room.len() + self.dft.get_inplace_scratch_len())
    }

    /// # Safety
    /// The lines have the op's slots.
    pub unsafe fn run(&self, &Lines { ref batch, source, target }: &Lines<T>, scratch: &mut [T]) {
        let ScratchSizes { lines, pitch, work } = self.room;
        let scratch: &mut [Complex<T>] = bytemuck::cast_slice_mut(&mut scratch[..self.scratch_len()]);
        let (group, rest) = scratch.split_at_mut(lines * pitch);
        let (work, inner) = rest.split_at_mut(work);
        let row = batch.row();
        for (from, to) in (0..batch.rows()).map(|number| batch.offsets(number)) {
            for first in (0..row.count).step_by(lines) {
                let group = &mut group[..lines.min(row.count - first) * pitch];
                // SAFETY: these are lines of the batch.
                unsafe { self.gather(source.0.add(from + first * row.from), source.1, row.from, group) };
                for line in group.chunks_exact_mut(pitch) {
                    if has_maps(self.op.core) {
                        self.embedding.before(Pair::of_values(line), Pair::of_values(work));
                        self.dft.process_with_scratch(work, inner);
                        self.embedding.after(Pair::of_values(work), Pair::of_values(line));
                    } else if self.op.core != Core::Copy {
                        self.dft.process_with_scratch(&mut line[..self.op.length], inner);
                    }
                }
                // SAFETY: these are lines of the batch, and what they overlap has been read.
                unsafe { self.scatter(group, target.0.add(to + first * row.to), target.1, row.to) };
            }
        }
    }

    /// Whether the group is one line, whose values follow one another.
    fn is_one_stretch(&self, side: &Side, stride: usize, group: &[Complex<T>]) -> bool {
        group.len() == self.room.pitch && stride == side.domain.width() && side.interleave.is_none()
    }

    unsafe fn gather(&self, first: *const T, stride: usize, gap: usize, group: &mut [Complex<T>]) {
        let (side, pitch) = (&self.op.input, self.room.pitch);
        let lines = group.len() / pitch;
        group.fill(Complex::default());
        for run in &side.runs {
            let weight = T::nearest(run.weight);
            if self.is_one_stretch(side, stride, group) {
                // SAFETY: these are slots of the caller's line.
                let stored = unsafe { std::slice::from_raw_parts(first.add(run.stored * stride), run.len * stride) };
                let values = group[run.logical..].iter_mut();
                match side.domain {
                    Domain::Real => values.zip(stored).for_each(|(value, &real)| value.re += real * weight),
                    Domain::Complex => values
                        .zip(stored.as_chunks().0)
                        .for_each(|(value, &[re, im])| *value += Complex::new(re, im) * weight),
                }
                continue;
            }
            for index in 0..run.len {
                let offset = side.slot(run.stored + index) * stride;
                for line in 0..lines {
                    // SAFETY: a slot of one of the caller's lines.
                    let value = unsafe {
                        let at = first.add(offset + line * gap);
                        Complex::new(*at, if side.domain == Domain::Complex { *at.add(1) } else { T::zero() })
                    };
                    group[line * pitch + run.logical + index] += value * weight;
                }
            }
        }
    }

    unsafe fn scatter(&self, group: &[Complex<T>], first: *mut T, stride: usize, gap: usize) {
        let (side, pitch) = (&self.op.output, self.room.pitch);
        let scale = self.op.scale * gain(self.op.core, self.op.length);
        if self.is_one_stretch(side, stride, group) {
            // SAFETY: these are the slots of the caller's line.
            let stored = unsafe { std::slice::from_raw_parts_mut(first, side.len * stride) };
            stored.fill(T::zero());
            for run in &side.runs {
                let (weight, values) = (T::nearest(run.weight * scale), &group[run.logical..][..run.len]);
                let stored = stored[run.stored * stride..].iter_mut();
                match side.domain {
                    Domain::Real => stored.zip(values).for_each(|(real, value)| *real += value.re * weight),
                    Domain::Complex => {
                        stored.zip(bytemuck::cast_slice::<_, T>(values)).for_each(|(real, &new)| *real += new * weight)
                    }
                }
            }
            return;
        }
        let lines = group.len() / pitch;
        for offset in (0..side.len).map(|index| side.slot(index) * stride) {
            for line in 0..lines {
                // SAFETY: a slot of one of the caller's lines.
                unsafe {
                    let at = first.add(offset + line * gap);
                    (*at, *at.add(side.domain.width() - 1)) = (T::zero(), T::zero());
                }
            }
        }
        for run in &side.runs {
            let weight = T::nearest(run.weight * scale);
            for index in 0..run.len {
                let offset = side.slot(run.stored + index) * stride;
                for line in 0..lines {
                    let value = group[line * pitch + run.logical + index] * weight;
                    // SAFETY: a slot of one of the caller's lines.
                    unsafe {
                        let at = first.add(offset + line * gap);
                        *at += value.re;
                        if side.domain == Domain::Complex {
                            *at.add(1) += value.im;
                        }
                    }
                }
            }
        }
    }
}

/// The DFT with this sign in its exponent, by rustfft alone: for tables, and for a check that shares nothing with
/// the fast paths.
pub fn reference_dft(line: &mut [Complex<f64>], sign: i32) {
    let direction = if sign < 0 { FftDirection::Forward } else { FftDirection::Inverse };
    FftPlanner::new().plan_fft(line.len(), direction).process(line);
}
