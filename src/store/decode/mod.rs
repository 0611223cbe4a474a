//! From the stored bytes of a box to its numbers, whatever the format.

pub mod array;
pub mod cells;
pub mod decoding;
pub mod element;
pub mod filters;
pub mod flat;
pub mod lender;
pub mod reorder;
mod selected;
mod szip;
