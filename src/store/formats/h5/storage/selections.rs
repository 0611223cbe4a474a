//! Boxes that the library reads and decodes itself: compact, unwritten and virtual datasets, rare types, and
//! filters that are not built in.

use std::ffi::CString;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use hdf5::globals::H5P_DATASET_ACCESS;
use hdf5_sys::h5d::{H5Dget_create_plist, H5Dget_space, H5Dopen2, H5Dread};
use hdf5_sys::h5i::H5Iget_file_id;
use hdf5_sys::h5p::{H5P_DEFAULT, H5Pcreate, H5Pset_chunk_cache, H5Pset_efile_prefix};

use super::chunks::index_bytes;
use super::dataset::Dataset;
use super::mappings::Sources;
use super::mosaic::{MOST_OPEN_SOURCES, Mosaic, Request};
use crate::error::Result;
use crate::geometry::{Dims, Region, Tiling};
use crate::memory::Buffer;
use crate::store::decode::array::{Fetcher, Needs, TILE_VALUES};
use crate::store::formats::h5::library::node::Node;
use crate::store::formats::h5::library::types;
use crate::store::formats::h5::library::{Id, c_text, call, own, select, space};
use crate::store::system;

/// One call reads about this much, or one chunk.
const CALL_BYTES: usize = 2 << 20;
/// The library describes each chunk of a call in some kilobytes.
const MOST_CHUNKS_PER_CALL: usize = 256;
/// Its buffers for converting types, and those descriptions.
const FIXED_BYTES: usize = 4 << 20;
/// What it keeps for each open source of a virtual dataset, beside chunks.
const SOURCE_BYTES: usize = 640 << 10;

pub struct Selections {
    chunk_shape: Dims,
    /// The most that one call reads.
    values: usize,
    library_bytes: usize,
    file: Id,
    path: CString,
    shape: Dims,
    /// Whether the dataset has one more axis, for the two parts of a complex value.
    is_paired: bool,
    memory_type: Id,
    /// The folder from which external values are named.
    folder: Option<PathBuf>,
    cache_bytes: usize,
    /// Where the sources are too many to leave to the library.
    mosaic: Option<Mosaic>,
    /// Opened when first read: the library ignores the settings for a dataset that is open already.
    open: Mutex<Option<Id>>,
}

impl Selections {
    pub fn new(node: &Node, memory_type: Id, shape: &Dims, is_paired: bool, folder: Option<PathBuf>) -> Result<Self> {
        let value_bytes = types::size(&memory_type) << usize::from(is_paired);
        Ok(Self {
            chunk_shape: Dims::filled(shape.len(), 1),
            values: (CALL_BYTES / value_bytes).min(shape.product()),
            library_bytes: FIXED_BYTES,
            file: own!(H5Iget_file_id(node.id()))?,
            path: c_text(&node.path)?,
            shape: *shape,
            is_paired,
            memory_type,
            folder,
            cache_bytes: 0,
            mosaic: None,
            open: Mutex::new(None),
        })
    }

    /// Makes each call read whole chunks of this shape, and keeps the last for the next call.
    pub fn set_chunks(&mut self, chunk: &[usize], chunk_bytes: usize) {
        self.chunk_shape = chunk.iter().zip(&*self.shape).map(|(step, len)| *step.min(len)).collect();
        let chunk_values = self.chunk_shape.product();
        self.values = self.values.min(chunk_values.saturating_mul(MOST_CHUNKS_PER_CALL)).max(chunk_values);
        self.cache_bytes = chunk_bytes << usize::from(self.is_paired);
        // A chunk passes through a buffer on each side of a filter, which may be twice its size.
        self.library_bytes += self.cache_bytes + 3 * chunk_bytes + index_bytes(self.shape.product() / chunk_values);
    }

    pub fn set_sources(&mut self, dataset: &Dataset, sources: Sources, fill_value: Vec<u8>) -> Result<()> {
        if sources.chunk_bytes > 0 {
            self.set_chunks(&sources.chunk_shape, sources.chunk_bytes);
        }
        let mut open = sources.count;
        if sources.count > 2 * MOST_OPEN_SOURCES
            && let Some(mappings) = sources.mappings
        {
            let (first, last) = (Dims::new(&mappings[0].shape[..self.shape.len()]), self.shape.len() - 1);
            if sources.chunk_bytes == 0 && first[last] < self.shape[last] {
                // The sources lie side by side, so a box of whole rows would take a few values from each.
                self.set_chunks(&Tiling::of_size(&Region::whole(&first), TILE_VALUES).tile(0).shape, 0);
            }
            let properties = own!(H5Dget_create_plist(dataset.node.id()))?;
            self.mosaic = Some(Mosaic::new(properties, &dataset.shape, mappings, fill_value));
            open = 2 * MOST_OPEN_SOURCES;
        }
        self.library_bytes += open * (self.cache_bytes + SOURCE_BYTES);
        system::allow_open_files(sources.count).or_else(|_| system::allow_open_files(open))
    }

    /// The settings with which the dataset or a source is opened.
    fn access(&self) -> Result<Id> {
        let access = own!(H5Pcreate(*H5P_DATASET_ACCESS))?;
        // With few slots the library evicts chunks that collide; one that was read in full goes first.
        call!(H5Pset_chunk_cache(access.0, 67, self.cache_bytes, 1.0))?;
        if let Some(folder) = &self.folder {
            let folder = c_text(&folder.to_string_lossy())?;
            call!(H5Pset_efile_prefix(access.0, folder.as_ptr()))?;
        }
        Ok(access)
    }
}

impl Fetcher for Selections {
    fn needs(&self) -> Needs {
        let value_bytes = types::size(&self.memory_type) << usize::from(self.is_paired);
        let &Self { chunk_shape, values, library_bytes: shared_bytes, .. } = self;
        Needs {
            chunk_shape,
            values,
            stored_bytes: values * value_bytes,
            spare_bytes: 0,
            decoder_bytes: 0,
            shared_bytes,
        }
    }

    fn release(&self) {
        *self.open.lock().unwrap_or_else(PoisonError::into_inner) = None;
        self.mosaic.iter().for_each(Mosaic::release);
    }

    fn fetch(&self, region: &Region, target: &mut Buffer<u8>, _: &mut Buffer<u8>) -> Result<()> {
        let ndim = region.ndim() + usize::from(self.is_paired);
        let (start, shape) = ([&region.start[..], &[0]].concat(), [&region.shape[..], &[2]].concat());
        let (start, shape, whole) = (&start[..ndim], &shape[..ndim], [&self.shape[..], &[2]].concat());
        let (packed, memory_type) = (&space(shape)?, &self.memory_type);
        let target = &mut target[..shape.iter().product::<usize>() * types::size(memory_type)];
        if let Some(mosaic) = &self.mosaic {
            let stored = &space(&whole[..ndim])?;
            select(stored, start, shape)?;
            return mosaic
                .read(&Request { start, shape, stored, packed, memory_type, access: &self.access()? }, target);
        }
        let mut slot = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        let dataset = match &*slot {
            Some(dataset) => dataset,
            None => {
                let access = self.access()?;
                slot.insert(own!(H5Dopen2(self.file.0, self.path.as_ptr(), access.0))?)
            }
        };
        let stored = own!(H5Dget_space(dataset.0))?;
        select(&stored, start, shape)?;
        // The library leaves alone the cells that have neither a value nor a fill value.
        target.fill(0);
        call!(H5Dread(dataset.0, memory_type.0, packed.0, stored.0, H5P_DEFAULT, target.as_mut_ptr().cast()))?;
        Ok(())
    }
}
