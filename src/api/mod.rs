//! The public library.
//!
//! [`Plan`] and [`Array`] are typed shells around the core's `CheckedPlan` and `Storage`, which are not generic: so a
//! program that uses the library does not compile the kernels again.

mod array;
mod bench;
mod context;
mod files;
pub mod foreign;
mod nufft;
mod plan;
mod reshape;
#[cfg(test)]
mod tests;
mod value;

pub use array::Array;
pub use bench::{Bench, bench};
pub use context::{Context, run};
pub use nufft::{NufftPlan, NufftSpec};
pub use plan::Plan;
pub use reshape::Reshape;
pub use value::Value;
