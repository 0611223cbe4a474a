//! The queue: a folder of jobs, which clients fill and services work through.

mod client;
mod folder;
mod lease;
mod record;
mod serving;
#[cfg(test)]
mod tests;

pub use client::JobStatus;
pub use folder::Queue;
pub use record::JobState;
pub use serving::serve;
