//! The inner loops: one stage of butterflies over a tile.
//!
//! A tile has a row for each point of the transform, and is stored column by column. Each entry is a [`Pair`] whose
//! lanes belong to different lines. So no shuffles are needed, and twiddles are scalars.

use std::ptr::{with_exposed_provenance_mut, without_provenance};

use num_complex::Complex;

use super::butterfly::{ButterflyInput, ButterflyOutput, butterfly};
use super::prefetcher::{CACHE_LINE, LEAD_ROWS, Prefetcher};
use crate::simd::{Pair, Vector, prefetch};

/// The largest prime that [`prime`] takes.
pub const LARGEST_PRIME: usize = 61;

/// Where the entries of a tile come from, or go: each row and each column adds a number of bytes to an address.
///
/// The rows are listed in the order in which the stage takes them. They need not lie in one allocation.
#[derive(Clone, Copy)]
pub struct Rows {
    pub address: usize,
    pub rows: *const usize,
    pub columns: *const usize,
    /// Whether the first stage prefetches. The list then goes on for [`LEAD_ROWS`] more.
    pub is_far: bool,
    /// Whether a stage takes all columns of its rows before it goes on to the next rows.
    pub is_by_row: bool,
}

impl Rows {
    #[inline(always)]
    pub fn new<T>(first: *mut T, rows: &[usize], columns: &[usize]) -> Self {
        Self {
            address: first.expose_provenance(),
            rows: rows.as_ptr(),
            columns: columns.as_ptr(),
            is_far: false,
            is_by_row: false,
        }
    }

    /// # Safety
    /// There is such an entry.
    #[inline(always)]
    pub unsafe fn listed<const SPLIT: bool>(&self, row: usize, column: usize) -> ListedRows<SPLIT> {
        // SAFETY: the caller's promise.
        unsafe {
            ListedRows { address: self.address.wrapping_add(*self.columns.add(column)), rows: self.rows.add(row) }
        }
    }
}

/// The values of one butterfly in [`Rows`]: pairs if `SPLIT`, and otherwise complex values as an array holds them.
pub struct ListedRows<const SPLIT: bool> {
    address: usize,
    rows: *const usize,
}

impl<V: Vector, const SPLIT: bool> ButterflyInput<V> for ListedRows<SPLIT> {
    #[inline(always)]
    fn get(&self, index: usize) -> Pair<V> {
        // SAFETY: here and in the other inputs and outputs, a stage has made it for one butterfly of its part.
        unsafe {
            let at = with_exposed_provenance_mut::<Pair<V>>(self.address.wrapping_add(*self.rows.add(index)));
            if SPLIT { *at } else { Pair::load(at.cast()) }
        }
    }
}

impl<V: Vector> ButterflyOutput<V> for ListedRows<false> {
    #[inline(always)]
    fn set(&mut self, index: usize, value: Pair<V>) {
        // SAFETY: as above.
        unsafe { value.store(with_exposed_provenance_mut(self.address.wrapping_add(*self.rows.add(index)))) }
    }
}

/// The same in a tile, `span` rows apart.
#[derive(Clone, Copy)]
pub struct SpacedRows<V> {
    pub first: *mut Pair<V>,
    pub span: usize,
}

impl<V: Vector> ButterflyOutput<V> for SpacedRows<V> {
    #[inline(always)]
    fn set(&mut self, index: usize, value: Pair<V>) {
        // SAFETY: as above.
        unsafe { *self.first.add(index * self.span) = value }
    }
}

/// Those, each times its twiddle. The first has none, but is scaled if the others have a scale in them.
struct TwiddledRows<V: Vector> {
    values: SpacedRows<V>,
    twiddles: *const Complex<V::Scalar>,
    scale: Option<V::Scalar>,
}

impl<V: Vector> ButterflyInput<V> for TwiddledRows<V> {
    #[inline(always)]
    fn get(&self, index: usize) -> Pair<V> {
        // SAFETY: as above.
        unsafe {
            let value = *self.values.first.add(index * self.values.span);
            match (index, self.scale) {
                (0, None) => value,
                (0, Some(scale)) => value.scaled(V::splat(scale)),
                _ => value.times(*self.twiddles.add(index - 1)),
            }
        }
    }
}

/// In each column, `groups` groups of rows, in each of which transforms of `span` rows are joined into one.
#[derive(Clone, Copy)]
pub struct StagePart<V> {
    pub tile: *mut Pair<V>,
    pub columns: usize,
    /// Pairs from one column to the next.
    pub pitch: usize,
    pub span: usize,
    pub groups: usize,
}

/// Runs `$body` with `V`'s instructions, and with the prefetcher in registers.
macro_rules! stage {
    ($prefetcher:ident, $body:block) => {
        // SAFETY: the caller's promise.
        unsafe {
            let kept = $prefetcher;
            V::compiled(
                #[inline(always)]
                move || {
                    let mut $prefetcher = *kept;
                    $body * kept = $prefetcher;
                },
            )
        }
    };
}
pub(super) use stage;

/// Runs `$body` for each column with all its butterflies or, by row, for each butterfly with each column.
macro_rules! in_turn {
    ($column:ident in 0..$columns:expr, $some:ident of 0..$count:expr, $is_by_row:expr, $body:block) => {
        let (turns, len) = if $is_by_row { ($count, 1) } else { (1, $count) };
        for turn in 0..turns {
            for $column in 0..$columns {
                let $some = turn..turn + len;
                $body
            }
        }
    };
}

/// Fills the tile with transforms of length R.
///
/// # Safety
/// For all stages: the processor has `V`; the tile, the rows and the twiddles cover the part.
#[inline]
pub unsafe fn first<V: Vector, const R: usize, const SPLIT: bool>(
    part: StagePart<V>,
    source: Rows,
    prefetcher: &mut Prefetcher,
) {
    stage!(prefetcher, {
        in_turn!(column in 0..part.columns, groups of 0..part.groups, source.is_by_row, {
            let mut x = source.listed::<SPLIT>(groups.start * R, column);
            for group in groups {
                if !SPLIT && source.is_far {
                    for row in LEAD_ROWS..LEAD_ROWS + R {
                        for line in 0..size_of::<Pair<V>>().div_ceil(CACHE_LINE) {
                            let later = x.address.wrapping_add(*x.rows.add(row));
                            prefetch::<2>(without_provenance::<u8>(later).wrapping_add(line * CACHE_LINE));
                        }
                    }
                }
                butterfly::<V, R>(&x, &mut SpacedRows { first: part.tile.add(column * part.pitch + group * R), span: 1 });
                x.rows = x.rows.add(R);
                prefetcher.advance(R);
            }
        });
    })
}

/// Joins transforms R at a time, in place. Each row of a span has R − 1 twiddles.
#[inline]
pub unsafe fn middle<V: Vector, const R: usize>(
    part: StagePart<V>,
    twiddles: *const Complex<V::Scalar>,
    prefetcher: &mut Prefetcher,
) {
    let StagePart { tile, columns, pitch, span, groups } = part;
    stage!(prefetcher, {
        for column in 0..columns {
            for group in 0..groups {
                for row in 0..span {
                    let mut values = SpacedRows { first: tile.add(column * pitch + group * R * span + row), span };
                    let x = TwiddledRows { values, twiddles: twiddles.add(row * (R - 1)), scale: None };
                    butterfly::<V, R>(&x, &mut values);
                    prefetcher.advance(R);
                }
            }
        }
    })
}

/// As [`middle`] on one group, but the results go to an array. The twiddles have the scale in them.
#[inline]
pub unsafe fn last<V: Vector, const R: usize>(
    part: StagePart<V>,
    (twiddles, scale): (*const Complex<V::Scalar>, V::Scalar),
    target: Rows,
    prefetcher: &mut Prefetcher,
) {
    let StagePart { tile, columns, pitch, span, .. } = part;
    stage!(prefetcher, {
        in_turn!(column in 0..columns, rows of 0..span, target.is_by_row, {
                let mut y = target.listed::<false>(rows.start * R, column);
                for row in rows {
                    let values = SpacedRows { first: tile.add(column * pitch + row), span };
                    let x = TwiddledRows { values, twiddles: twiddles.add(row * (R - 1)), scale: Some(scale) };
                    butterfly::<V, R>(&x, &mut y);
                    y.rows = y.rows.add(R);
                    prefetcher.advance(R);
                }
        });
    })
}

/// A whole transform of length R in registers, from rows of pairs to an array. It does the work of two stages.
#[inline]
pub unsafe fn whole<V: Vector, const R: usize>(
    columns: usize,
    source: Rows,
    target: Rows,
    prefetcher: &mut Prefetcher,
) {
    stage!(prefetcher, {
        for column in 0..columns {
            butterfly::<V, R>(&source.listed::<true>(0, column), &mut target.listed::<false>(0, column));
            prefetcher.advance(2 * R);
        }
    })
}

/// As [`middle`], for an odd radix that has no butterfly. `circle` holds its roots of unity.
pub unsafe fn prime<V: Vector>(
    part: StagePart<V>,
    twiddles: *const Complex<V::Scalar>,
    circle: &[Complex<V::Scalar>],
    prefetcher: &mut Prefetcher,
) {
    let (StagePart { tile, columns, pitch, span, groups }, radix) = (part, circle.len());
    stage!(prefetcher, {
        let zero = Pair::<V>::zero();
        let mut mirrored = [(zero, zero); LARGEST_PRIME / 2];
        let mirrored = &mut mirrored[..radix / 2];
        for group in 0..columns * groups {
            for row in 0..span {
                let first = tile.add(group / groups * pitch + group % groups * radix * span + row);
                let mut y = SpacedRows { first, span };
                let x = TwiddledRows { values: y, twiddles: twiddles.add(row * (radix - 1)), scale: None };
                let (first, mut total) = (x.get(0), x.get(0));
                for j in 1..radix / 2 + 1 {
                    let (a, b) = (x.get(j), x.get(radix - j));
                    mirrored[j - 1] = (a + b, a - b);
                    total = total + (a + b);
                }
                y.set(0, total);
                for k in 1..radix / 2 + 1 {
                    let (mut even, mut odd, mut turn) = (first, zero, 0);
                    for &(sum, difference) in &*mirrored {
                        turn = if turn + k < radix { turn + k } else { turn + k - radix };
                        let root = circle.get_unchecked(turn);
                        even = even.add_scaled(sum, V::splat(root.re));
                        odd = odd.add_scaled(difference, V::splat(root.im));
                    }
                    y.set(k, even.add_turned(odd));
                    y.set(radix - k, even.sub_turned(odd));
                }
                prefetcher.advance(radix);
            }
        }
    })
}
