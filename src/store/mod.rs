//! Boxes of an array from HDF5, .npy and noise, and to HDF5 and .npy; publishing an output.
//!
//! Reading has three layers. A storage (`flat`, or `h5`'s chunks and selections) yields the stored bytes of a box,
//! `decoding` turns them into numbers, and a [`Source`] shares the work among threads and checks the cells.

mod decode;
mod describe;
mod formats;
mod identity;
mod listing;
mod publish;
mod runs;
mod source;
mod system;
#[cfg(test)]
mod tests;
mod write;

pub use describe::dtype::Dtype;
pub use describe::metadata::{DROP_RECORD, Metadata, label};
pub use describe::name::ArrayName;
pub use describe::spectrum::{Order, Record, Spectrum, command_of};
pub use formats::h5::hdf5_version;
pub use identity::{Identity, Likeness};
pub use listing::{Entry, Listing, list};
pub use publish::claim::Claim;
pub use publish::liveness;
pub use publish::paths::{hidden_beside, names_in, stable_hash, sync_folder, true_name, write_new};
pub use publish::receipt::{FileStamp, Receipt};
pub use publish::refusal::check_output;
pub use runs::tiles;
pub use source::files_sought;
pub use source::{ReadObserver, Source};
pub use system::{folder_of, free_bytes, plain_words};
pub use write::checksum::Checksum;
pub use write::convert::{Conversion, Copier};
pub use write::output::{Contents, Output};
pub use write::scratch::{PAGE, SCRATCH_STAGING_BYTES, Scratch, ScratchLayout, Staging, scratch_failure};

use self::formats::{detect as format, h5};
use crate::error::Error;

/// The error with the name of what it is about in front.
fn about(subject: impl std::fmt::Display, error: Error) -> Error {
    error.about(subject)
}
