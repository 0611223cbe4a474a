//! Copying between arrays of any strides: packing for a peer, unpacking, and staging for a file.

use bytemuck::Pod;

use super::{Block, Pool, Stores, Strided};
use crate::geometry::{Dims, Domain, Real, Region, View};
use crate::simd::prefetch;

/// Short rows far apart defeat the hardware's prefetcher, so they are fetched this many bytes ahead.
const PREFETCH_BYTES: usize = 4096;
const LONGEST_PREFETCHED_ROW: usize = 2048;
/// Streaming a part of a cache line is slow.
const SHORTEST_STREAMED_ROW: usize = 256;
/// The side of the squares in which values are copied between arrays whose innermost axes differ.
const SQUARE: usize = 32;

/// One loop of the nest, with its strides in the source and in the target.
#[derive(Clone, Copy)]
struct CopyLoop {
    len: usize,
    from: isize,
    to: isize,
}

/// The two innermost loops of a copy. The values of a row are neighbours in the target.
#[derive(Clone, Copy)]
struct Plane<T> {
    from: *const T,
    to: *mut T,
    row: CopyLoop,
    column: CopyLoop,
}

impl<T: Pod> Block<'_, T> {
    /// Copies the values that both blocks cover. A real source gives imaginary parts of zero, and a real target
    /// takes the real parts.
    pub fn copy_from(&mut self, source: &Block<'_, T>) {
        // SAFETY: a unique borrow cannot overlap a shared one.
        unsafe { self.strided().copy_from(&source.strided(), Stores::Cached) }
    }
}

impl<T: Pod> Strided<'_, T> {
    /// As [`Block::copy_from`], with these stores where whole rows are copied.
    ///
    /// # Safety
    /// The values that both cover are apart. Nothing else uses them in the target, or writes them in the source.
    pub unsafe fn copy_from(&self, source: &Strided<'_, T>, stores: Stores) {
        let (domains, width) = ((source.domain, self.domain), self.domain.width());
        self.for_each_plane(source, |plane| {
            let has_dense_rows = domains.0 == domains.1 && [plane.row.from, plane.row.to] == [width as isize; 2];
            // SAFETY: the caller's promise.
            unsafe {
                if has_dense_rows {
                    plane.copy_rows(width, stores);
                } else {
                    plane.combine(domains, |_, new| new);
                }
            }
        });
        stores.settle();
    }

    /// Adds the values that both cover.
    ///
    /// # Safety
    /// As [`copy_from`](Self::copy_from).
    pub unsafe fn add_from(&self, source: &Strided<'_, T>)
    where
        T: Real,
    {
        // SAFETY: the caller's promise.
        self.for_each_plane(source, |plane| unsafe {
            plane.combine((source.domain, self.domain), |old, new| old + new)
        });
    }

    /// One of `pieces` parts of about equal size.
    pub fn piece(&self, pieces: usize, number: usize) -> Self {
        self.part(&self.region.piece(&self.order, pieces, number))
    }

    /// Shares light work on the values out among the threads, if there is enough of it.
    pub fn for_each_piece(&self, pool: &Pool, work: impl Fn(&Self) + Sync) {
        let pieces = pool.tasks_for(self.region.count() * self.domain.width());
        pool.for_each(pieces, &|_, number| work(&self.piece(pieces, number)));
    }

    fn for_each_plane(&self, source: &Strided<'_, T>, visit: impl Fn(Plane<T>)) {
        let mut starts: Region = self.region.intersection(&source.region);
        if starts.is_empty() {
            return;
        }
        let shape = starts.shape;
        let innermost = |order: &Dims| *order.iter().rfind(|&&axis| shape[axis] > 1).unwrap_or(&order[0]);
        let mut take = |axis: usize| CopyLoop {
            len: std::mem::replace(&mut starts.shape[axis], 1),
            from: source.strides[axis],
            to: self.strides[axis],
        };
        let mut row = take(innermost(&self.order));
        // This has one entry if the innermost axes are the same. The next axes then lengthen the row while they can.
        let mut column = take(innermost(&source.order));
        for &axis in self.order.iter().rev() {
            if column.len > 1 {
                break;
            }
            let next = take(axis);
            if (next.from, next.to) == (row.len as isize * row.from, row.len as isize * row.to) {
                row.len *= next.len;
            } else {
                column = next;
            }
        }
        View::packed_in_order(&starts, self.domain, &self.order).for_each_line(innermost(&self.order), |global, _| {
            visit(Plane { from: source.at(global), to: self.at(global), row, column });
        });
    }
}

impl<T: Pod> Plane<T> {
    /// # Safety
    /// As [`Strided::copy_from`], and the rows are dense in both arrays. The caller settles the stores.
    unsafe fn copy_rows(self, width: usize, stores: Stores) {
        let Self { from, to, column: rows, .. } = self;
        let reals = self.row.len * width;
        let bytes = reals * size_of::<T>();
        let stores = if bytes < SHORTEST_STREAMED_ROW && rows.to != reals as isize { Stores::Cached } else { stores };
        let source_is_sparser = rows.from.abs() > rows.to.abs();
        let prefetches = bytes <= LONGEST_PREFETCHED_ROW && (stores == Stores::Cached || source_is_sparser);
        let (sparser, stride) = if source_is_sparser { (from, rows.from) } else { (to.cast_const(), rows.to) };
        let ahead = PREFETCH_BYTES.div_ceil(bytes) as isize;
        for row in 0..rows.len as isize {
            if prefetches && row + ahead < rows.len as isize {
                let far = sparser.wrapping_offset((row + ahead) * stride);
                (0..bytes).step_by(64).for_each(|byte| prefetch::<1>(far.wrapping_byte_add(byte)));
            }
            // SAFETY: the caller's promise.
            unsafe { stores.copy(from.offset(row * rows.from), to.offset(row * rows.to), reals) };
        }
    }

    /// Sets each real of the target to `merge` of itself and the source's.
    ///
    /// # Safety
    /// As [`Strided::copy_from`].
    unsafe fn combine(self, (source, target): (Domain, Domain), merge: impl Fn(T, T) -> T) {
        let Self { row, column, .. } = self;
        for row_start in (0..row.len).step_by(SQUARE) {
            for y in 0..column.len as isize {
                for x in row_start as isize..row.len.min(row_start + SQUARE) as isize {
                    // SAFETY: the caller's promise.
                    unsafe {
                        let from = self.from.offset(x * row.from + y * column.from);
                        let to = self.to.offset(x * row.to + y * column.to);
                        *to = merge(*to, *from);
                        if target == Domain::Complex {
                            let imaginary = if source == Domain::Complex { *from.add(1) } else { T::zeroed() };
                            *to.add(1) = merge(*to.add(1), imaginary);
                        }
                    }
                }
            }
        }
    }
}
