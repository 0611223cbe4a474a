//! HDF5 files. The library finds and describes arrays; their values bypass it wherever the layout allows.

mod attributes;
mod catalogue;
mod chunks;
mod coordinates;
mod dataset;
mod library;
mod mappings;
mod netcdf;
mod node;
mod record;
mod selections;
mod types;
mod variable;
mod write;

use std::path::{Path, PathBuf};

pub use catalogue::{list, other_arrays, some_of};
pub use chunks::Chunks;
pub use selections::Selections;
pub use write::{create, find_values, overhead_bytes};

use self::node::Node;
use self::variable::Variable;
use crate::error::Result;
use crate::store::about;
use crate::store::source::Found;

/// The version of the library that is linked.
pub fn hdf5_version() -> String {
    let (major, minor, release) = hdf5::library_version();
    format!("{major}.{minor}.{release}")
}

/// The array at `dataset`, or the file's only one. `writer` is the program that the user block names.
pub(in crate::store) fn open(path: &Path, dataset: Option<&str>, writer: Option<&'static str>) -> Result<Found> {
    let root = Node::root(path).map_err(|error| about(path.display(), error))?;
    let name = match dataset {
        Some(name) => name.to_owned(),
        None => catalogue::only_array(&root, writer)?,
    };
    let read = || {
        let variable = Variable::find(&root, &name)?.ok_or_else(|| catalogue::absence(&root, &name))?;
        let arrays = variable.arrays()?;
        let mut notes = Vec::from_iter(writer.or(variable.writer).map(|writer| reversed_axes(path, writer)));
        let metadata = record::metadata(&variable.parts[0], &arrays[0].shape, &mut notes)?;
        let companions = root.sought().into_iter().filter(|place| place != path && place.is_file()).collect();
        Ok(Found { arrays, dataset: Some(name.clone()), metadata, companions, notes })
    };
    read().map_err(|error| about(format_args!("{}:{name}", path.display()), error))
}

/// The other files that opening this array looks for, as far as they can be learnt. No values are read.
pub fn companions(path: &Path, dataset: Option<&str>) -> Vec<PathBuf> {
    let Ok(root) = Node::root(path) else { return Vec::new() };
    let name = dataset.map_or_else(|| catalogue::only_array(&root, Some("")), |name| Ok(name.to_owned()));
    if let Ok(Some(variable)) = name.and_then(|name| Variable::find(&root, &name)) {
        let scales = variable.parts[0].scales().unwrap_or_default();
        for node in variable.parts.iter().chain(scales.iter().flatten()) {
            _ = dataset::Dataset::of(node).and_then(|dataset| dataset.array());
        }
    }
    root.sought()
}

fn reversed_axes(path: &Path, writer: &str) -> String {
    format!("{} is from {writer}, so its axes show reversed: axis 0 here is the last one there", path.display())
}
