//! The plan of non-uniform transforms: a typed shell that checks its arguments, around an checked that is not generic.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use ndarray::{ArrayRef, ArrayRef2, ArrayView2, Dimension};
use num_complex::Complex;

use super::Context;
use crate::comm::{Comm, fingerprint};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Precision, Region};
use crate::kernel::spread::{Turns, turn_of};
use crate::memory::Real;
use crate::nufft::{Design, NufftDirection, NufftExecutor, Sign, Tolerance};

/// A stack goes one transform at a time where side by side it would need a larger slab than this.
const LARGEST_STACKED_SLAB: usize = 2 << 30;
/// A rank spreads at a time up to this many times the points that any rank gave, or else the fewest.
const CROWDING: usize = 4;
const FEWEST_AT_A_TIME: usize = 1 << 22;

/// Non-uniform transforms between points and a grid of modes. It is checked when it is planned.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct NufftSpec {
    modes: Vec<usize>,
    eps: Option<f64>,
    stack: usize,
}

impl NufftSpec {
    /// The number of modes along each of one to three axes. Along an axis of N, index i is mode i − ⌊N/2⌋.
    pub fn new(modes: &[usize]) -> Self {
        Self { modes: modes.to_vec(), eps: None, stack: 1 }
    }

    /// The relative error to keep to. By default 1e-5 in single precision and 1e-9 in double.
    pub fn eps(mut self, eps: f64) -> Self {
        self.eps = Some(eps);
        self
    }

    /// How many transforms a call usually has; by default one. Any number works whatever this says.
    ///
    /// A plan for a stack computes 8 transforms side by side in single precision and 4 in double. That is faster, and
    /// needs as many times the memory.
    pub fn stack(mut self, transforms: usize) -> Self {
        self.stack = transforms;
        self
    }
}

/// Non-uniform transforms of types 1 and 2 that share their points, which are sorted once.
///
/// Each rank gives its own points, any number of them and from anywhere, and holds their values. The modes are split
/// along their first axis: see [`rows`](Self::rows). Methods that return a [`Result`] are [collective](Context). To
/// split a stack over the ranks instead, with no exchange, let each plan on [`Context::alone`].
///
/// ```
/// use vastfft::ndarray::{Array2, Array3, array};
/// use vastfft::num_complex::Complex64;
/// use vastfft::{Context, NufftSpec, Sign};
///
/// let context = Context::alone()?;
/// let mut plan = context.plan_nufft::<f64>(&NufftSpec::new(&[16, 9]).eps(1e-10).stack(20))?;
/// plan.set_points(&array![[0.5, -1.0], [3.0, 0.25], [-7.0, 2.0]])?;
///
/// // Twenty data sets, in which only the first point has a value.
/// let mut values = Array2::from_shape_fn((20, 3), |(set, point)| Complex64::from((point == 0) as u8 as f64 * set as f64));
/// let mut modes = Array3::zeros((20, plan.rows().len(), 9));
/// plan.type1(Sign::Plus, &values, &mut modes)?;
///
/// // Index (10, 1) is the mode (2, −3).
/// assert!((modes[[7, 10, 1]] - 7.0 * Complex64::cis(2.0 * 0.5 - 3.0 * -1.0)).norm() < 1e-8);
///
/// plan.type2(Sign::Minus, &modes, &mut values)?;
/// assert!((values[[7, 0]] - 7.0 * 16.0 * 9.0).norm() < 1e-6);
/// # Ok::<(), vastfft::Error>(())
/// ```
pub struct NufftPlan<T> {
    untyped: AnyNufft,
    values: PhantomData<T>,
}

impl Context {
    /// Plans non-uniform transforms in the precision `T`. The plan needs [points](NufftPlan::set_points) next.
    pub fn plan_nufft<T: Real>(&self, spec: &NufftSpec) -> Result<NufftPlan<T>> {
        Ok(NufftPlan { untyped: AnyNufft::new(self, spec, T::PRECISION)?, values: PhantomData })
    }
}

impl<T: Real> NufftPlan<T> {
    /// Takes this rank's points in place of any earlier ones: a row for each, in radians, with a column for each axis
    /// of the modes. Any finite angle will do.
    pub fn set_points<P: Real>(&mut self, points: &ArrayRef2<P>) -> Result<()> {
        self.untyped.set_angles(points)
    }

    /// Sets `modes[k]` to the sum over all ranks' points of `values[j]` × exp(±i k·x\[j\]).
    ///
    /// `values` has one entry for each of this rank's points, and `modes` this rank's [`rows`](Self::rows). For a
    /// stack, both have one more axis in front. Both are in C order, with no gaps.
    pub fn type1<D: Dimension, E: Dimension>(
        &mut self,
        sign: Sign,
        values: &ArrayRef<Complex<T>, D>,
        modes: &mut ArrayRef<Complex<T>, E>,
    ) -> Result<()> {
        let stack = self.untyped.stack_of(values.shape(), modes.shape());
        self.run(NufftDirection::ToModes, sign, stack, values.as_slice().zip(modes.as_slice_mut()))
    }

    /// Sets `values[j]` to the sum over all modes of `modes[k]` × exp(±i k·x\[j\]). The arrays are as for
    /// [`type1`](Self::type1), whose adjoint this is when the signs differ.
    pub fn type2<D: Dimension, E: Dimension>(
        &mut self,
        sign: Sign,
        modes: &ArrayRef<Complex<T>, E>,
        values: &mut ArrayRef<Complex<T>, D>,
    ) -> Result<()> {
        let stack = self.untyped.stack_of(values.shape(), modes.shape());
        self.run(NufftDirection::ToPoints, sign, stack, modes.as_slice().zip(values.as_slice_mut()))
    }

    fn run(
        &mut self,
        direction: NufftDirection,
        sign: Sign,
        stack: Result<usize>,
        arrays: Slices<Complex<T>>,
    ) -> Result<()> {
        let bytes = arrays.map(|(input, output)| (bytemuck::cast_slice(input), bytemuck::cast_slice_mut(output)));
        self.untyped.run(direction, sign, stack, bytes)
    }

    /// The indices along the modes' first axis that this rank holds. It has all of the other axes.
    pub fn rows(&self) -> Range<usize> {
        self.untyped.region.range(0)
    }

    /// The number of this rank's points.
    pub fn points(&self) -> usize {
        self.untyped.points.unwrap_or(0)
    }

    /// The tolerance that is met: the one asked for, or the finest that the precision allows if that is larger.
    pub fn eps(&self) -> f64 {
        self.untyped.eps
    }
}

impl<T> fmt::Debug for NufftPlan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AnyNufft { modes, eps, points, .. } = &self.untyped;
        f.debug_struct("NufftPlan").field("modes", modes).field("eps", eps).field("points", points).finish()
    }
}

/// An input and an output, if both are contiguous.
type Slices<'a, V> = Option<(&'a [V], &'a mut [V])>;

enum TypedExecutor {
    Single(NufftExecutor<f32>),
    Double(NufftExecutor<f64>),
}

/// As [`NufftPlan`], for a precision that is known only at run time.
pub struct AnyNufft {
    comm: Comm,
    executor: TypedExecutor,
    modes: Dims,
    region: Region,
    eps: f64,
    /// Tells plans apart when ranks agree on a call.
    identity: u64,
    points: Option<usize>,
}

impl AnyNufft {
    /// As [`Context::plan_nufft`].
    #[inline(never)]
    pub fn new(context: &Context, spec: &NufftSpec, precision: Precision) -> Result<Self> {
        let (comm, pool) = (context.comm(), context.pool());
        let identity = fingerprint(&(&spec.modes, spec.eps.map(f64::to_bits), spec.stack, precision));
        let modes = comm.agree("plan_nufft", identity, Design::checked_modes(&spec.modes))?;
        let tolerance = Tolerance::new(spec.eps, modes.len(), precision)?;
        let with_lanes = |lanes| {
            Design::new(&modes, &tolerance, lanes, context.ranks.site.machine(comm.size(), pool.threads(), None))
        };
        let design = match with_lanes(tolerance.lanes_for(spec.stack)) {
            Ok(design) if design.slab_len() * precision.bytes() <= LARGEST_STACKED_SLAB => design,
            _ => with_lanes(1)?,
        };
        let executor = comm.together(match precision {
            Precision::Single => NufftExecutor::new(comm, pool, &design).map(TypedExecutor::Single),
            Precision::Double => NufftExecutor::new(comm, pool, &design).map(TypedExecutor::Double),
        })?;
        let region = design.region(comm.rank());
        Ok(Self { comm: comm.clone(), executor, modes, region, eps: tolerance.met, identity, points: None })
    }

    fn set_angles<P: Real>(&mut self, points: &ArrayRef2<P>) -> Result<()> {
        let flaw = || points.indexed_iter().find(|(_, angle)| !angle.is_finite()).map(|(index, _)| index);
        let flaw = if points.fold(true, |finite, angle| finite & angle.is_finite()) { None } else { flaw() };
        let turn = |index: usize, axis: usize| points.get([index, axis]).map_or(0, |&angle| turn_of(angle.into()));
        self.set_points(points.dim(), flaw, &|index| [turn(index, 0), turn(index, 1), turn(index, 2)])
    }

    #[inline(never)]
    fn set_points(
        &mut self,
        (count, columns): (usize, usize),
        flaw: Option<(usize, usize)>,
        turns: &(dyn Fn(usize) -> Turns + Sync),
    ) -> Result<()> {
        let whose = if self.comm.size() > 1 { format!(" of rank {}", self.comm.rank()) } else { String::new() };
        let status = match flaw {
            _ if columns != self.modes.len() => Err(Error::invalid(format!(
                "the points{whose} have shape {count}x{columns}, and {} modes need a column for each of their axes",
                self.modes
            ))),
            Some((index, axis)) => Err(Error::invalid(format!("point {index}{whose} is not finite, in column {axis}"))),
            None => Ok(()),
        };
        self.comm.agree("set_points", self.identity, status)?;
        let capacity = self.comm.largest(count).saturating_mul(CROWDING).max(FEWEST_AT_A_TIME) + self.comm.size();
        self.points = None;
        match &mut self.executor {
            TypedExecutor::Single(executor) => executor.set_points(count, turns, capacity)?,
            TypedExecutor::Double(executor) => executor.set_points(count, turns, capacity)?,
        }
        self.points = Some(count);
        Ok(())
    }

    /// The number of transforms in arrays of these shapes.
    fn stack_of(&self, values: &[usize], modes: &[usize]) -> Result<usize> {
        let unset = || Error::invalid("the plan has no points").with_help("call set_points first");
        let (points, rows) = (self.points.ok_or_else(unset)?, &*self.region.shape);
        match values {
            [count] if *count == points && modes == rows => Ok(1),
            [stack, count] if *count == points && modes.split_first() == Some((stack, rows)) => Ok(*stack),
            _ => Err(Error::invalid(format!(
                "rank {} gave values of shape {values:?} and modes of shape {modes:?}, where [{points}] and {rows:?} are due",
                self.comm.rank()
            ))
            .with_help("for a stack, put one more axis of the same length in front of both")),
        }
    }

    #[inline(never)]
    fn run(&mut self, direction: NufftDirection, sign: Sign, stack: Result<usize>, arrays: Slices<u8>) -> Result<()> {
        let strided = || Error::invalid("the values and the modes must be in C order, with no gaps");
        let arguments = fingerprint(&(self.identity, sign, stack.as_ref().ok()));
        let name = if direction == NufftDirection::ToModes { "type1" } else { "type2" };
        let status = stack.and_then(|stack| Ok((stack, arrays.ok_or_else(strided)?)));
        let (stack, (input, output)) = self.comm.agree(name, arguments, status)?;
        use bytemuck::{cast_slice, cast_slice_mut};
        match &mut self.executor {
            TypedExecutor::Single(executor) => {
                executor.run(direction, sign, stack, cast_slice(input), cast_slice_mut(output))
            }
            TypedExecutor::Double(executor) => {
                executor.run(direction, sign, stack, cast_slice(input), cast_slice_mut(output))
            }
        }
    }
}

/// For Python. Arrays are aligned bytes in C order, with their shapes.
impl AnyNufft {
    /// As [`NufftPlan::rows`].
    pub fn rows(&self) -> Range<usize> {
        self.region.range(0)
    }

    /// As [`NufftPlan::eps`].
    pub fn eps(&self) -> f64 {
        self.eps
    }

    /// As [`NufftPlan::set_points`].
    pub fn set_points_from_bytes(&mut self, bytes: &[u8], shape: [usize; 2], precision: Precision) -> Result<()> {
        fn view<P: Real>(bytes: &[u8], shape: [usize; 2]) -> ArrayView2<'_, P> {
            ArrayView2::from_shape(shape, bytemuck::cast_slice(bytes)).expect("the bytes have this shape")
        }
        match precision {
            Precision::Single => self.set_angles(&view::<f32>(bytes, shape)),
            Precision::Double => self.set_angles(&view::<f64>(bytes, shape)),
        }
    }

    /// As [`NufftPlan::type1`] if `to_modes`, and else as [`NufftPlan::type2`].
    pub fn run_on_bytes(
        &mut self,
        to_modes: bool,
        sign: Sign,
        from: (&[u8], &[usize]),
        to: (&mut [u8], &[usize]),
    ) -> Result<()> {
        let (direction, stack) = match to_modes {
            true => (NufftDirection::ToModes, self.stack_of(from.1, to.1)),
            false => (NufftDirection::ToPoints, self.stack_of(to.1, from.1)),
        };
        self.run(direction, sign, stack, Some((from.0, to.0)))
    }
}

#[cfg(test)]
mod tests;
