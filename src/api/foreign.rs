//! The library for a language whose types are known only at run time.

use std::path::Path;

use super::Context;
pub use super::nufft::AnyNufft;
use crate::comm::Comm;
use crate::error::Result;
use crate::library::Storage;
pub use crate::store::AttributeValues;
use crate::store::WriteOptions;

/// Collective.
pub fn context(comm: &Comm, threads: Option<usize>) -> Result<Context> {
    Context::from_comm(comm.clone(), threads)
}

/// As [`Context::read`].
pub fn read(context: &Context, name: &Path, array: &mut Storage) -> Result<()> {
    context.read_storage(name, array)
}

/// As [`Context::write_with`].
pub fn write(context: &Context, name: &Path, array: &Storage, options: &WriteOptions) -> Result<()> {
    context.write_storage(name, array, options)
}
