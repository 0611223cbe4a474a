//! All that the rest of the store asks of a format.

use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::geometry::Dims;
use crate::store::decode::array::StoredArray;
use crate::store::{Dtype, Listing, Metadata};

/// What a file holds under one name.
#[derive(Default)]
pub struct Found {
    /// One array, or the real and the imaginary part.
    pub arrays: Vec<StoredArray>,
    pub dataset: Option<String>,
    pub metadata: Metadata,
    /// The other files that it is read from.
    pub companions: Vec<PathBuf>,
    pub notes: Vec<String>,
}

/// What an output will hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Contents {
    pub shape: Dims,
    pub dtype: Dtype,
    pub metadata: Metadata,
}

impl Contents {
    pub fn array_bytes(&self) -> usize {
        self.shape.product() * self.dtype.bytes()
    }
}

/// No call reads an array's values, and none is collective.
pub trait Reader {
    /// The array at `dataset`, or the file's only one.
    fn open(&self, path: &Path, dataset: Option<&str>) -> Result<Found>;

    /// The arrays at and under `dataset`, or all.
    fn list(&self, path: &Path, dataset: Option<&str>) -> Result<Listing>;

    /// The other files that opening an array looks for, found or not, as far as they can be learnt.
    fn companions_sought(&self, _path: &Path, _dataset: Option<&str>) -> Vec<PathBuf> {
        Vec::new()
    }

    /// What would be lost with the file, beside the array `replaced`.
    fn other_arrays(&self, _path: &Path, _replaced: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// One rank writes a file's frame, which leaves one stretch for the values in C order. All ranks then fill that.
pub trait Writer {
    /// Writes into the file at `path`, which keeps its striping. Returns where the values begin: on a page, or on a
    /// stripe where they are many and the format allows.
    fn write_frame(&self, path: &Path, contents: &Contents, stripe_bytes: usize) -> Result<usize>;

    /// Where the values begin, if the file has a frame for this shape and type.
    fn find_values(&self, path: &Path, contents: &Contents) -> Option<usize>;
}
