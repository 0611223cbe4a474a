//! Vectors along a dense line, which is seen as a matrix of m rows and one column for each of L lanes.
//!
//! ```text
//!   x[L j + l]  --DFT down the columns-->  y[k][l]  --twiddle, DFT across each row-->  X[k + m q]
//! ```
//!
//! Squares of `y` are transposed as they are loaded, so the last step too needs no shuffles between lanes.

use num_complex::Complex;

use super::batch::Footprint;
use super::batch::Lines;
use super::butterfly::butterfly;
use super::dft::{Dft, DftInput, factors};
use super::embed::{dft_length, is_backward, unfold, unfolding_twiddle};
use super::moves::Moves;
use super::prefetcher::{LEAD_ROWS, Prefetcher};
use super::roots::{root_of_unity, rounded};
use super::stages::Rows;
use crate::error::Result;
use crate::geometry::Domain;
use crate::memory::{Buffer, Real};
use crate::program::{Core, LineOp, Run};
use crate::simd::{MAX_LANES, Pair, Vector, load_columns, place, with_lanes};

/// Short lines are transformed together, up to a tile of this size, to share the cost of calls.
const TILE_BYTES: usize = 8 << 10;
/// The longest line that stays in the second level of cache with its tile, its twiddles and the next line.
const LONGEST_AHEAD_BYTES: usize = 128 << 10;

pub struct ContiguousFft<T> {
    core: Core,
    /// Of the complex DFT.
    len: usize,
    dft: Dft<T>,
    order: Vec<u32>,
    /// A pair for each column of each square, with the scale in it.
    twiddles: Buffer<T>,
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
    is_complex && len.is_multiple_of(lanes) && (lanes * lanes..1 << 30).contains(&len) && factors(len).is_some()
}

/// The reals of a line of scratch, which has room for one value more than the DFT and keeps vectors aligned.
fn line_len(len: usize) -> usize {
    (2 * len + 2).next_multiple_of(2 * MAX_LANES)
}

fn most_shift<T>(len: usize) -> u32 {
    (TILE_BYTES / (len * size_of::<Complex<T>>())).max(1).ilog2()
}

/// The tile, and two lines for each of its columns.
fn scratch_len<T>(len: usize) -> usize {
    (3 * line_len(len)) << most_shift::<T>(len)
}

pub fn footprint<T: Real>(op: &LineOp, lanes: usize) -> Footprint {
    let len = dft_length(op.core, op.length);
    let values = len + lanes * lanes + if len < op.length { len / 2 + lanes } else { 0 };
    let moves = Moves::bytes(&op.input) + Moves::bytes(&op.output);
    Footprint {
        table_bytes: values * size_of::<Complex<T>>() + Dft::<T>::bytes(len / lanes) + 4 * len / lanes + moves,
        scratch_bytes: scratch_len::<T>(len) * size_of::<T>(),
    }
}

/// The domains of the logical input and output.
fn domains(core: Core) -> (Domain, Domain) {
    let real_for = |real: Core| if core == real { Domain::Real } else { Domain::Complex };
    (real_for(Core::RealToHalf), real_for(Core::HalfToReal))
}

impl<T: Real> ContiguousFft<T> {
    /// For an op that it [`takes`], and a vector of that many lanes in segments of that size.
    pub fn new(op: &LineOp, lanes: usize, segment: usize) -> Result<Self> {
        let (len, backward) = (dft_length(op.core, op.length), is_backward(op.core));
        let ((inputs, outputs), (from, to)) = (op.core.logical_lengths(op.length), domains(op.core));
        let (input, output) = (Moves::inward(&op.input, inputs), Moves::outward(&op.output, op.scale));
        let inward = input.plain_weight(inputs).filter(|_| op.input.domain == from);
        let outward = output.plain_weight(outputs).filter(|_| op.output.domain == to);
        let scale =
            inward.unwrap_or(1.0) * outward.unwrap_or(1.0) * if op.core == Core::RealToHalf { 0.5 } else { 1.0 };

        let pairs = |count: usize, value: &dyn Fn(usize, usize) -> Complex<f64>| -> Result<_> {
            let mut table = Buffer::zeroed(2 * lanes * count)?;
            for (index, pair) in table.chunks_exact_mut(2 * lanes).enumerate() {
                for lane in 0..lanes {
                    let value = rounded(value(index, place(lane, lanes, segment)));
                    (pair[lane], pair[lanes + lane]) = (value.re, value.im);
                }
            }
            Ok(table)
        };
        let rows = len / lanes;
        let twiddles = pairs(rows.next_multiple_of(lanes), &|index, offset| {
            let root = root_of_unity(((index / lanes * lanes).min(rows - lanes) + offset) * (index % lanes), len);
            scale * if backward { root.conj() } else { root }
        })?;
        let unfolding = pairs(if len < op.length { len / 2 / lanes + 1 } else { 0 }, &|index, offset| {
            unfolding_twiddle(op.core, index * lanes + offset, op.length)
        })?;
        let dft = Dft::for_dense_source(rows);
        let (input, output) = (inward.is_none().then_some(input), outward.is_none().then_some(output));
        Ok(Self { core: op.core, len, order: dft.order(backward), dft, twiddles, unfolding, input, output })
    }

    pub fn scratch_len(&self) -> usize {
        scratch_len::<T>(self.len)
    }

    fn leading(&self) -> usize {
        let reads_array = self.input.is_none() && self.core != Core::HalfToReal;
        let is_long = self.len * size_of::<Complex<T>>() > LONGEST_AHEAD_BYTES;
        if reads_array && is_long { self.order.len() - LEAD_ROWS } else { 0 }
    }

    /// # Safety
    /// `V` is the vector that it was made for, and the processor has it. The lines have the op's slots, and the
    /// scratch is aligned and long enough.
    pub unsafe fn run<V: Vector<Scalar = T>>(&self, lines: &Lines<T>, scratch: *mut T) {
        let &Lines { ref batch, source, target } = lines;
        let (row, most) = (batch.row(), most_shift::<T>(self.len));
        let reals = self.input.as_ref().map_or(2 * self.len, |moves| (moves.side.len * source.1).min(2 * self.len));
        for number in 0..batch.rows() {
            let ((from, to), mut line) = (batch.offsets(number), 0);
            while line < row.count {
                let shift = (row.count - line).ilog2().min(most);
                // SAFETY: these are lines of the batch.
                unsafe {
                    let (from, to) = (source.0.add(from + line * row.from), target.0.add(to + line * row.to));
                    line += 1 << shift;
                    let next = if line == row.count && number + 1 < batch.rows() {
                        source.0.add(batch.offsets(number + 1).0)
                    } else {
                        from.wrapping_add(row.from << shift)
                    };
                    let span = reals + ((1 << shift) - 1) * row.from.min(2 * reals);
                    let span = if self.leading() > 0 { 0 } else { span };
                    let mut prefetcher =
                        Prefetcher::dense(next, span, (self.dft.work() + 2 * self.order.len()) << shift);
                    let (from, to) =
                        (ColumnGroup::new(from, source.1, row.from), ColumnGroup::new(to, target.1, row.to));
                    self.transform::<V>(from, to, shift, scratch, &mut prefetcher);
                }
            }
        }
    }

    /// Transforms `1 << shift` lines.
    unsafe fn transform<V: Vector<Scalar = T>>(
        &self,
        mut from: ColumnGroup<T>,
        target: ColumnGroup<T>,
        shift: u32,
        scratch: *mut T,
        prefetcher: &mut Prefetcher,
    ) {
        let (len, pitch, columns, (inward, outward)) =
            (self.len, line_len(self.len), 0..1 << shift, domains(self.core));
        // SAFETY: the caller's promise. The scratch holds the tile and two groups, of which no step reads the one
        // that it writes.
        unsafe {
            let tile = scratch.cast::<Pair<V>>();
            let staged = ColumnGroup::new(scratch.add(pitch << shift), 2, pitch);
            let packed = ColumnGroup::new(scratch.add((2 * pitch) << shift), 2, pitch);
            if let Some(moves) = &self.input {
                columns.clone().for_each(|line| gather(moves, from.line(line), from.stride, staged.line(line), inward));
                from = staged;
            }
            if self.core == Core::HalfToReal {
                for (spectrum, packed) in columns.clone().map(|line| (from.line(line), packed.line(line))) {
                    self.unfold::<V>(spectrum, packed);
                    (*packed, *packed.add(1)) =
                        (*spectrum + *spectrum.add(2 * len), *spectrum - *spectrum.add(2 * len));
                }
                from = packed;
            }
            let (slots, stride) = (self.order.as_ptr(), 2 * V::LANES);
            let rows =
                Rows { first: from.first, slots, stride, gap: from.gap, spare: scratch, leading: self.leading() };
            self.dft.run(&DftInput::Array(rows), (tile, shift), None, prefetcher);

            let to = if self.output.is_some() { staged } else { target };
            let finished = if self.core == Core::RealToHalf { packed } else { to };
            with_lanes!(finish::<V>(self, tile, shift, finished, prefetcher));
            if self.core == Core::RealToHalf {
                for (packed, spectrum) in columns.clone().map(|line| (packed.line(line), to.line(line))) {
                    packed.add(2 * len).copy_from_nonoverlapping(packed, 2);
                    self.unfold::<V>(packed, spectrum);
                    (*spectrum.add(1), *spectrum.add(2 * len + 1)) = (T::zero(), T::zero());
                }
            }
            if let Some(moves) = &self.output {
                columns.for_each(|line| scatter(moves, staged.line(line), outward, target.line(line), target.stride));
            }
        }
    }

    /// From one line of `len + 1` values to another. Vectors from the two ends overlap in the middle.
    unsafe fn unfold<V: Vector<Scalar = T>>(&self, from: *const T, to: *mut T) {
        let (twiddles, len) = (self.unfolding.as_ptr().cast::<Pair<V>>(), self.len);
        // SAFETY: the caller's lines; a line holds at least two vectors.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    for index in (0..len / 2 / V::LANES + 1).rev() {
                        let (near, far) = (2 * index * V::LANES, 2 * (len + 1 - (index + 1) * V::LANES));
                        let mirrored = Pair::<V>::load(from.add(far)).reversed();
                        let (low, high) = unfold(Pair::load(from.add(near)), mirrored, *twiddles.add(index));
                        high.reversed().store(to.add(far));
                        low.store(to.add(near));
                    }
                },
            )
        }
    }
}

/// Lines `gap` reals apart, whose slots are `stride` reals apart.
#[derive(Clone, Copy)]
struct ColumnGroup<T> {
    first: *mut T,
    stride: usize,
    gap: usize,
}

impl<T> ColumnGroup<T> {
    fn new(first: *mut T, stride: usize, gap: usize) -> Self {
        Self { first, stride, gap }
    }

    #[inline(always)]
    fn line(&self, index: usize) -> *mut T {
        self.first.wrapping_add(index * self.gap)
    }
}

/// The DFTs across the rows. The last square overlaps the one before it.
unsafe fn finish<V: Vector, const L: usize>(
    along: &ContiguousFft<V::Scalar>,
    tile: *const Pair<V>,
    shift: u32,
    target: ColumnGroup<V::Scalar>,
    prefetcher: &mut Prefetcher,
) {
    let (rows, twiddles, backward) =
        (along.order.len(), along.twiddles.as_ptr().cast::<Pair<V>>(), is_backward(along.core));
    // SAFETY: the tile has at least L rows, each square has L twiddles, and each line has L × rows values.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let mut pace = *prefetcher;
                let (mut square, mut outputs) = ([tile.cast::<V::Scalar>(); L], [0; L]);
                for i in 0..L {
                    square[i] = tile.add(place(i, L, V::SEGMENT) << shift).cast();
                    outputs[i] = 2 * rows * if backward { (L - i) % L } else { i };
                }
                for column in 0..1usize << shift {
                    for index in 0..rows.div_ceil(L) {
                        let row = (index * L).min(rows - L);
                        let offset = ((row << shift) + column) * 2 * L;
                        let (re, im) =
                            (load_columns::<V, L>(&square, offset), load_columns::<V, L>(&square, offset + L));
                        let mut x = [Pair::zero(); L];
                        for l in 0..L {
                            let lane = place(l, L, V::SEGMENT);
                            x[l] = Pair { re: re[lane], im: im[lane] } * *twiddles.add(index * L + l);
                        }
                        butterfly(&mut x);
                        for q in 0..L {
                            x[q].store(target.line(column).add(2 * row + outputs[q]));
                        }
                        pace.advance(2 * L);
                    }
                }
                *prefetcher = pace;
            },
        )
    }
}

/// From a stored line to a logical one, of `domain`.
unsafe fn gather<T: Real>(moves: &Moves, stored: *mut T, stride: usize, logical: *mut T, domain: Domain) {
    let width = domain.width();
    // SAFETY: the caller's lines.
    unsafe {
        moves.gaps.iter().for_each(|gap| logical.add(gap.start * width).write_bytes(0, gap.len() * width));
        for (runs, adds) in [(&moves.copies, false), (&moves.additions, true)] {
            for run in runs {
                let from = |index: usize| stored.add(moves.side.slot(run.stored + index) * stride);
                let to = |index: usize| logical.add((run.logical + index) * width);
                carry(moves, run, adds, (from, moves.side.domain), (to, domain));
            }
        }
    }
}

unsafe fn scatter<T: Real>(moves: &Moves, logical: *mut T, domain: Domain, stored: *mut T, stride: usize) {
    // SAFETY: the caller's lines.
    unsafe {
        let slot = |index: usize| stored.add(moves.side.slot(index) * stride);
        for gap in &moves.gaps {
            match moves.side.interleave {
                None => slot(gap.start).write_bytes(0, gap.len() * stride),
                Some(_) => gap.clone().for_each(|index| slot(index).write_bytes(0, stride)),
            }
        }
        for (runs, adds) in [(&moves.copies, false), (&moves.additions, true)] {
            for run in runs {
                let from = |index: usize| logical.add((run.logical + index) * domain.width());
                carry(moves, run, adds, (from, domain), (|index| slot(run.stored + index), moves.side.domain));
            }
        }
    }
}

/// Moves one run between two lines that do not overlap, each given by the address of the run's values.
unsafe fn carry<T: Real>(
    moves: &Moves,
    run: &Run,
    adds: bool,
    (from, source): (impl Fn(usize) -> *mut T, Domain),
    (to, target): (impl Fn(usize) -> *mut T, Domain),
) {
    let weight = T::nearest(run.weight);
    // SAFETY: the caller's lines, which are dense.
    unsafe {
        if !adds && source == target && moves.side.interleave.is_none() {
            let (from, to) = (from(0), to(0));
            return (0..run.len * source.width()).for_each(|real| *to.add(real) = *from.add(real) * weight);
        }
        for (from, to) in (0..run.len).map(|index| (from(index), to(index))) {
            for part in 0..target.width() {
                let value = if part < source.width() { *from.add(part) * weight } else { T::zero() };
                *to.add(part) = if adds { *to.add(part) + value } else { value };
            }
        }
    }
}
