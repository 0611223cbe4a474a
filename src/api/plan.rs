//! The planned transform, as its users see it.

use std::fmt;
use std::marker::PhantomData;

use num_complex::Complex64;

use super::{Array, CheckedPlan, Layout, Storage, Wavenumbers};
use crate::error::Result;
use crate::exec::Factors;
use crate::geometry::Dims;
use crate::plan::Direction;

/// A transform that is ready to run, any number of times and on any number of arrays. It prints as its steps.
///
/// `V` is the type of the signal's values: `Complex<f32>` or `Complex<f64>` from [`Context::plan`](super::Context::plan),
/// `f32` or `f64` from [`Context::plan_real`](super::Context::plan_real). All methods that take or give an array are
/// [collective](super::Context).
///
/// `forward` takes a signal and `inverse` a spectrum. Where both have the same shape, type and split, as in the
/// natural layout of an unpadded complex transform, either takes both.
pub struct Plan<V> {
    checked: CheckedPlan,
    values: PhantomData<V>,
}

impl<V> Plan<V> {
    pub(super) fn new(checked: CheckedPlan) -> Self {
        Self { checked, values: PhantomData }
    }

    fn typed(storage: Storage) -> Array<V> {
        Array { storage, values: PhantomData }
    }

    /// The part of a signal that this rank holds.
    pub fn layout(&self) -> &Layout {
        self.checked.layout(false)
    }

    /// The part of a spectrum that this rank holds.
    pub fn spectrum_layout(&self) -> &Layout {
        self.checked.layout(true)
    }

    /// A signal of zeros, with room for its spectrum.
    pub fn allocate(&self) -> Result<Array<V>> {
        self.checked.allocate(false).map(Self::typed)
    }

    /// A spectrum of zeros, with room for its signal.
    pub fn allocate_spectrum(&self) -> Result<Array<V>> {
        self.checked.allocate(true).map(Self::typed)
    }

    /// Makes an array a signal of zeros, whatever it held.
    pub fn reset(&self, array: &mut Array<V>) -> Result<()> {
        self.checked.reset(&mut array.storage, false)
    }

    /// Makes an array a spectrum of zeros, whatever it held.
    pub fn reset_spectrum(&self, array: &mut Array<V>) -> Result<()> {
        self.checked.reset(&mut array.storage, true)
    }

    /// Replaces a signal by its spectrum. Allocates nothing.
    pub fn forward(&mut self, array: &mut Array<V>) -> Result<()> {
        self.checked.run(Direction::Forward, &mut array.storage, None)
    }

    /// Replaces a spectrum by its signal, in the plan's shape: what `forward` padded is cropped, and what it cropped is
    /// zero. Allocates nothing.
    pub fn inverse(&mut self, array: &mut Array<V>) -> Result<()> {
        self.checked.run(Direction::Inverse, &mut array.storage, None)
    }

    /// Applies the adjoint of `forward` to a spectrum, which takes a gradient back through the transform.
    ///
    /// The inner product is Re Σ conj(a) b over the stored values, so each entry of a half spectrum counts once.
    /// The first call builds its tables.
    pub fn adjoint(&mut self, array: &mut Array<V>) -> Result<()> {
        self.checked.run(Direction::Adjoint, &mut array.storage, None)
    }

    /// Transforms a signal, multiplies its spectrum by `factor(global index)`, and transforms it back.
    ///
    /// This saves a pass over the array, and in the natural layout half the traffic. A factor is an `f64` or a
    /// `Complex<f64>`; a real spectrum takes its real part. Factors are asked for on any thread of any rank, and not
    /// only for the rank's own part of the spectrum. The first call builds its tables.
    ///
    /// ```
    /// use vastfft::num_complex::Complex64;
    ///
    /// // The derivative along axis 1 of sin(y / 8), sampled over one period.
    /// let spacing = 16.0 * std::f64::consts::PI / 40.0;
    /// let mut plan = vastfft::Context::alone()?.plan_real::<f64>(&vastfft::Spec::new(&[6, 40]))?;
    /// let mut field = plan.allocate()?;
    /// field.for_each_real(|index, value| *value = (index[1] as f64 * spacing / 8.0).sin())?;
    /// let k = plan.wavenumbers(1, spacing)?;
    /// plan.filter(&mut field, |index| Complex64::I * k.at(index[1]))?;
    /// assert!((field.real()?[[3, 0]] - 1.0 / 8.0).abs() < 1e-14);
    /// # Ok::<(), vastfft::Error>(())
    /// ```
    pub fn filter<F: Into<Complex64>>(
        &mut self,
        array: &mut Array<V>,
        factor: impl Fn(&[usize]) -> F + Sync,
    ) -> Result<()> {
        let factors = |mut index: Dims, axis: usize, factors: &mut [Complex64]| {
            for next in factors {
                *next = factor(&index).into();
                index[axis] += 1;
            }
        };
        self.checked.run(Direction::Filter, &mut array.storage, Some(Factors(&factors)))
    }

    /// The angular wavenumbers along a transformed axis of the spectrum, for samples that lie `spacing` apart:
    /// 2π times `fftfreq` or `rfftfreq`, or those of the cosines or sines. Not collective.
    pub fn wavenumbers(&self, axis: isize, spacing: f64) -> Result<Wavenumbers> {
        self.checked.wavenumbers(axis, spacing)
    }
}

impl<V> fmt::Display for Plan<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.checked.schedule(), f)
    }
}

impl<V> fmt::Debug for Plan<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("signal", self.layout())
            .field("spectrum", self.spectrum_layout())
            .finish_non_exhaustive()
    }
}
