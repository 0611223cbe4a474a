//! Complex FFTs of lines that are neighbours, where a table of rows says all that the runs do.
//!
//! The DFT's first stage reads the array and its last writes it, a panel of lines at a time.

use std::ops::Range;
use std::slice;

use super::batch::Lines;
use super::bundle::Bundle;
use super::dft::{Dft, DftInput};
use super::embed::is_backward;
use super::moves::{ABSENT, Moves};
use super::prefetcher::{LEAD_ROWS, PIECE_BYTES, Prefetcher};
use super::radices::has_stages;
use super::stages::Rows;
use crate::caches::Caches;
use crate::geometry::Domain;
use crate::memory::Real;
use crate::program::{Core, LineOp};
use crate::simd::{Pair, Vector};

/// A panel is as wide as this many of the narrowest vectors.
const MOST_COLUMNS: usize = PIECE_BYTES / 32;
/// Past this many rows, a tile takes half a panel at a time, so that it stays in a nearer cache.
const MOST_WIDE_ROWS: usize = 32;

/// Rows that lie a multiple of this apart crowd into few sets of the caches, so the whole width of a panel must spread them.
const ALIASING_BYTES: usize = 2 << 10;

/// Rows that span more than this lie in memory that is far away, each on a page of its own.
const FARTHEST_BYTES: usize = 16 << 20;

/// The slots of one side, in the order in which the DFT takes them, and which of them are absent.
struct RowSlots {
    listed: Vec<u32>,
    absent: Vec<u32>,
}

impl RowSlots {
    fn new(slots: &[u32], order: &[u32]) -> Self {
        let listed: Vec<_> = order.iter().map(|&index| slots[index as usize]).collect();
        Self { absent: (0..listed.len() as u32).filter(|&row| listed[row as usize] == ABSENT).collect(), listed }
    }

    /// Fills in the bytes to each row.
    fn measure<T>(&self, stride: usize, rows: &mut [usize]) {
        let bytes = stride * size_of::<T>();
        rows.iter_mut().zip(&self.listed).for_each(|(row, &slot)| *row = (slot as usize).wrapping_mul(bytes));
    }

    /// The rows of the panel at `first`, with `spare` for the absent ones.
    #[inline]
    fn of_panel<T>(&self, first: *mut T, spare: *mut T, rows: &mut [usize]) -> Rows {
        let distance = spare.expose_provenance().wrapping_sub(first.addr());
        self.absent.iter().for_each(|&row| rows[row as usize] = distance);
        Rows::new(first, rows, &[0])
    }
}

pub struct DirectFft<T> {
    dft: Dft<T>,
    reads: RowSlots,
    writes: RowSlots,
    /// The slots of the next panel to prefetch, unless it would leave the cache again before its turn.
    ahead: Option<Range<usize>>,
    panel_bytes: usize,
}

pub fn may_take(op: &LineOp, dense: bool) -> bool {
    let is_complex = op.input.domain == Domain::Complex && op.output.domain == Domain::Complex;
    !dense && is_complex && matches!(op.core, Core::Forward | Core::Backward) && has_stages(op.length)
}

/// A row of zeros, a row to throw away, the tile, and the bytes to each row of both sides.
pub fn scratch_bytes(len: usize, panel_bytes: usize) -> usize {
    2 * PIECE_BYTES + len * panel_bytes + (2 * len + LEAD_ROWS) * size_of::<usize>()
}

/// An upper bound.
pub fn table_bytes<T: Real>(len: usize) -> usize {
    Dft::<T>::bytes(len) + 7 * len * size_of::<u32>()
}

impl<T: Real> DirectFft<T> {
    /// For an op that it [`may_take`], in panels of two vectors or more.
    pub fn new(op: &LineOp, input: &Moves, output: &Moves, panel_bytes: usize) -> Option<Self> {
        let ((from, inward), (to, outward)) = (input.table(op.length)?, output.table(op.length)?);
        let dft = Dft::with_exit(op.length, inward * outward);
        let (reads, writes) =
            (RowSlots::new(&from, &dft.read_order(is_backward(op.core))), RowSlots::new(&to, &dft.write_order()));
        let is_short = op.length * PIECE_BYTES <= Caches::here().own / 4;
        Some(Self { dft, reads, writes, ahead: is_short.then(|| input.slots_read(op.length)), panel_bytes })
    }

    /// How many columns of pairs a tile takes at a time, and whether it goes through them row by row.
    fn tiling(&self, pitch_bytes: usize, pair_bytes: usize) -> (usize, bool) {
        let (len, panel, half) = (self.reads.listed.len(), self.panel_bytes / pair_bytes, PIECE_BYTES / 2 / pair_bytes);
        if self.ahead.is_none() {
            (half, half > 1)
        } else if pitch_bytes.is_multiple_of(ALIASING_BYTES) {
            (panel, true)
        } else if len <= MOST_WIDE_ROWS {
            (panel, false)
        } else if len * pitch_bytes > FARTHEST_BYTES {
            (half.max(2), true)
        } else {
            (half, false)
        }
    }

    /// Transforms the first `count` lines of each row of the batch.
    ///
    /// # Safety
    /// The processor has `V`. The lines have the op's slots, and those are `LANES` neighbours or more. The scratch is
    /// aligned and long enough.
    pub unsafe fn run<V: Vector<Scalar = T>>(&self, lines: &Lines<T>, count: usize, output: &Moves, scratch: *mut T) {
        let &Lines { ref batch, source, target } = lines;
        let (rows, len) = (batch.rows(), self.reads.listed.len());
        let in_panel = self.panel_bytes / size_of::<Pair<V>>();
        let ((in_tile, is_by_row), is_far) =
            (self.tiling(source.1 * size_of::<T>(), size_of::<Pair<V>>()), self.ahead.is_none());
        // SAFETY: the caller's promise. Each line is in one tile, which is read before it is written.
        unsafe {
            let (zeros, spare) = (scratch, scratch.byte_add(PIECE_BYTES));
            let tile = spare.byte_add(PIECE_BYTES).cast::<Pair<V>>();
            let tables = slice::from_raw_parts_mut(tile.add(len * in_panel).cast(), 2 * len + LEAD_ROWS);
            let (writes, reads) = tables.split_at_mut(len);
            zeros.write_bytes(0, PIECE_BYTES / size_of::<T>());
            self.writes.measure::<T>(target.1, writes);
            self.reads.measure::<T>(source.1, reads);
            if is_far {
                (0..LEAD_ROWS)
                    .for_each(|row| reads[len + row] = reads[row].wrapping_add(in_tile * size_of::<Pair<V>>()));
            }
            let (mut from, mut to) = lines.row_starts(0);
            for number in 0..rows {
                let mut left = count;
                while left > 0 {
                    let width = panel_width(left, in_panel * V::LANES, V::LANES);
                    let vectors = width.div_ceil(V::LANES);
                    let columns: [_; MOST_COLUMNS] =
                        std::array::from_fn(|column| 2 * (column * V::LANES).min(width - V::LANES) * size_of::<T>());
                    left -= width;
                    // After the last panel comes a guess: the caller's next block may well continue this one.
                    let next = if left == 0 && number + 1 < rows {
                        lines.row_starts(number + 1)
                    } else {
                        (from.wrapping_add(2 * width), to.wrapping_add(2 * width))
                    };
                    let prefetcher = &mut self
                        .ahead
                        .as_ref()
                        .map_or(Prefetcher::IDLE, |slots| lines.prefetcher(next, slots, vectors * self.dft.work()));
                    let reads = Rows { is_far, ..self.reads.of_panel(from, zeros, reads) };
                    let writes = self.writes.of_panel(to, spare, writes);
                    // Vectors that overlap must share a tile.
                    let together = if width.is_multiple_of(V::LANES) { in_tile } else { vectors };
                    for columns in columns[..vectors].chunks(together) {
                        let (tile, columns) = ((tile, columns.len()), columns.as_ptr());
                        self.dft.read(&DftInput::Array(Rows { columns, is_by_row, ..reads }), tile, prefetcher);
                        self.dft.write(tile, Rows { columns, is_by_row, ..writes }, prefetcher);
                    }
                    if !output.gaps.is_empty() {
                        Bundle { count: width, ..Bundle::adjacent::<V>(to, target.1, Domain::Complex) }
                            .clear_gaps(output);
                    }
                    (from, to) = next;
                }
            }
        }
    }
}

/// How many of the lines that are `left` of a row the next panel takes. It never leaves less than a vector of them:
/// where the lanes do not divide a row, the last panel's last two vectors overlap.
#[inline]
fn panel_width(left: usize, widest: usize, lanes: usize) -> usize {
    if left > widest && left < widest + lanes { widest - lanes } else { left.min(widest) }
}
