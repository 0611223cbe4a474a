//! Undoing the filters of HDF5's and Zarr's chunks. HDF5's library would decode on one thread, with a slower inflate.

use super::array::Needs;
use super::szip::Szip;
use crate::error::{Error, Result};
use crate::geometry::{Bytes, Dims};
use crate::store::system::damaged;

/// HDF5's own limit before version 2.0.
const LARGEST_CHUNK: usize = 4 << 30;
/// Blosc's own buffers, and the state of the other decoders.
const BLOSC_BYTES: usize = 4 << 20;
const DECODER_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// What HDF5 calls gzip.
    Zlib,
    Gzip,
    /// With the bytes in a value.
    Shuffle(usize),
    Fletcher32,
    Lzf,
    Blosc,
    Szip(Szip),
    Zstd,
    /// One block, after its decoded length.
    Lz4,
    Crc32c,
}

impl Filter {
    /// The filter with this number in HDF5's register, if it is built in.
    pub fn numbered(id: i32, parameters: &[u32]) -> Option<Self> {
        match (id, parameters) {
            (1, _) => Some(Self::Zlib),
            (2, &[bytes @ (1..), ..]) => Some(Self::Shuffle(bytes as usize)),
            (3, _) => Some(Self::Fletcher32),
            (4, _) => Szip::new(parameters).map(Self::Szip),
            (32000, _) => Some(Self::Lzf),
            (32001, _) => Some(Self::Blosc),
            _ => None,
        }
    }
}

/// The bytes of one decoded chunk, if they are within the limit.
pub fn chunk_bytes(chunk_shape: &[usize], value_bytes: usize) -> Result<usize> {
    match chunk_shape.iter().fold(value_bytes, |bytes, &len| bytes.saturating_mul(len)) {
        bytes @ ..=LARGEST_CHUNK => Ok(bytes),
        bytes => {
            Err(Error::invalid(format!("its chunks have {}, and the limit is {}", Bytes(bytes), Bytes(LARGEST_CHUNK))))
        }
    }
}

/// Of reading chunks that decode to `bytes`, with nothing shared among threads.
pub fn needs(filters: &[Filter], chunk_shape: Dims, bytes: usize) -> Needs {
    // Values that do not compress grow a little.
    let room = bytes + bytes / 16 + 4096;
    let are_checksums = filters.iter().all(|filter| matches!(filter, Filter::Fletcher32 | Filter::Crc32c));
    let decoder_bytes = |filter: &Filter| match filter {
        Filter::Blosc => BLOSC_BYTES.min(4 * bytes + DECODER_BYTES),
        Filter::Zstd | Filter::Szip(_) => DECODER_BYTES,
        _ => 0,
    };
    Needs {
        chunk_shape,
        values: chunk_shape.product(),
        stored_bytes: room,
        spare_bytes: if are_checksums { 0 } else { room },
        decoder_bytes: filters.iter().map(decoder_bytes).max().unwrap_or(0),
        shared_bytes: 0,
    }
}

/// Fills a chunk that was never written.
pub fn repeat(value: &[u8], chunk: &mut [u8]) {
    chunk[..value.len()].copy_from_slice(value);
    let mut filled = value.len();
    while filled < chunk.len() {
        chunk.copy_within(..filled.min(chunk.len() - filled), filled);
        filled *= 2;
    }
}

pub fn wrong_size() -> Error {
    damaged("it has the wrong size")
}

/// Undoes the filters that `skipped` has no bit for, on the first `len` bytes of `data`. Returns the new length.
/// The two buffers, of one size, may change places.
pub fn undo<B>(filters: &[Filter], skipped: u32, mut len: usize, data: &mut B, spare: &mut B) -> Result<usize>
where
    B: std::ops::DerefMut<Target = [u8]>,
{
    for (_, filter) in filters.iter().enumerate().rev().filter(|(place, _)| skipped >> place & 1 == 0) {
        let packed = &data[..len];
        len = match filter {
            Filter::Fletcher32 => {
                len = verify_fletcher32(packed)?;
                continue;
            }
            Filter::Crc32c => {
                len = verify_crc32c(packed)?;
                continue;
            }
            Filter::Szip(szip) => {
                let len = szip.decode(packed, spare).ok_or_else(|| corrupt("szip"))?;
                std::mem::swap(data, spare);
                unshuffle(szip.planes, &data[..len], &mut spare[..len])
            }
            Filter::Zstd => undo_zstd(packed, spare)?,
            Filter::Lz4 => undo_lz4(packed, spare).ok_or_else(|| corrupt("LZ4"))?,
            Filter::Gzip => {
                libdeflater::Decompressor::new().gzip_decompress(packed, spare).map_err(|_| corrupt("gzip"))?
            }
            Filter::Shuffle(bytes) => unshuffle(*bytes, packed, &mut spare[..len]),
            Filter::Zlib => {
                libdeflater::Decompressor::new().zlib_decompress(packed, spare).map_err(|_| corrupt("gzip"))?
            }
            Filter::Lzf => undo_lzf(packed, spare)?,
            Filter::Blosc => undo_blosc(packed, spare)?,
        };
        std::mem::swap(data, spare);
    }
    Ok(len)
}

fn corrupt(filter: &str) -> Error {
    damaged(&format!("its {filter} data is corrupt"))
}

/// The length without the checksum.
fn verify_fletcher32(data: &[u8]) -> Result<usize> {
    const MODULUS: u64 = 0xffff;
    let mismatch = || damaged("its Fletcher32 checksum does not match");
    let (data, &[a, b, c, d]) = data.split_last_chunk().ok_or_else(mismatch)?;
    let mut sums = [0u64; 2];
    for stretch in data.chunks(1 << 20) {
        let (words, odd) = stretch.as_chunks();
        for word in words.iter().copied().chain(odd.first().map(|&byte| [byte, 0])) {
            sums[0] += u64::from(u16::from_be_bytes(word));
            sums[1] += sums[0];
        }
        sums = sums.map(|sum| sum % MODULUS);
    }
    // HDF5 before 1.6.3 wrote each sum with its bytes the other way round.
    let matches = |number: fn([u8; 2]) -> u16| [[a, b], [c, d]].map(|sum| u64::from(number(sum)) % MODULUS) == sums;
    if matches(u16::from_le_bytes) || matches(u16::from_be_bytes) { Ok(data.len()) } else { Err(mismatch()) }
}

/// The length without the checksum.
pub fn verify_crc32c(data: &[u8]) -> Result<usize> {
    match data.split_last_chunk() {
        Some((data, &sum)) if crc32c::crc32c(data) == u32::from_le_bytes(sum) => Ok(data.len()),
        _ => Err(damaged("its CRC-32C checksum does not match")),
    }
}

/// The first bytes of all values come first, then all the second ones; bytes that fill no value come last.
fn unshuffle(value_bytes: usize, planes: &[u8], values: &mut [u8]) -> usize {
    fn interleave<const N: usize>(planes: &[u8], values: &mut [u8]) {
        let values = values.as_chunks_mut::<N>().0;
        let count = values.len();
        let planes: [&[u8]; N] = std::array::from_fn(|byte| &planes[byte * count..][..count]);
        for at in 0..count {
            values[at] = std::array::from_fn(|byte| planes[byte][at]);
        }
    }
    let count = planes.len() / value_bytes;
    let whole = count * value_bytes;
    match value_bytes {
        1 => values.copy_from_slice(planes),
        2 => interleave::<2>(planes, values),
        4 => interleave::<4>(planes, values),
        8 => interleave::<8>(planes, values),
        16 => interleave::<16>(planes, values),
        _ => (0..whole).for_each(|at| values[at] = planes[at % value_bytes * count + at / value_bytes]),
    }
    values[whole..].copy_from_slice(&planes[whole..]);
    planes.len()
}

fn undo_lzf(packed: &[u8], plain: &mut [u8]) -> Result<usize> {
    let (Ok(len @ 1..), room) = (u32::try_from(packed.len()), u32::try_from(plain.len()).unwrap_or(u32::MAX)) else {
        return Err(corrupt("LZF"));
    };
    // SAFETY: the decoder checks every read and write against these lengths, given one byte at least.
    match unsafe { lzf_sys::lzf_decompress(packed.as_ptr().cast(), len, plain.as_mut_ptr().cast(), room) } {
        0 => Err(corrupt("LZF")),
        len => Ok(len as usize),
    }
}

fn undo_zstd(packed: &[u8], plain: &mut [u8]) -> Result<usize> {
    // SAFETY: the decoder checks every read and write against these lengths.
    let len = unsafe {
        zstd_sys::ZSTD_decompress(plain.as_mut_ptr().cast(), plain.len(), packed.as_ptr().cast(), packed.len())
    };
    // Its error codes are the highest numbers.
    if len <= plain.len() { Ok(len) } else { Err(corrupt("zstd")) }
}

fn undo_lz4(packed: &[u8], plain: &mut [u8]) -> Option<usize> {
    let (len, block) = packed.split_first_chunk()?;
    let (len, block_len) = (i32::from_le_bytes(*len), i32::try_from(block.len()).ok()?);
    let plain = plain.get_mut(..usize::try_from(len).ok()?)?;
    // SAFETY: the decoder checks every read and write against these lengths.
    let decoded =
        unsafe { lz4_sys::LZ4_decompress_safe(block.as_ptr().cast(), plain.as_mut_ptr().cast(), block_len, len) };
    (decoded == len).then_some(plain.len())
}

fn undo_blosc(packed: &[u8], plain: &mut [u8]) -> Result<usize> {
    const SNAPPY: u8 = 2;
    let (from, mut len) = (packed.as_ptr().cast(), 0);
    // SAFETY: the first call confirms that the frame's own lengths lie within `packed`, which makes the second safe.
    let status = unsafe {
        match blosc_src::blosc_cbuffer_validate(from, packed.len(), &mut len) {
            0 => {
                blosc_src::blosc_decompress_ctx(from, plain.as_mut_ptr().cast(), plain.len().min(i32::MAX as usize), 1)
            }
            _ => -1,
        }
    };
    match usize::try_from(status) {
        Ok(decoded) if decoded == len => Ok(len),
        _ if packed.get(2).is_some_and(|flags| flags >> 5 == SNAPPY) => {
            Err(Error::invalid("it is compressed by Blosc with Snappy, which is not built in")
                .with_help("write it again with Blosc's lz4, zstd, zlib or blosclz"))
        }
        _ => Err(corrupt("Blosc")),
    }
}
