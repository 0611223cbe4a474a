//! The caller's own arrays, as plans take them.

use super::ranks::Caller;
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, MAX_DIMS, Precision, View};
use crate::memory::{Borrowed, Real, Strided};

/// An array by its address, shape and strides. Nothing about it has been checked.
#[derive(Clone, Copy)]
pub struct Lent {
    first: *mut u8,
    values: (Domain, Precision),
    ndim: usize,
    /// Of the first [`MAX_DIMS`] axes. The strides are in bytes.
    shape: Dims,
    strides: [isize; MAX_DIMS],
}

impl Lent {
    pub fn new(
        first: *mut u8,
        values: (Domain, Precision),
        shape: &[usize],
        strides: impl Iterator<Item = isize>,
    ) -> Self {
        let mut bytes = [0; MAX_DIMS];
        bytes.iter_mut().zip(strides).for_each(|(bytes, stride)| *bytes = stride);
        Self { first, values, ndim: shape.len(), shape: shape.iter().copied().take(MAX_DIMS).collect(), strides: bytes }
    }

    /// Values that lie as this view says, from `first` on.
    pub fn of_view(first: *mut u8, view: &View, precision: Precision) -> Self {
        let strides = view.strides.iter().map(|reals| (reals * precision.bytes()) as isize);
        Self::new(first, (view.domain, precision), &view.region.shape, strides)
    }

    pub(super) fn part(&self, start: &Dims, shape: &Dims) -> Self {
        let offset: isize = start.iter().zip(self.strides).map(|(&at, stride)| at as isize * stride).sum();
        Self { first: self.first.wrapping_offset(offset), shape: *shape, ..*self }
    }

    pub(super) fn memory(&self) -> Borrowed<'_> {
        Borrowed { first: self.first, strides: &self.strides[..self.shape.len()] }
    }

    pub(super) fn strided<T: Real>(&self, view: &View) -> Strided<'_, T> {
        Strided::new(self.memory(), view.region, view.domain)
    }

    /// Whether an input and an output hold these boxes, in memory that can be worked on.
    pub(super) fn check(arrays: &[Self; 2], boxes: &[View; 2], precision: Precision, caller: Caller) -> Result<()> {
        let Caller { rank, notation } = caller;
        for ((array, wanted), name) in arrays.iter().zip(boxes).zip(["input", "output"]) {
            let refuse = |fault: String| Err(Error::invalid(format!("the {name} on rank {rank} {fault}")));
            let (shape, real) = (wanted.region.shape, precision.bytes());
            if array.values != (wanted.domain, precision) {
                let [found, due] = [array.values, (wanted.domain, precision)].map(type_name);
                return refuse(format!("holds {found} values, where {due} are due"));
            }
            // An empty box takes any empty array.
            let are_empty = wanted.region.is_empty() && array.shape.contains(&0);
            if (array.ndim, array.shape) != (shape.len(), shape) && !are_empty {
                let [found, due] = [array.shape, shape].map(|shape| notation.shape(&shape));
                return refuse(format!("has shape {found:?}, where its box has {due:?}"));
            }
            if !are_empty && array.first.is_null() {
                return refuse("is a null pointer".to_owned());
            }
            let is_aligned = |axis: usize| shape[axis] < 2 || array.strides[axis] % real as isize == 0;
            let are_aligned = array.first.addr().is_multiple_of(real) && (0..shape.len()).all(is_aligned);
            if !are_empty && !are_aligned {
                return refuse("is not aligned".to_owned());
            }
        }
        if match precision {
            Precision::Single => arrays[1].strided::<f32>(&boxes[1]).is_nested(),
            Precision::Double => arrays[1].strided::<f64>(&boxes[1]).is_nested(),
        } {
            return Ok(());
        }
        Err(Error::invalid(format!("the output on rank {rank} has strides by which its values may overlap each other")))
    }
}

/// As NumPy's.
fn type_name((domain, precision): (Domain, Precision)) -> String {
    let family = if domain == Domain::Real { "float" } else { "complex" };
    format!("{family}{}", 8 * domain.width() * precision.bytes())
}
