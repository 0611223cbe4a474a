//! NumPy's .npy files.

pub mod header;
mod literal;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use self::header::{Header, WRITTEN_BYTES, write_header};
use super::interface::{Contents, Found, Reader, Writer};
use crate::error::{Error, Result};
use crate::geometry::{Bytes, checked_shape};
use crate::store::decode::array::{Access, StoredArray};
use crate::store::decode::decoding::Decoding;
use crate::store::decode::flat::{FileExtent, Flat};
use crate::store::runs::c_order;
use crate::store::{Listing, system};

pub struct Npy;

fn open(path: &Path) -> Result<Found> {
    let (file, size) = system::open(path)?;
    let header = Header::read(file)?;
    let (element, shape) = (header.element?, checked_shape(&header.shape)?);
    let bytes = shape.product().saturating_mul(element.bytes);
    let order = if header.fortran_order { (0..shape.len()).rev().collect() } else { c_order(shape.len()) };
    let flat = Flat::new(vec![FileExtent::open(path, header.offset, bytes)?], &shape, &order, element.bytes);
    let surplus = size.saturating_sub(header.offset + bytes);
    let note = (surplus > 0)
        .then(|| format!("{} has {} after its first array, which are not read", path.display(), Bytes(surplus)));
    let arrays = vec![StoredArray::new(shape, Decoding::plain(element), Access::Flat(Box::new(flat)))];
    Ok(Found { arrays, notes: Vec::from_iter(note), ..Found::default() })
}

impl Reader for Npy {
    fn open(&self, path: &Path, dataset: Option<&str>) -> Result<Found> {
        if let Some(dataset) = dataset {
            return Err(Error::invalid(format!("{} is a .npy file, which has no {dataset}", path.display()))
                .with_help("name the file alone"));
        }
        open(path).map_err(|error| error.about(path.display()))
    }

    fn list(&self, path: &Path, dataset: Option<&str>) -> Result<Listing> {
        let Found { arrays, notes, .. } = self.open(path, dataset)?;
        Ok(Listing::of_one("npy", &arrays[0].shape, arrays[0].decoding.dtype(), notes))
    }
}

impl Writer for Npy {
    /// NumPy refuses a header as long as a stripe.
    fn write_frame(&self, path: &Path, contents: &Contents, _: usize) -> Result<usize> {
        let header = write_header(&contents.shape, contents.dtype);
        let written = File::options().write(true).open(path).and_then(|file| file.write_all_at(&header, 0));
        written.map(|()| WRITTEN_BYTES).map_err(|cause| Error::failed(system::plain_words(&cause)))
    }

    fn find_values(&self, path: &Path, contents: &Contents) -> Option<usize> {
        let mut header = vec![0; WRITTEN_BYTES];
        File::open(path).ok()?.read_exact_at(&mut header, 0).ok()?;
        (header == write_header(&contents.shape, contents.dtype)).then_some(WRITTEN_BYTES)
    }
}
