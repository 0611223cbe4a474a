//! Where jobs come from, and their outcomes go.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::job::{JobFile, Report};
use crate::store::Receipt;

/// Jobs are numbered from 1, in the order in which they were given.
pub type JobId = u64;

/// What became of a job that was started.
#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Done(Box<Report>),
    Failed(Error),
    Cancelled,
    /// It goes on from a checkpoint when it is started again.
    Stopped,
}

/// The jobs that have not ended.
#[derive(Default)]
pub struct Survey {
    pub waiting: Vec<JobId>,
    /// Those that another service is running.
    pub elsewhere: Vec<JobId>,
    /// Those whose cancellation is asked for.
    pub unwanted: Vec<JobId>,
}

/// A job that has not ended.
pub struct PendingJob {
    pub file: Result<JobFile>,
    /// It was running so often when a service died that it may be the cause.
    pub is_suspect: bool,
}

pub trait Backlog {
    fn survey(&mut self) -> Result<Survey>;
    /// Nothing, if the job has ended since the survey.
    fn pending(&self, id: JobId) -> Option<PendingJob>;
    /// Whether the job was still waiting, and is now this launch's to run.
    fn take(&mut self, id: JobId) -> Result<bool>;
    fn finish(&mut self, id: JobId, outcome: &Outcome) -> Result<()>;

    /// The last job that has been given.
    fn newest(&self) -> JobId {
        JobId::MAX
    }

    /// Where a job that was taken notes each output before it gives it its name.
    fn receipt(&self, _: JobId) -> Option<Receipt> {
        None
    }

    /// Whether a job that ended elsewhere failed or was cancelled.
    fn has_failed(&self, _: JobId) -> bool {
        false
    }

    /// How long to wait for more jobs when there is nothing to do.
    fn patience(&self) -> Duration {
        Duration::ZERO
    }
}
