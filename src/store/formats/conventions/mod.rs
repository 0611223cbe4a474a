//! What attributes and coordinates say of an array, in HDF5 and in Zarr alike.

pub mod attributes;
pub mod cf;
pub mod reconcile;
pub mod record;
pub mod scale;
