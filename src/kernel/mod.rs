//! Local transforms of lines, and the only SIMD.

mod op;

pub use op::{Core, Interleave, LineOp, Run, Side};
