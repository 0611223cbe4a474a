//! Many jobs in one launch: the queue folder, and packing jobs onto groups of ranks.
//!
//! Rank 0 alone looks at the backlog, which is a queue folder or a list of files. It gives each job to a group of
//! ranks by letter, and hears by letter how it ended. It takes jobs too, and then dispatches from their progress
//! events. No rank waits for another group, so a long job holds up only its own ranks.

mod crew;
mod dispatch;
mod list;
mod packing;
mod precedence;
mod queue;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use list::run_all;
pub use queue::{Queue, State, Status, serve};

use crate::error::Result;
use crate::job::{Job, JobFile, Report};
use crate::store::Receipt;

/// Jobs are numbered from 1, in the order in which they were given.
pub type Id = u64;

/// Applies the command's own flags to each job.
pub type Adjust<'a> = &'a dyn Fn(Job) -> Job;

/// What became of a job that was started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Done(Box<Report>),
    Failed(crate::Error),
    Cancelled,
    /// It goes on from a checkpoint when it is started again.
    Stopped,
}

/// The jobs that have not ended.
#[derive(Default)]
struct Survey {
    waiting: Vec<Id>,
    /// Those that another service is running.
    elsewhere: Vec<Id>,
    /// Those whose cancellation is asked for.
    unwanted: Vec<Id>,
}

/// The right to run a job.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Ticket {
    /// Where the job notes each output before it gives it its name.
    receipt: Option<Receipt>,
}

/// A job that has not ended.
struct Entry {
    file: Result<JobFile>,
    /// It was running so often when a service died that it may be the cause.
    is_suspect: bool,
}

/// Where jobs come from, and their outcomes go.
trait Backlog {
    fn survey(&mut self) -> Result<Survey>;
    /// Nothing, if the job has ended since the survey.
    fn entry(&self, id: Id) -> Option<Entry>;
    /// Nothing, if the job is no longer waiting.
    fn take(&mut self, id: Id) -> Result<Option<Ticket>>;
    fn finish(&mut self, id: Id, outcome: &Outcome) -> Result<()>;
    /// Whether a job that ended elsewhere failed or was cancelled.
    fn has_failed(&self, id: Id) -> bool;
    /// How long to wait for more jobs when there is nothing to do.
    fn patience(&self) -> Duration;
}

/// Sleeps a small part of the time already waited: news of short jobs is heard soon, and idle ranks cost nothing.
fn doze(waited: Duration) {
    std::thread::sleep((waited / 16).clamp(Duration::from_micros(50), Duration::from_millis(10)));
}
