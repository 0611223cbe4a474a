//! What the attributes of other programs mean, and our own.

pub mod netcdf;
pub mod nexus;
pub mod openpmd;
