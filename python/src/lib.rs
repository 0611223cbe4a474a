//! `vastfft._native`: the calls that the Python package makes, each without the GIL.
//!
//! The package checks arguments and gives them their Python form. Nothing here is generic over the precision, so no
//! kernel is compiled a second time, and Python runs the very code that the library does.

mod buffer;
mod command;
mod failure;
mod lock;
mod nufft;
mod plan;
mod reshape;
mod scipy;
mod team;
mod writing;
mod xla;

use pyo3::prelude::*;
use vastfft_core::{comm, geometry};

#[pyfunction]
fn mpi_version() -> String {
    comm::mpi_version()
}

#[pyfunction]
fn mpi_has_started() -> bool {
    comm::guest::has_started()
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("MAX_DIMS", geometry::MAX_DIMS)?;
    module.add_class::<team::Team>()?;
    module.add_class::<plan::Plan>()?;
    module.add_class::<plan::Array>()?;
    module.add_class::<writing::Writing>()?;
    module.add_class::<reshape::Reshape>()?;
    module.add_class::<nufft::Nufft>()?;
    module.add_class::<scipy::LocalLine>()?;
    module.add_class::<scipy::LocalPlan>()?;
    module.add_class::<scipy::Threads>()?;
    module.add_class::<xla::XlaCollective>()?;
    module.add_function(wrap_pyfunction!(xla::xla_handler, module)?)?;
    module.add_function(wrap_pyfunction!(command::command_line, module)?)?;
    module.add_function(wrap_pyfunction!(plan::spectrum_shape, module)?)?;
    module.add_function(wrap_pyfunction!(plan::estimate, module)?)?;
    module.add_function(wrap_pyfunction!(team::end_mpi, module)?)?;
    module.add_function(wrap_pyfunction!(mpi_version, module)?)?;
    module.add_function(wrap_pyfunction!(mpi_has_started, module)?)
}
