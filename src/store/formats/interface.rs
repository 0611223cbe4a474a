//! All that the rest of the store asks of a format.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::geometry::{Bytes, Dims};
use crate::store::decode::array::StoredArray;
use crate::store::decode::decoding::Decoding;
use crate::store::decode::element::complex_of;
use crate::store::{AttributeMap, Dtype, Listing, Metadata};

/// What a file holds under one name.
#[derive(Default)]
pub struct Found {
    /// One array, or the real and the imaginary part.
    pub arrays: Vec<StoredArray>,
    pub dataset: Option<String>,
    pub metadata: Metadata,
    /// The other files that it is read from, and the folders of which any file may be read.
    pub companions: Vec<PathBuf>,
    pub notes: Vec<String>,
}

impl Found {
    /// A file whose values follow one another from `offset` to its end.
    pub fn flat(path: &Path, offset: usize, shape: Dims, order: &Dims, decoding: Decoding) -> Result<Self> {
        let array = StoredArray::flat(path, offset, shape, order, decoding)?;
        let end = offset + shape.product() * array.decoding.element.bytes;
        let surplus = path.metadata().map_or(0, |facts| facts.len() as usize).saturating_sub(end);
        let note = format!("{} has {} after its first array, which are not read", path.display(), Bytes(surplus));
        Ok(Self { arrays: vec![array], notes: Vec::from_iter((surplus > 0).then_some(note)), ..Self::default() })
    }

    pub fn shape(&self) -> Dims {
        self.arrays[0].shape
    }

    /// Of the decoded values.
    pub fn dtype(&self) -> Dtype {
        self.arrays.iter().map(|array| array.decoding.dtype()).reduce(complex_of).expect("an array has a part")
    }

    /// Of a file that holds nothing else.
    pub fn listing(self, format: &str) -> Listing {
        Listing::of_one(format, &self.shape(), self.dtype(), self.notes)
    }
}

/// Fails if a name is given within a file that holds one array.
pub fn refuse_dataset(path: &Path, what: &str, dataset: Option<&str>) -> Result<()> {
    let Some(dataset) = dataset else { return Ok(()) };
    Err(Error::invalid(format!("{} is {what}, which has no {dataset}", path.display()))
        .with_help("name the file alone"))
}

/// What an output will hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Contents {
    pub shape: Dims,
    pub dtype: Dtype,
    pub metadata: Metadata,
    /// The user's own.
    pub attributes: AttributeMap,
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

    /// An array's own attributes, but for those that describe its storage.
    fn attributes(&self, _path: &Path, _dataset: Option<&str>) -> Result<AttributeMap> {
        Ok(AttributeMap::new())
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
