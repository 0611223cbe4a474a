//! A job's plan, as it is shown before the job starts.

use std::fmt;

use super::Report;
use crate::comm::Comm;

/// What a dry run plans for.
#[derive(Clone, Copy)]
pub enum Machine<'a> {
    /// These ranks, with the memory, cores and disks that they have now. The dry run is then collective.
    Here(&'a Comm),
    /// This many ranks, with no limit but the job's own `memory`.
    Ranks(usize),
    /// The fewest nodes of one size that hold the job in memory.
    Nodes {
        /// Cores in a node.
        cores: usize,
        /// Bytes of memory in a node.
        memory: usize,
    },
}

/// A job's plan. It prints as `--dry-run` shows it.
#[derive(Clone, Debug)]
pub struct Outline {
    /// What `--json` prints.
    pub report: Report,
    /// Threads in each rank.
    pub threads: usize,
    /// The number of nodes, if the plan is for [`Machine::Nodes`].
    pub nodes: Option<usize>,
    /// The cap on each rank's memory, if there is one.
    pub cap_bytes: Option<usize>,
    /// The bytes that all ranks together send to each other.
    pub exchanged_bytes: usize,
    /// The bytes of the output's values.
    pub output_bytes: usize,
    /// A model's estimate of the time, for a batch script's limit.
    pub seconds: f64,
    /// The steps, one to a line.
    pub steps: Vec<String>,
}

impl fmt::Display for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().try_for_each(|step| writeln!(f, "{step}"))
    }
}
