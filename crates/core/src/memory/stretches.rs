//! Visiting a block in long stretches of values, whatever its shape.
//!
//! A tile of long strided lines has rows of a few values, too few to fill vectors or to pay for the work that each
//! visit begins with. Such a block is visited down its columns, through a buffer.

use bytemuck::Pod;

use super::Block;
use crate::geometry::{Dims, Domain, View};

/// A row of fewer values than this is narrow.
const NARROW: usize = 32;
/// Columns are cut at the global multiples of this, so that a strip of them stays in the first level of cache.
const STRIP: usize = 128;

impl<T: Pod> Block<'_, T> {
    /// The axis along which stretches run.
    pub fn stretch_axis(&self) -> usize {
        let (shape, dense) = (self.region().shape, self.view().dense_axis());
        let next = self.view().order.iter().rev().copied().find(|&axis| axis != dense && shape[axis] > 1);
        next.filter(|&axis| shape[dense] < NARROW && shape[axis] >= 4 * shape[dense]).unwrap_or(dense)
    }

    /// Shows each value once, in a stretch along [`stretch_axis`](Self::stretch_axis) with its first global index.
    #[inline]
    pub fn for_each_stretch(&self, mut visit: impl FnMut(&Dims, &[T])) {
        match self.stretch_axis() {
            axis if axis == self.view().dense_axis() => self.for_each_row(visit),
            // SAFETY: nothing is written.
            axis => unsafe { self.for_each_column(axis, false, |at, reals| visit(at, reals)) },
        }
    }

    /// As [`for_each_stretch`](Self::for_each_stretch), to change the values.
    #[inline]
    pub fn for_each_stretch_mut(&mut self, visit: impl FnMut(&Dims, &mut [T])) {
        match self.stretch_axis() {
            axis if axis == self.view().dense_axis() => self.for_each_row_mut(visit),
            // SAFETY: the block is borrowed uniquely.
            axis => unsafe { self.for_each_column(axis, true, visit) },
        }
    }

    /// # Safety
    /// If the visit `writes`, the caller has the block uniquely.
    unsafe fn for_each_column(&self, axis: usize, writes: bool, mut visit: impl FnMut(&Dims, &mut [T])) {
        let view = self.view();
        let (dense, width, stride) = (view.dense_axis(), view.domain.width(), view.strides[axis]);
        let (rows, mut buffer) = (view.region.range(axis), [T::zeroed(); 2 * STRIP]);
        let tops = View { region: view.region.with(axis, rows.start..rows.start + 1), ..*view };
        tops.for_each_line(dense, |top, offset| {
            let mut at = *top;
            while at[axis] < rows.end {
                let count = (STRIP - at[axis] % STRIP).min(rows.end - at[axis]);
                let reals = &mut buffer[..count * width];
                for column in 0..view.region.shape[dense] {
                    at[dense] = top[dense] + column;
                    let first = self.as_ptr().wrapping_add(offset + (at[axis] - rows.start) * stride + column * width);
                    // SAFETY: these are `count` values of the block, which may be written if the caller says so.
                    let copy = |reals: &mut [T], back: bool| unsafe {
                        match view.domain {
                            Domain::Real => copy_column::<T, 1>(first, stride, reals, back),
                            Domain::Complex => copy_column::<T, 2>(first, stride, reals, back),
                        }
                    };
                    copy(reals, false);
                    visit(&at, reals);
                    if writes {
                        copy(reals, true);
                    }
                }
                at[axis] += count;
            }
        });
    }
}

/// # Safety
/// From `first` on there is a value every `stride` reals for each of the buffer's, which is writable if `back`.
#[inline(always)]
unsafe fn copy_column<T: Pod, const WIDTH: usize>(first: *mut T, stride: usize, buffer: &mut [T], back: bool) {
    for (row, value) in buffer.as_chunks_mut::<WIDTH>().0.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        unsafe {
            let home = first.add(row * stride).cast::<[T; WIDTH]>();
            if back { home.write(*value) } else { *value = home.read() }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::geometry::Region;

    #[test]
    fn stretches_show_each_value_once_with_its_index() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut down_columns = 0;
        for _ in 0..200 {
            let shape: Dims = [3, 400, 2, 40].into_iter().map(|most| random.usize(1..=most)).collect();
            let domain = if random.bool() { Domain::Real } else { Domain::Complex };
            let mut order: Dims = (0..4).collect();
            random.shuffle(&mut order);
            let whole = View::packed_in_order(&Region::whole(&shape), domain, &order);
            let cut = |region: Region, axis: usize| region.with(axis, random.usize(..shape[axis])..shape[axis]);
            let region = (0..4).fold(whole.region, cut);

            let numbered: Vec<f64> = (1..=whole.span()).map(|number| number as f64).collect();
            let (mut reals, mut expected) = (numbered.clone(), numbered.clone());
            Block::new(&mut expected, whole).part(&region).for_each_row_mut(|_, row| row.fill(0.0));
            let mut block = Block::new(&mut reals, whole);
            let mut part = block.part(&region);
            let axis = part.stretch_axis();
            down_columns += usize::from(axis != whole.dense_axis());
            let check = |at: &Dims, stretch: &[f64]| {
                for (ahead, value) in stretch.chunks(domain.width()).enumerate() {
                    assert_eq!(value, &numbered[whole.offset(&at.with(axis, at[axis] + ahead))..][..domain.width()]);
                }
            };
            let mut seen = 0;
            part.for_each_stretch(|at, stretch| {
                check(at, stretch);
                seen += stretch.len();
            });
            assert_eq!(seen, region.count() * domain.width());
            part.for_each_stretch_mut(|at, stretch| {
                check(at, stretch);
                stretch.fill(0.0);
            });
            assert_eq!(reals, expected);
        }
        assert!(down_columns > 20, "{down_columns}");
    }
}
