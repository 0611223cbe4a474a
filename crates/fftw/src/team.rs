//! The ranks that make a plan together. They are kept with the caller's communicator, so planning makes no new one.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use vastfft_core::comm::guest::{self, RawComm};
use vastfft_core::comm::{Comm, SharedBuffers};
use vastfft_core::error::Result;
use vastfft_core::machine::{Machine, Nodes};
use vastfft_core::memory::Pool;
use vastfft_core::plan::Subgroup;
use vastfft_core::site::Site;

/// What one plan runs on.
#[derive(Clone)]
pub struct Team {
    pub comm: Comm,
    pub machine: Machine,
    pub pool: Arc<Pool>,
}

impl Team {
    pub fn group(&self) -> Subgroup {
        Subgroup::all(self.comm.size(), self.comm.rank())
    }

    /// This rank by itself.
    pub fn alone(&self) -> Self {
        let machine = Machine { ranks: 1, nodes: Nodes::of(&[1]), ..self.machine };
        Self { comm: Comm::alone(), machine, pool: Arc::clone(&self.pool) }
    }
}

/// The team of a communicator's last plan.
pub struct KeptTeam {
    team: RefCell<Team>,
    /// Kept, so that a program with a new plan for each transform does not map them each time.
    _windows: Rc<SharedBuffers>,
}

impl KeptTeam {
    /// Collective.
    ///
    /// # Safety
    /// As [`guest::join`].
    pub unsafe fn of(communicator: RawComm) -> Result<Rc<Self>> {
        guest::check_running()?;
        // SAFETY: the caller's promise.
        unsafe {
            // Threads may then run two plans at once, whose messages must not meet.
            if guest::serves_threads_at_once() {
                return Self::new(guest::join(communicator)?).map(Rc::new);
            }
            guest::kept_with(communicator, Self::new)
        }
    }

    fn new(comm: Comm) -> Result<Self> {
        let (site, (by_node, mut nodes)) = (Site::agreed(&comm, None)?, comm.by_node());
        // The ranks keep the caller's order, in which neighbours need not share a node.
        if comm.largest(usize::from(by_node.rank() != comm.rank())) > 0 {
            nodes = Nodes { group: 1, grouped: comm.size(), ..nodes };
        }
        let machine = site.machine(comm.size(), 1, Some(nodes));
        Ok(Self {
            _windows: comm.shared_buffers(),
            team: RefCell::new(Team { comm, machine, pool: Arc::new(Pool::new(1)?) }),
        })
    }

    pub fn comm(&self) -> Comm {
        self.team.borrow().comm.clone()
    }

    /// Collective, but a failure is this rank's alone. The ranks may differ in their threads.
    pub fn with_threads(&self, threads: usize) -> Result<Team> {
        let team = &mut *self.team.borrow_mut();
        team.machine.threads = team.comm.largest(threads);
        if team.pool.threads() != threads {
            team.pool = Arc::new(Pool::new(threads)?);
        }
        Ok(team.clone())
    }
}
