//! The right to write an output, and the step that gives a finished file its name.

pub mod claim;
pub mod receipt;
pub mod refusal;
