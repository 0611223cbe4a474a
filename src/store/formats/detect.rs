//! Telling a file's format by its content.

use std::os::unix::fs::FileExt;
use std::path::Path;

use super::fits::{self, Fits};
use super::h5::Hdf5Reader;
use super::interface::Reader;
use super::mrc::{self, Mrc};
use super::npy::{Npy, header};
use super::zarr::{self, Zarr};
use crate::error::{Error, Result};
use crate::store::system;

const HDF5_SIGNATURE: &[u8; 8] = b"\x89HDF\r\n\x1a\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// With the program that wrote it, if its user block names one that keeps arrays in column order.
    Hdf5 {
        program: Option<&'static str>,
    },
    Npy,
    Zarr,
    Fits,
    Mrc,
    /// What it is, and how to get an array out of it.
    Other {
        what: &'static str,
        help: &'static str,
    },
    Unknown,
}

const FROM_MATLAB: &str = "save it again with save(..., '-v7.3') in MATLAB, or save -hdf5 in Octave";
const FROM_NETCDF: &str = "convert it to netCDF-4: nccopy -k nc4 IN.nc OUT.nc";
const SAVE_AGAIN: &str = "save the array as HDF5 or .npy";
const AS_RAW: &str = "save the array as HDF5 or .npy, or name plain bytes as raw:SHAPE:DTYPE[:OFFSET]:PATH";

/// First bytes, what they mean and what to do.
const OTHERS: [(&[u8], &str, &str); 14] = [
    (
        b"PK\x03\x04",
        "a zip archive, such as an .npz file",
        "unzip it, and name one of its .npy files or its Zarr store",
    ),
    (b"PK\x05\x06", "an empty zip archive or .npz file", SAVE_AGAIN),
    (b"MATLAB 5", "an old MATLAB .mat file (v5 to v7), which is not HDF5", FROM_MATLAB),
    (b"CDF\x01", "a netCDF-3 (classic) file, which is not HDF5", FROM_NETCDF),
    (b"CDF\x02", "a netCDF-3 (64-bit offset) file, which is not HDF5", FROM_NETCDF),
    (b"CDF\x05", "a netCDF-3 (CDF-5) file, which is not HDF5", FROM_NETCDF),
    (b"\x0e\x03\x13\x01", "an HDF4 file", "convert it with h4toh5"),
    (b"# Created by Octave", "an Octave text file", FROM_MATLAB),
    (b"Octave-1-", "an Octave binary file", FROM_MATLAB),
    (b"\x1f\x8b", "compressed with gzip", "unpack it with gunzip"),
    (b"II*\0", "a TIFF image", SAVE_AGAIN),
    (b"MM\0*", "a TIFF image", SAVE_AGAIN),
    (b"\x89PNG", "a PNG image", SAVE_AGAIN),
    (b"version https://git-lfs", "a Git LFS pointer, not the data", "fetch the data with git lfs pull"),
];

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        if path.is_dir() && zarr::document_in(path).is_some() {
            return Ok(Self::Zarr);
        }
        let (file, size) = system::open(path)?;
        let mut head = vec![0; size.min(256)];
        let unreadable =
            |cause| Error::failed(format!("cannot read {}: {}", path.display(), system::plain_words(&cause)));
        file.read_exact_at(&mut head, 0).map_err(unreadable)?;
        if head.starts_with(header::MAGIC) {
            return Ok(Self::Npy);
        }
        if head.starts_with(fits::header::SIGNATURE) {
            return Ok(Self::Fits);
        }
        // HDF5 begins at 0, or after a user block of 512 bytes times a power of two.
        for offset in std::iter::once(0).chain((9..63).map(|power| 1 << power)).take_while(|offset| offset + 8 <= size)
        {
            let mut signature = [0; 8];
            file.read_exact_at(&mut signature, offset as u64).map_err(unreadable)?;
            if &signature == HDF5_SIGNATURE {
                let text = String::from_utf8_lossy(&head[..offset.min(128)]);
                return Ok(Self::Hdf5 { program: ["MATLAB", "Julia"].into_iter().find(|name| text.contains(name)) });
            }
        }
        let other = OTHERS.iter().find(|other| head.starts_with(other.0));
        Ok(match (other, &head[..]) {
            (Some(&(_, what, help)), _) => Self::Other { what, help },
            _ if mrc::has_signature(&head) => Self::Mrc,
            (_, [0x80, 2..=5, ..]) => Self::Other { what: "a Python pickle", help: SAVE_AGAIN },
            _ if is_matlab_4(&head) => {
                Self::Other { what: "an old MATLAB .mat file (v4), which is not HDF5", help: FROM_MATLAB }
            }
            _ => Self::Unknown,
        })
    }

    /// Fails for a format that is not read, and says what the file at `path` is.
    pub fn reader(self, path: &Path) -> Result<Box<dyn Reader>> {
        let (what, help) = match self {
            Self::Hdf5 { program } => return Ok(Box::new(Hdf5Reader { program })),
            Self::Npy => return Ok(Box::new(Npy)),
            Self::Zarr => return Ok(Box::new(Zarr)),
            Self::Fits => return Ok(Box::new(Fits)),
            Self::Mrc => return Ok(Box::new(Mrc)),
            Self::Other { what, help } => (what, help),
            _ if path.metadata().is_ok_and(|facts| facts.len() == 0) => ("empty", system::COPY_AGAIN),
            _ => ("neither an HDF5 nor a .npy, FITS or MRC file, or it is truncated or damaged", AS_RAW),
        };
        Err(Error::invalid(format!("{} is {what}", path.display())).with_help(help))
    }
}

/// Version 4 has no signature: five integers (type, rows, columns, complex, name length), then a name.
fn is_matlab_4(head: &[u8]) -> bool {
    [u32::from_le_bytes, u32::from_be_bytes].iter().any(|number| match head.as_chunks::<4>().0 {
        [kind, _, _, complex, name, [letter, ..], ..] => {
            number(*kind) < 1053
                && number(*complex) < 2
                && (2..65).contains(&number(*name))
                && letter.is_ascii_alphabetic()
        }
        _ => false,
    })
}
