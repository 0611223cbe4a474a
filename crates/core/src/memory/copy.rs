//! Copying between blocks: packing for a peer, unpacking, and staging for a file.

use bytemuck::Pod;

use super::{Block, Stores};
use crate::geometry::{Dims, Domain, View};

/// Short rows far apart defeat the hardware's prefetcher, so they are fetched this many bytes ahead.
const PREFETCH_BYTES: usize = 4096;
const LONGEST_PREFETCHED_ROW: usize = 2048;
/// Streaming a part of a cache line is slow.
const SHORTEST_STREAMED_ROW: usize = 256;
/// The side of the squares in which values are copied between blocks whose dense axes differ.
const SQUARE: usize = 32;

/// One level of the loop nest, with its strides in the source and in the target.
#[derive(Clone, Copy)]
struct Level {
    len: usize,
    from: usize,
    to: usize,
}

impl<T: Pod> Block<'_, T> {
    /// Copies the values that both blocks cover. A real source gives imaginary parts of zero, and a real target
    /// takes the real parts.
    pub fn copy_from(&mut self, source: &Block<'_, T>) {
        self.copy_with(Stores::Cached, source);
    }

    /// As [`copy_from`](Self::copy_from), with these stores where whole rows are copied.
    pub fn copy_with(&mut self, stores: Stores, source: &Block<'_, T>) {
        let mut shared = self.region().intersection(source.region());
        if shared.is_empty() {
            return;
        }
        let (from, to) = (*source.view(), *self.view());
        let level =
            |axis: usize, shape: &Dims| Level { len: shape[axis], from: from.strides[axis], to: to.strides[axis] };
        let same_rows = from.dense_axis() == to.dense_axis() && from.domain == to.domain;

        let mut row = level(to.dense_axis(), &shared.shape);
        shared.shape[to.dense_axis()] = 1;
        let mut column = Level { len: 1, from: 0, to: 0 };
        if from.dense_axis() != to.dense_axis() {
            column = level(from.dense_axis(), &shared.shape);
            shared.shape[from.dense_axis()] = 1;
        }
        for &axis in to.order.iter().rev() {
            let next = level(axis, &shared.shape);
            if next.len > 1 && column.len == 1 {
                if (next.from, next.to) == (row.len * row.from, row.len * row.to) {
                    row.len *= next.len;
                } else {
                    column = next;
                }
                shared.shape[axis] = 1;
            }
        }
        View { region: shared, ..to }.for_each_line(to.dense_axis(), |global, _| {
            // SAFETY: each block covers the rows from `global` on, and a unique borrow cannot overlap a shared one.
            unsafe {
                let (first, target) = (source.as_ptr().add(from.offset(global)), self.as_ptr().add(to.offset(global)));
                if same_rows {
                    copy_rows(first, target, row.len * to.domain.width(), column, stores);
                } else {
                    copy_values(first, target, (from.domain, to.domain), row, column);
                }
            }
        });
        stores.settle();
    }
}

/// # Safety
/// Both pointers cover `rows.len` rows of `reals` at their strides, and do not overlap. The caller settles the stores.
unsafe fn copy_rows<T>(from: *const T, to: *mut T, reals: usize, rows: Level, stores: Stores) {
    let bytes = reals * size_of::<T>();
    let ahead = PREFETCH_BYTES.div_ceil(bytes);
    let stores = if bytes < SHORTEST_STREAMED_ROW && rows.to != reals { Stores::Cached } else { stores };
    let prefetches = bytes <= LONGEST_PREFETCHED_ROW && (stores == Stores::Cached || rows.from > rows.to);
    for row in 0..rows.len {
        if prefetches && row + ahead < rows.len {
            let far = if rows.from > rows.to {
                from.wrapping_add((row + ahead) * rows.from)
            } else {
                to.wrapping_add((row + ahead) * rows.to)
            };
            (0..bytes).step_by(64).for_each(|byte| prefetch(far.wrapping_byte_add(byte)));
        }
        // SAFETY: the caller's promise.
        unsafe { stores.copy(from.add(row * rows.from), to.add(row * rows.to), reals) };
    }
}

/// # Safety
/// Both pointers cover `row.len` by `column.len` values of their domains at their strides, and do not overlap.
unsafe fn copy_values<T: Pod>(from: *const T, to: *mut T, domains: (Domain, Domain), row: Level, column: Level) {
    for row_start in (0..row.len).step_by(SQUARE) {
        for y in 0..column.len {
            for x in row_start..row.len.min(row_start + SQUARE) {
                // SAFETY: the caller's promise.
                unsafe {
                    let (from, to) = (from.add(x * row.from + y * column.from), to.add(x * row.to + y * column.to));
                    *to = *from;
                    if domains.1 == Domain::Complex {
                        *to.add(1) = if domains.0 == Domain::Complex { *from.add(1) } else { T::zeroed() };
                    }
                }
            }
        }
    }
}

/// Asks for the cache line at any address, valid or not.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}
