//! The ranks that work together, and each one's threads.

use std::fmt;
use std::sync::Arc;

use num_complex::Complex;

use super::ends::Planners;
use super::{CheckedPlan, Plan, Spec};
use crate::comm::{Comm, Communicator, World, fingerprint};
use crate::error::{Error, Result};
use crate::geometry::{Domain, Precision};
use crate::machine::Machine;
use crate::memory::{Limits, Pool, Real};
use crate::site::Site;

/// A group of ranks that make plans together.
///
/// Methods that return a [`Result`] are *collective*, here and in [`Plan`]: every rank calls them, in the same order
/// and with the same arguments. Ranks that do not, or of which one fails, all get the same error.
#[derive(Clone)]
pub struct Context {
    comm: Comm,
    pool: Arc<Pool>,
    /// The same ranks node by node, as plans take them.
    by_node: Comm,
    machine: Machine,
    site: Site,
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
    context.comm.finish(work(&context))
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
        let site = Site::agreed(&comm, None)?;
        Self::at_site(comm, threads, site)
    }

    pub(super) fn site(&self) -> &Site {
        &self.site
    }

    pub(super) fn at_site(comm: Comm, threads: Option<usize>, site: Site) -> Result<Self> {
        comm.agree("with_threads", fingerprint(&threads), Ok(()))?;
        let pool = match threads.unwrap_or_else(|| Limits::of(&comm).threads) {
            0 => Err(Error::invalid("a rank needs one thread or more")),
            threads => Pool::new(threads),
        };
        let (pool, (by_node, nodes)) = (Arc::new(comm.together(pool)?), comm.by_node());
        Ok(Self { machine: site.machine(comm.size(), pool.threads(), Some(nodes)), site, comm, pool, by_node })
    }

    /// The same ranks with this many threads each. By default a rank has one for each core that is its alone.
    pub fn with_threads(&self, threads: usize) -> Result<Self> {
        Self::at_site(self.comm.clone(), Some(threads), self.site)
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.comm.rank()
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.comm.size()
    }

    /// The threads in each rank.
    pub fn threads(&self) -> usize {
        self.pool.threads()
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
        CheckedPlan::new(&self.planners(), &self.pool, self.machine, spec, domain, precision)
    }

    /// The sum of the ranks' values.
    pub fn sum(&self, value: f64) -> Result<f64> {
        let mut values = [self.comm.agree("sum", 0, Ok(value))?];
        self.comm.sum(&mut values);
        Ok(values[0])
    }

    /// The largest of the ranks' values, or NaN if any is.
    pub fn max(&self, value: f64) -> Result<f64> {
        let mut values = [self.comm.agree("max", 0, Ok(value))?];
        self.comm.max_of_numbers(&mut values);
        Ok(values[0])
    }

    /// The smallest, likewise.
    pub fn min(&self, value: f64) -> Result<f64> {
        self.max(-value).map(|largest| -largest)
    }

    pub(super) fn planners(&self) -> Planners<'_> {
        Planners { comm: &self.by_node, own_rank: self.rank() }
    }

    pub(super) fn machine(&self) -> &Machine {
        &self.machine
    }

    pub(crate) fn comm(&self) -> &Comm {
        &self.comm
    }

    pub(crate) fn pool(&self) -> &Arc<Pool> {
        &self.pool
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
