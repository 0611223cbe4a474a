//! Boxes of an array from HDF5, .npy, Zarr, FITS, MRC, plain bytes, noise and formulas, and to HDF5 and .npy; publishing an output.
//!
//! A format's reader finds an array and describes it. Its storage yields the stored bytes of a box, `decode` turns
//! them into numbers, and a [`Source`] shares the work among threads and checks the cells.

mod decode;
mod describe;
mod digest;
mod formats;
mod identity;
mod patch;
pub mod pattern;
mod publish;
mod runs;
mod source;
pub mod stripes;
mod system;
#[cfg(test)]
mod tests;
mod write;

pub use describe::attribute::{Attribute, AttributeMap, AttributeValues};
pub use describe::codec::Compression;
pub use describe::dtype::Dtype;
pub use describe::index::Index;
pub use describe::listing::Listing;
pub use describe::metadata::{Axis, Coordinates, DROP_RECORD, Grid, Metadata, label};
pub use describe::name::ArrayName;
pub use describe::packing::{OutputFormat, Packing, WriteOptions};
pub use describe::sampling::{NormAxes, Sampling};
pub use describe::selection::{Pick, Selection};
pub use describe::spectrum::{Order, Origin, Record, Spectrum, command_of};
pub use digest::for_each_file;
pub use formats::h5::hdf5_version;
pub use formats::interface::Contents;
pub use identity::{Identity, Likeness};
pub use publish::claim::Claim;
pub use publish::liveness;
pub use publish::paths::{hidden_beside, stable_hash, true_name};
pub use publish::receipt::{FileStamp, Receipt};
pub use publish::refusal::{anchor, check_output, check_plain_output, output_stamp};
pub use runs::tiles;
pub use source::{ReadObserver, Sampler, Source, Surveys, files_sought, list};
pub use system::{folder_of, free_bytes, is_same_file, names_in, plain_words, sync_folder, write_new};
pub use write::checksum::Checksum;
pub use write::convert::{Conversion, Copier};
pub use write::output::{Output, STAGING_BYTES as OUTPUT_STAGING_BYTES};
pub use write::packed::packer::Packer;
pub use write::scratch::{PAGE, SCRATCH_STAGING_BYTES, Scratch, ScratchLayout, Staging, scratch_failure};

/// For the fuzzer.
pub mod parsers {
    pub use super::ArrayName;
    pub use super::decode::filters::{Filter, undo};
    pub use super::describe::index::Index;
    pub use super::formats::detect::Format;
    pub use super::formats::fits::{header::units as fits_units, image as fits_image};
    pub use super::formats::mrc::MrcHeader;
    pub use super::formats::npy::header::{Header, MAGIC, write_header};
    pub use super::formats::zarr::document::{ArrayDocument, parse_json};
    pub use crate::geometry::{Bytes, checked_shape};
}
