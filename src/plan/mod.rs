//! The pure planner: a program and a number of ranks in; plain, printable stages with their bytes and messages out.

mod program;
mod transform;

pub use program::{Op, Program};
pub use transform::{Family, Norm, Transform, resolve_axes};
