//! A Zarr array's chunks, each in a file of its own or in a shard. No file stays open.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::codecs::Sharding;
use super::document::ArrayDocument;
use crate::error::{Error, Result};
use crate::geometry::{Bytes, Dims, Domain, Region, View};
use crate::memory::Buffer;
use crate::store::decode::array::{Fetcher, Needs};
use crate::store::decode::filters::{self, wrong_size};
use crate::store::system::{self, damaged};

/// An offset and a length.
const ENTRY_BYTES: usize = 16;
const LARGEST_INDEX: usize = 64 << 20;
/// Indices are kept until they take this much, each with its key; but one at least.
const KEPT_BYTES: usize = 2 << 20;
const KEY_BYTES: usize = 256;

type Indices = HashMap<String, Arc<Vec<u8>>>;

pub struct ChunkFiles {
    folder: PathBuf,
    document: ArrayDocument,
    /// Of one decoded chunk.
    bytes: usize,
    /// Of a shard's index, with its checksum.
    index_bytes: usize,
    indices: Mutex<Indices>,
}

fn unreadable(cause: io::Error) -> Error {
    Error::failed(format!("it cannot be read: {}", system::plain_words(&cause)))
}

/// Nothing if the chunk was never written. A link to a file that is missing is no such chunk.
fn open(path: &Path) -> Result<Option<(File, usize)>> {
    match path.symlink_metadata() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        _ => system::open(path).map(Some),
    }
}

impl ChunkFiles {
    pub fn new(folder: &Path, document: ArrayDocument) -> Result<Self> {
        let bytes = filters::chunk_bytes(&document.pipeline.chunk_shape, document.dtype.bytes())?;
        let index_bytes = document.pipeline.sharding.as_ref().map_or(0, |sharding| {
            let entries = sharding.counts.iter().fold(ENTRY_BYTES, |bytes, &count| bytes.saturating_mul(count));
            entries.saturating_add(if sharding.has_checksum { size_of::<u32>() } else { 0 })
        });
        if index_bytes > LARGEST_INDEX {
            let (size, limit) = (Bytes(index_bytes), Bytes(LARGEST_INDEX));
            return Err(Error::invalid(format!("the index of a shard has {size}, and the limit is {limit}")));
        }
        Ok(Self { folder: folder.to_owned(), document, bytes, index_bytes, indices: Mutex::default() })
    }

    fn indices(&self) -> MutexGuard<'_, Indices> {
        self.indices.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn index(&self, sharding: &Sharding, key: &str, file: &File, size: usize) -> Result<Arc<Vec<u8>>> {
        let mut indices = self.indices();
        if let Some(index) = indices.get(key) {
            return Ok(index.clone());
        }
        if (indices.len() + 1) * (self.index_bytes + KEY_BYTES) > KEPT_BYTES {
            indices.clear();
        }
        drop(indices);
        let last = size.checked_sub(self.index_bytes).ok_or_else(|| damaged("it is too short for its index"))?;
        let mut index = vec![0; self.index_bytes];
        file.read_exact_at(&mut index, if sharding.is_index_first { 0 } else { last as u64 }).map_err(unreadable)?;
        if sharding.has_checksum {
            filters::verify_crc32c(&index).map_err(|error| error.about("its index"))?;
        }
        let index = Arc::new(index);
        self.indices().insert(key.to_owned(), index.clone());
        Ok(index)
    }

    /// The stored length of the chunk with these numbers, which is left in `data`; nothing if it was never written.
    fn read(&self, key: &str, numbers: &Dims, data: &mut [u8]) -> Result<Option<usize>> {
        let Some((file, size)) = open(&self.folder.join(key))? else { return Ok(None) };
        let stretch = match &self.document.pipeline.sharding {
            None => Some(0..size),
            Some(sharding) => entry(sharding, &self.index(sharding, key, &file, size)?, numbers, size)?,
        };
        let Some(stretch) = stretch else { return Ok(None) };
        let stored = data.get_mut(..stretch.len()).ok_or_else(wrong_size)?;
        file.read_exact_at(stored, stretch.start as u64).map_err(unreadable)?;
        Ok(Some(stored.len()))
    }

    fn decode(&self, key: &str, numbers: &Dims, data: &mut Buffer<u8>, spare: &mut Buffer<u8>) -> Result<()> {
        let ArrayDocument { pipeline, fill_value, .. } = &self.document;
        match self.read(key, numbers, data)? {
            None => filters::repeat(fill_value, &mut data[..self.bytes]),
            Some(len) if filters::undo(&pipeline.filters, 0, len, data, spare)? == self.bytes => {}
            Some(_) => return Err(wrong_size()),
        }
        Ok(())
    }
}

/// Where a shard of this size holds the chunk with these numbers in the whole array, if it does.
fn entry(sharding: &Sharding, index: &[u8], numbers: &Dims, size: usize) -> Result<Option<Range<usize>>> {
    let within: Dims = numbers.iter().zip(&*sharding.counts).map(|(number, count)| number % count).collect();
    let place = View::packed_in_order(&Region::whole(&sharding.counts), Domain::Real, &sharding.order).offset(&within);
    let number = if sharding.big_endian { u64::from_be_bytes } else { u64::from_le_bytes };
    match [0, 1].map(|word| number(index.as_chunks().0[2 * place + word]) as usize) {
        [usize::MAX, usize::MAX] => Ok(None),
        [offset, len] if offset.saturating_add(len) <= size => Ok(Some(offset..offset + len)),
        _ => Err(damaged("its index points past its end")),
    }
}

impl Fetcher for ChunkFiles {
    fn needs(&self) -> Needs {
        let pipeline = &self.document.pipeline;
        let needs = filters::needs(&pipeline.filters, pipeline.chunk_shape, self.bytes);
        let shared_bytes = if pipeline.sharding.is_some() { KEPT_BYTES + self.index_bytes } else { 0 };
        Needs { decoder_bytes: needs.decoder_bytes + self.index_bytes, shared_bytes, ..needs }
    }

    fn order(&self) -> Option<Dims> {
        Some(self.document.pipeline.order)
    }

    fn fetch(&self, region: &Region, data: &mut Buffer<u8>, spare: &mut Buffer<u8>) -> Result<()> {
        let pipeline = &self.document.pipeline;
        let divided = |index: &Dims, by: &Dims| -> Dims { index.iter().zip(&**by).map(|(at, len)| at / len).collect() };
        let numbers = divided(&region.start, &pipeline.chunk_shape);
        let (kind, key) = match &pipeline.sharding {
            Some(sharding) => ("shard", self.document.key(&divided(&numbers, &sharding.counts))),
            None => ("chunk", self.document.key(&numbers)),
        };
        self.decode(&key, &numbers, data, spare).map_err(|error| error.about(format_args!("the {kind} {key}")))
    }

    fn release(&self) {
        *self.indices() = Indices::new();
    }
}
