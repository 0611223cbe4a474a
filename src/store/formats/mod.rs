//! The formats: HDF5, .npy, Zarr, FITS, MRC, plain bytes and noise.

pub mod axes;
pub mod conventions;
pub mod detect;
pub mod fits;
pub mod h5;
pub mod interface;
pub mod mrc;
pub mod noise;
pub mod normal;
pub mod npy;
mod raw;
pub mod zarr;
