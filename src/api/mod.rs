//! The public library.
//!
//! [`Plan`] and [`Array`] are typed shells around a [`CheckedPlan`] and its [`Storage`], which are not generic: so a
//! program that uses the library does not compile the kernels again.

mod array;
mod bench;
mod checked;
mod context;
mod ends;
mod estimate;
mod files;
pub mod foreign;
mod layout;
mod lent;
mod nufft;
mod plan;
mod reshape;
mod spec;
#[cfg(test)]
mod tests;

pub use array::{Array, Storage};
pub use bench::{Bench, bench};
pub use checked::CheckedPlan;
pub use context::{Context, run};
pub use estimate::Estimate;
pub use layout::{Layout, Wavenumbers};
pub use lent::Value;
pub use nufft::{NufftPlan, NufftSpec};
pub use plan::Plan;
pub use reshape::Reshape;
pub use spec::{Kind, Spec};
