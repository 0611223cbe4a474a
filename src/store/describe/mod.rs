//! Plain data about an array: its name, its type, its axes and the transform that made it.

pub mod attribute;
pub mod codec;
pub mod dtype;
mod given;
pub mod index;
pub mod listing;
pub mod metadata;
pub mod name;
pub mod packing;
mod part;
pub mod sampling;
pub mod selection;
pub mod spectrum;
