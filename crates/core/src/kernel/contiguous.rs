//! The path for complex and real FFTs of dense lines that make a [matrix](super::matrix).

use num_complex::Complex;

use super::batch::{Footprint, Lines};
use super::embed::{dft_length, gain, is_backward, logical_domains, unfold, unfolding_twiddle};
use super::matrix::{LineGroup, MatrixDft};
use super::matrix_shape::{self, MatrixShape};
use super::moves::Moves;
use super::prefetcher::Prefetcher;
use super::roots::rounded;
use super::stages::stage;
use super::staging::{gather, scatter};
use crate::error::Result;
use crate::memory::{Buffer, Real};
use crate::program::{Core, LineOp};
use crate::simd::{MAX_LANES, Pair, Vector, place};

pub struct ContiguousFft<T> {
    core: Core,
    /// Of the complex DFT.
    len: usize,
    /// The lines that are transformed at a time.
    together: usize,
    scratch_len: usize,
    dft: MatrixDft<T>,
    /// Pairs for `unfold`.
    unfolding: Buffer<T>,
    /// The sides that pass through a line of scratch.
    input: Option<Moves>,
    output: Option<Moves>,
}

pub fn takes(op: &LineOp, lanes: usize) -> bool {
    let len = dft_length(op.core, op.length);
    let is_complex = match op.core {
        Core::Forward | Core::Backward => true,
        Core::RealToHalf | Core::HalfToReal => len < op.length,
        _ => false,
    };
    is_complex && matrix_shape::takes(len, lanes)
}

/// The reals of a line of scratch, which has room for one value more than the DFT and keeps vectors aligned.
#[inline]
fn line_len(len: usize) -> usize {
    (2 * len + 2).next_multiple_of(2 * MAX_LANES)
}

/// The pairs that hold the lower half of a line.
#[inline(always)]
fn unfolding_len(len: usize, lanes: usize) -> usize {
    len.div_ceil(2 * lanes)
}

/// Two lines for each that is transformed at a time, and then the DFT's own.
fn scratch_len<T>(len: usize, shape: &MatrixShape) -> usize {
    2 * shape.lines() * line_len(len) + shape.scratch_bytes() / size_of::<T>()
}

/// Planners ask often, so it takes the largest of all shapes and does not look for the fastest.
pub fn footprint<T: Real>(op: &LineOp, lanes: usize) -> Footprint {
    let len = dft_length(op.core, op.length);
    let unfolding = if len < op.length { (len / 2 + lanes) * size_of::<Complex<T>>() } else { 0 };
    let moves = Moves::bytes(&op.input) + Moves::bytes(&op.output);
    let of_shape = |shape: MatrixShape| Footprint {
        table_bytes: shape.table_bytes::<T>() + unfolding + moves,
        scratch_bytes: scratch_len::<T>(len, &shape) * size_of::<T>(),
    };
    MatrixShape::candidates::<T>(len, lanes).map(of_shape).fold(Footprint::default(), Footprint::max)
}

impl<T: Real> ContiguousFft<T> {
    /// For an op that it [`takes`], and a vector of that many lanes in segments of that size.
    pub fn new(op: &LineOp, lanes: usize, segment: usize) -> Result<Self> {
        let (len, gain) = (dft_length(op.core, op.length), gain(op.core, op.length));
        let ((inputs, outputs), (from, to)) = (op.core.logical_lengths(op.length), logical_domains(op.core));
        let (input, output) = (Moves::inward(&op.input, inputs), Moves::outward(&op.output, op.scale * gain));
        let inward = if op.input.domain == from { input.plain_weight(inputs) } else { None };
        let outward = if op.output.domain == to { output.plain_weight(outputs) } else { None };
        let shape = MatrixShape::fastest::<T>(len, lanes);
        let dft = MatrixDft::new(shape, segment, is_backward(op.core), inward.unwrap_or(1.0) * outward.unwrap_or(1.0))?;

        let mut unfolding = Buffer::zeroed(2 * lanes * if len < op.length { unfolding_len(len, lanes) } else { 0 })?;
        for (index, pair) in unfolding.chunks_exact_mut(2 * lanes).enumerate() {
            for lane in 0..lanes {
                let twiddle = unfolding_twiddle(op.core, index * lanes + place(lane, lanes, segment), op.length);
                Complex { re: pair[lane], im: pair[lanes + lane] } = rounded(twiddle);
            }
        }
        let (input, output) = (inward.is_none().then_some(input), outward.is_none().then_some(output));
        Ok(Self {
            core: op.core,
            len,
            together: shape.lines(),
            scratch_len: scratch_len::<T>(len, &shape),
            dft,
            unfolding,
            input,
            output,
        })
    }

    pub fn scratch_len(&self) -> usize {
        self.scratch_len
    }

    /// # Safety
    /// `V` is the vector that it was made for, and the processor has it. The lines have the op's slots, and the
    /// scratch is aligned and long enough.
    pub unsafe fn run<V: Vector<Scalar = T>>(&self, lines: &Lines<T>, scratch: *mut T) {
        let &Lines { ref batch, source, target } = lines;
        let (row, rows, together) = (batch.row(), batch.rows(), self.together);
        let reals = self.input.as_ref().map_or(2 * self.len, |moves| (moves.side.len * source.1).min(2 * self.len));
        let work = self.dft.work() + self.unfolding.len() / V::LANES;
        for number in 0..rows {
            let (from, to) = lines.row_starts(number);
            for line in (0..row.count).step_by(together) {
                let count = together.min(row.count - line);
                let from = LineGroup { first: from.wrapping_add(line * row.from), gap: row.from };
                let to = LineGroup { first: to.wrapping_add(line * row.to), gap: row.to };
                let (next_from, next_to) = if line + count == row.count && number + 1 < rows {
                    lines.row_starts(number + 1)
                } else {
                    (from.line(count), to.line(count))
                };
                let span = reals + (count - 1) * row.from.min(2 * reals);
                // Those after the next are asked for too, and so each twice: a processor that is busy drops prefetches.
                let prefetcher = &mut Prefetcher::dense(next_from, next_to, 2 * span, count * work);
                // SAFETY: these are lines of the batch.
                unsafe {
                    self.transform::<V>((from, source.1), (to, target.1), count, (scratch, together), prefetcher)
                };
            }
        }
    }

    /// Transforms `count` lines, whose slots are so many reals apart, in scratch that has room for `together`.
    unsafe fn transform<V: Vector<Scalar = T>>(
        &self,
        (mut from, from_stride): (LineGroup<T>, usize),
        (target, to_stride): (LineGroup<T>, usize),
        count: usize,
        (scratch, together): (*mut T, usize),
        prefetcher: &mut Prefetcher,
    ) {
        let (len, gap, (inward, outward)) = (self.len, line_len(self.len), logical_domains(self.core));
        let staged = LineGroup { first: scratch, gap };
        let packed = LineGroup { first: staged.line(together), gap };
        // SAFETY: the caller's promise. No step writes the group that it reads, but for the DFT, which may.
        unsafe {
            if let Some(moves) = &self.input {
                (0..count).for_each(|line| gather(moves, from.line(line), from_stride, staged.line(line), inward));
                from = staged;
            }
            if self.core == Core::HalfToReal {
                self.unfold::<V>([from, packed], count, prefetcher);
                for (spectrum, packed) in (0..count).map(|line| (from.line(line), packed.line(line))) {
                    let (first, last) = (*spectrum * T::nearest(0.5), *spectrum.add(2 * len) * T::nearest(0.5));
                    (*packed, *packed.add(1)) = (first + last, first - last);
                }
                from = packed;
            }
            let to = if self.output.is_some() { staged } else { target };
            let finished = if self.core == Core::RealToHalf { packed } else { to };
            self.dft.run::<V>([from, finished], count, packed.line(together), prefetcher);
            if self.core == Core::RealToHalf {
                (0..count)
                    .for_each(|line| packed.line(line).add(2 * len).copy_from_nonoverlapping(packed.line(line), 2));
                self.unfold::<V>([packed, to], count, prefetcher);
                for spectrum in (0..count).map(|line| to.line(line)) {
                    (*spectrum.add(1), *spectrum.add(2 * len + 1)) = (T::zero(), T::zero());
                }
            }
            if let Some(moves) = &self.output {
                (0..count).for_each(|line| scatter(moves, staged.line(line), outward, target.line(line), to_stride));
            }
        }
    }

    /// From lines of `len + 1` values to others. Vectors from the two ends may overlap in the middle.
    #[inline]
    unsafe fn unfold<V: Vector<Scalar = T>>(
        &self,
        [from, to]: [LineGroup<T>; 2],
        count: usize,
        prefetcher: &mut Prefetcher,
    ) {
        let (twiddles, len) = (self.unfolding.as_ptr().cast::<Pair<V>>(), self.len);
        stage!(prefetcher, {
            for line in 0..count {
                let (from, to) = (from.line(line), to.line(line));
                // A value in the very middle is its own mirror image, and the vectors may stop short of it.
                (*to.add(len / 2 * 2), *to.add(len / 2 * 2 + 1)) =
                    (*from.add(len / 2 * 2), -*from.add(len / 2 * 2 + 1));
                for index in (0..unfolding_len(len, V::LANES)).rev() {
                    let (near, far) = (2 * index * V::LANES, 2 * (len + 1 - (index + 1) * V::LANES));
                    let mirrored = Pair::<V>::load(from.add(far)).reversed();
                    let (low, high) = unfold(Pair::load(from.add(near)), mirrored, *twiddles.add(index));
                    high.reversed().store(to.add(far));
                    low.store(to.add(near));
                    prefetcher.advance(2);
                }
            }
        })
    }
}
