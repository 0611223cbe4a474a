//! The library for a language whose types are known only at run time.

use std::path::Path;

pub use super::lent::Lent;
pub use super::nufft::AnyNufft;
pub use super::reshape::AnyReshape;
use super::{Context, Estimate, Layout, Spec, Storage};
use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Domain, Precision};

/// Collective.
pub fn context(comm: &Comm, threads: Option<usize>) -> Result<Context> {
    Context::from_comm(comm.clone(), threads)
}

/// As [`Spec::estimate`].
pub fn estimate(spec: &Spec, domain: Domain, precision: Precision, ranks: usize) -> Result<Estimate> {
    spec.estimate_for(domain, precision, ranks)
}

/// The shape of the whole spectrum.
pub fn spectrum_shape(spec: &Spec, domain: Domain) -> Result<Vec<usize>> {
    Ok(spec.program(domain, Precision::Double)?.output().0.to_vec())
}

/// What the array holds at present.
pub fn layout(array: &Storage) -> &Layout {
    &array.layout
}

/// Where the first value lies, in every layout and for as long as the array lives.
pub fn address(array: &mut Storage) -> usize {
    array.bytes.as_mut_ptr().expose_provenance()
}

/// The strides in bytes, and what they step between.
pub fn strides(layout: &Layout, precision: Precision) -> (Vec<usize>, Domain) {
    (layout.view.strides.iter().map(|reals| reals * precision.bytes()).collect(), layout.view.domain)
}

/// As [`Context::read`].
pub fn read(context: &Context, name: &Path, array: &mut Storage) -> Result<()> {
    context.read_storage(name, array)
}

/// As [`Context::write`] and [`Context::overwrite`].
pub fn write(context: &Context, name: &Path, array: &Storage, overwrite: bool) -> Result<()> {
    context.write_storage(name, array, overwrite)
}
