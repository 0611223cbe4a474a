//! The ranks that work together, and each one's threads.

use std::fmt;
use std::sync::Arc;

use num_complex::Complex;

use super::Plan;
use crate::comm::{Comm, Communicator, World};
use crate::error::Result;
use crate::geometry::{Domain, Precision};
use crate::library::{CheckedPlan, Ranks, Spec};
use crate::memory::{Pool, Real};

/// A group of ranks that make plans together.
///
/// Methods that return a [`Result`] are *collective*, here and in [`Plan`]: every rank calls them, in the same order
/// and with the same arguments. Ranks that do not, or of which one fails, all get the same error.
#[derive(Clone)]
pub struct Context {
    pub(super) ranks: Ranks,
}

/// Runs `work` on all ranks of this job: those that `mpirun` or `srun` started, or else this process alone.
///
/// It starts and ends MPI, unless the program has started it or there is no launcher. MPI starts only once in a
/// process. If `work` returns an error on any rank, all ranks return that error; a panic ends the whole job.
///
/// ```
/// use vastfft::Spec;
///
/// vastfft::run(|world| {
///     let mut plan = world.plan::<f32>(&Spec::new(&[64, 48]))?;
///     let mut field = plan.allocate()?;
///     field.for_each_indexed(|index, value| value.re = if index == [0, 0] { 1.0 } else { 0.0 });
///     plan.forward(&mut field)?;
///     assert!(field.local().iter().all(|value| (value - 1.0).norm() < 1e-6));
///     Ok(())
/// })?;
/// # Ok::<(), vastfft::Error>(())
/// ```
pub fn run<V>(work: impl FnOnce(&Context) -> Result<V>) -> Result<V> {
    let world = World::start()?;
    world.abort_on_panic();
    let context = Context::from_comm(world.comm().clone(), None)?;
    context.comm().finish(work(&context))
}

impl Context {
    /// The ranks of a communicator, in a program that has started MPI itself. Collective.
    ///
    /// The communicator is duplicated, so the program's own messages never meet the library's. Only the calling
    /// thread calls MPI, so `MPI_THREAD_FUNNELED` is enough.
    pub fn new(communicator: &impl Communicator) -> Result<Self> {
        Self::from_comm(Comm::duplicate(communicator), None)
    }

    /// This process alone, with all its cores and without MPI.
    pub fn alone() -> Result<Self> {
        Self::from_comm(Comm::alone(), None)
    }

    pub(crate) fn from_comm(comm: Comm, threads: Option<usize>) -> Result<Self> {
        Ranks::new(comm, threads).map(|ranks| Self { ranks })
    }

    /// The same ranks with this many threads each. By default a rank has one for each core that is its alone.
    pub fn with_threads(&self, threads: usize) -> Result<Self> {
        Ranks::at_site(self.comm().clone(), Some(threads), self.ranks.site).map(|ranks| Self { ranks })
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.comm().rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.comm().size()
    }

    /// The threads in each rank.
    pub fn threads(&self) -> usize {
        self.pool().threads()
    }

    /// Plans the transform of complex values in the precision `T`.
    pub fn plan<T: Real>(&self, spec: &Spec) -> Result<Plan<Complex<T>>> {
        self.plan_untyped(spec, Domain::Complex, T::PRECISION).map(Plan::new)
    }

    /// Plans the transform of real values: `rfftn`, or the DCT or DST that `spec` names.
    pub fn plan_real<T: Real>(&self, spec: &Spec) -> Result<Plan<T>> {
        self.plan_untyped(spec, Domain::Real, T::PRECISION).map(Plan::new)
    }

    #[doc(hidden)]
    pub fn plan_untyped(&self, spec: &Spec, domain: Domain, precision: Precision) -> Result<CheckedPlan> {
        CheckedPlan::new(&self.ranks, spec, domain, precision)
    }

    /// The sum of the ranks' values.
    pub fn sum(&self, value: f64) -> Result<f64> {
        let mut values = [self.comm().agree("sum", 0, Ok(value))?];
        self.comm().sum(&mut values);
        Ok(values[0])
    }

    /// The largest of the ranks' values, or NaN if any is.
    pub fn max(&self, value: f64) -> Result<f64> {
        let mut values = [self.comm().agree("max", 0, Ok(value))?];
        self.comm().max_of_numbers(&mut values);
        Ok(values[0])
    }

    /// The smallest, likewise.
    pub fn min(&self, value: f64) -> Result<f64> {
        self.max(-value).map(|largest| -largest)
    }

    pub(crate) fn comm(&self) -> &Comm {
        &self.ranks.comm
    }

    pub(crate) fn pool(&self) -> &Arc<Pool> {
        &self.ranks.pool
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("rank", &self.rank())
            .field("size", &self.size())
            .field("threads", &self.threads())
            .finish()
    }
}
