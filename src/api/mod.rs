//! The public library.
//!
//! [`Plan`] and [`Array`] are typed shells around an [`Engine`] and its [`Storage`], which are not generic: so a
//! program that uses the library does not compile the kernels again.

mod array;
mod bench;
mod context;
mod engine;
mod estimate;
mod files;
pub mod foreign;
mod layout;
mod nufft;
mod plan;
mod spec;
#[cfg(test)]
mod tests;

pub use array::{Array, Storage};
pub use bench::{Bench, bench};
pub use context::{Context, run};
pub use engine::{Direction, Engine};
pub use estimate::Estimate;
pub use layout::{Layout, Wavenumbers};
pub use nufft::{NufftPlan, NufftSpec};
pub use plan::Plan;
pub use spec::Spec;
