//! Whole jobs from file to file. The driver has a job compiled, planned, run and published, in that order.

mod checkpoint;
mod claims;
mod compile;
mod control;
mod description;
mod driver;
mod file;
mod files;
mod keys;
mod plan;
mod publish;
mod report;
mod run;
mod wording;

pub use control::cache::Cache;
pub use control::{Activity, Control, Event};
pub use description::{Emit, Job, Step, TransformOptions};
pub use driver::{Resources, dry_run, run};
pub use file::JobFile;
pub use files::{checkpoint_ranks, discard};
pub use keys::{KeyValue, Keys, as_key, is_switch};
pub use report::{Mode, Outline, Report, Seconds};
pub use wording::Spelling;
