//! Local transforms of lines, written once for any vector type.

// Loops over vectors count their indices: see `simd`.
#![allow(clippy::needless_range_loop, clippy::manual_memcpy)]

mod batch;
mod bundle;
mod butterfly;
mod chirp;
mod column;
mod contiguous;
mod dft;
mod direct;
mod dot;
mod embed;
mod general;
mod line;
mod lone;
mod matrix;
mod matrix_shape;
mod moves;
mod pointwise;
mod prefetcher;
mod radices;
mod roots;
pub mod spread;
mod stages;
mod staging;
mod strided;
#[cfg(test)]
mod tests;

pub use dot::weighted_sum;
pub use general::reference_dft;
pub use line::{LineKernel, footprint, simd_name, takes_a_lane};
pub use lone::LoneLine;
pub use pointwise::{half_angle, multiply, phasor, phasor_of_half, times};
pub use roots::{next_fast_length, root_of_unity};

pub use crate::simd::vectorised;
