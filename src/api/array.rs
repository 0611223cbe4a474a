//! A rank's part of a distributed array, and ndarray views of it.

use std::fmt;
use std::marker::PhantomData;

use ndarray::{ArrayViewD, ArrayViewMutD};
use num_complex::Complex;

use crate::error::Result;
use crate::geometry::Domain;
use crate::library::{Layout, Storage};
use crate::memory::Real;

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
