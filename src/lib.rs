//! Fourier transforms of arrays too large for one machine, over MPI.

mod comm;
mod error;
mod geometry;
mod job;
mod kernel;
mod memory;
mod plan;

pub use comm::mpi;
pub use error::{Error, ErrorKind, Result};
pub use memory::Real;
pub use plan::Norm;
pub use {ndarray, num_complex};
