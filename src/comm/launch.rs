//! Starting and ending: MPI under a launcher, and none without.

use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

use super::Comm;
use crate::error::{Error, Result};

/// Where launchers say how many processes they started, most specific first.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
/// Set by launchers that do not say.
const RANK_VARIABLES: [&str; 3] = ["PMIX_RANK", "PMI_RANK", "PALS_RANKID"];

/// The name and version of the MPI library that is linked. It need not be started.
pub fn mpi_version() -> String {
    let text = mpi::environment::library_version().unwrap_or_default();
    let first = text.split(['\n', ',', '\0']).next().unwrap_or_default();
    first.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// All the ranks of this job. Dropping it ends MPI, if it began it, and waits for the other ranks.
pub struct World {
    // Dropped first: a communicator is freed before MPI ends.
    comm: Comm,
    universe: Option<Universe>,
}

impl World {
    /// Joins the job that a launcher started, or the program's own MPI. Otherwise this process is alone, and MPI,
    /// which takes 0.4 s to start and fails where there is no `ssh`, is not started.
    pub fn start() -> Result<Self> {
        if mpi::environment::is_finalized() {
            return Err(Error::invalid("MPI has ended, and cannot be started twice in one process"));
        }
        if mpi::environment::is_initialized() {
            return Ok(Self { comm: Comm::duplicate(&SimpleCommunicator::world()), universe: None });
        }
        let launched = SIZE_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse::<usize>().ok());
        if launched.map_or(RANK_VARIABLES.iter().all(|name| std::env::var_os(name).is_none()), |size| size == 1) {
            return Ok(Self { comm: Comm::alone(), universe: None });
        }
        let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled)
            .ok_or_else(|| Error::failed("MPI did not start"))?;
        let world = Self { comm: Comm::duplicate(&universe.world()), universe: Some(universe) };
        match launched {
            Some(size) if size != world.comm.size() => Err(Error::invalid(format!(
                "the launcher started {size} processes, but {} sees {}: they do not belong together",
                mpi_version(),
                world.comm.size()
            ))
            .with_help("use the mpirun of that MPI; with srun, pass --mpi=pmix for Open MPI or --mpi=pmi2 for MPICH")),
            _ => Ok(world),
        }
    }

    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Makes a panic on any thread end the whole job: unwinding would wait for the other ranks for ever.
    pub fn abort_on_panic(&self) {
        if self.universe.is_none() {
            return;
        }
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            if !mpi::environment::is_finalized() {
                SimpleCommunicator::world().abort(1);
            }
        }));
    }
}
