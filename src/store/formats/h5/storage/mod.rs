//! The ways to a dataset's stored bytes.

pub mod chunks;
pub mod dataset;
pub mod mappings;
mod mosaic;
pub mod selections;
