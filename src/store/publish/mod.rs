//! The right to write an output, and the step that gives a finished file its name.

mod access;
mod append;
pub mod claim;
pub mod liveness;
mod lock;
pub mod paths;
pub mod receipt;
pub mod refusal;
mod undo;
