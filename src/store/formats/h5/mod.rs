//! HDF5 files. The library finds and describes arrays; their values bypass it wherever the layout allows.

mod attachments;
mod catalogue;
mod conventions;
mod coordinates;
mod insert;
mod library;
mod own_attributes;
mod scales;
mod storage;
mod variable;
mod write;

use std::path::{Path, PathBuf};

pub use insert::{Insertion, Linked, occupant};
pub use library::hdf5_version;
pub use scales::Labels;
pub use write::{Hdf5Writer, overhead_bytes};

use self::library::node::Node;
use self::variable::Variable;
use super::conventions::reconcile;
use super::interface::{Found, Reader};
use crate::error::Result;
use crate::store::{AttributeMap, Listing};

pub struct Hdf5Reader {
    /// The program that wrote the file, if its user block names one that keeps arrays in column order.
    pub program: Option<&'static str>,
}

impl Reader for Hdf5Reader {
    fn open(&self, path: &Path, dataset: Option<&str>) -> Result<Found> {
        let root = Node::root(path).map_err(|error| error.about(path.display()))?;
        let name = catalogue::resolve(&root, dataset)?;
        let read = || -> Result<_> {
            let variable = Variable::find(&root, &name)?.ok_or_else(|| catalogue::absence(&root, &name))?;
            let arrays = variable.arrays()?;
            let note = self.program.or(variable.program).map(|program| catalogue::reversed_axes(path, program));
            let metadata = reconcile::metadata(
                &variable.parts[0],
                coordinates::dimensions(&variable, &arrays[0].shape),
                &arrays[0].shape,
            )?;
            let companions = root.sought().into_iter().filter(|place| place != path && place.is_file()).collect();
            Ok(Found { arrays, dataset: Some(name.clone()), metadata, companions, notes: Vec::from_iter(note) })
        };
        read().map_err(|error| error.about(format_args!("{}:{name}", path.display())))
    }

    fn list(&self, path: &Path, dataset: Option<&str>) -> Result<Listing> {
        catalogue::list(path, dataset, self.program)
    }

    fn companions_sought(&self, path: &Path, dataset: Option<&str>) -> Vec<PathBuf> {
        let Ok(root) = Node::root(path) else { return Vec::new() };
        let variable = catalogue::resolve(&root, dataset).and_then(|name| Variable::find(&root, &name));
        if let Ok(Some(variable)) = variable
            && let Ok(arrays) = variable.arrays()
        {
            coordinates::dimensions(&variable, &arrays[0].shape);
        }
        root.sought()
    }

    fn attributes(&self, path: &Path, dataset: Option<&str>) -> Result<AttributeMap> {
        own_attributes::read(path, dataset.expect("an array that was opened has its path"))
    }

    fn other_arrays(&self, path: &Path, replaced: &str) -> Result<Vec<String>> {
        catalogue::other_arrays(path, replaced)
    }
}
