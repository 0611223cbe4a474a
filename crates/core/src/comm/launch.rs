//! Starting and ending: MPI under a launcher, and none without.

use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

use super::Comm;
use super::launcher::{self, mpi_version};
use crate::error::{Error, Result};

/// Larger jobs seldom run over TCP.
const MOST_SETTLED_PEERS: i32 = 256;

fn mismatch(cause: String) -> Error {
    let help = format!("use the mpirun that came with that MPI, or srun --mpi={}", launcher::srun_plugin());
    Error::invalid(cause).with_help(help)
}

/// All the ranks of this job. Dropping it ends MPI, if it began it, and waits for the other ranks.
#[doc(hidden)]
pub struct World {
    // Dropped first: a communicator is freed before MPI ends.
    comm: Comm,
    universe: Option<Started>,
}

/// MPI, which ends when this is dropped.
struct Started {
    universe: Universe,
    must_settle: bool,
}

impl Drop for Started {
    fn drop(&mut self) {
        // MPICH 4.0 over UCX's TCP can hang in `MPI_Finalize`: a rank that has closed its connections answers no more,
        // while a slower one may still be opening one in order to close it. So all are opened first, and then closed
        // at the same moment.
        if self.must_settle {
            let world = self.universe.world().duplicate();
            let peer = |ahead: i32| world.process_at_rank((world.rank() + ahead).rem_euclid(world.size()));
            for ahead in 1..world.size().min(MOST_SETTLED_PEERS) {
                mpi::point_to_point::send_receive_into(&0u8, &peer(ahead), &mut 0u8, &peer(-ahead));
            }
            world.barrier();
            drop(world);
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
    }
}

impl World {
    /// Joins the job that a launcher started, or the program's own MPI. Otherwise this process is alone, and MPI,
    /// which takes 0.4 s to start and fails where there is no `ssh`, is not started.
    pub fn start() -> Result<Self> {
        Self::start_for(mpi::Threading::Funneled)
    }

    /// This process by itself, whatever has started it.
    pub fn alone() -> Self {
        Self { comm: Comm::alone(), universe: None }
    }

    pub(super) fn start_for(threading: mpi::Threading) -> Result<Self> {
        if mpi::environment::is_finalized() {
            return Err(Error::invalid("MPI has ended, and cannot be started twice in one process"));
        }
        if mpi::environment::is_initialized() {
            return Ok(Self { comm: Comm::duplicate(&SimpleCommunicator::world()), universe: None });
        }
        if launcher::is_alone() {
            return Ok(Self::alone());
        }
        if launcher::lacks_pmix() {
            return Err(mismatch(format!("the launcher offers no PMIx, which {} needs", mpi_version())));
        }
        let (universe, _) =
            mpi::initialize_with_threading(threading).ok_or_else(|| Error::failed("MPI did not start"))?;
        let comm = Comm::duplicate(&universe.world());
        let must_settle = mpi_version().contains("MPICH") && comm.node().size() < comm.size();
        let world = Self { comm, universe: Some(Started { universe, must_settle }) };
        match launcher::expects_more_than(world.comm.size()) {
            Some(size) => Err(mismatch(format!(
                "the launcher started {size} processes, but {} sees {}: they do not belong together",
                mpi_version(),
                world.comm.size()
            ))),
            None => Ok(world),
        }
    }

    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Whether MPI is ours to end.
    pub fn began_mpi(&self) -> bool {
        self.universe.is_some()
    }

    /// Ends MPI, and gives the code for this process to exit with, so that its launcher exits with `code`.
    pub fn end(self, code: u8) -> u8 {
        let is_first = self.comm.rank() == 0;
        let is_srun = self.universe.is_some() && launcher::is_srun();
        drop(self);
        // At the first failure `srun --kill-on-bad-exit` kills the tasks that are still ending, and reports that
        // in place of our code. So only one task fails, and last.
        if is_srun && code != 0 {
            if !is_first {
                return 0;
            }
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        code
    }

    /// Makes a panic on any thread end the whole job: unwinding would wait for the other ranks for ever.
    pub fn abort_on_panic(&self) {
        if self.comm.size() == 1 {
            return;
        }
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            launcher::wait_to_speak();
            report(panic);
            if !mpi::environment::is_finalized() {
                SimpleCommunicator::world().abort(1);
            }
        }));
    }
}
