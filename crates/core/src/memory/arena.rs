//! A buffer in which transfers and threads work side by side, each on values of its own.

use bytemuck::Pod;

use super::Block;
use crate::geometry::{Dims, Domain, Region, View};

pub struct Arena<'a, T>(Block<'a, T>);

impl<'a, T: Pod> Arena<'a, T> {
    pub fn new(reals: &'a mut [T]) -> Self {
        let all = View::packed(&Region::whole(&Dims::new(&[reals.len()])), Domain::Real);
        Self(Block::new(reals, all))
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
