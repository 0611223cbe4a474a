//! A buffer in which transfers and threads work side by side, each on values of its own.

use bytemuck::Pod;

use super::Block;
use crate::geometry::{Dims, Domain, Region, View};

pub struct Arena<'a, T>(Block<'a, T>);

impl<'a, T: Pod> Arena<'a, T> {
    pub fn new(reals: &'a mut [T]) -> Self {
        // SAFETY: they are borrowed.
        unsafe { Self::from_raw(reals.as_mut_ptr(), reals.len()) }
    }

    /// # Safety
    /// `len` aligned values are live for `'a`.
    pub unsafe fn from_raw(start: *mut T, len: usize) -> Self {
        let all = View::packed(&Region::whole(&Dims::new(&[len])), Domain::Real);
        // SAFETY: the caller's promise. Each use of the values makes one of its own.
        Self(unsafe { Block::from_raw(start, all) })
    }

    /// The values of `view`, whose first lies at `offset`. Panics if they pass the buffer's end.
    ///
    /// # Safety
    /// As [`Block::alias`].
    pub unsafe fn block(&self, offset: usize, view: View) -> Block<'a, T> {
        // SAFETY: the caller's promise.
        unsafe { self.0.alias(offset, view) }
    }

    /// The values in `region`, which lies inside `view` unless it is empty.
    ///
    /// # Safety
    /// As [`Block::alias`].
    pub unsafe fn part(&self, offset: usize, view: &View, region: Region) -> Block<'a, T> {
        let within = if region.is_empty() { 0 } else { view.offset(&region.start) };
        // SAFETY: the caller's promise.
        unsafe { self.block(offset + within, View { region, ..*view }) }
    }

    /// `len` reals from `offset` on. Panics if they pass the buffer's end.
    ///
    /// # Safety
    /// While the slice is in use, nothing else reads or writes these reals.
    #[inline]
    pub unsafe fn reals(&self, offset: usize, len: usize) -> &'a mut [T] {
        if len == 0 {
            return &mut [];
        }
        assert!(offset + len <= self.0.region().shape[0], "the reals lie in the buffer");
        // SAFETY: they lie in the buffer, and the caller promises that they are its alone.
        unsafe { std::slice::from_raw_parts_mut(self.0.as_ptr().add(offset), len) }
    }
}
