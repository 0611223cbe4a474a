//! One line in each lane of a vector: the path for strided lines, and for the dense ones that `contiguous` leaves.
//!
//! Where lines are neighbours and a table of rows says all that the runs do, the DFT's first stage reads the array
//! and its last writes it. Otherwise a bundle of lines is gathered into a tile, and scattered from one.

use std::mem::swap;
use std::slice;

use num_complex::Complex;

use super::batch::Footprint;
use super::batch::Lines;
use super::bundle::Bundle;
use super::chirp::{Chirp, padded_length};
use super::dft::{Dft, DftInput, factors};
use super::embed::{Embedding, dft_length, has_maps, is_backward, twiddle_count};
use super::moves::Moves;
use super::prefetcher::{LEAD_ROWS, PIECE_BYTES, Prefetcher};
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
/// The most rows at which a panel and the next one stay in the second level of cache.
const MOST_ROWS_AHEAD: usize = (512 << 10) / PIECE_BYTES;

enum LaneMethod<T> {
    Identity,
    /// With the order in which it reads a tile.
    Stages(Dft<T>, Vec<u32>),
    Chirp(Chirp<T>),
}

/// The slots that the first stage reads and the last writes, and the weight of both together.
struct Direct<T> {
    reads: Vec<u32>,
    writes: Vec<u32>,
    scale: T,
}

pub struct StridedFft<T> {
    core: Core,
    /// Of each of the two tiles.
    rows: usize,
    input: Moves,
    output: Moves,
    embedding: Embedding<T>,
    method: LaneMethod<T>,
    direct: Option<Direct<T>>,
}

/// The rows of a tile, unless they are too many.
pub fn rows(op: &LineOp, dense: bool) -> Option<usize> {
    let (len, most) = (dft_length(op.core, op.length), if dense { MOST_DENSE_ROWS } else { MOST_ROWS });
    let rows = (op.length <= most).then(|| if factors(len).is_some() { len } else { padded_length(len) })?;
    Some(rows.max(op.length)).filter(|&rows| rows <= most)
}

fn may_be_direct(op: &LineOp, dense: bool) -> bool {
    let is_complex = op.input.domain == Domain::Complex && op.output.domain == Domain::Complex;
    !dense && is_complex && matches!(op.core, Core::Forward | Core::Backward) && factors(op.length).is_some()
}

fn panel_bytes(rows: usize) -> usize {
    if rows > MOST_WIDE_ROWS { PIECE_BYTES / 2 } else { PIECE_BYTES }
}

/// A row of zeros, a row to throw away, and then two tiles of one column or one as wide as a panel.
fn scratch_bytes(rows: usize, vector_bytes: usize, is_direct: bool) -> usize {
    2 * PIECE_BYTES + rows * if is_direct { panel_bytes(rows) } else { panel_bytes(rows).min(4 * vector_bytes) }
}

pub fn footprint<T: Real>(op: &LineOp, dense: bool, vector_bytes: usize) -> Option<Footprint> {
    let (rows, len) = (rows(op, dense)?, dft_length(op.core, op.length));
    let method = if factors(len).is_some() { Dft::<T>::bytes(len) + 16 * len } else { Chirp::<T>::bytes(len) };
    let twiddles = twiddle_count(op.core, op.length) * size_of::<Complex<T>>();
    Some(Footprint {
        table_bytes: method + twiddles + Moves::bytes(&op.input) + Moves::bytes(&op.output),
        scratch_bytes: scratch_bytes(rows, vector_bytes, may_be_direct(op, dense)),
    })
}

impl<T: Real> StridedFft<T> {
    pub fn new(op: &LineOp, dense: bool) -> Option<Self> {
        let (rows, len) = (rows(op, dense)?, dft_length(op.core, op.length));
        let input = Moves::inward(&op.input, op.core.logical_lengths(op.length).0);
        let output = Moves::outward(&op.output, op.scale);
        let method = if op.core == Core::Copy {
            LaneMethod::Identity
        } else if factors(len).is_some() {
            let dft = Dft::new(len);
            let order = dft.order(is_backward(op.core));
            LaneMethod::Stages(dft, order)
        } else {
            LaneMethod::Chirp(Chirp::new(len, is_backward(op.core)))
        };
        let direct = match &method {
            LaneMethod::Stages(dft, order) if may_be_direct(op, dense) && dft.can_write_rows() => {
                input.table(len).zip(output.table(len)).map(|((slots, inward), (writes, outward))| Direct {
                    reads: order.iter().map(|&index| slots[index as usize]).collect(),
                    writes,
                    scale: T::nearest(inward * outward),
                })
            }
            _ => None,
        };
        Some(Self { core: op.core, rows, input, output, embedding: Embedding::new(op.core, op.length), method, direct })
    }

    /// Whether a panel has room for two tiles of such vectors.
    pub fn takes(&self, vector_bytes: usize) -> bool {
        4 * vector_bytes <= panel_bytes(self.rows)
    }

    pub fn scratch_len(&self, vector_bytes: usize) -> usize {
        scratch_bytes(self.rows, vector_bytes, self.direct.is_some()) / size_of::<T>()
    }

    /// # Safety
    /// The processor has `V` and the op [takes](Self::takes) it, the lines have the op's slots, and the scratch is
    /// aligned and long enough.
    pub unsafe fn run<V: Vector<Scalar = T>>(&self, lines: &Lines<T>, scratch: *mut T) {
        let &Lines { ref batch, source, target } = lines;
        let (row, piece) = (batch.row(), PIECE_BYTES / size_of::<T>());
        let (inward, outward) = (&self.input.side, &self.output.side);
        let is_adjacent = (row.from, row.to) == (inward.domain.width(), outward.domain.width());
        let whole = if is_adjacent { row.count / V::LANES } else { 0 };
        let panel = panel_bytes(self.rows) / size_of::<T>() / inward.domain.width() / V::LANES;
        let work = match &self.method {
            LaneMethod::Identity => 0,
            LaneMethod::Stages(dft, _) => dft.work(),
            LaneMethod::Chirp(chirp) => chirp.work(),
        };
        let mut rest = (Bundle::empty(source.1), Bundle::empty(target.1));
        // SAFETY: the caller's promise. Each line of the batch is in one bundle, which is read before it is written.
        unsafe {
            scratch.write_bytes(0, piece);
            for number in 0..batch.rows() {
                let (from, to) = batch.offsets(number);
                let (from, to) = (source.0.add(from), target.0.add(to));
                for first in (0..whole).step_by(panel) {
                    let end = whole.min(first + panel);
                    // After the last panel comes a guess: the caller's next block may well continue this one.
                    let next = if end == whole && number + 1 < batch.rows() {
                        source.0.add(batch.offsets(number + 1).0)
                    } else {
                        from.wrapping_add(end * V::LANES * row.from)
                    };
                    let (slots, pieces) = self.slots_read();
                    let mut prefetcher = Prefetcher::strided(
                        next.wrapping_add(slots * source.1),
                        source.1,
                        pieces,
                        work * (end - first),
                    );
                    let mut vector = first;
                    while vector < end {
                        let (from, to) = (from.add(vector * V::LANES * row.from), to.add(vector * V::LANES * row.to));
                        vector += self.adjacent::<V>(
                            (from, source.1),
                            (to, target.1),
                            end - vector,
                            scratch,
                            &mut prefetcher,
                        );
                    }
                }
                for line in whole * V::LANES..row.count {
                    rest.0.push(from.add(line * row.from));
                    rest.1.push(to.add(line * row.to));
                    if rest.0.count == V::LANES || (line + 1, number + 1) == (row.count, batch.rows()) {
                        let reals = if source.1 == inward.domain.width() { inward.len * source.1 } else { 0 };
                        let next = from.wrapping_add((line + 1) * row.from);
                        let mut prefetcher = Prefetcher::dense(next, V::LANES * row.from.min(reals), work);
                        self.bundle::<V>(&rest.0, &rest.1, scratch, &mut prefetcher);
                        (rest.0.count, rest.1.count) = (0, 0);
                    }
                }
            }
        }
    }

    fn leading(&self) -> usize {
        if self.direct.is_some() && self.rows > MOST_ROWS_AHEAD { self.rows - LEAD_ROWS } else { 0 }
    }

    /// The first slot that is worth prefetching, and how many are.
    fn slots_read(&self) -> (usize, usize) {
        let (side, runs) = (&self.input.side, &self.input.copies);
        let first = runs.iter().map(|run| run.stored).min().unwrap_or(0);
        let end = runs.iter().map(|run| run.stored + run.len).max().unwrap_or(0);
        let (first, count) = if side.interleave.is_some() { (0, side.slots()) } else { (first, end - first) };
        (first, if count <= 2 * self.rows && self.leading() == 0 { count } else { 0 })
    }

    /// Transforms some of `vectors` neighbouring vectors of lines, and says how many.
    unsafe fn adjacent<V: Vector<Scalar = T>>(
        &self,
        (from, from_stride): (*mut T, usize),
        (to, to_stride): (*mut T, usize),
        vectors: usize,
        scratch: *mut T,
        prefetcher: &mut Prefetcher,
    ) -> usize {
        let (piece, gap) = (PIECE_BYTES / size_of::<T>(), 2 * V::LANES);
        // SAFETY: the caller's promise; a panel's width of zeros, of spare room and of tile is in the scratch.
        unsafe {
            let (Some(direct), LaneMethod::Stages(dft, _)) = (&self.direct, &self.method) else {
                let source = Bundle::adjacent::<V>(from, from_stride, self.input.side.domain);
                self.bundle::<V>(
                    &source,
                    &Bundle::adjacent::<V>(to, to_stride, self.output.side.domain),
                    scratch,
                    prefetcher,
                );
                return 1;
            };
            let shift = vectors.ilog2();
            let source = Rows {
                first: from,
                slots: direct.reads.as_ptr(),
                stride: from_stride,
                gap,
                spare: scratch,
                leading: self.leading(),
            };
            let spare = scratch.add(piece);
            let target = Rows { first: to, slots: direct.writes.as_ptr(), stride: to_stride, gap, spare, leading: 0 };
            let tile = (scratch.add(2 * piece).cast::<Pair<V>>(), shift);
            dft.run(&DftInput::Array(source), tile, Some((target, direct.scale)), prefetcher);
            if !self.output.gaps.is_empty() {
                let written =
                    Bundle { count: V::LANES << shift, ..Bundle::adjacent::<V>(to, to_stride, Domain::Complex) };
                written.clear_gaps(&self.output);
            }
            1 << shift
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
            let mut line = scratch.byte_add(2 * PIECE_BYTES).cast::<Pair<V>>();
            let mut work = line.add(self.rows);
            let tiles = |from: *mut Pair<V>, to: *mut Pair<V>| {
                (slice::from_raw_parts(from, self.rows), slice::from_raw_parts_mut(to, self.rows))
            };
            source.gather(&self.input, line);
            if has_maps(self.core) {
                let (from, to) = tiles(line, work);
                V::compiled(
                    #[inline(always)]
                    move || self.embedding.before(from, to),
                );
                swap(&mut line, &mut work);
            }
            match &self.method {
                LaneMethod::Identity => {}
                LaneMethod::Stages(dft, order) => {
                    let stride = 2 * V::LANES;
                    let rows =
                        Rows { first: line.cast(), slots: order.as_ptr(), stride, gap: 0, spare: scratch, leading: 0 };
                    dft.run(&DftInput::Tile(rows), (work, 0), None, prefetcher);
                    swap(&mut line, &mut work);
                }
                LaneMethod::Chirp(chirp) => chirp.run(line, work, scratch, prefetcher),
            }
            if has_maps(self.core) {
                let (from, to) = tiles(line, work);
                V::compiled(
                    #[inline(always)]
                    move || self.embedding.after(from, to),
                );
                line = work;
            }
            target.scatter(&self.output, line);
            target.clear_gaps(&self.output);
        }
    }
}
