//! How a four-step stage cuts its work: lines in bundles, columns in strips, and the work matrix in pages.
//!
//! In each round the ranks take the next few strips, one each. So the line is used up from the left of its matrix to
//! the right, and is written in the same way. Where a second copy of it would be large, the work matrix moves into the
//! pages that step 1 has used up, and out of those that step 2 is about to write.

use std::ops::Range;

use super::{Distribution, FourStep, Method, Sizes, Symmetry};
use crate::program::Side;

/// A work matrix may take this many times what a rank sends at once, or this part of its share.
const ROUNDS_OF_ROOM: usize = 8;
const PART_OF_SHARE: usize = 16;
/// A row of the matrix has about this many pages, of which those at its ends are wasted.
const PAGES_PER_ROW: usize = 64;
/// Fewer lines than this many cache lines hold are all taken together, if that lets them work in place.
const WIDEST_BUNDLE: usize = 16;
/// What a page takes in the tables that tell where it is.
pub const PAGE_TABLE_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Striping {
    pub ways: usize,
    /// The neighbouring lines that are transformed together.
    pub bundle: usize,
    /// The columns in a full strip.
    pub width: usize,
    /// Those that are transformed in step 1 and in step 2.
    pub columns: [usize; 2],
    /// The work matrix is kept as step 1 leaves its strips. A page has this many rows of one.
    pub page_rows: usize,
    /// The pages that the exchange buffer has room for, and the most that the line's own memory has.
    pub spare_pages: usize,
    pub line_pages: usize,
    /// The longer side of the matrix.
    height: usize,
    /// One strip, or two where one side is real.
    strips: usize,
}

impl Striping {
    pub fn new(four_step: &FourStep, axis: usize, [before, after]: [&Distribution; 2], sizes: &Sizes) -> Self {
        let (&FourStep { rows, columns, .. }, ways) = (four_step, before.parts(axis));
        let (height, share) = (rows.max(columns), before.local_reals().max(after.local_reals()));
        let (columns, strips) = match four_step.symmetry() {
            Symmetry::None => ([columns, rows], 1),
            Symmetry::RealInput => ([columns, rows / 2 + 1], 2),
            Symmetry::RealOutput => ([columns / 2 + 1, rows], 2),
        };
        let work = 2 * columns[0].div_ceil(ways) * columns[1];
        let wanted = (sizes.buffered_row / 2).max(sizes.threads * sizes.band / (2 * height));
        let lanes = wanted.min(sizes.round_for(share.max(work)) / (2 * height));
        let bundled = |bundle: usize| {
            let width = at_most(lanes / bundle).min(columns[0].min(columns[1]).div_ceil(ways));
            let (page_rows, spare_pages) = (columns[1], columns[0].div_ceil(width * ways));
            Self { ways, bundle, width, columns, page_rows, spare_pages, line_pages: 0, height, strips }
        };

        let neighbours = if axis == before.dense_axis() { 1 } else { before.fullest()[before.dense_axis()] };
        let fitting = (ROUNDS_OF_ROOM * sizes.round).max(share / PART_OF_SHARE) / work;
        let is_narrow = neighbours <= WIDEST_BUNDLE * sizes.cache_line;
        if fitting < neighbours.min(sizes.cache_line / 2).max(1)
            && is_narrow
            && let Some(paged) = bundled(neighbours).in_place(four_step, axis, [before, after])
            && paged.work_len() < work.max(neighbours * work / 2)
        {
            return paged;
        }
        bundled(if is_narrow && neighbours <= fitting {
            neighbours
        } else {
            at_most(fitting.min(sizes.cache_line).min(neighbours))
        })
    }

    /// The same with most pages in the line's own memory, if that holds nothing else.
    ///
    /// Once a part f of either step's rounds is done, that part of the work matrix has been made, or used up; and as
    /// much of each row of the line has been used up, or written. So what is in use never exceeds the larger of the
    /// two, but for the pages at the ends of each stretch, and for rows of which a rank holds only a part.
    fn in_place(self, four_step: &FourStep, axis: usize, states: [&Distribution; 2]) -> Option<Self> {
        let (sides, runs) = ([&four_step.input, &four_step.output], &four_step.input.runs);
        let is_apart = |a: usize| {
            (0..a).all(|b| {
                runs[a].stored + runs[a].len <= runs[b].stored || runs[b].stored + runs[b].len <= runs[a].stored
            })
        };
        let has_no_gaps = states.iter().all(|state| state.strides[axis] == self.bundle * state.domain.width());
        let is_plain = four_step.method == Method::Direct && !four_step.by_parts && four_step.fills_output();
        if !(is_plain
            && has_no_gaps
            && (0..runs.len()).all(is_apart)
            && sides.iter().all(|side| side.interleave.is_none()))
        {
            return None;
        }
        let page_rows = at_most(four_step.rows / PAGES_PER_ROW / self.width);
        let paged = Self { page_rows, ..self };
        let (page, strides) = (paged.page_len(), states.map(|state| state.strides[axis]));
        let waste = |side: &Side, stride: usize, width: usize, stretches: usize| {
            let partial_rows = 2 * side.runs.len();
            let rows = side.len.div_ceil(self.ways) / width + partial_rows;
            partial_rows * width * stride + rows * (2 * stretches * page + 3 * stride)
        };
        let waste = waste(sides[0], strides[0], four_step.columns, 1).max(waste(
            sides[1],
            strides[1],
            four_step.rows,
            self.strips,
        ));
        let held = [0, 1].map(|side| sides[side].len.div_ceil(self.ways) * strides[side]);
        // The last rank holds a few values fewer.
        let (line, shortfall) = (held[0].max(held[1]), self.ways * strides[0].max(strides[1]));
        let spare = (paged.pages() * page).saturating_sub(line) + shortfall + waste;
        Some(Self { spare_pages: spare.div_ceil(page) + 2 * self.rounds(0) + 2, line_pages: line / page, ..paged })
    }

    /// Steps are numbered from 0.
    pub fn rounds(&self, step: usize) -> usize {
        self.columns[step].div_ceil(self.width * self.ways)
    }

    /// The columns that some places of the group work on in a round.
    pub fn strip(&self, step: usize, round: usize, places: Range<usize>) -> Range<usize> {
        let start = |place: usize| ((round * self.ways + place) * self.width).min(self.columns[step]);
        start(places.start)..start(places.end)
    }

    pub fn pages_per_strip(&self) -> usize {
        self.columns[1].div_ceil(self.page_rows)
    }

    /// Of a rank's part of the work matrix.
    pub fn pages(&self) -> usize {
        self.rounds(0) * self.pages_per_strip()
    }

    /// In reals, as are the lengths below.
    pub fn page_len(&self) -> usize {
        2 * self.bundle * self.width * self.page_rows
    }

    /// What the exchange buffer holds of the work matrix.
    pub fn work_len(&self) -> usize {
        (self.spare_pages * self.page_len()).next_multiple_of(16)
    }

    /// The room for a strip, or for a message.
    pub fn strip_len(&self) -> usize {
        (2 * self.bundle * self.width * self.height).next_multiple_of(16)
    }

    /// Where a strip lies in the exchange buffer. The work matrix comes first.
    pub fn strip_offset(&self, number: usize) -> usize {
        self.work_len() + number * self.strip_len()
    }

    /// Where the message that is sent lies, or the one that is received. They come last.
    pub fn message_offset(&self, number: usize) -> usize {
        self.strip_offset(self.strips + number)
    }

    pub fn exchange_len(&self) -> usize {
        self.message_offset(if self.ways > 1 { 2 } else { 0 })
    }

    /// A rank's part of the DFT of Bluestein's filter.
    pub fn filter_len(&self, four_step: &FourStep) -> usize {
        if four_step.method == Method::Chirp { 2 * self.rounds(1) * self.width * four_step.columns } else { 0 }
    }
}

/// The largest power of two up to `count`, or 1.
fn at_most(count: usize) -> usize {
    1 << count.max(1).ilog2()
}
