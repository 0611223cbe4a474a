//! What a job may use: ranks, threads and memory. A plan is a function of the job and of this alone.

use serde::{Deserialize, Serialize};

use crate::comm::Comm;
use crate::error::Result;
use crate::job::Job;
use crate::machine::{Machine, Nodes};
use crate::memory::{Limits, resident_bytes};
use crate::site::Site;

pub const MIB: usize = 1 << 20;
/// What a process has resident beside what the plan lists: its code, its heap's slack and HDF5's caches.
const PROCESS_BYTES: usize = 18 * MIB;
/// What MPI adds to that, and what it adds for each peer on the node.
const MPI_BYTES: usize = 14 * MIB;
const PEER_BYTES: usize = 256 << 10;
const MOST_PEERS: usize = 64;
/// What a process that is larger than that at the start, such as Python, may still gain in code and slack.
const GROWTH_BYTES: usize = 8 * MIB;
/// For the project's own tests: no array is held in memory whole, and a unit has at most this many bytes.
const UNIT_VARIABLE: &str = "VASTFFT_TEST_UNIT_BYTES";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub ranks: usize,
    pub threads: usize,
    /// Threads that the user did not ask for are given up where memory is short.
    pub threads_are_given: bool,
    pub cap: Option<usize>,
    pub cap_is_given: bool,
    /// The bytes of a rank that has no array, table or buffer.
    pub baseline: usize,
    /// As [`Machine::largest_array`].
    pub largest_array: Option<usize>,
    pub site: Site,
    /// None where they are not known.
    pub nodes: Option<Nodes>,
}

impl Budget {
    /// For ranks that do not exist yet, with one thread each unless the job says otherwise.
    pub fn elsewhere(job: &Job, ranks: usize) -> Self {
        let mpi = if ranks > 1 { MPI_BYTES + ranks.min(MOST_PEERS) * PEER_BYTES } else { 0 };
        Self {
            ranks,
            threads: job.threads.unwrap_or(1),
            threads_are_given: job.threads.is_some(),
            cap: job.memory,
            cap_is_given: job.memory.is_some(),
            baseline: PROCESS_BYTES + mpi,
            site: Site::ASSUMED,
            nodes: None,
            largest_array: std::env::var(UNIT_VARIABLE).ok().and_then(|bytes| bytes.parse().ok()),
        }
    }

    /// Collective, and the same on all ranks.
    pub fn here(job: &Job, comm: &Comm, nodes: Nodes) -> Result<Self> {
        let (limits, assumed) = (Limits::of(comm), Self::elsewhere(job, comm.size()));
        let measured = comm.largest(resident_bytes() + GROWTH_BYTES).next_multiple_of(MIB);
        let budget = Self {
            threads: job.threads.unwrap_or(limits.threads),
            cap: Some(job.memory.unwrap_or(limits.memory)),
            baseline: assumed.baseline.max(measured),
            site: Site::agreed(comm, job.machine.as_deref())?,
            nodes: Some(nodes),
            ..assumed
        };
        Ok(comm.share(0, Some(budget)))
    }

    pub fn machine(&self) -> Machine {
        Machine { largest_array: self.largest_array, ..self.site.machine(self.ranks, self.threads, self.nodes) }
    }

    /// This budget, and then with half the threads each time.
    pub fn with_fewer_threads(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |more| {
            (more.threads > 1).then_some(Self { threads: more.threads / 2, ..*more })
        })
    }

    /// As [`with_fewer_threads`](Self::with_fewer_threads), unless the user has chosen their number.
    pub fn with_threads_to_spare(self) -> impl Iterator<Item = Self> {
        self.with_fewer_threads().take(if self.threads_are_given { 1 } else { usize::MAX })
    }

    pub fn allows(&self, bytes: usize) -> bool {
        self.cap.is_none_or(|cap| bytes <= cap)
    }
}
