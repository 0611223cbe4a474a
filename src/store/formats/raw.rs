//! Plain bytes, whose layout the name gives.

use std::path::Path;

use super::interface::{Found, Reader};
use crate::error::Result;
use crate::store::Listing;
use crate::store::decode::decoding::Decoding;
use crate::store::decode::element::Element;
use crate::store::describe::name::RawLayout;
use crate::store::runs::c_order;

impl Reader for RawLayout {
    fn open(&self, path: &Path, _: Option<&str>) -> Result<Found> {
        let decoding = Decoding::plain(Element::plain(self.dtype, self.big_endian));
        let found = Found::flat(path, self.offset, self.shape, &c_order(self.shape.len()), decoding);
        found.map_err(|error| {
            let is_too_short = path.is_file();
            if is_too_short { error.with_help("check the shape, the type and the offset") } else { error }
        })
    }

    fn list(&self, path: &Path, dataset: Option<&str>) -> Result<Listing> {
        Ok(self.open(path, dataset)?.listing("raw"))
    }
}
