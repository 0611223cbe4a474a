//! Many jobs in one launch: the queue folder, and packing jobs onto groups of ranks.
//!
//! Rank 0 alone looks at the backlog, which is a queue folder or a list of files. It gives each job to a group of
//! ranks by letter, and hears by letter how it ended. It takes jobs too, and then dispatches from their progress
//! events. No rank waits for another group, so a long job holds up only its own ranks.

mod backlog;
mod dispatch;
mod each;
mod group;
mod list;
mod mark;
mod packing;
mod precedence;
mod queue;
mod stored;

pub use backlog::JobId;
pub use each::{JobName, job_names};
pub use list::run_all;
pub use queue::{JobState, JobStatus, Queue, serve};
