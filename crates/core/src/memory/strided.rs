//! A box of a global array in memory of any strides, as NumPy or ndarray may lend it.

use std::cmp::Reverse;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;

use super::Block;
use crate::geometry::{Dims, Domain, MAX_DIMS, Region, View};

/// Someone else's array, of a shape and a type that are known from elsewhere.
#[derive(Clone, Copy)]
pub struct Borrowed<'a> {
    /// The value at index zero. It is aligned as a real is.
    pub first: *mut u8,
    /// In bytes, one for each axis. They may be negative, and those of an input may be zero.
    pub strides: &'a [isize],
}

/// Unlike a [`Block`], it need have no dense axis, and it is a mere address: those who use it answer for the values.
#[derive(Clone, Copy)]
pub struct Strided<'a, T> {
    first: *mut T,
    pub region: Region,
    pub domain: Domain,
    /// In reals.
    pub strides: [isize; MAX_DIMS],
    /// The axes from the longest stride to the shortest.
    pub order: Dims,
    memory: PhantomData<&'a T>,
}

// SAFETY: only unsafe methods reach the values.
unsafe impl<T> Sync for Strided<'_, T> {}

impl<'a, T: Pod> Strided<'a, T> {
    pub fn new(memory: Borrowed<'a>, region: Region, domain: Domain) -> Self {
        let mut strides = [0; MAX_DIMS];
        strides.iter_mut().zip(memory.strides).for_each(|(reals, bytes)| *reals = bytes / size_of::<T>() as isize);
        let mut order: Dims = (0..region.ndim()).collect();
        order.sort_unstable_by_key(|&axis| (region.shape[axis] > 1, Reverse(strides[axis].unsigned_abs()), axis));
        Self { first: memory.first.cast(), region, domain, strides, order, memory: PhantomData }
    }

    /// Where the value at a global index lies.
    #[inline]
    pub fn at(&self, global: &[usize]) -> *mut T {
        let steps = global.iter().zip(&*self.region.start).zip(&self.strides);
        self.first.wrapping_offset(steps.map(|((at, start), stride)| at.wrapping_sub(*start) as isize * stride).sum())
    }

    /// The values that also lie in `region`.
    pub fn part(&self, region: &Region) -> Self {
        let region = self.region.intersection(region);
        Self { first: self.at(&region.start), region, ..*self }
    }

    /// The same values, the first of which is called `start`.
    pub fn moved(&self, start: Dims) -> Self {
        Self { region: Region { start, ..self.region }, ..*self }
    }

    /// The same address, for longer than it was lent.
    ///
    /// # Safety
    /// It is used only while the memory lives.
    pub unsafe fn unbound<'b>(self) -> Strided<'b, T> {
        let Self { first, region, domain, strides, order, .. } = self;
        Strided { first, region, domain, strides, order, memory: PhantomData }
    }

    /// Whether each value of the one lies where the other has the same.
    pub fn is(&self, other: &Strided<'_, T>) -> bool {
        let steps_alike = |axis: usize| self.region.shape[axis] < 2 || self.strides[axis] == other.strides[axis];
        (self.first, self.region, self.domain) == (other.first, other.region, other.domain)
            && (0..self.region.ndim()).all(steps_alike)
    }

    /// The addresses from the lowest value to the end of the highest.
    fn bounds(&self) -> Range<*mut T> {
        let reaches = self.region.shape.iter().zip(&self.strides).map(|(len, stride)| (*len as isize - 1) * stride);
        let (below, above) = reaches.fold((0, 0), |(below, above), reach| (below + reach.min(0), above + reach.max(0)));
        self.first.wrapping_offset(below)..self.first.wrapping_offset(above).wrapping_add(self.domain.width())
    }

    /// False only if the two have no real in common. Arrays that are woven into each other may overlap.
    pub fn may_overlap(&self, other: &Strided<'_, T>) -> bool {
        let (mine, theirs) = (self.bounds(), other.bounds());
        !self.region.is_empty() && !other.region.is_empty() && mine.start < theirs.end && theirs.start < mine.end
    }

    /// Whether each axis steps past all that lies inside it, so that no two values overlap.
    pub fn is_nested(&self) -> bool {
        let mut span = self.domain.width();
        self.region.is_empty()
            || self.order.iter().rev().filter(|&&axis| self.region.shape[axis] > 1).all(|&axis| {
                let (stride, inside) = (self.strides[axis].unsigned_abs(), span);
                span += (self.region.shape[axis] - 1) * stride;
                stride >= inside
            })
    }

    /// The view that kernels would have, if the values are dense along the last axis of `order` and never go back.
    pub fn view(&self, order: &Dims) -> Option<View> {
        let mut view = View::packed_in_order(&self.region, self.domain, order);
        if self.region.is_empty() {
            return Some(view);
        }
        let width = self.domain.width();
        for axis in (0..order.len()).filter(|&axis| self.region.shape[axis] > 1) {
            let forwards = usize::try_from(self.strides[axis]).ok();
            view.strides[axis] = forwards.filter(|&stride| stride > 0 && stride % width == 0)?;
        }
        (view.strides[view.dense_axis()] == width).then_some(view)
    }

    /// The values as a block, if there is a [`view`](Self::view) of them.
    ///
    /// # Safety
    /// As [`Block::from_raw`].
    pub unsafe fn block(&self, order: &Dims) -> Option<Block<'a, T>> {
        // SAFETY: the caller's promise.
        self.view(order).map(|view| unsafe { Block::from_raw(self.first, view) })
    }

    /// All the reals, if they lie in C order with no gaps.
    ///
    /// # Safety
    /// While the slice lives, the values are its own: to read, or to write as well if it is ever written through.
    pub unsafe fn packed(&self) -> Option<&'a mut [T]> {
        let view = self.view(&(0..self.region.ndim()).collect()).filter(|view| view.is_packed() && view.span() > 0)?;
        // SAFETY: with no gaps, the span holds these values alone.
        Some(unsafe { std::slice::from_raw_parts_mut(self.first, view.span()) })
    }
}

impl<'a, T: Pod> Block<'a, T> {
    pub fn strided(&self) -> Strided<'a, T> {
        let View { region, strides, domain, order } = *self.view();
        let strides = std::array::from_fn(|axis| strides.get(axis).map_or(0, |&stride| stride as isize));
        Strided { first: self.as_ptr(), region, domain, strides, order, memory: PhantomData }
    }
}
