//! The cells in memory: cut from the bands that arrive, and put together as chunks.

use std::ops::Range;

use vastfft_core::memory::{Pool, Stores, prefetch};

use super::cells::{CellGrid, Place, Placement};

const CACHE_LINE: usize = 64;
/// Of the next cell, this much is fetched while one is copied. The processor follows a longer one by itself.
const PREFETCH_BYTES: usize = 4096;

/// Rows of entries.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub start: *mut u8,
    /// In bytes.
    pub pitch: usize,
}

// SAFETY: it is a mere address, and those who use it answer for the values.
unsafe impl Sync for Matrix {}

impl Matrix {
    /// The part from a row and a byte of it on.
    pub fn at(&self, row: usize, byte: usize) -> Self {
        Self { start: self.start.wrapping_add(row * self.pitch + byte), ..*self }
    }

    /// # Safety
    /// Both have so many rows of so many bytes, which are apart and used by nothing else. The stores are then settled.
    pub unsafe fn copy_to(&self, target: &Self, rows: usize, bytes: usize, stores: Stores) {
        for row in 0..rows {
            // SAFETY: the caller's promise. Entries are made of aligned words.
            unsafe { stores.copy(self.at(row, 0).start.cast::<u32>(), target.at(row, 0).start.cast(), bytes / 4) };
        }
    }

    /// Copies each entry to the row of its column, and the column of its row.
    ///
    /// # Safety
    /// As [`copy_to`](Self::copy_to).
    unsafe fn transpose_to(&self, target: &Self, shape: [usize; 2], entry: usize, ahead: *const u8) {
        // SAFETY: the caller's promise.
        unsafe {
            // With a constant size, an entry is a move or two and no call.
            match entry {
                4 => self.transpose_entries(target, shape, 4, ahead),
                8 => self.transpose_entries(target, shape, 8, ahead),
                16 => self.transpose_entries(target, shape, 16, ahead),
                24 => self.transpose_entries(target, shape, 24, ahead),
                32 => self.transpose_entries(target, shape, 32, ahead),
                48 => self.transpose_entries(target, shape, 48, ahead),
                _ => self.transpose_entries(target, shape, entry, ahead),
            }
        }
    }

    #[inline(always)]
    unsafe fn transpose_entries(&self, target: &Self, [rows, columns]: [usize; 2], entry: usize, ahead: *const u8) {
        let share = rows * entry;
        for column in 0..columns {
            fetch(ahead, column * share..(column + 1) * share);
            let (from, to) = (self.at(0, column * entry), target.at(column, 0).start);
            for row in 0..rows {
                // SAFETY: the caller's promise.
                unsafe { from.at(row, 0).start.copy_to_nonoverlapping(to.add(row * entry), entry) };
            }
        }
    }
}

#[inline(always)]
fn fetch(cell: *const u8, bytes: Range<usize>) {
    let bytes = bytes.start..bytes.end.min(PREFETCH_BYTES);
    bytes.step_by(CACHE_LINE).for_each(|byte| prefetch::<1>(cell.wrapping_add(byte)));
}

/// For the length of one run.
pub struct CellStore<'a> {
    pub grid: &'a CellGrid,
    pub placement: &'a Placement,
    pub pool: &'a Pool,
    /// The bytes of an entry.
    pub entry: usize,
    /// A row for each place: those in the caller's array, and the spare ones.
    pub places: [Matrix; 2],
    /// For cells that arrive.
    pub stores: Stores,
}

impl CellStore<'_> {
    fn cell(&self, place: Place) -> Matrix {
        let start = match (place as usize).checked_sub(self.placement.inside) {
            None => self.places[0].at(place as usize, 0).start,
            Some(spare) => self.places[1].at(spare, 0).start,
        };
        Matrix { start, pitch: self.grid.chunks.height * self.entry }
    }

    /// Shares work on `count` cells out among the threads.
    fn in_parts(&self, count: usize, work: impl Fn(Range<usize>) + Sync) {
        let tasks = self.pool.tasks_for(count * self.places[0].pitch / size_of::<f64>());
        self.pool.for_each(tasks, &|_, task| work(vastfft_core::geometry::part(count, tasks, task)));
    }

    /// Cuts these chunks' cells of one level from rows that start with the first of them.
    ///
    /// # Safety
    /// Here and below: the steps come in the order that the placement assumes, and nothing else uses the memory.
    pub unsafe fn put(&self, level: usize, chunks: Range<usize>, source: Matrix) {
        let (rows, depth) = (self.grid.rows_at(level).len(), self.grid.depth());
        self.in_parts(chunks.len(), |numbers| {
            for number in numbers {
                let chunk = chunks.start + number;
                let (cell, columns) =
                    (self.cell(self.placement.first[chunk * depth + level]), self.grid.chunks.range(chunk));
                // SAFETY: the caller's promise, and each cell has a place of its own.
                unsafe {
                    source.at(0, number * cell.pitch).copy_to(&cell, rows, columns.len() * self.entry, self.stores)
                };
            }
            self.stores.settle();
        });
    }

    /// Copies a chunk to `target`, with a row for each of its columns.
    pub unsafe fn take(&self, chunk: usize, target: Matrix) {
        let (depth, columns) = (self.grid.depth(), self.grid.chunks.range(chunk).len());
        let places = &self.placement.last[chunk * depth..][..depth];
        self.in_parts(depth, |levels| {
            for level in levels {
                let (rows, ahead) = (self.grid.rows_at(level), self.cell(places[(level + 1) % depth]).start);
                let target = target.at(0, rows.start * self.entry);
                // SAFETY: the caller's promise, and each level has rows of its own.
                unsafe { self.cell(places[level]).transpose_to(&target, [rows.len(), columns], self.entry, ahead) };
            }
        });
    }

    /// Empties the places that a chunk's result will cover.
    pub unsafe fn make_way(&self, chunk: usize) {
        let moves = &self.placement.moves[self.placement.moves_of[chunk].clone()];
        self.in_parts(moves.len(), |numbers| {
            for [from, to] in moves[numbers].iter().map(|places| places.map(|place| self.cell(place).start)) {
                // SAFETY: the caller's promise. Cells go to vacant places, and none of those is left by another.
                unsafe { from.copy_to_nonoverlapping(to, self.places[0].pitch) };
            }
        });
    }
}
