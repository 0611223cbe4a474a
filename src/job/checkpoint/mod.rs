//! The work that a job stores as it goes, and how a later run goes on from it.

pub mod format;
mod format1;
pub mod journal;
pub mod resume;
mod verify;
