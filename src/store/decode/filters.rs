//! Undoing HDF5's common filters outside its library, which would decode on one thread and with a slower inflate.

use crate::error::{Error, Result};
use crate::store::system::damaged;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    Gzip,
    /// With the bytes in a value.
    Shuffle(usize),
    Fletcher32,
    Lzf,
    Blosc,
}

impl Filter {
    /// The filter with this number in HDF5's register, if it is built in.
    pub fn numbered(id: i32, parameters: &[u32]) -> Option<Self> {
        match (id, parameters) {
            (1, _) => Some(Self::Gzip),
            (2, &[bytes @ (1..), ..]) => Some(Self::Shuffle(bytes as usize)),
            (3, _) => Some(Self::Fletcher32),
            (32000, _) => Some(Self::Lzf),
            (32001, _) => Some(Self::Blosc),
            _ => None,
        }
    }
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
            Filter::Shuffle(bytes) => unshuffle(*bytes, packed, &mut spare[..len]),
            Filter::Gzip => {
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
