//! Boxes of an array from HDF5, .npy and noise, and to HDF5 and .npy; publishing an output.
//!
//! Reading has three layers. A storage (`flat`, or `h5`'s chunks and selections) yields the stored bytes of a box,
//! `decoding` turns them into numbers, and a [`Source`] shares the work among threads and checks the cells.

mod array;
mod cells;
mod claim;
mod convert;
mod decoding;
mod direct;
mod dtype;
mod element;
mod filters;
mod flat;
mod format;
mod h5;
mod identity;
mod listing;
mod metadata;
mod name;
mod noise;
mod npy;
mod output;
mod receipt;
mod refusal;
mod runs;
mod scratch;
mod source;
mod system;
#[cfg(test)]
mod tests;

pub use claim::{Claim, hidden_beside, stable_hash};
pub use convert::{CONVERT_BYTES, Converted, convert};
pub use dtype::Dtype;
pub use h5::hdf5_version;
pub use identity::Identity;
pub use listing::{Entry, Listing, list};
pub use metadata::{Metadata, Record};
pub use name::ArrayName;
pub use output::{Contents, Output};
pub use receipt::{Receipt, Stamp};
pub use refusal::check_output;
pub use runs::tiles;
pub use scratch::{PAGE, SCRATCH_STAGING_BYTES, Scratch, Shelving, Staging, scratch_failure};
pub use source::{Onlooker, Source};
pub use system::{folder_of, free_bytes, plain_words};

use crate::error::Error;

/// The error with the name of what it is about in front.
fn about(subject: impl std::fmt::Display, error: Error) -> Error {
    let named = Error::new(error.kind(), format!("{subject}: {}", error.message()));
    match error.help() {
        Some(help) => named.with_help(help),
        None => named,
    }
}
