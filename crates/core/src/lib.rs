//! The engine of vastfft: distributed Fourier transforms in memory, with no arrays in files and no flags.
//!
//! Programs use the `vastfft` crate. This one serves vastfft's own front ends, and changes with them.

pub mod caches;
pub mod comm;
pub mod error;
pub mod exchange;
pub mod exec;
pub mod geometry;
pub mod kernel;
pub mod library;
pub mod machine;
pub mod memory;
pub mod nufft;
pub mod plan;
pub mod program;
pub mod settings;
mod simd;
pub mod site;
pub mod stopwatch;
