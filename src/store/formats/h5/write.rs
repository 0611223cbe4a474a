//! The frame of an HDF5 output: everything but the array's values, for which it leaves one aligned stretch.

use std::path::Path;

use hdf5::file::LibraryVersion;
use hdf5_sys::h5d::{H5D_alloc_time_t, H5Dget_offset};

use super::library::creation::{dataset_properties, new_dataset};
use super::library::node::Node;
use super::library::types::{self, Reading};
use super::library::{Id, ask, checked};
use super::storage::dataset::Dataset;
use super::{own_attributes, scales};
use crate::error::Result;
use crate::store::formats::axes::OutputAxis;
use crate::store::formats::interface::{Contents, Writer};

pub const PAGE_BYTES: usize = 4096;
/// For fewer, the gap before the first would be much of the file.
const FEWEST_ALIGNED_STRIPES: usize = 16;
/// More than the groups, headers and attributes take.
const STRUCTURE_BYTES: usize = 256 << 10;

/// The file's bytes beside the values: at most this many, but for coordinates that are long strings.
pub fn overhead_bytes(contents: &Contents) -> usize {
    STRUCTURE_BYTES
        + contents
            .axes()
            .filter(OutputAxis::has_positions)
            .map(|axis| axis.len * size_of::<f64>() + PAGE_BYTES)
            .sum::<usize>()
}

/// Objects of this size or more begin on a multiple of it.
pub fn alignment(contents: &Contents, stripe_bytes: usize) -> u64 {
    let is_long = contents.array_bytes() >= FEWEST_ALIGNED_STRIPES * stripe_bytes;
    (if is_long { stripe_bytes } else { PAGE_BYTES }) as u64
}

pub struct Hdf5Writer<'a> {
    pub dataset: &'a str,
}

impl Writer for Hdf5Writer<'_> {
    fn write_frame(&self, path: &Path, contents: &Contents, stripe_bytes: usize) -> Result<usize> {
        let mut options = hdf5::File::with_options();
        let access = options.fapl().libver_bounds(LibraryVersion::Earliest, LibraryVersion::V110);
        let alignment = alignment(contents, stripe_bytes);
        access.alignment(alignment, alignment).file_locking(false);
        let file = checked(options.create(path))?;

        let properties = dataset_properties(H5D_alloc_time_t::H5D_ALLOC_TIME_EARLY, &contents.attributes)?;
        let dataset = new_dataset(&file, self.dataset, &types::native(contents.dtype)?, &contents.shape, &properties)?;
        describe(&file, &Node::of_file(&file, path)?, self.dataset, &dataset, contents)?;
        let offset = ask!(H5Dget_offset(dataset.0)) as usize;
        // Closing reports no failure, and a flush does.
        checked(file.flush())?;
        drop(dataset);
        checked(file.close())?;
        Ok(offset)
    }

    fn find_values(&self, path: &Path, contents: &Contents) -> Option<usize> {
        let dataset = Dataset::of(&Node::root(path).ok()?.find(self.dataset).ok()??).ok()?;
        let dtype = Reading::of(dataset.datatype().ok()?).ok()?.element.dtype();
        if *dataset.shape == *contents.shape && dtype == contents.dtype { dataset.offset() } else { None }
    }
}

/// Gives the dataset of this name its attributes and its scales.
pub fn describe(file: &hdf5::File, root: &Node, name: &str, dataset: &Id, contents: &Contents) -> Result<()> {
    own_attributes::write(dataset.0, &contents.all_attributes())?;
    scales::write(file, root, name, dataset, contents)
}
