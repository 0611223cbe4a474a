//! Packing an output: every rank encodes its own chunks and writes them. Only their places take one rank.

mod distributed;
mod hdf5;
pub mod ledger;
pub mod packer;
mod target;
mod zarr;
