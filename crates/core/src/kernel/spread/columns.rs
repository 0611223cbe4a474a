//! Spreading a stack, a column of a tile's buffer at a time.
//!
//! A *column* is one cell of each row of a window. Sorted points whose windows begin up to a width before it all
//! reach the same column, so their terms are summed in registers and the buffer is touched once for all of them.

use std::mem::MaybeUninit;

use super::MAX_WIDTH;
use super::sort::Point;
use super::strips::for_each_strip;
use super::weights::{BLOCK, Tables, Weights};
use crate::memory::Real;
use crate::simd::{Vector, prefetch};

/// The most points whose weights are kept at a time, and the reals for them. They stay in the first level of cache.
const RUN: usize = 64;
const RUN_REALS: usize = 4096;

/// # Safety
/// The promises of `Loops::spread`. `N` is a narrow vector and `C` a cell, which the processor has.
#[inline(always)]
pub unsafe fn spread<T: Real, N: Vector<Scalar = T>, C: Vector<Scalar = T>>(
    tables: &Tables<T>,
    points: &[Point<T>],
    values: *const T,
    tile: *mut T,
) {
    // A point's record has a weight for each row, and from `along` on one for each column.
    let along = tables.rows.len().next_multiple_of(N::LANES);
    let pitch = along + tables.width.next_multiple_of(N::LANES);
    let (mut block, mut records) = (Weights([T::zeroed(); _]), MaybeUninit::<[T; RUN_REALS]>::uninit());
    let (records, mut terms) = (records.as_mut_ptr().cast::<T>(), [const { MaybeUninit::<C>::uninit() }; RUN]);
    const { assert!(MAX_WIDTH * MAX_WIDTH + MAX_WIDTH <= RUN_REALS) };
    // SAFETY: the caller's promises. A run's records fit, and each is written before it is read, as each term is.
    unsafe {
        for run in points.chunks(RUN.min(RUN_REALS / pitch)) {
            for (number, point) in run.iter().enumerate() {
                prefetch::<1>(values.add(point.index() * C::LANES));
                if number % BLOCK == 0 {
                    tables.weigh::<N>(&run[number..], &mut block);
                }
                let (weights, record) =
                    (block.0.as_ptr().add(number % BLOCK * tables.pitch), records.add(number * pitch));
                if tables.row_weights::<N>(weights, record) == weights {
                    copy::<N>(weights, record, along);
                }
                copy::<N>(weights.add(tables.last), record.add(along), pitch - along);
            }

            // The points `first..end` reach the column at `place`. One that is out of order waits until none does.
            let (mut first, mut end, mut place) = (0, 0, 0);
            while first < run.len() {
                if first == end {
                    place = run[first].place();
                }
                end += run[end..].iter().take_while(|point| point.place() == place).count();
                for (point, number) in run[first..end].iter().zip(first..) {
                    let weight = C::splat(*records.add(number * pitch + along + place - point.place()));
                    terms[number].write(C::load(values.add(point.index() * C::LANES)).mul(weight));
                }
                let (column, weights) = (tile.add(place * C::LANES), records.add(first * pitch));
                for_each_strip!(tables.rows.len(), longest_strip(C::REGISTERS), |at, K| {
                    let sums = weighted_sums::<T, C, K>(&terms[first..end], weights.add(at), pitch);
                    for row in 0..K {
                        let cell = column.add(*tables.rows.get_unchecked(at + row));
                        C::load(cell).add(sums[row]).store(cell);
                    }
                });
                place += 1;
                first += run[first..end].iter().take_while(|point| point.place() + tables.width == place).count();
            }
        }
    }
}

/// The rows whose sums stay in registers, beside a term and a weight.
const fn longest_strip(registers: usize) -> usize {
    if registers < 11 { registers - 3 } else { 8 }
}

/// # Safety
/// Both have `len` reals, which are whole vectors that the processor has.
#[inline(always)]
unsafe fn copy<N: Vector>(from: *const N::Scalar, to: *mut N::Scalar, len: usize) {
    for first in (0..len).step_by(N::LANES) {
        // SAFETY: the caller's promise.
        unsafe { N::load(from.add(first)).store(to.add(first)) };
    }
}

/// For each of `K` rows, the sum of the terms times their weights for it.
///
/// # Safety
/// The terms are written, and each has `K` weights, `pitch` reals after those of the one before.
#[inline(always)]
unsafe fn weighted_sums<T: Real, C: Vector<Scalar = T>, const K: usize>(
    terms: &[MaybeUninit<C>],
    mut weights: *const T,
    pitch: usize,
) -> [C; K] {
    // SAFETY: the caller's promise.
    unsafe {
        let mut sums = [C::splat(T::zero()); K];
        for term in terms {
            for row in 0..K {
                sums[row] = sums[row].add_product(term.assume_init(), C::splat(*weights.add(row)));
            }
            weights = weights.wrapping_add(pitch);
        }
        sums
    }
}
