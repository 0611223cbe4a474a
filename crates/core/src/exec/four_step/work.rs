//! A rank's part of the work matrix: the strips of step 1, twiddled, which step 2 takes apart and transposes.

use std::array::from_fn;
use std::ops::Range;

use bytemuck::cast_slice_mut;
use num_complex::Complex;

use super::pages::Pages;
use super::strip::{StageMemory, Strip, rounded};
use crate::comm::Comm;
use crate::exchange::pipeline;
use crate::exec::roots::Roots;
use crate::geometry::part;
use crate::kernel::vectorised;
use crate::memory::Real;
use crate::plan::{Striping, Subgroup};
use crate::simd::prefetch;

/// A twiddle is the product of one for the first row of a square and one for the rows from there, so few are looked up.
const SQUARE: usize = 32;
/// The entries of a narrower bundle are too short for a call to copy each.
const FEWEST_LINES_COPIED_TOGETHER: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// From step 1 on to step 2.
    Forth,
    /// As Bluestein's method returns.
    Back,
}

pub struct WorkMatrix<'a, T: Real> {
    pub memory: StageMemory<'a, T>,
    pub striping: &'a Striping,
    pub group: Subgroup,
    /// None where the values are only copied.
    pub twiddles: Option<&'a Roots>,
    pub pages: &'a mut Pages,
    /// Where the line begins in the array.
    pub offset: usize,
}

/// # Safety
/// Nothing else uses the frame, or `reals` of it.
#[inline(always)]
unsafe fn in_frame<'a, T: Real>(
    memory: StageMemory<'a, T>,
    striping: &Striping,
    line: usize,
    frame: usize,
    reals: Range<usize>,
) -> &'a mut [T] {
    let (arena, start) = match frame.checked_sub(striping.spare_pages) {
        None => (memory.exchange, frame * striping.page_len()),
        Some(frame) => (memory.array, line + frame * striping.page_len()),
    };
    // SAFETY: the caller's promise.
    unsafe { arena.reals(start + reals.start, reals.len()) }
}

impl<'a, T: Real> WorkMatrix<'a, T> {
    /// The first `lanes` of a row of the strip of a round of step 1.
    ///
    /// # Safety
    /// Nothing else uses the row.
    #[inline(always)]
    unsafe fn row(&self, round: usize, row: usize, lanes: usize) -> &'a mut [Complex<T>] {
        let Striping { page_rows, bundle, width, .. } = *self.striping;
        let frame = self.pages.frame_of(round * self.striping.pages_per_strip() + row / page_rows);
        let start = 2 * bundle * width * (row % page_rows);
        // SAFETY: the caller's promise. A frame in the line holds no value of the line while it holds a page.
        cast_slice_mut(unsafe { in_frame(self.memory, self.striping, self.offset, frame, start..start + 2 * lanes) })
    }

    /// Keeps a strip of step 1, twiddled.
    pub fn keep(&mut self, strip: &Strip<'_, T>, round: usize) {
        let count = self.striping.pages_per_strip();
        (round * count..(round + 1) * count).for_each(|page| self.pages.house(page));
        self.twiddle(strip, round, Way::Forth);
    }

    /// Moves a strip of step 1 to its pages and twiddles it, or undoes that.
    pub fn twiddle(&self, strip: &Strip<'_, T>, round: usize, way: Way) {
        strip.share_rows(|rows| {
            for first in (0..strip.lanes()).step_by(SQUARE) {
                let lanes = first..strip.lanes().min(first + SQUARE);
                let columns: [usize; SQUARE] =
                    from_fn(|lane| strip.columns.start + (first + lane).min(lanes.end - 1) / strip.lines);
                let factors = |row: usize| {
                    let Some(twiddles) = self.twiddles else { return [Complex::from(T::one()); SQUARE] };
                    let roots = columns.map(|column| rounded(twiddles.get(row * column)));
                    if way == Way::Back { roots.map(|root| root.conj()) } else { roots }
                };
                let steps: [_; SQUARE] = from_fn(|row| factors(row.min(strip.height - 1)));
                for top in rows.clone().step_by(SQUARE) {
                    let (corner, square) = (factors(top), (top..rows.end).zip(&steps));
                    vectorised(
                        #[inline(always)]
                        || {
                            for (row, steps) in square {
                                // SAFETY: these rows are this thread's alone.
                                let (own, kept) = unsafe {
                                    (cast_slice_mut(strip.rows(row..row + 1)), self.row(round, row, lanes.end))
                                };
                                let (from, to) = if way == Way::Forth { (own, kept) } else { (kept, own) };
                                multiply(&mut to[lanes.clone()], &from[lanes.clone()], &corner, steps);
                            }
                        },
                    );
                }
            }
        });
    }

    /// Fills this rank's strip of a round of step 2, or takes it back. Collective.
    pub fn exchange(&self, comm: &Comm, strip: &Strip<'_, T>, round: usize, way: Way) {
        let Self { memory, striping, group, .. } = *self;
        let (rounds, lines) = (striping.rounds(0), strip.lines);
        let rows_of = |place: usize, earlier: usize| striping.strip(0, earlier, place..place + 1);
        // SAFETY: the rows that come from one strip of step 1 are one thread's.
        let in_strip = |place: usize, earlier: usize| unsafe { strip.rows(rows_of(place, earlier)) };
        self.transpose(strip.columns.clone(), lines, way, |earlier| in_strip(group.me, earlier));

        for place in (0..group.size).map(|pairing| group.partner(pairing)).filter(|&place| place != group.me) {
            let (peer, columns) = (group.rank(place), striping.strip(1, round, place..place + 1));
            let pitches = [2 * lines * columns.len(), 2 * strip.lanes()];
            // A message holds a place's rows in order. Only the last of its strips can be narrower, or empty.
            let part = |number: usize, first: usize, rows: usize| {
                let start = striping.message_offset(number) + first * pitches[number];
                // SAFETY: each message has a room of its own, and its transfer ends within this pairing.
                unsafe { memory.exchange.reals(start, rows * pitches[number]) }
            };
            let from_strip = |number: usize, place: usize, earlier: usize| {
                part(number, earlier * striping.width, rows_of(place, earlier).len())
            };
            let whole = |number: usize, place: usize| {
                part(number, 0, (0..rounds).map(|earlier| rows_of(place, earlier).len()).sum())
            };
            if way == Way::Forth {
                self.transpose(columns, lines, way, |earlier| from_strip(0, group.me, earlier));
                pipeline::swap(comm, peer, whole(0, group.me), peer, whole(1, place));
                (0..rounds).for_each(|earlier| in_strip(place, earlier).copy_from_slice(from_strip(1, place, earlier)));
            } else {
                (0..rounds).for_each(|earlier| from_strip(1, place, earlier).copy_from_slice(in_strip(place, earlier)));
                pipeline::swap(comm, peer, whole(1, place), peer, whole(0, group.me));
                self.transpose(columns, lines, way, |earlier| from_strip(0, group.me, earlier));
            }
        }
    }

    /// Moves some rows of each kept strip to the tile that `tile_of` gives for its round, as columns; or back.
    fn transpose(&self, rows: Range<usize>, lines: usize, way: Way, tile_of: impl Fn(usize) -> &'a mut [T] + Sync) {
        let (pool, rounds, pitch) = (self.memory.team.pool, self.striping.rounds(0), rows.len() * lines);
        if pitch == 0 {
            return;
        }
        let tasks = pool.tasks_for(2 * rounds * self.striping.width * pitch);
        pool.for_each(tasks, &|_, task| {
            let own = part(rounds, tasks, task);
            for round in own.clone() {
                let tile: &mut [Complex<T>] = cast_slice_mut(tile_of(round));
                let lanes = tile.len() / rows.len();
                for (row, first) in rows.clone().zip((0..tile.len()).step_by(lines)) {
                    if round + 1 < own.end {
                        // SAFETY: the strips of these rounds are this thread's alone.
                        let next = unsafe { self.row(round + 1, row, lanes) };
                        next.chunks(64 / size_of::<Complex<T>>()).for_each(|line| prefetch::<2>(line.as_ptr()));
                    }
                    // SAFETY: as above.
                    let (kept, column) = (unsafe { self.row(round, row, lanes) }, &mut tile[first..]);
                    if lines < FEWEST_LINES_COPIED_TOGETHER {
                        for line in 0..lines.min(lanes) {
                            let pairs = (line..lanes).step_by(lines).zip((line..).step_by(pitch));
                            match way {
                                Way::Forth => pairs.for_each(|(lane, at)| column[at] = kept[lane]),
                                Way::Back => pairs.for_each(|(lane, at)| kept[lane] = column[at]),
                            }
                        }
                        continue;
                    }
                    for (kept, entry) in kept.chunks_exact_mut(lines).zip(column.chunks_mut(pitch)) {
                        match way {
                            Way::Forth => entry[..lines].copy_from_slice(kept),
                            Way::Back => kept.copy_from_slice(&entry[..lines]),
                        }
                    }
                }
            }
        });
    }

    /// Frees the pages that a round of step 2 has used up, and moves the others out of the `places` that it will write.
    pub fn make_way<I: Iterator<Item = Range<usize>>>(&mut self, round: usize, places: impl Fn() -> I) {
        let Self { memory, striping, offset, .. } = *self;
        let (rows, count) = (striping.strip(1, round, 0..striping.ways), striping.pages_per_strip());
        let end = if rows.end == striping.columns[1] { count } else { rows.end / striping.page_rows };
        for earlier in 0..striping.rounds(0) {
            (rows.start / striping.page_rows..end).for_each(|page| self.pages.release(earlier * count + page));
        }
        // SAFETY: no other thread runs, and a page moves to another frame than its own.
        let frame = |frame: usize| unsafe { in_frame(memory, striping, offset, frame, 0..striping.page_len()) };
        places().for_each(|reals| self.pages.claim(reals));
        places().for_each(|reals| self.pages.evict(reals, |from, to| frame(to).copy_from_slice(frame(from))));
    }
}

#[inline(always)]
fn multiply<T: Real>(to: &mut [Complex<T>], from: &[Complex<T>], first: &[Complex<T>], second: &[Complex<T>]) {
    for ((to, from), (first, second)) in to.iter_mut().zip(from).zip(first.iter().zip(second)) {
        *to = *from * (*first * *second);
    }
}
