//! Sorting points by tile, and within a task by cell, so that neighbours in the list touch the same memory.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::tiles::Tiles;
use super::{Stencil, Turns};
use crate::error::Result;
use crate::memory::{Buffer, PerThread, Pool, Real};

/// A crowded tile is shared out in tasks of this many points at most. That also keeps each running sum short.
const TASK_POINTS: usize = 16 << 10;
/// A tile's buffer has fewer than 2²⁰ cells, and no rank's memory holds 2⁴⁴ points.
const INDEX_BITS: u32 = 44;
pub const MOST_POINTS: usize = 1 << INDEX_BITS;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct Point<T> {
    /// The place of the window's first cell in the tile's buffer, above the point's index in the caller's order.
    key: u64,
    /// Where the point lies in its cell, from −1 to 1. With fewer than three axes, the last entries are used.
    pub offsets: [T; 3],
}

// SAFETY: packed integers and floats, with no padding.
unsafe impl<T: Real> Zeroable for Point<T> {}
// SAFETY: as above; any bits are a value.
unsafe impl<T: Real> Pod for Point<T> {}

impl<T> Point<T> {
    #[inline(always)]
    pub fn place(&self) -> usize {
        (self.key >> INDEX_BITS) as usize
    }

    #[inline(always)]
    pub fn index(&self) -> usize {
        (self.key & ((1 << INDEX_BITS) - 1)) as usize
    }
}

/// Points of one tile that one thread handles at a time.
pub(super) struct Task {
    pub tile: usize,
    pub points: Range<usize>,
}

/// A bound on what sorting `count` points needs, the points included.
pub(super) fn sorting_bytes(stencil: &Stencil, tiles: &Tiles, count: usize, threads: usize) -> usize {
    let point = 8 + 3 * stencil.precision.bytes();
    let tasks = count / TASK_POINTS + tiles.count().min(count);
    let per_thread = 24 * tiles.count() + TASK_POINTS * point + 4 * tiles.buffer_cells;
    count * point + 2 * tasks * size_of::<Task>() + threads * per_thread
}

/// Fills `points` from `turns`, which is asked twice for each index. Panics if a point is not this slab's.
pub(super) fn sort<T: Real>(
    stencil: &Stencil,
    tiles: &Tiles,
    pool: &Pool,
    turns: &(dyn Fn(usize) -> Turns + Sync),
    points: &mut [Point<T>],
) -> Result<Vec<Task>> {
    let (count, ndim) = (points.len(), stencil.shape.len());
    let located = |index: usize| {
        let (turns, mut cell, mut offsets) = (turns(index), [0; 3], [T::zero(); 3]);
        for axis in 0..ndim {
            let offset;
            (cell[axis], offset) = stencil.locate(axis, turns[axis]);
            offsets[3 - ndim + axis] = T::nearest(offset);
        }
        let (tile, place) = tiles.locate(cell);
        (tile, Point { key: (place as u64) << INDEX_BITS | index as u64, offsets })
    };
    let sections = pool.threads().min(count.div_ceil(TASK_POINTS));
    let section = |number: usize| crate::geometry::part(count, sections, number);

    let mut counts = vec![vec![0; tiles.count()]; sections];
    pool.for_each_item(counts.iter_mut().enumerate(), |_, (number, counts)| {
        section(number).for_each(|index| counts[located(index).0] += 1);
    });

    let mut places: Vec<Vec<_>> = (0..sections).map(|_| Vec::with_capacity(tiles.count())).collect();
    let (mut tasks, mut rest) = (Vec::new(), &mut *points);
    for tile in 0..tiles.count() {
        let start = count - rest.len();
        for (places, counts) in places.iter_mut().zip(&counts) {
            places.push(rest.split_off_mut(..counts[tile]).expect("the counts add up").iter_mut());
        }
        let len = count - rest.len() - start;
        let pieces = len.div_ceil(TASK_POINTS);
        let cut = |piece: usize| start + piece * (len / pieces) + piece.min(len % pieces);
        tasks.extend((0..pieces).map(|piece| Task { tile, points: cut(piece)..cut(piece + 1) }));
    }
    pool.for_each_item(places.into_iter().enumerate(), |_, (number, mut places)| {
        for (tile, point) in section(number).map(located) {
            *places[tile].next().expect("a point stays where it was counted") = point;
        }
    });

    let workspaces = PerThread::new(pool.threads(), || {
        Ok((Buffer::zeroed(TASK_POINTS.min(count))?, Buffer::zeroed(tiles.buffer_cells)?))
    })?;
    let mut rest = points;
    let pieces = tasks.iter().map(|task| rest.split_off_mut(..task.points.len()).expect("the tasks add up"));
    pool.for_each_item(pieces, |thread, piece| {
        let (copy, starts) = &mut *workspaces.get(thread);
        sort_by_place(piece, copy, starts);
    });
    Ok(tasks)
}

fn sort_by_place<T: Real>(points: &mut [Point<T>], copy: &mut [Point<T>], starts: &mut [u32]) {
    if points.len() < starts.len() / 32 {
        return points.sort_unstable_by_key(Point::place);
    }
    let copy = &mut copy[..points.len()];
    copy.copy_from_slice(points);
    starts.fill(0);
    copy.iter().for_each(|point| starts[point.place()] += 1);
    starts.iter_mut().fold(0, |sum, start| sum + std::mem::replace(start, sum));
    for point in copy {
        let start = &mut starts[point.place()];
        points[*start as usize] = *point;
        *start += 1;
    }
}
