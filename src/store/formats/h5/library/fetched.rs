//! Values as the library reads them, in which strings and lists of varying length are pointers to memory of its own.

use std::ffi::{CStr, c_char, c_void};

#[cfg(not(hdf5_1_12))]
use hdf5_sys::h5d::H5Dvlen_reclaim as H5Treclaim;
use hdf5_sys::h5p::H5P_DEFAULT;
#[cfg(hdf5_1_12)]
use hdf5_sys::h5t::H5Treclaim;
use hdf5_sys::h5t::{H5T_class_t, H5Tis_variable_str};

use super::{Failure, Id, ask, call, space, types, until_nul};
use crate::error::Result;

pub struct Fetched<'a> {
    datatype: &'a Id,
    count: usize,
    words: Vec<u64>,
}

impl<'a> Fetched<'a> {
    /// `read` is given room for `count` values of the type.
    pub fn new(datatype: &'a Id, count: usize, read: impl FnOnce(*mut c_void) -> Result<i32, Failure>) -> Result<Self> {
        let mut words = vec![0u64; (count * types::size(datatype)).div_ceil(size_of::<u64>()) + 1];
        read(words.as_mut_ptr().cast())?;
        Ok(Self { datatype, count, words })
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.count * types::size(self.datatype)]
    }

    /// Empty unless they are strings.
    pub fn texts(&self) -> Result<Vec<String>> {
        if types::class(self.datatype) != H5T_class_t::H5T_STRING {
            return Ok(Vec::new());
        }
        let values = self.bytes().chunks(types::size(self.datatype).max(1));
        if call!(H5Tis_variable_str(self.datatype.0))? == 0 {
            return Ok(values.map(|bytes| until_nul(bytes).trim_end().to_owned()).collect());
        }
        let text = |bytes: &[u8]| {
            let pointer = std::ptr::with_exposed_provenance::<c_char>(bytemuck::pod_read_unaligned(bytes));
            // SAFETY: the library gives null, or text that ends in NUL and lives as long as these values.
            let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned());
            text.unwrap_or_default()
        };
        Ok(values.map(text).collect())
    }
}

impl Drop for Fetched<'_> {
    fn drop(&mut self) {
        if let Ok(space) = space(&[self.count]) {
            ask!(H5Treclaim(self.datatype.0, space.0, H5P_DEFAULT, self.words.as_mut_ptr().cast()));
        }
    }
}
