//! Compressing a chunk.

use std::ffi::c_int;
use std::fmt;
use std::str::FromStr;

use libdeflater::{CompressionLvl, Compressor};

use crate::error::{Cause, Error, Result};

const MIB: usize = 1 << 20;

/// How an output's chunks are compressed, with the level. It parses from `gzip`, `zstd:7` and the like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Compression {
    /// 0 to 9, and 4 if the text names none.
    Gzip(u8),
    /// 1 to 22, and 3 if the text names none.
    Zstd(u8),
}

impl Compression {
    const EXPECTED: &str =
        "expected gzip or zstd, or with a level \"gzip:0\" to \"gzip:9\" or \"zstd:1\" to \"zstd:22\"";

    pub(super) fn checked(self) -> Result<Self, &'static str> {
        if matches!(self, Self::Gzip(0..=9) | Self::Zstd(1..=22)) { Ok(self) } else { Err(Self::EXPECTED) }
    }
}

impl FromStr for Compression {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, level) = match text.split_once(':') {
            Some((name, level)) => (name, Some(level.trim().parse().or(Err(Self::EXPECTED))?)),
            None => (text, None),
        };
        match name.trim().to_lowercase().as_str() {
            "gzip" => Self::Gzip(level.unwrap_or(4)).checked(),
            "zstd" => Self::Zstd(level.unwrap_or(3)).checked(),
            _ => Err(Self::EXPECTED),
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gzip(level) => write!(f, "gzip:{level}"),
            Self::Zstd(level) => write!(f, "zstd:{level}"),
        }
    }
}

/// A compression, in the wrapping that a format gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoder {
    Plain,
    Zlib(u8),
    Gzip(u8),
    Zstd(u8),
    /// With Blosc's own level, of which n is zstd's 2n − 1. It does not shuffle, so it is the codec that Zarr has.
    BloscZstd(u8),
}

impl Encoder {
    pub fn for_hdf5(compression: Compression) -> Self {
        match compression {
            Compression::Gzip(level) => Self::Zlib(level),
            Compression::Zstd(level) => Self::BloscZstd(level.div_ceil(2).min(9)),
        }
    }

    pub fn for_zarr(compression: Compression) -> Self {
        match compression {
            Compression::Gzip(level) => Self::Gzip(level),
            Compression::Zstd(level) => Self::Zstd(level),
        }
    }

    /// Room for a chunk of `bytes` that does not compress, in any wrapping.
    pub fn room(bytes: usize) -> usize {
        bytes + bytes / 128 + 256
    }

    /// A bound on the memory that one call takes.
    pub fn working_bytes(self, bytes: usize) -> usize {
        // Its tables grow with the level, until they have some entries for each byte.
        let zstd = |level: u8| (MIB << (level / 2 + 1)).min(16 * bytes.next_power_of_two() + 2 * MIB);
        match self {
            Self::Plain => 0,
            Self::Zlib(_) | Self::Gzip(_) => MIB,
            Self::Zstd(level) => zstd(level),
            Self::BloscZstd(level) => zstd(2 * level - 1) + 3 * bytes.min(MIB),
        }
    }

    /// Returns the length of what it has left in `encoded`, which has the [`room`](Self::room).
    pub fn encode(self, values: &[u8], value_bytes: usize, encoded: &mut [u8]) -> Result<usize> {
        let deflater = |level: u8| Compressor::new(CompressionLvl::new(level.into()).expect("the level was checked"));
        let (from, to) = (values.as_ptr().cast(), encoded.as_mut_ptr().cast());
        let len = match self {
            Self::Plain => {
                encoded[..values.len()].copy_from_slice(values);
                Some(values.len())
            }
            Self::Zlib(level) => deflater(level).zlib_compress(values, encoded).ok(),
            Self::Gzip(level) => deflater(level).gzip_compress(values, encoded).ok(),
            // SAFETY: both buffers have the lengths that are given.
            Self::Zstd(level) => unsafe {
                let len = zstd_sys::ZSTD_compress(to, encoded.len(), from, values.len(), level.into());
                (zstd_sys::ZSTD_isError(len) == 0).then_some(len)
            },
            Self::BloscZstd(level) => {
                let (level, name) = (c_int::from(level), c"zstd".as_ptr());
                let (shuffle, block_bytes, threads) = (0, 0, 1);
                let (bytes, room) = (values.len(), encoded.len());
                // SAFETY: both buffers have the lengths that are given, and the name ends in NUL.
                let len = unsafe {
                    blosc_src::blosc_compress_ctx(
                        level,
                        shuffle,
                        value_bytes,
                        bytes,
                        from,
                        to,
                        room,
                        name,
                        block_bytes,
                        threads,
                    )
                };
                usize::try_from(len).ok().filter(|&len| len > 0)
            }
        };
        len.ok_or_else(|| Error::failed("out of memory while compressing a chunk").with_cause(Cause::OutOfMemory))
    }
}
