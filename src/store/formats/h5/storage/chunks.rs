//! Chunks that the library fetches as they are stored, and that any thread then decodes.

use hdf5::Location;
use hdf5_sys::h5d::H5Dread_chunk;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::H5P_DEFAULT;

use crate::error::Result;
use crate::geometry::{Dims, Region};
use crate::memory::Buffer;
use crate::store::decode::array::{Fetcher, Needs};
use crate::store::decode::filters::{self, Filter, wrong_size};
use crate::store::formats::h5::library::node::Node;
use crate::store::formats::h5::library::{call, sizes};

/// What the library's index takes in memory for each chunk, and at most, as its cache is bounded.
const INDEX_BYTES: (usize, usize) = (512, 6 << 20);

unsafe extern "C" {
    /// In the library since 1.10.2, but not in its bindings. Their calls for a chunk's facts walk the whole index.
    fn H5Dget_chunk_storage_size(dataset: hid_t, start: *const u64, bytes: *mut u64) -> i32;
}

pub struct Chunks {
    shape: Dims,
    dataset: Location,
    count: usize,
    /// Of one decoded chunk.
    bytes: usize,
    filters: Vec<Filter>,
    /// What an unwritten chunk repeats.
    fill_value: Vec<u8>,
}

/// The memory that the library's index of this many chunks can take.
pub fn index_bytes(count: usize) -> usize {
    count.saturating_mul(INDEX_BYTES.0).min(INDEX_BYTES.1)
}

impl Chunks {
    pub fn new(
        node: &Node,
        whole: &Dims,
        shape: Dims,
        bytes: usize,
        filters: Vec<Filter>,
        fill_value: Vec<u8>,
    ) -> Self {
        let count = whole.iter().zip(&*shape).map(|(len, step)| len.div_ceil(*step)).product();
        Self { shape, dataset: node.object.clone(), count, bytes, filters, fill_value }
    }

    fn decode(&self, start: &Dims, data: &mut Buffer<u8>, spare: &mut Buffer<u8>) -> Result<()> {
        let Some((len, skipped)) = self.read(start, data)? else {
            filters::repeat(&self.fill_value, &mut data[..self.bytes]);
            return Ok(());
        };
        if filters::undo(&self.filters, skipped, len, data, spare)? == self.bytes { Ok(()) } else { Err(wrong_size()) }
    }

    /// The chunk's stored length, and a bit for each filter that it skipped; or nothing if it was never written.
    fn read(&self, start: &Dims, data: &mut [u8]) -> Result<Option<(usize, u32)>> {
        // The dataset may have one more axis, for the two parts of a complex value.
        let (id, start) = (self.dataset.id(), [sizes(start), vec![0]].concat());
        let (mut len, mut skipped) = (0, 0);
        match call!(H5Dget_chunk_storage_size(id, start.as_ptr(), &mut len)) {
            Err(failure) if failure.is_unwritten_chunk() => return Ok(None),
            status => status?,
        };
        if len == 0 {
            return Ok(None);
        }
        // The buffer has room for the chunk's stored length.
        let stored = data.get_mut(..len as usize).ok_or_else(wrong_size)?;
        #[cfg(hdf5_2)]
        {
            let mut room = stored.len();
            call!(H5Dread_chunk(id, H5P_DEFAULT, start.as_ptr(), &mut skipped, stored.as_mut_ptr().cast(), &mut room))?;
            if room != stored.len() {
                return Err(wrong_size());
            }
        }
        #[cfg(not(hdf5_2))]
        call!(H5Dread_chunk(id, H5P_DEFAULT, start.as_ptr(), &mut skipped, stored.as_mut_ptr().cast()))?;
        Ok(Some((stored.len(), skipped)))
    }
}

impl Fetcher for Chunks {
    fn needs(&self) -> Needs {
        Needs { shared_bytes: index_bytes(self.count), ..filters::needs(&self.filters, self.shape, self.bytes) }
    }

    fn fetch(&self, Region { start, .. }: &Region, data: &mut Buffer<u8>, spare: &mut Buffer<u8>) -> Result<()> {
        self.decode(start, data, spare).map_err(|error| error.about(format_args!("the chunk at index {start:?}")))
    }
}
