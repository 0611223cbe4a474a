//! Plain data about an array: its name, its type, its axes and the transform that made it.

pub mod dtype;
pub mod listing;
pub mod metadata;
pub mod name;
pub mod spectrum;
