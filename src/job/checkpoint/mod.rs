//! The work that a job stores as it goes, and how a later run goes on from it.

pub mod journal;
pub mod resume;
