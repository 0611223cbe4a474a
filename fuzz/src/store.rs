//! The parsers' own source files, which need neither MPI nor HDF5.

#[path = "../../src/store/dtype.rs"]
mod dtype;
#[path = "../../src/store/element.rs"]
pub mod element;
#[path = "../../src/store/filters.rs"]
pub mod filters;
#[path = "../../src/store/format.rs"]
pub mod format;
#[path = "../../src/store/name.rs"]
pub mod name;
#[path = "../../src/store/npy/mod.rs"]
pub mod npy;
#[path = "../../src/store/system.rs"]
mod system;

pub use dtype::Dtype;
