//! A rank's part of a distributed array, and ndarray views of it.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use ndarray::{ArrayViewD, ArrayViewMutD, IxDyn, ShapeBuilder, StrideShape};
use num_complex::Complex;

use super::Layout;
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Precision};
use crate::memory::{Block, Buffer, Real};

/// An array of any type: memory that never moves, and what lies in it at present.
pub struct Storage {
    pub(super) bytes: Buffer<u8>,
    pub(super) precision: Precision,
    pub(super) layout: Arc<Layout>,
}

impl Storage {
    /// A new array with the same values. Local.
    pub fn copy(&self) -> Result<Self> {
        let mut bytes = Buffer::zeroed(self.bytes.len())?;
        bytes.copy_from_slice(&self.bytes);
        Ok(Self { bytes, precision: self.precision, layout: Arc::clone(&self.layout) })
    }

    /// Whether a plan last made it a spectrum.
    pub fn is_spectrum(&self) -> bool {
        self.layout.is_spectrum
    }

    pub(super) fn reals<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes)
    }

    pub(super) fn reals_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.bytes)
    }

    pub(super) fn block<T: Pod>(&mut self) -> Block<'_, T> {
        let view = self.layout.view;
        Block::new(self.reals_mut(), view)
    }

    /// In values. ndarray wants strides that cannot overlap, also where there is nothing to overlap.
    fn stride_shape(&self) -> StrideShape<IxDyn> {
        let view = &self.layout.view;
        let strides: Dims = view.strides.iter().map(|stride| stride / view.domain.width()).collect();
        let shape = IxDyn(&view.region.shape);
        if view.region.is_empty() { shape.into() } else { shape.strides(IxDyn(&strides)) }
    }

    /// Real arrays may end in half a complex value.
    fn whole_values<V>(&self) -> usize {
        self.bytes.len() / size_of::<V>() * size_of::<V>()
    }

    fn view<V: Pod>(&self) -> ArrayViewD<'_, V> {
        let values = bytemuck::cast_slice(&self.bytes[..self.whole_values::<V>()]);
        ArrayViewD::from_shape(self.stride_shape(), values).expect("the planner's strides fit the array")
    }

    fn view_mut<V: Pod>(&mut self) -> ArrayViewMutD<'_, V> {
        let (shape, len) = (self.stride_shape(), self.whole_values::<V>());
        ArrayViewMutD::from_shape(shape, bytemuck::cast_slice_mut(&mut self.bytes[..len]))
            .expect("the planner's strides fit the array")
    }

    fn for_each<T: Pod, V: Pod>(&mut self, mut visit: impl FnMut(&[usize], &mut V)) {
        let dense = self.layout.view.dense_axis();
        self.block::<T>().for_each_row_mut(|first, row| {
            let mut index = *first;
            for value in bytemuck::cast_slice_mut(row) {
                visit(&index, value);
                index[dense] += 1;
            }
        });
    }

    pub(super) fn holds(&self, domain: Domain) -> Result<()> {
        match (self.layout.view.domain, domain) {
            (Domain::Complex, Domain::Real) => {
                Err(Error::invalid("the array holds a complex spectrum, not real values")
                    .with_help("ask for its spectrum, or transform it back first"))
            }
            (Domain::Real, Domain::Complex) => {
                Err(Error::invalid("the array holds real values, not a complex spectrum")
                    .with_help("ask for its real values; rfft's forward transform makes them a spectrum"))
            }
            _ => Ok(()),
        }
    }
}

/// This rank's part of a distributed array, from [`Plan::allocate`](super::Plan::allocate).
///
/// `V` is the type of the signal's values. The array is transformed in place, so it holds either a signal or its
/// spectrum, and its memory never moves. Views have the axes in their global order, but may have gaps between rows.
/// No method of an array is collective.
pub struct Array<V> {
    pub(super) storage: Storage,
    pub(super) values: PhantomData<V>,
}

impl<V> Array<V> {
    /// Which part of the whole this rank holds at present.
    pub fn layout(&self) -> &Layout {
        &self.storage.layout
    }

    /// Whether a plan last made it a spectrum.
    pub fn is_spectrum(&self) -> bool {
        self.storage.is_spectrum()
    }

    /// A new array with the same values.
    pub fn copy(&self) -> Result<Self> {
        Ok(Self { storage: self.storage.copy()?, values: PhantomData })
    }
}

impl<T: Real> Array<Complex<T>> {
    /// This rank's values.
    pub fn local(&self) -> ArrayViewD<'_, Complex<T>> {
        self.storage.view()
    }

    /// This rank's values, to change them.
    pub fn local_mut(&mut self) -> ArrayViewMutD<'_, Complex<T>> {
        self.storage.view_mut()
    }

    /// Visits each of this rank's values with its global index.
    pub fn for_each_indexed(&mut self, visit: impl FnMut(&[usize], &mut Complex<T>)) {
        self.storage.for_each::<T, _>(visit);
    }
}

/// A real plan's array holds real values, or the complex half spectrum of `rfft`; asking for the other is an error.
/// The result of a DCT or DST is real.
///
/// ```
/// let mut plan = vastfft::Context::alone()?.plan_real::<f64>(&vastfft::Spec::new(&[6, 9]))?;
/// let mut field = plan.allocate()?;
/// field.real_mut()?.fill(1.0);
/// plan.forward(&mut field)?;
/// assert_eq!(field.spectrum()?.shape(), [6, 5]);
/// assert!(field.real().is_err());
/// # Ok::<(), vastfft::Error>(())
/// ```
impl<T: Real> Array<T> {
    /// This rank's real values.
    pub fn real(&self) -> Result<ArrayViewD<'_, T>> {
        self.storage.holds(Domain::Real).map(|()| self.storage.view())
    }

    /// This rank's real values, to change them.
    pub fn real_mut(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        self.storage.holds(Domain::Real).map(|()| self.storage.view_mut())
    }

    /// This rank's part of the half spectrum.
    pub fn spectrum(&self) -> Result<ArrayViewD<'_, Complex<T>>> {
        self.storage.holds(Domain::Complex).map(|()| self.storage.view())
    }

    /// This rank's part of the half spectrum, to change it.
    pub fn spectrum_mut(&mut self) -> Result<ArrayViewMutD<'_, Complex<T>>> {
        self.storage.holds(Domain::Complex).map(|()| self.storage.view_mut())
    }

    /// Visits each of this rank's real values with its global index.
    pub fn for_each_real(&mut self, visit: impl FnMut(&[usize], &mut T)) -> Result<()> {
        self.storage.holds(Domain::Real).map(|()| self.storage.for_each::<T, _>(visit))
    }

    /// Visits each of this rank's values of the half spectrum with its global index.
    pub fn for_each_in_spectrum(&mut self, visit: impl FnMut(&[usize], &mut Complex<T>)) -> Result<()> {
        self.storage.holds(Domain::Complex).map(|()| self.storage.for_each::<T, _>(visit))
    }
}

impl<V> fmt::Debug for Array<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Array").field("layout", self.layout()).finish_non_exhaustive()
    }
}
