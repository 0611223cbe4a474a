//! The inner loops: one stage of butterflies over a tile.
//!
//! A tile has a row for each point of the transform and `1 << shift` columns, and each entry is a [`Pair`] whose
//! lanes belong to different lines. So no shuffles are needed, and twiddles are scalars.

use num_complex::Complex;

use super::butterfly::butterfly;
use super::prefetcher::{CACHE_LINE, LEAD_ROWS, Prefetcher};
use crate::simd::{Pair, Vector, prefetch};

/// The slot of a row that is not stored.
pub const ABSENT: u32 = u32::MAX;

/// The largest prime that [`prime`] takes.
pub const LARGEST_PRIME: usize = 61;

/// Where the rows of a tile come from, or go. All distances are in reals.
#[derive(Clone, Copy)]
pub struct Rows<T> {
    pub first: *mut T,
    /// For each row of the tile, its number of strides from `first`.
    pub slots: *const u32,
    pub stride: usize,
    /// From one column to the next.
    pub gap: usize,
    /// Stands for the absent rows: zeros to read, or room to write.
    pub spare: *mut T,
    /// While it reads these first rows, the first stage prefetches the rows [`LEAD_ROWS`] further on.
    pub leading: usize,
}

impl<T> Rows<T> {
    #[inline(always)]
    unsafe fn row(&self, index: usize) -> *mut T {
        // SAFETY: the caller names a row of the tile.
        let slot = unsafe { *self.slots.add(index) };
        if slot == ABSENT { self.spare } else { self.first.wrapping_add(slot as usize * self.stride) }
    }
}

/// `groups` groups of rows, in each of which transforms of `span` rows are joined into one.
#[derive(Clone, Copy)]
pub struct StagePart<V> {
    pub tile: *mut Pair<V>,
    pub shift: u32,
    pub span: usize,
    pub groups: usize,
}

/// Fills the tile with transforms of length R, from rows of pairs if `SPLIT`, and otherwise of complex values.
///
/// # Safety
/// For all stages: the processor has `V`; the tile, the rows and the twiddles cover the part.
pub unsafe fn first<V: Vector, const R: usize, const SPLIT: bool>(
    part: StagePart<V>,
    source: Rows<V::Scalar>,
    prefetcher: &mut Prefetcher,
) {
    // SAFETY: the caller's promise.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let (mut pace, columns) = (*prefetcher, 1usize << part.shift);
                for group in 0..part.groups {
                    if !SPLIT && (group + 1) * R <= source.leading {
                        for r in 0..R {
                            let later = source.row(group * R + r + LEAD_ROWS);
                            for column in 0..columns {
                                for line in 0..size_of::<Pair<V>>().div_ceil(CACHE_LINE) {
                                    prefetch::<2>(
                                        later.add(column * source.gap).cast::<u8>().wrapping_add(line * CACHE_LINE),
                                    );
                                }
                            }
                        }
                    }
                    let mut rows = [source.first; R];
                    for r in 0..R {
                        rows[r] = source.row(group * R + r);
                    }
                    for column in 0..columns {
                        let mut x = [Pair::<V>::zero(); R];
                        for r in 0..R {
                            let at = rows[r].add(column * source.gap);
                            x[r] = if SPLIT { *at.cast() } else { Pair::load(at) };
                        }
                        butterfly(&mut x);
                        for r in 0..R {
                            *part.tile.add((group * R + r) * columns + column) = x[r];
                        }
                        pace.advance(R);
                    }
                }
                *prefetcher = pace;
            },
        )
    }
}

#[inline(always)]
unsafe fn joined<V: Vector, const R: usize>(
    at: *const Pair<V>,
    stride: usize,
    twiddles: *const Complex<V::Scalar>,
) -> [Pair<V>; R] {
    // SAFETY: the caller names one butterfly of its part.
    unsafe {
        let mut x = [*at; R];
        for r in 1..R {
            x[r] = (*at.add(r * stride)).times(*twiddles.add(r - 1));
        }
        butterfly(&mut x);
        x
    }
}

/// Joins transforms R at a time, in place. Each row of a span has R − 1 twiddles.
pub unsafe fn middle<V: Vector, const R: usize>(
    part: StagePart<V>,
    twiddles: *const Complex<V::Scalar>,
    prefetcher: &mut Prefetcher,
) {
    // SAFETY: the caller's promise.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let (mut pace, stride) = (*prefetcher, part.span << part.shift);
                for group in 0..part.groups {
                    for entry in 0..stride {
                        let at = part.tile.add(group * R * stride + entry);
                        let x = joined::<V, R>(at, stride, twiddles.add((entry >> part.shift) * (R - 1)));
                        for r in 0..R {
                            *at.add(r * stride) = x[r];
                        }
                        pace.advance(R);
                    }
                }
                *prefetcher = pace;
            },
        )
    }
}

/// As [`middle`] on one group, but the results are scaled and go to rows of complex values.
pub unsafe fn last<V: Vector, const R: usize>(
    part: StagePart<V>,
    twiddles: *const Complex<V::Scalar>,
    (target, scale): (Rows<V::Scalar>, V::Scalar),
    prefetcher: &mut Prefetcher,
) {
    // SAFETY: the caller's promise.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let (mut pace, columns, scale) = (*prefetcher, 1usize << part.shift, V::splat(scale));
                for row in 0..part.span {
                    let mut rows = [target.first; R];
                    for r in 0..R {
                        rows[r] = target.row(r * part.span + row);
                    }
                    for column in 0..columns {
                        let at = part.tile.add(row * columns + column);
                        let x = joined::<V, R>(at, part.span * columns, twiddles.add(row * (R - 1)));
                        for r in 0..R {
                            x[r].scaled(scale).store(rows[r].add(column * target.gap));
                        }
                        pace.advance(R);
                    }
                }
                *prefetcher = pace;
            },
        )
    }
}

/// As [`middle`], for an odd radix that has no butterfly. `circle` holds its roots of unity.
pub unsafe fn prime<V: Vector>(
    part: StagePart<V>,
    twiddles: *const Complex<V::Scalar>,
    circle: &[Complex<V::Scalar>],
    prefetcher: &mut Prefetcher,
) {
    let (radix, stride) = (circle.len(), part.span << part.shift);
    // SAFETY: the caller's promise; a turn is kept below the radix.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let zero = Pair::<V>::zero();
                let mut mirrored = [(zero, zero); LARGEST_PRIME / 2];
                let mirrored = &mut mirrored[..radix / 2];
                for group in 0..part.groups {
                    for entry in 0..stride {
                        let at = part.tile.add(group * radix * stride + entry);
                        let (first, twiddles) = (*at, twiddles.add((entry >> part.shift) * (radix - 1)));
                        for j in 1..radix / 2 + 1 {
                            let a = (*at.add(j * stride)).times(*twiddles.add(j - 1));
                            let b = (*at.add((radix - j) * stride)).times(*twiddles.add(radix - j - 1));
                            mirrored[j - 1] = (a + b, a - b);
                            *at = *at + (a + b);
                        }
                        for k in 1..radix / 2 + 1 {
                            let (mut even, mut odd, mut turn) = (first, zero, 0);
                            for &(sum, difference) in &*mirrored {
                                turn = if turn + k < radix { turn + k } else { turn + k - radix };
                                let root = circle.get_unchecked(turn);
                                even = even.add_scaled(sum, V::splat(root.re));
                                odd = odd.add_scaled(difference, V::splat(root.im));
                            }
                            *at.add(k * stride) = even.add_turned(odd);
                            *at.add((radix - k) * stride) = even.sub_turned(odd);
                        }
                        prefetcher.advance(radix);
                    }
                }
            },
        )
    }
}
