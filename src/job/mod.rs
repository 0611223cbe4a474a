//! Whole jobs from file to file: their steps, the built-in check, the memory cap, resuming, and reports.

mod budget;
mod cache;
mod callbacks;
mod compile;
mod control;
mod description;
mod disks;
mod file;
mod files;
mod in_memory;
mod journal;
mod monitor;
mod nufft;
mod outline;
mod passes;
mod plan;
mod report;
mod resume;
mod run;
mod sink;
mod wording;

pub use cache::Cache;
pub use control::{Activity, Control, Event};
pub use description::{Emit, Job, Step, TransformOptions};
pub use file::JobFile;
pub use files::discard;
pub use nufft::NufftOptions;
pub use outline::{Machine, Outline};
pub use report::{Mode, Report, Seconds};
pub use run::{dry_run, run};
pub use wording::Spelling;
