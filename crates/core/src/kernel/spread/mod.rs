//! Spreading points onto a slab of a fine grid, and interpolating from it, on one rank.
//!
//! A cell of the grid holds one complex value of each of `lanes` transforms, side by side. With a cache line of
//! them, a point's weights are computed once and each vector operation serves the whole stack; with one, the
//! vectors run along the window's last axis. Threads work in buffers of their own, a tile at a time.

mod loops;
mod sort;
#[cfg(test)]
mod tests;
mod tiles;
mod turn;
mod weights;
mod window;

use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use sort::MOST_POINTS;
pub use turn::{Turns, turn_of};
pub use window::{CROWDED_FINENESS, MAX_WIDTH, USUAL_FINENESS, WindowSpectrum, aliasing};

use self::loops::Loops;
use self::sort::{Point, Task};
use self::tiles::Tiles;
use crate::error::Result;
use crate::geometry::{Dims, Precision};
use crate::memory::{Buffer, PerThread, Pool, Real};
use crate::simd::{Isa, vectorised};

/// Threads lock the slab in bands of this many reals while they add their buffers to it.
const BAND: usize = 1 << 16;
/// Points that share a cell are summed apart in runs of this many: a long running sum loses its small terms.
const CROWD: usize = 128;

/// A fine grid, and the window on it.
#[derive(Clone, Copy, Debug)]
pub struct Stencil {
    /// One to three lengths, each twice the width or more.
    pub shape: Dims,
    /// The cells that a point reaches along each axis: 2 to [`MAX_WIDTH`], and half as many in single precision.
    pub width: usize,
    /// The least cells for each mode that the window is made for.
    pub fineness: f64,
    /// The transforms in a cell: 1, or [`full_lanes`](Self::full_lanes).
    pub lanes: usize,
    pub precision: Precision,
}

impl Stencil {
    /// The complex values in a cache line. It does not depend on the processor, so neither does a plan.
    pub fn full_lanes(precision: Precision) -> usize {
        32 / precision.bytes()
    }

    /// The reals in a cell.
    pub fn cell_len(&self) -> usize {
        2 * self.lanes
    }

    pub fn cell_bytes(&self) -> usize {
        self.cell_len() * self.precision.bytes()
    }

    /// The first cell of a point's window along an axis, and the point's offset, from −1 to 1.
    #[inline]
    pub fn locate(&self, axis: usize, turn: u64) -> (usize, f64) {
        let len = self.shape[axis];
        let position = u128::from(turn) * len as u128 + ((self.width as u128 % 2) << 63);
        let cell = (position >> 64) as usize + len + 1 - self.width.div_ceil(2);
        (cell.min(cell.wrapping_sub(len)), (position as i64 ^ i64::MIN) as f64 / -(i64::MIN as f64))
    }

    /// A bound on the memory of a [`Spreader`] with this many rows of the grid and this many points.
    pub fn spreader_bytes(&self, rows: usize, points: usize, threads: usize) -> usize {
        let tiles = Tiles::new(self, 0..rows);
        let bands = (rows + self.width) * self.shape.with(0, self.cell_len()).product() / BAND;
        let per_thread = (tiles.buffer_len() + self.window_len()) * self.precision.bytes();
        sort::sorting_bytes(self, &tiles, points, threads) + threads * per_thread + 64 * bands
    }

    fn window_len(&self) -> usize {
        self.width.pow(self.shape.len() as u32) * self.cell_len()
    }
}

struct TileBuffers<T> {
    tile: Buffer<T>,
    /// What a window held before a crowd is spread onto it.
    earlier: Buffer<T>,
}

/// Sorted points on the slab that has some rows of axis 0.
///
/// A slab is given as reals and the strides of its axes. It is dense along the last, and its rows are followed
/// by a halo of `width − 1` more. Values are given as one cell for each point, in the caller's order.
pub struct Spreader<T: Real> {
    stencil: Stencil,
    tiles: Tiles,
    loops: Loops<T>,
    points: Buffer<Point<T>>,
    count: usize,
    tasks: Vec<Task>,
    workspaces: PerThread<TileBuffers<T>>,
}

impl<T: Real> Spreader<T> {
    pub fn new(stencil: &Stencil, rows: Range<usize>, threads: usize) -> Result<Self> {
        Self::with_isa(stencil, rows, threads, Isa::chosen())
    }

    fn with_isa(stencil: &Stencil, rows: Range<usize>, threads: usize, isa: Isa) -> Result<Self> {
        let tiles = Tiles::new(stencil, rows);
        let workspace = || {
            Ok(TileBuffers {
                tile: Buffer::zeroed(tiles.buffer_len())?,
                earlier: Buffer::zeroed(stencil.window_len())?,
            })
        };
        Ok(Self {
            stencil: *stencil,
            tiles,
            loops: Loops::new(stencil, &tiles, isa)?,
            points: Buffer::zeroed(0)?,
            count: 0,
            tasks: Vec::new(),
            workspaces: PerThread::new(threads, workspace)?,
        })
    }

    /// Takes `count` points in place of the earlier ones. Each one's window starts in this slab.
    pub fn set_points(&mut self, pool: &Pool, count: usize, turns: &(dyn Fn(usize) -> Turns + Sync)) -> Result<()> {
        (self.count, self.tasks) = (0, Vec::new());
        self.points.make_room(count)?;
        self.tasks = sort::sort(&self.stencil, &self.tiles, pool, turns, &mut self.points[..count])?;
        self.count = count;
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Adds each point's window, times its values, to the slab.
    pub fn spread(&self, pool: &Pool, values: &[T], slab: &mut [T], strides: &Dims) {
        assert_eq!(values.len(), self.count * self.stencil.cell_len());
        let bands: Vec<_> = slab.chunks_mut(BAND).map(Mutex::new).collect();
        pool.for_each_item(self.tasks.iter(), |thread, task| {
            let workspace = &mut *self.workspaces.get(thread);
            self.spread_in_tile(&self.points[task.points.clone()], values, workspace);
            let mut held: Option<(usize, MutexGuard<'_, &mut [T]>)> = None;
            self.tiles.for_each_stretch(task.tile, strides, |mut from, mut to| {
                while !to.is_empty() {
                    let (band, start) = (to.start / BAND, to.start % BAND);
                    // One lock at a time, so no two threads wait for each other.
                    held.take_if(|held| held.0 != band);
                    let lock = || (band, bands[band].lock().unwrap_or_else(PoisonError::into_inner));
                    let len = to.len().min(BAND - start);
                    add(&mut held.get_or_insert_with(lock).1[start..start + len], &workspace.tile[from..]);
                    (from, to.start) = (from + len, to.start + len);
                }
            });
        });
    }

    fn spread_in_tile(
        &self,
        mut points: &[Point<T>],
        values: &[T],
        TileBuffers { tile, earlier }: &mut TileBuffers<T>,
    ) {
        tile.fill(T::zero());
        // SAFETY: the points are sorted into this spreader's tiles, and `values` has a cell for each.
        let spread = |points: &[Point<T>], tile: &mut [T]| unsafe { self.loops.spread(points, values, tile) };
        let (cell, row_len) = (self.stencil.cell_len(), self.stencil.width * self.stencil.cell_len());
        while let Some(start) = points.windows(CROWD).position(|run| run[0].place() == run[CROWD - 1].place()) {
            spread(&points[..start], tile);
            let rows = || self.tiles.window_rows().map(|row| points[start].place() * cell + row);
            for (row, earlier) in rows().zip(earlier.chunks_mut(row_len)) {
                earlier.copy_from_slice(&tile[row..row + row_len]);
                tile[row..row + row_len].fill(T::zero());
            }
            spread(&points[start..start + CROWD], tile);
            rows().zip(earlier.chunks(row_len)).for_each(|(row, earlier)| add(&mut tile[row..], earlier));
            points = &points[start + CROWD..];
        }
        spread(points, tile);
    }

    /// Sets each point's values to the slab's sum over its window.
    pub fn interpolate(&self, pool: &Pool, slab: &[T], strides: &Dims, values: &mut [T]) {
        assert_eq!(values.len(), self.count * self.stencil.cell_len());
        // The loops read a little past each row, where an earlier call may have left a NaN.
        (0..pool.threads()).for_each(|thread| self.workspaces.get(thread).tile.fill(T::zero()));
        let values = AtomicPtr::new(values.as_mut_ptr());
        pool.for_each_item(self.tasks.iter(), |thread, task| {
            let tile = &mut self.workspaces.get(thread).tile;
            self.tiles.for_each_stretch(task.tile, strides, |to, from| {
                tile[to..to + from.len()].copy_from_slice(&slab[from]);
            });
            let values = values.load(Ordering::Relaxed);
            // SAFETY: the points are sorted into this spreader's tiles. `values` has a cell for each, and each
            // index is in one task alone, so no two threads write the same cell.
            unsafe { self.loops.interpolate(&self.points[task.points.clone()], tile, values) };
        });
    }
}

/// Adds as many terms as both slices have.
pub fn add<T: Real>(sums: &mut [T], terms: &[T]) {
    vectorised(
        #[inline(always)]
        || sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += *term),
    );
}
