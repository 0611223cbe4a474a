//! Local transforms of lines, and the only SIMD.

// Loops over vectors count their indices: see `simd`.
#![allow(clippy::needless_range_loop, clippy::manual_memcpy)]

mod batch;
mod bundle;
mod butterfly;
mod chirp;
mod contiguous;
mod dft;
mod dot;
mod embed;
mod general;
mod isa;
mod line;
mod moves;
mod pointwise;
mod prefetcher;
mod roots;
mod simd;
pub mod spread;
mod stages;
mod strided;
#[cfg(test)]
mod tests;

pub use dot::weighted_sum;
pub use line::{Footprint, LineKernel, footprint, simd_name, takes_a_lane};
pub use pointwise::{half_angle, multiply, phasor, phasor_of_half, times, vectorised};
pub use roots::{next_fast_length, root_of_unity};
