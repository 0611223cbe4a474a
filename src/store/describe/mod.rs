//! Plain data about an array: its name, its type, its axes and the transform that made it.

pub mod dtype;
pub mod metadata;
pub mod name;
pub mod spectrum;
