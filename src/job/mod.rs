//! Whole jobs from file to file: their steps, the built-in check, the memory cap, resuming, and reports.

mod control;
mod description;
mod file;
mod files;
mod outline;
mod report;

pub use control::{Activity, Cache, Control, Event};
pub use description::{Emit, Job, Step, TransformOptions};
pub use file::JobFile;
pub use files::discard;
pub use outline::{Machine, Outline};
pub use report::{Mode, Report, Seconds};

use crate::comm::Comm;
use crate::error::{Error, Result};

/// Runs a job. Collective: every rank gets the same report or the same error, and the ranks stay usable.
pub fn run(_comm: &Comm, _job: &Job, _control: Control<'_>) -> Result<Report> {
    Err(Error::failed("jobs do not run yet"))
}

/// Plans a job without running it. Needs no MPI, reads only the inputs' headers and writes nothing.
pub fn dry_run(_job: &Job, _machine: Machine<'_>) -> Result<Outline> {
    Err(Error::failed("jobs are not planned yet"))
}
