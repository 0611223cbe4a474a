//! What the libraries for Rust, Python, C and Fortran share: plans and reshapes that check their arguments on all ranks.
//!
//! Nothing here is generic over the type of the values, so a client does not compile the kernels again.

mod checked;
mod ends;
mod estimate;
mod layout;
mod lent;
mod ranks;
mod reshape;
mod spec;
mod storage;

pub use checked::CheckedPlan;
pub use estimate::Estimate;
pub use layout::{Layout, Wavenumbers};
pub use lent::Lent;
pub use ranks::Ranks;
pub use reshape::AnyReshape;
pub use spec::{Kind, Spec};
pub use storage::Storage;
