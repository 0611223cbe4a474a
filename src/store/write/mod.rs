//! Writing boxes of an array: to an output, and to scratch.

pub mod checksum;
pub mod convert;
mod direct;
mod narrow;
pub mod output;
pub mod packed;
pub mod scratch;
