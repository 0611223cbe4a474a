//! The planned transform, as its users see it.

use std::fmt;
use std::marker::PhantomData;

use ndarray::{ArrayRef, Dimension};
use num_complex::Complex64;

use super::Array;
use super::value::{Value, lent, lent_mut};
use crate::error::Result;
use crate::exec::Factors;
use crate::geometry::Dims;
use crate::library::{CheckedPlan, Layout, Lent, Storage, Wavenumbers};
use crate::plan::Direction;
use crate::stopwatch::Timing;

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

/// On the caller's own arrays, which have the shapes of this rank's boxes and any strides. `S` is the type of the
/// spectrum's values. The first call of each direction builds its tables, and later ones allocate nothing.
impl<V: Value> Plan<V> {
    fn run_lent(&mut self, direction: Direction, arrays: [Lent; 2]) -> Result<()> {
        // SAFETY: each caller has borrowed the arrays, and the output uniquely.
        unsafe { self.checked.run_lent(direction, Ok(arrays), &Factors::NONE) }
    }

    /// Writes the spectrum of a signal, which stays as it is.
    ///
    /// ```
    /// use vastfft::ndarray::{Array2, s};
    /// use vastfft::num_complex::Complex64;
    ///
    /// let mut plan = vastfft::Context::alone()?.plan_real::<f64>(&vastfft::Spec::new(&[4, 6]))?;
    /// let (padded, mut spectrum) = (Array2::ones((6, 8)), Array2::<Complex64>::zeros((4, 4)));
    /// plan.forward_into(&padded.slice(s![1..-1, 1..-1]), &mut spectrum)?;
    /// assert_eq!(spectrum[[0, 0]].re, 24.0);
    /// # Ok::<(), vastfft::Error>(())
    /// ```
    pub fn forward_into<S: Value, D: Dimension>(
        &mut self,
        signal: &ArrayRef<V, D>,
        spectrum: &mut ArrayRef<S, D>,
    ) -> Result<()> {
        self.run_lent(Direction::Forward, [lent(signal), lent_mut(spectrum)])
    }

    /// Writes the signal of a spectrum, which stays as it is.
    pub fn inverse_into<S: Value, D: Dimension>(
        &mut self,
        spectrum: &ArrayRef<S, D>,
        signal: &mut ArrayRef<V, D>,
    ) -> Result<()> {
        self.run_lent(Direction::Inverse, [lent(spectrum), lent_mut(signal)])
    }

    /// Likewise for the [adjoint](Self::adjoint).
    pub fn adjoint_into<S: Value, D: Dimension>(
        &mut self,
        spectrum: &ArrayRef<S, D>,
        signal: &mut ArrayRef<V, D>,
    ) -> Result<()> {
        self.run_lent(Direction::Adjoint, [lent(spectrum), lent_mut(signal)])
    }

    /// Replaces a signal by its spectrum, where both have the same type and boxes of the same shape.
    pub fn forward_in_place<D: Dimension>(&mut self, values: &mut ArrayRef<V, D>) -> Result<()> {
        self.run_lent(Direction::Forward, [lent_mut(values); 2])
    }

    /// The reverse.
    pub fn inverse_in_place<D: Dimension>(&mut self, values: &mut ArrayRef<V, D>) -> Result<()> {
        self.run_lent(Direction::Inverse, [lent_mut(values); 2])
    }

    /// How this rank spent the time of the last transform.
    pub fn seconds(&self) -> Timing {
        self.checked.timing
    }
}

impl<V> fmt::Display for Plan<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.checked.steps)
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
