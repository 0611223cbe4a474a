//! The formats: HDF5, .npy and noise.

pub mod detect;
pub mod h5;
pub mod interface;
pub mod noise;
pub mod npy;
