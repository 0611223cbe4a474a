//! Moving an array from the boxes that the ranks hold to the boxes that they want.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use ndarray::{ArrayRef, Dimension};

use super::Context;
use super::value::{Value, lent, lent_mut};
use crate::error::Result;
use crate::library::AnyReshape;

/// A reshape that is ready to run, from [`Context::reshape`]. Running it is collective, and only its first
/// call may allocate.
pub struct Reshape<V> {
    untyped: AnyReshape,
    values: PhantomData<V>,
}

impl Context {
    /// Plans to move an array of this shape from the ranks' `held` boxes, which tile it, to their `wanted` ones.
    /// Those may overlap, and may reach below 0 or past the end, where they wrap: so it also fills periodic halos.
    ///
    /// ```
    /// use vastfft::ndarray::array;
    ///
    /// let mut halos = vastfft::Context::alone()?.reshape::<f64>(&[3], &[0..3], &[-1..4])?;
    /// let mut padded = array![0.0, 1.0, 2.0, 3.0, 0.0];
    /// halos.fill_halos(&mut padded)?;
    /// assert_eq!(padded, array![3.0, 1.0, 2.0, 3.0, 1.0]);
    /// # Ok::<(), vastfft::Error>(())
    /// ```
    pub fn reshape<V: Value>(
        &self,
        shape: &[usize],
        held: &[Range<usize>],
        wanted: &[Range<isize>],
    ) -> Result<Reshape<V>> {
        let untyped = AnyReshape::new(&self.ranks, shape, (V::DOMAIN, V::PRECISION), held, wanted)?;
        Ok(Reshape { untyped, values: PhantomData })
    }
}

impl<V: Value> Reshape<V> {
    /// Fills `wanted` from the ranks' `held` arrays. Both have their boxes' shapes, and any strides.
    pub fn run<D: Dimension>(&mut self, held: &ArrayRef<V, D>, wanted: &mut ArrayRef<V, D>) -> Result<()> {
        // SAFETY: the borrows keep the arrays alive and apart.
        unsafe { self.untyped.run(Ok([lent(held), lent_mut(wanted)])) }
    }

    /// The same for one array of the wanted box, in which the held one lies.
    pub fn fill_halos<D: Dimension>(&mut self, array: &mut ArrayRef<V, D>) -> Result<()> {
        let whole = lent_mut(array);
        let arrays = self.untyped.interior(&whole).map(|interior| [interior, whole]);
        // SAFETY: the array is borrowed uniquely, and the interior's values lie where the wanted box has them.
        unsafe { self.untyped.run(arrays) }
    }
}

impl<V> fmt::Debug for Reshape<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [held, wanted] = self.untyped.boxes().map(|view| view.region.shape);
        f.debug_struct("Reshape").field("held", &held).field("wanted", &wanted).finish_non_exhaustive()
    }
}
