//! A box of a global array, borrowed where it lies in memory. Kernels, files and hooks all work on blocks.

use std::marker::PhantomData;

use bytemuck::Pod;

use crate::geometry::{Dims, Region, View};

/// Unique access to the values that a [`View`] names. The gaps between them may belong to other blocks.
pub struct Block<'a, T> {
    first: *mut T,
    /// Reals from `first` to the end of the allocation. The view's span never passes it.
    room: usize,
    view: View,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a block stands for `&mut` access to its values.
unsafe impl<T: Send> Send for Block<'_, T> {}
// SAFETY: the safe methods of a shared block only read.
unsafe impl<T: Sync> Sync for Block<'_, T> {}

impl<'a, T: Pod> Block<'a, T> {
    /// Panics if the view does not fit in `reals`.
    pub fn new(reals: &'a mut [T], view: View) -> Self {
        Self::checked(reals.as_mut_ptr(), reals.len(), view)
    }

    /// Shows `visit` a block of values that it can only read.
    pub fn lend<R>(reals: &[T], view: View, visit: impl FnOnce(&Block<'_, T>) -> R) -> R {
        visit(&Block::checked(reals.as_ptr().cast_mut(), reals.len(), view))
    }

    /// # Safety
    /// `first` is aligned, and while the block lives the values of `view` are its own: to read, or to write as well
    /// if it is ever written through.
    pub unsafe fn from_raw(first: *mut T, view: View) -> Self {
        Self::checked(first, view.span(), view)
    }

    fn checked(first: *mut T, room: usize, view: View) -> Self {
        assert!(view.span() <= room, "{view:?} does not fit in {room} reals");
        assert_eq!(view.strides[view.dense_axis()], view.domain.width(), "the innermost axis is dense");
        Self { first, room, view, borrow: PhantomData }
    }

    #[inline]
    pub fn view(&self) -> &View {
        &self.view
    }

    #[inline]
    pub fn region(&self) -> &Region {
        &self.view.region
    }

    /// The first value. A shared block may only be read through it.
    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        self.first
    }

    /// The values in `region`, which lies inside this block.
    pub fn part(&mut self, region: &Region) -> Block<'_, T> {
        // SAFETY: the part is a subset of this block, which stays borrowed for as long as the part lives.
        unsafe { self.shared_part(region) }
    }

    /// The values in `region`, without borrowing the whole block uniquely.
    ///
    /// # Safety
    /// While the part lives, nothing else writes its values, nor reads those that it writes.
    pub unsafe fn shared_part(&self, region: &Region) -> Block<'_, T> {
        assert!(self.region().contains(region), "{region:?} is outside {:?}", self.region());
        let offset = if region.is_empty() { 0 } else { self.view.offset(&region.start) };
        // SAFETY: the caller's promise.
        unsafe { self.alias(offset, View { region: *region, ..self.view }) }
    }

    /// The same allocation from `offset` reals on, seen another way. Panics if the view passes its end.
    ///
    /// # Safety
    /// While the alias lives, nothing else writes the values of `view`, nor reads those that it writes; but it may
    /// be passed beside this block to a kernel that works in place.
    pub unsafe fn alias(&self, offset: usize, view: View) -> Block<'a, T> {
        Self::checked(self.first.wrapping_add(offset), self.room.saturating_sub(offset), view)
    }

    /// Visits each row along the dense axis: the global index of its first value, and its reals.
    #[inline]
    pub fn for_each_row(&self, mut visit: impl FnMut(&Dims, &[T])) {
        let (axis, len) = self.row_shape();
        self.view.for_each_line(axis, |at, offset| {
            // SAFETY: every row of the view lies inside the allocation, and is this block's to read.
            visit(at, unsafe { std::slice::from_raw_parts(self.first.add(offset), len) })
        });
    }

    /// As [`for_each_row`](Self::for_each_row), to change the values.
    #[inline]
    pub fn for_each_row_mut(&mut self, mut visit: impl FnMut(&Dims, &mut [T])) {
        let (axis, len) = self.row_shape();
        self.view.for_each_line(axis, |at, offset| {
            // SAFETY: every row lies inside the allocation and is this block's alone; one is lent at a time.
            visit(at, unsafe { std::slice::from_raw_parts_mut(self.first.add(offset), len) })
        });
    }

    /// All the reals, if they lie in C order with no gaps.
    pub fn as_packed(&self) -> Option<&[T]> {
        // SAFETY: with no gaps, the whole span is this block's.
        self.view.is_packed().then(|| unsafe { std::slice::from_raw_parts(self.first, self.view.span()) })
    }

    /// As [`as_packed`](Self::as_packed), to change the values.
    pub fn as_packed_mut(&mut self) -> Option<&mut [T]> {
        // SAFETY: with no gaps, the whole span is this block's, and the block is borrowed uniquely.
        self.view.is_packed().then(|| unsafe { std::slice::from_raw_parts_mut(self.first, self.view.span()) })
    }

    fn row_shape(&self) -> (usize, usize) {
        let axis = self.view.dense_axis();
        (axis, self.view.region.shape[axis] * self.view.domain.width())
    }
}
