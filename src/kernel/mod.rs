//! Local transforms of lines, and the only SIMD.

mod batch;
#[cfg(test)]
pub mod direct;
mod dot;
mod embed;
mod general;
mod isa;
mod line;
mod op;
mod pointwise;
mod roots;
pub mod spread;
#[cfg(test)]
mod tests;

pub use dot::weighted_sum;
pub use line::{Footprint, LineKernel, footprint, simd_name};
pub use op::{Core, Interleave, LineOp, Run, Side};
pub use pointwise::{multiply, phasor, times, vectorised};
pub use roots::{next_fast_length, root_of_unity};
