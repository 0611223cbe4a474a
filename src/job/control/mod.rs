//! How a caller follows a running job and steers it. A job itself prints nothing and handles no signals.

pub mod cache;
pub mod monitor;

use std::sync::atomic::AtomicBool;

use crate::job::{Cache, Outline};
use crate::store::Receipt;

/// What a job is busy with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Reading the input of an in-memory job.
    Reading,
    /// Transforming in memory.
    Transforming,
    /// Writing the output of an in-memory job.
    Writing,
    /// A pass from file to file of a streamed or out-of-core job.
    Pass {
        /// Counted from 1.
        number: usize,
        /// The number of passes.
        of: usize,
    },
}

impl std::fmt::Display for Activity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Reading => f.write_str("reading"),
            Self::Transforming => f.write_str("transforming"),
            Self::Writing => f.write_str("writing"),
            Self::Pass { of: 1, .. } => f.write_str("streaming"),
            Self::Pass { number, of } => write!(f, "pass {number} of {of}"),
        }
    }
}

/// News of a running job, given on every rank, on the calling thread.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The job is accepted, and is about to start.
    Planned(&'a Outline),
    /// This rank has done a fraction, from 0 to 1, of an activity.
    Progress(Activity, f64),
    /// Something that the user should hear of, such as that the job resumes.
    Note(&'a str),
    /// A line for the log of a run of many jobs, such as that one of them has ended. Only rank 0 hears it.
    Milestone(&'a str),
}

/// The caller's hold on a job. A flag takes effect on all ranks once it is set on any.
#[derive(Default)]
pub struct Control<'a> {
    /// Hears the job's news.
    pub on_event: Option<&'a mut dyn FnMut(Event<'_>)>,
    /// Stops a streamed or out-of-core job at its next checkpoint, with [`ErrorKind::Stopped`](crate::ErrorKind).
    /// An in-memory job has no checkpoint, and goes on.
    pub stop: Option<&'a AtomicBool>,
    /// Fails any job as soon as its ranks next agree, and removes all that it wrote.
    pub cancel: Option<&'a AtomicBool>,
    /// Keeps threads, plans and buffers for the next job.
    pub cache: Option<&'a mut Cache>,
    /// Where each output is entered before it gets its name.
    pub receipt: Option<&'a Receipt>,
}
