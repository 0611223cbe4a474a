//! Fourier transforms of arrays too large for one machine, over MPI.
//!
//! Describe a transform with a [`Spec`], plan it on the ranks of a [`Context`], and run the [`Plan`] in place on an
//! [`Array`], of which each rank holds a part. Results are those of `scipy.fft`. [`run`] shows a whole program.

mod api;
mod check;
mod cli;
mod formula;
mod job;
mod length;
mod ops;
mod service;
#[allow(missing_docs, reason = "only the fuzzer reaches into it")]
mod store;
mod values;

pub use api::{Array, Context, NufftPlan, NufftSpec, Plan, Reshape, Value, run};
pub use comm::mpi;
pub use error::{Cause, Error, ErrorKind, Result};
pub use library::{Estimate, Kind, Layout, Spec, Wavenumbers};
pub use memory::Real;
pub use nufft::Sign;
pub use program::Norm;
pub use store::{Attribute, Compression, WriteOptions};
pub use vastfft_core::stopwatch::Timing;
use vastfft_core::{
    comm, error, exchange, exec, geometry, kernel, library, machine, memory, nufft, plan, program, settings, site,
    stopwatch,
};
pub use {ndarray, num_complex};

/// What the command and the Python package need beyond the library. It is promised to no one.
#[doc(hidden)]
pub mod internal {
    pub use crate::api::foreign;
    pub use crate::cli::{Answer, command_line, invoke, main};
    pub use crate::error::ShownLine;
    pub use crate::job::{Control, Event, KeyValue, Mode, Spelling};
    pub use crate::store::parsers;
}

/// Runs the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
