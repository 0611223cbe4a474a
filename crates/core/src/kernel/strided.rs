//! One line in each lane of a vector: the path for strided lines, and for the dense ones that `contiguous` leaves.
//!
//! A bundle of lines is gathered into a tile and scattered from one, unless they can go the [direct](super::direct) way.

use std::mem::swap;
use std::slice;

use num_complex::Complex;

use super::batch::{Footprint, Lines};
use super::bundle::Bundle;
use super::chirp::{Chirp, padded_length};
use super::column::Column;
use super::dft::{Dft, DftInput};
use super::direct::{self, DirectFft};
use super::embed::{Embedding, dft_length, gain, has_maps, is_backward, logical_domains, twiddle_count};
use super::moves::Moves;
use super::prefetcher::{PIECE_BYTES, Prefetcher};
use super::radices::has_stages;
use super::stages::Rows;
use crate::geometry::Domain;
use crate::memory::Real;
use crate::program::{Core, LineOp};
use crate::simd::{Pair, Vector};

/// A longer line would take too much scratch.
const MOST_ROWS: usize = 1 << 18;
/// Past this, a panel is half as wide, so that it takes no more memory.
const MOST_WIDE_ROWS: usize = MOST_ROWS / 2;
/// Dense lines lose little on the general path, which takes less.
const MOST_DENSE_ROWS: usize = 1 << 15;

enum LaneMethod<T> {
    Identity,
    /// With the bytes to each row that it reads.
    Stages(Dft<T>, Vec<usize>),
    Chirp(Chirp<T>),
}

pub struct StridedFft<T> {
    core: Core,
    /// Of each of the two tiles.
    rows: usize,
    input: Moves,
    output: Moves,
    /// How a tile holds the logical input and output. Reals that lie side by side are what a real FFT's DFT takes or
    /// gives, so they need no map.
    in_tile: (Domain, Domain),
    embedding: Embedding<T>,
    method: LaneMethod<T>,
    direct: Option<DirectFft<T>>,
}

/// The rows of a tile, unless they are too many.
pub fn rows(op: &LineOp, dense: bool) -> Option<usize> {
    let (len, most) = (dft_length(op.core, op.length), if dense { MOST_DENSE_ROWS } else { MOST_ROWS });
    if op.length > most {
        return None;
    }
    let rows = op.length.max(if has_stages(len) { len } else { padded_length(len) });
    (rows <= most).then_some(rows)
}

fn panel_bytes(rows: usize) -> usize {
    if rows > MOST_WIDE_ROWS { PIECE_BYTES / 2 } else { PIECE_BYTES }
}

/// Whether a panel has room for two tiles of such vectors.
pub fn takes(op: &LineOp, dense: bool, vector_bytes: usize) -> bool {
    rows(op, dense).is_some_and(|rows| 4 * vector_bytes <= panel_bytes(rows))
}

fn scratch_bytes(rows: usize, vector_bytes: usize, is_direct: bool) -> usize {
    if is_direct {
        direct::scratch_bytes(rows, panel_bytes(rows))
    } else {
        rows * panel_bytes(rows).min(4 * vector_bytes)
    }
}

/// Whether the lines `left` over in each of so many rows take less time in bundles than as one more vector of each row.
/// Those are the instructions for a value of a bundle, of each line in it, and of such a vector.
fn are_worth_bundling(left: usize, rows: usize, lanes: usize) -> bool {
    60 * (left * rows).div_ceil(lanes) + 7 * left * rows < 40 * rows
}

pub fn footprint<T: Real>(op: &LineOp, dense: bool, vector_bytes: usize) -> Option<Footprint> {
    let (rows, len, is_direct) = (rows(op, dense)?, dft_length(op.core, op.length), direct::may_take(op, dense));
    let method = if has_stages(len) { Dft::<T>::bytes(len) + 12 * len } else { Chirp::<T>::bytes(len) };
    let twiddles = twiddle_count(op.core, op.length) * size_of::<Complex<T>>();
    let direct = if is_direct { direct::table_bytes::<T>(len) } else { 0 };
    Some(Footprint {
        table_bytes: method + twiddles + direct + Moves::bytes(&op.input) + Moves::bytes(&op.output),
        scratch_bytes: scratch_bytes(rows, vector_bytes, is_direct),
    })
}

impl<T: Real> StridedFft<T> {
    /// For an op and a vector that it [`takes`].
    pub fn new(op: &LineOp, dense: bool, vector_bytes: usize) -> Self {
        let (rows, len) = (rows(op, dense).expect("it takes the op"), dft_length(op.core, op.length));
        let input = Moves::inward(&op.input, op.core.logical_lengths(op.length).0);
        let output = Moves::outward(&op.output, op.scale * gain(op.core, op.length));
        let (backward, pair_bytes) = (is_backward(op.core), 2 * vector_bytes);
        let method = if op.core == Core::Copy {
            LaneMethod::Identity
        } else if has_stages(len) {
            let dft = Dft::new(len);
            let reads = dft.read_order(backward).iter().map(|&row| row as usize * pair_bytes).collect();
            LaneMethod::Stages(dft, reads)
        } else {
            LaneMethod::Chirp(Chirp::new(len, backward, pair_bytes))
        };
        let (from, to) = logical_domains(op.core);
        let held = |logical: Domain, stored: Domain| {
            if len < op.length && stored == logical { logical } else { Domain::Complex }
        };
        let in_tile = (held(from, op.input.domain), held(to, op.output.domain));
        let direct =
            if direct::may_take(op, dense) { DirectFft::new(op, &input, &output, panel_bytes(rows)) } else { None };
        Self {
            core: op.core,
            rows,
            input,
            output,
            in_tile,
            embedding: Embedding::new(op.core, op.length),
            method,
            direct,
        }
    }

    pub fn scratch_len(&self, vector_bytes: usize) -> usize {
        scratch_bytes(self.rows, vector_bytes, self.direct.is_some()) / size_of::<T>()
    }

    /// # Safety
    /// `V` is the vector that it was made for, and the processor has it. The lines have the op's slots, and the
    /// scratch is aligned and long enough.
    pub unsafe fn run<V: Vector<Scalar = T>>(&self, lines: &Lines<T>, scratch: *mut T) {
        let &Lines { ref batch, source, target } = lines;
        let (row, rows, inward, outward) = (batch.row(), batch.rows(), &self.input.side, &self.output.side);
        let is_adjacent = (row.from, row.to) == (inward.domain.width(), outward.domain.width());
        let whole = if is_adjacent { row.count / V::LANES } else { 0 };
        if let Some(direct) = &self.direct
            && whole > 0
        {
            let count =
                if are_worth_bundling(row.count % V::LANES, rows, V::LANES) { whole * V::LANES } else { row.count };
            // SAFETY: the caller's promise.
            unsafe { direct.run::<V>(lines, count, &self.output, scratch) };
            if count == row.count {
                return;
            }
        }
        let whole_left = if self.direct.is_some() { 0 } else { whole };
        let panel = PIECE_BYTES / size_of::<T>() / inward.domain.width() / V::LANES;
        let work = match &self.method {
            LaneMethod::Identity => 0,
            LaneMethod::Stages(dft, _) => dft.work(),
            LaneMethod::Chirp(chirp) => chirp.work(),
        };
        let slots = self.input.slots_read(self.rows);
        let mut rest = (Bundle::empty(source.1), Bundle::empty(target.1));
        // SAFETY: the caller's promise. Each line of the batch is in one bundle, which is read before it is written.
        unsafe {
            for number in 0..rows {
                let (from, to) = lines.row_starts(number);
                let starts = |line: usize| (from.wrapping_add(line * row.from), to.wrapping_add(line * row.to));
                for first in (0..whole_left).step_by(panel) {
                    let end = whole.min(first + panel);
                    // After the last panel comes a guess: the caller's next block may well continue this one.
                    let next = if end == whole && number + 1 < rows {
                        lines.row_starts(number + 1)
                    } else {
                        starts(end * V::LANES)
                    };
                    let prefetcher = &mut lines.prefetcher(next, &slots, work * (end - first));
                    for line in (first..end).map(|vector| vector * V::LANES) {
                        let from = Bundle::adjacent::<V>(from.add(line * row.from), source.1, inward.domain);
                        let to = Bundle::adjacent::<V>(to.add(line * row.to), target.1, outward.domain);
                        self.bundle::<V>(&from, &to, scratch, prefetcher);
                    }
                }
                let mut line = whole * V::LANES;
                while line < row.count {
                    let count = (V::LANES - rest.0.count).min(row.count - line);
                    rest.0.push::<V>(from.add(line * row.from), row.from, count);
                    rest.1.push::<V>(to.add(line * row.to), row.to, count);
                    line += count;
                    if rest.0.count == V::LANES || number + 1 == rows {
                        let reals = if source.1 == inward.domain.width() { inward.len * source.1 } else { 0 };
                        let (from, to) = starts(line);
                        let prefetcher = &mut Prefetcher::dense(from, to, V::LANES * row.from.min(reals), work);
                        self.bundle::<V>(&rest.0, &rest.1, scratch, prefetcher);
                        (rest.0.count, rest.1.count) = (0, 0);
                    }
                }
            }
        }
    }

    unsafe fn bundle<V: Vector<Scalar = T>>(
        &self,
        source: &Bundle<T>,
        target: &Bundle<T>,
        scratch: *mut T,
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the caller's promise. The scratch holds both tiles, and any bits are valid pairs.
        unsafe {
            let mut line = scratch.cast::<Pair<V>>();
            let mut work = line.add(self.rows);
            let tiles = |from: *mut Pair<V>, to: *mut Pair<V>| {
                (slice::from_raw_parts(from, self.rows), slice::from_raw_parts_mut(to, self.rows))
            };
            source.gather(&self.input, Column { first: line.cast::<V>(), domain: self.in_tile.0 });
            if has_maps(self.core) && self.in_tile.0 == Domain::Complex {
                let (from, to) = tiles(line, work);
                V::compiled(
                    #[inline(always)]
                    move || self.embedding.before(from, to),
                );
                swap(&mut line, &mut work);
            }
            match &self.method {
                LaneMethod::Identity => {}
                LaneMethod::Stages(dft, reads) => {
                    dft.read(&DftInput::Tile(Rows::new(line, reads, &[0])), (work, 1), prefetcher);
                    swap(&mut line, &mut work);
                }
                LaneMethod::Chirp(chirp) => chirp.run(line, work, prefetcher),
            }
            if has_maps(self.core) && self.in_tile.1 == Domain::Complex {
                let (from, to) = tiles(line, work);
                V::compiled(
                    #[inline(always)]
                    move || self.embedding.after(from, to),
                );
                line = work;
            }
            target.scatter(&self.output, Column { first: line.cast::<V>(), domain: self.in_tile.1 });
            target.clear_gaps(&self.output);
        }
    }
}
