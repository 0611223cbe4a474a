//! HDF5 files. The library finds and describes arrays; their values bypass it wherever the layout allows.

mod attributes;
mod catalogue;
mod chunks;
mod coordinates;
mod dataset;
mod library;
mod mappings;
mod netcdf;
mod nexus;
mod node;
mod openpmd;
mod reconcile;
mod record;
mod selections;
mod types;
mod variable;
mod write;

use std::path::{Path, PathBuf};

pub use catalogue::{list, other_arrays, some_of};
pub use library::hdf5_version;
pub use write::{create, find_values, overhead_bytes};

use self::node::Node;
use self::variable::Variable;
use crate::error::Result;
use crate::store::source::Found;

/// The array at `dataset`, or the file's only one. `writer` is the program that the user block names.
pub(in crate::store) fn open(path: &Path, dataset: Option<&str>, writer: Option<&'static str>) -> Result<Found> {
    let root = Node::root(path).map_err(|error| error.about(path.display()))?;
    let name = catalogue::resolve(&root, dataset)?;
    let read = || -> Result<_> {
        let variable = Variable::find(&root, &name)?.ok_or_else(|| catalogue::absence(&root, &name))?;
        let arrays = variable.arrays()?;
        let notes = Vec::from_iter(writer.or(variable.writer).map(|writer| catalogue::reversed_axes(path, writer)));
        let metadata = reconcile::metadata(&variable, &arrays[0].shape)?;
        let companions = root.sought().into_iter().filter(|place| place != path && place.is_file()).collect();
        Ok(Found { arrays, dataset: Some(name.clone()), metadata, companions, notes })
    };
    read().map_err(|error| error.about(format_args!("{}:{name}", path.display())))
}

/// The other files that opening this array looks for, as far as they can be learnt. No values are read.
pub fn companions(path: &Path, dataset: Option<&str>) -> Vec<PathBuf> {
    let Ok(root) = Node::root(path) else { return Vec::new() };
    let variable = catalogue::resolve(&root, dataset).and_then(|name| Variable::find(&root, &name));
    if let Ok(Some(variable)) = variable
        && let Ok(arrays) = variable.arrays()
    {
        coordinates::dimensions(&variable, &arrays[0].shape);
    }
    root.sought()
}
