//! Which rank holds what. Programs rely on FFTW's choices, so these are the same.

use std::ops::Range;

pub const SCRAMBLED_IN: u32 = 1 << 27;
pub const SCRAMBLED_OUT: u32 = 1 << 28;
pub const TRANSPOSED_IN: u32 = 1 << 29;
pub const TRANSPOSED_OUT: u32 = 1 << 30;
/// The sign of a forward transform's exponent.
pub const FORWARD: i32 = -1;

/// An axis that is dealt out in order: `block` indices to each rank, while they last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slabs {
    pub len: usize,
    pub block: usize,
}

impl Slabs {
    /// A block of 0 stands for the most even one.
    pub fn new(len: usize, block: usize, ranks: usize) -> Self {
        Self { len, block: if block == 0 { len.div_ceil(ranks) } else { block.min(len) } }
    }

    pub fn range(&self, rank: usize) -> Range<usize> {
        let start = |rank: usize| rank.saturating_mul(self.block).min(self.len);
        start(rank)..start(rank + 1)
    }

    /// The ranks that are not idle.
    pub fn holders(&self) -> usize {
        self.len.div_ceil(self.block)
    }
}

/// The input's and the output's slabs of a one-dimensional transform.
///
/// The line counts as a matrix. A forward transform takes whole rows on each rank, and leaves as many values as whole
/// columns have. A prime length makes no matrix, and stays on the first rank.
pub fn slabs_of_line(len: usize, howmany: usize, sign: i32, flags: u32, ranks: usize) -> [Slabs; 2] {
    let root = len.isqrt();
    let rows = if len.is_multiple_of(ranks) && root >= ranks {
        ranks
    } else if len.is_multiple_of(root) {
        len / root
    } else {
        (1..root).rfind(|&rows| len.is_multiple_of(rows)).unwrap_or(1)
    };
    let columns = len / rows;
    let [by_rows, by_columns] = [rows.div_ceil(ranks) * columns, columns.div_ceil(ranks) * rows];
    let (input, output) = if sign == FORWARD { (by_rows, by_columns) } else { (by_columns, by_rows) };
    let blocks = match (flags & SCRAMBLED_IN != 0, flags & SCRAMBLED_OUT != 0) {
        _ if rows == 1 || columns == 1 => [len, len],
        (false, false) if howmany >= ranks => [0, 0],
        (false, false) => [input, output],
        (true, false) => [output, output],
        (false, true) => [input, input],
        (true, true) => [output, input],
    };
    blocks.map(|block| Slabs::new(len, block, ranks))
}

/// The slabs of a line for a caller who gives no sign, unless they depend on it.
pub fn slabs_of_unsigned_line(len: usize, howmany: usize, block: usize, ranks: usize) -> Option<Slabs> {
    if block != 0 {
        return Some(Slabs::new(len, block, ranks));
    }
    let [input, output] = slabs_of_line(len, howmany, FORWARD, 0, ranks);
    (input == output).then_some(input)
}
