//! Which [matrix](super::matrix) a dense line is seen as, and the memory that it takes.

use num_complex::Complex;

use super::dft::Dft;
use super::prefetcher::{LEAD_ROWS, PIECE_BYTES};
use super::radices::{cost, has_stages};
use crate::memory::Real;

/// Short columns are transformed together, and short lines too, up to this size. They share the cost of calls.
const TILE_BYTES: usize = 8 << 10;
pub const MOST_COLUMNS: usize = 16;
/// A line no longer than this is faster in one lane than as a matrix that leaves a fifth of its lanes idle.
const LONGEST_IN_A_LANE: usize = 512;
/// About the instructions that one value takes through the transposition.
const TRANSPOSITION_COST: usize = 18;

/// The rows and columns that a line of this length may have. One vector of columns is the fastest, where it fits.
fn sides(len: usize, lanes: usize) -> impl Iterator<Item = [usize; 2]> {
    let fits = move |&[rows, columns]: &[usize; 2]| {
        let is_full = 4 * padded(rows, lanes) * padded(columns, lanes) <= 5 * len;
        rows * columns == len && rows >= lanes && (is_full || len > LONGEST_IN_A_LANE)
    };
    let narrow = Some([len / lanes, lanes]).filter(fits);
    let shorter =
        (lanes..=if narrow.is_some() { 0 } else { len.isqrt() }).filter(move |&side| len.is_multiple_of(side));
    narrow.into_iter().chain(shorter.flat_map(move |side| [[side, len / side], [len / side, side]]).filter(fits))
}

fn padded(side: usize, lanes: usize) -> usize {
    side.next_multiple_of(lanes)
}

pub fn takes(len: usize, lanes: usize) -> bool {
    len < 1 << 30 && has_stages(len) && sides(len, lanes).next().is_some()
}

/// How a line is cut up. Sizes count pairs.
#[derive(Clone, Copy)]
pub struct MatrixShape {
    pub rows: usize,
    pub columns: usize,
    pub lanes: usize,
    pub pair_bytes: usize,
}

impl MatrixShape {
    pub fn candidates<T>(len: usize, lanes: usize) -> impl Iterator<Item = Self> {
        let pair_bytes = lanes * size_of::<Complex<T>>();
        sides(len, lanes).map(move |[rows, columns]| Self { rows, columns, lanes, pair_bytes })
    }

    /// For a length that it [`takes`]. Of those that cost the same, the squarest is chosen.
    pub fn fastest<T>(len: usize, lanes: usize) -> Self {
        let total = |&Self { rows, columns, .. }: &Self| {
            let (high, wide) = (padded(rows, lanes), padded(columns, lanes));
            let passes = rows * wide * cost(rows) + columns * high * cost(columns);
            (passes + high * wide * TRANSPOSITION_COST, rows.abs_diff(columns))
        };
        Self::candidates::<T>(len, lanes).min_by_key(total).expect("it takes the length")
    }

    /// The lines that are transformed together.
    pub fn lines(&self) -> usize {
        (TILE_BYTES / (self.transposed_len() * self.pair_bytes)).max(1)
    }

    /// The vectors that are taken at a time through a DFT of this length.
    pub fn together(&self, len: usize) -> usize {
        ((TILE_BYTES / len).max(PIECE_BYTES / 2) / self.pair_bytes).min(MOST_COLUMNS)
    }

    pub fn tile_len(&self) -> usize {
        (self.rows * self.together(self.rows)).max(self.columns * self.together(self.columns))
    }

    fn transposed_len(&self) -> usize {
        self.rows.div_ceil(self.lanes) * self.columns
    }

    pub fn twiddles_len(&self) -> usize {
        self.rows.div_ceil(self.lanes) * padded(self.columns, self.lanes)
    }

    pub fn scratch_bytes(&self) -> usize {
        let transposed = if self.columns == self.lanes { 0 } else { self.lines() * self.transposed_len() };
        (self.tile_len() + transposed) * self.pair_bytes
    }

    /// An upper bound.
    pub fn table_bytes<T: Real>(&self) -> usize {
        let side = |len: usize| {
            Dft::<T>::bytes(len) + 16 * len + self.lines() * len.div_ceil(self.lanes) * 2 * size_of::<ColumnVector>()
        };
        self.twiddles_len() * self.pair_bytes + side(self.rows) + side(self.columns) + 16 * LEAD_ROWS
    }

    /// Where each vector along a side of this length starts.
    pub fn starts(&self, len: usize) -> impl Iterator<Item = usize> + Clone {
        (0..len.div_ceil(self.lanes)).map(move |vector| (vector * self.lanes).min(len - self.lanes))
    }
}

/// A vector of neighbouring columns in one line of a group.
#[derive(Clone, Copy)]
pub struct ColumnVector {
    pub line: u32,
    pub number: u32,
    pub start: u32,
}
