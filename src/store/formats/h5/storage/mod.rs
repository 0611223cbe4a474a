//! The ways to a dataset's stored bytes.

pub mod chunks;
pub mod dataset;
pub mod mappings;
pub mod selections;
