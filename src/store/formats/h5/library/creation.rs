//! Making datasets.

use hdf5::globals::{H5P_DATASET_CREATE, H5P_LINK_CREATE};
use hdf5_sys::h5d::{H5D_alloc_time_t, H5D_fill_time_t, H5Dcreate2};
use hdf5_sys::h5p::*;

use super::{Id, c_text, call, own, space};
use crate::error::Result;
use crate::store::AttributeMap;

/// For a link that brings its groups with it.
pub fn link_properties() -> Result<Id> {
    let properties = own!(H5Pcreate(*H5P_LINK_CREATE))?;
    call!(H5Pset_create_intermediate_group(properties.0, 1))?;
    Ok(properties)
}

/// For a dataset that will get these attributes of the user's.
pub fn dataset_properties(allocation: H5D_alloc_time_t, attributes: &AttributeMap) -> Result<Id> {
    let properties = own!(H5Pcreate(*H5P_DATASET_CREATE))?;
    call!(H5Pset_alloc_time(properties.0, allocation))?;
    if allocation == H5D_alloc_time_t::H5D_ALLOC_TIME_EARLY {
        call!(H5Pset_fill_time(properties.0, H5D_fill_time_t::H5D_FILL_TIME_NEVER))?;
    }
    if !attributes.is_empty() {
        // This brings the later kind of header, which takes attributes of over 64 KiB.
        call!(H5Pset_attr_creation_order(properties.0, H5P_CRT_ORDER_TRACKED))?;
    }
    // The same job then gives the same bytes.
    call!(H5Pset_obj_track_times(properties.0, 0))?;
    Ok(properties)
}

pub fn new_dataset(file: &hdf5::File, name: &str, datatype: &Id, shape: &[usize], properties: &Id) -> Result<Id> {
    let (name, space, link) = (c_text(name)?, space(shape)?, link_properties()?);
    Ok(own!(H5Dcreate2(file.id(), name.as_ptr(), datatype.0, space.0, link.0, properties.0, H5P_DEFAULT))?)
}
