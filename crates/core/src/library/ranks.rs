//! The ranks that plan together, and each one's threads.

use std::sync::Arc;

use crate::comm::{Comm, fingerprint};
use crate::error::{Error, Result};
use crate::geometry::Notation;
use crate::machine::Machine;
use crate::memory::{Limits, Pool};
use crate::site::Site;

#[derive(Clone)]
pub struct Ranks {
    /// In the caller's order.
    pub comm: Comm,
    /// The same ranks node by node, as plans take them.
    pub by_node: Comm,
    pub pool: Arc<Pool>,
    pub site: Site,
    pub machine: Machine,
    pub notation: Notation,
}

impl Ranks {
    /// At the site that the environment names. By default a rank has a thread for each core that is its alone.
    /// Collective.
    pub fn new(comm: Comm, threads: Option<usize>) -> Result<Self> {
        let site = Site::agreed(&comm, None)?;
        Self::at_site(comm, threads, site)
    }

    /// Collective.
    pub fn at_site(comm: Comm, threads: Option<usize>, site: Site) -> Result<Self> {
        comm.agree("with_threads", fingerprint(&threads), Ok(()))?;
        let pool = match threads.unwrap_or_else(|| Limits::of(&comm).threads) {
            0 => Err(Error::invalid("a rank needs one thread or more")),
            threads => Pool::new(threads),
        };
        let (pool, (by_node, nodes)) = (Arc::new(comm.together(pool)?), comm.by_node());
        let machine = site.machine(comm.size(), pool.threads(), Some(nodes));
        Ok(Self { comm, by_node, pool, site, machine, notation: Notation::C })
    }

    pub(super) fn caller(&self) -> Caller {
        Caller { rank: self.comm.rank(), notation: self.notation }
    }
}

/// How a message names this rank and its arrays.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub rank: usize,
    pub notation: Notation,
}
