//! NumPy's .npy files.

pub mod header;
mod literal;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use self::header::{Header, WRITTEN_BYTES, write_header};
use super::interface::{Contents, Found, Reader, Writer, refuse_dataset};
use crate::error::{Error, Result};
use crate::geometry::checked_shape;
use crate::store::decode::decoding::Decoding;
use crate::store::runs::c_order;
use crate::store::{Listing, system};

pub struct Npy;

fn open(path: &Path) -> Result<Found> {
    let header = Header::read(system::open(path)?.0)?;
    let (element, shape) = (header.element?, checked_shape(&header.shape)?);
    let order = if header.fortran_order { (0..shape.len()).rev().collect() } else { c_order(shape.len()) };
    Found::flat(path, header.offset, shape, &order, Decoding::plain(element))
}

impl Reader for Npy {
    fn open(&self, path: &Path, dataset: Option<&str>) -> Result<Found> {
        refuse_dataset(path, "a .npy file", dataset)?;
        open(path).map_err(|error| error.about(path.display()))
    }

    fn list(&self, path: &Path, dataset: Option<&str>) -> Result<Listing> {
        Ok(self.open(path, dataset)?.listing("npy"))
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
