//! Outputs that the ranks cannot fill in place, box by box: chunked ones, and those that join a file.
//!
//! Such an output is *packed*. The array is cut into *shares* of whole chunks, and in each step every rank encodes one.

use std::fmt;
use std::path::Path;

use super::attribute::{self, Attribute, AttributeMap, AttributeValues};
use super::codec::{Compression, Encoder};
use super::dtype::Dtype;
use crate::error::{Error, Result, Shown};
use crate::geometry::{Bytes, Dims, Region, Tiling};
use crate::store::runs::{c_order, tiles};

const DEFAULT_CHUNK_BYTES: usize = 1 << 20;
/// Blosc takes no more than 2 GiB, and HDF5 4 GiB.
const LARGEST_CHUNK_BYTES: usize = 1 << 30;
const SHARE_BYTES: usize = 4 << 20;
/// A share may grow to this size so that it has an input's chunks whole.
const LARGEST_SHARE_BYTES: usize = 16 << 20;
/// Every rank learns the length and the place of each chunk of a step.
const MOST_CHUNKS_IN_SHARE: usize = 1024;
/// What HDF5's index takes in memory for each chunk, and at most.
const INDEX_BYTES: (usize, usize) = (512, 6 << 20);

/// How an array is written. By default it makes a new file, in which it lies contiguous.
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    pub(crate) overwrite: bool,
    pub(crate) append: bool,
    pub(crate) compression: Option<Compression>,
    pub(crate) chunks: Option<Vec<usize>>,
    pub(crate) attributes: AttributeMap,
}

impl WriteOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the file, unless it holds other arrays. With [`append`](Self::append), replaces the dataset.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Adds the dataset, with its groups, to an HDF5 file that may exist.
    pub fn append(self, append: bool) -> Self {
        Self { append, ..self }
    }

    /// Writes compressed chunks.
    pub fn compress(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// Writes chunks of this shape. By default a chunk is about 1 MiB of whole rows.
    pub fn chunks(self, shape: &[usize]) -> Self {
        Self { chunks: Some(shape.to_vec()), ..self }
    }

    /// Stores an attribute with the array. Rank 0's value counts.
    pub fn attribute(mut self, name: &str, value: impl Into<Attribute>) -> Self {
        self.attributes.insert(name.to_owned(), value.into());
        self
    }

    /// Whether an output with this path is packed.
    pub(in crate::store) fn packs(&self, path: &Path) -> bool {
        self.append || self.is_chunked(path)
    }

    fn is_chunked(&self, path: &Path) -> bool {
        OutputFormat::of(path) == OutputFormat::Zarr || self.compression.is_some() || self.chunks.is_some()
    }

    pub(crate) fn check_attributes(&self) -> Result<()> {
        match self.attributes.keys().find(|name| name.is_empty() || name.contains('\0') || attribute::is_reserved(name))
        {
            Some(name) => Err(Error::invalid(format!("an attribute cannot be named '{}'", Shown(name)))
                .with_help("choose another name")),
            None => Ok(()),
        }
    }
}

/// An array's format, as the name of its output says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputFormat {
    Hdf5,
    Npy,
    Zarr,
}

impl OutputFormat {
    pub fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "npy" => Self::Npy,
            "zarr" => Self::Zarr,
            _ => Self::Hdf5,
        }
    }

    /// Whether an output of this format can hold the attribute.
    pub fn holds(self, attribute: &Attribute) -> bool {
        attribute.values != AttributeValues::Opaque || (self == Self::Hdf5 && attribute.origin.is_some())
    }

    /// Fails if the format has none.
    pub fn check_attributes(self, path: &Path) -> Result<()> {
        if self == Self::Npy { Err(lack(path, "a .npy file has no attributes", ".h5 or .zarr")) } else { Ok(()) }
    }

    /// Fails for options that the format does not have.
    fn check(self, path: &Path, options: &WriteOptions) -> Result<()> {
        match self {
            Self::Npy | Self::Zarr if options.append => Err(lack(path, "only an HDF5 file can be appended to", ".h5")),
            Self::Npy if options.compression.is_some() => {
                Err(lack(path, "a .npy file cannot be compressed", ".h5 or .zarr"))
            }
            Self::Npy if options.chunks.is_some() => Err(lack(path, "a .npy file has no chunks", ".h5 or .zarr")),
            _ if !options.attributes.is_empty() => self.check_attributes(path),
            _ => Ok(()),
        }
    }
}

fn lack(path: &Path, why: &str, endings: &str) -> Error {
    Error::invalid(format!("{}: {why}", path.display())).with_help(format!("end the output's name in {endings}"))
}

#[derive(Clone, Copy, Debug)]
pub struct Packing {
    pub shape: Dims,
    pub dtype: Dtype,
    pub chunk: Dims,
    /// Otherwise the chunks are only stretches of a contiguous array.
    pub is_chunked: bool,
    pub encoder: Encoder,
    pub compression: Option<Compression>,
}

impl Packing {
    /// None for an output that is filled in place.
    pub fn new(path: &Path, options: &WriteOptions, shape: Dims, dtype: Dtype) -> Result<Option<Self>> {
        let format = OutputFormat::of(path);
        format.check(path, options)?;
        if !options.packs(path) {
            return Ok(None);
        }
        let chunk = match &options.chunks {
            Some(lengths) => given_chunk(lengths, &shape, dtype).map_err(|error| error.about(path.display()))?,
            None => default_chunk(&shape, dtype),
        };
        let compression = options.compression.map(Compression::checked).transpose().map_err(Error::invalid)?;
        let wrap = if format == OutputFormat::Zarr { Encoder::for_zarr } else { Encoder::for_hdf5 };
        let encoder = compression.map_or(Encoder::Plain, wrap);
        Ok(Some(Self { shape, dtype, chunk, is_chunked: options.is_chunked(path), encoder, compression }))
    }

    pub fn chunk_bytes(&self) -> usize {
        self.chunk.product() * self.dtype.bytes()
    }

    /// The chunks of a share, which are cut short at the array's ends.
    pub fn chunks_of(&self, share: &Region) -> Tiling {
        Tiling::new(share, &self.chunk)
    }

    /// A chunk's place in the grid of chunks.
    pub fn index_of(&self, chunk: &Region) -> Dims {
        chunk.start.iter().zip(&*self.chunk).map(|(start, len)| start / len).collect()
    }

    /// The disk space that the values take, unless that depends on them.
    pub fn stored_bytes(&self) -> Option<usize> {
        let padded = self.chunks_of(&Region::whole(&self.shape)).count().saturating_mul(self.chunk_bytes());
        let bytes = if self.is_chunked { padded } else { self.shape.product() * self.dtype.bytes() };
        (self.encoder == Encoder::Plain).then_some(bytes)
    }

    /// Shares with a chunk for each thread, or more.
    pub fn shares(&self, threads: usize) -> Tiling {
        self.shares_of_blocks(&self.chunk, threads)
    }

    /// Shares in which an input's chunks are decoded about once, if such are small enough.
    pub fn shares_around(&self, input_chunk: &Dims, threads: usize) -> Option<Tiling> {
        let block: Dims = input_chunk.iter().zip(&*self.chunk).map(|(len, own)| len.next_multiple_of(*own)).collect();
        let chunks = block.product() / self.chunk.product();
        let fits =
            chunks == 1 || (chunks <= MOST_CHUNKS_IN_SHARE && chunks * self.chunk_bytes() <= LARGEST_SHARE_BYTES);
        fits.then(|| self.shares_of_blocks(&block, threads))
    }

    fn shares_of_blocks(&self, block: &Dims, threads: usize) -> Tiling {
        let chunks = (SHARE_BYTES / self.chunk_bytes()).max(threads).min(MOST_CHUNKS_IN_SHARE);
        let (whole, ndim) = (Region::whole(&self.shape), self.shape.len());
        let padded = tiles(&whole, block, &c_order(ndim), ndim - 1, chunks * self.chunk.product());
        Tiling::new(&whole, &padded.tile(0).shape)
    }

    /// The memory that a rank packs with.
    pub fn working_bytes(&self, shares: &Tiling, ranks: usize, threads: usize) -> usize {
        let (share, bytes) = (shares.tile(0), self.chunk_bytes());
        let chunks = self.chunks_of(&share).count();
        let buffers = share.count() * self.dtype.bytes() + chunks * Encoder::room(bytes);
        let index =
            self.chunks_of(&Region::whole(&self.shape)).count().saturating_mul(INDEX_BYTES.0).min(INDEX_BYTES.1);
        let tables = 2 * ranks * chunks * size_of::<u64>() + index;
        buffers + tables + threads.min(chunks) * (bytes + self.encoder.working_bytes(bytes))
    }
}

/// For a dry run.
impl fmt::Display for Packing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (chunk, bytes) = (self.chunk, Bytes(self.chunk_bytes()));
        match self.compression {
            Some(compression) => write!(f, "chunks of {chunk} ({bytes}), compressed by {compression}"),
            None if self.is_chunked => write!(f, "chunks of {chunk} ({bytes})"),
            None => write!(f, "one contiguous array"),
        }
    }
}

fn given_chunk(lengths: &[usize], shape: &Dims, dtype: Dtype) -> Result<Dims> {
    if lengths.len() != shape.len() || lengths.contains(&0) {
        return Err(Error::invalid(format!("chunks of {lengths:?} do not suit an output of shape {shape}"))
            .with_remedy("chunks", "", format!("with a length of 1 or more for each of its {} axes", shape.len())));
    }
    let chunk: Dims = lengths.iter().zip(&**shape).map(|(given, len)| *given.min(len)).collect();
    let (bytes, most) = (Bytes(chunk.product() * dtype.bytes()), Bytes(LARGEST_CHUNK_BYTES));
    if bytes.0 > most.0 {
        return Err(Error::invalid(format!("a chunk of {chunk} has {bytes}, past the limit of {most}")).with_remedy(
            "chunks",
            "",
            "with shorter lengths",
        ));
    }
    Ok(chunk)
}

/// A stretch in C order, of a length that leaves no small rest.
fn default_chunk(shape: &Dims, dtype: Dtype) -> Dims {
    let longest = Tiling::of_size(&Region::whole(shape), DEFAULT_CHUNK_BYTES / dtype.bytes()).tile(0).shape;
    shape.iter().zip(&*longest).map(|(len, most)| len.div_ceil(len.div_ceil(*most))).collect()
}
