//! A virtual file driver, by which the library reads and writes an [`Overlay`] in place of a file.
//!
//! The bindings' structures for this lack fields, so these follow `H5FDdevelop.h`.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use hdf5_sys::h5d::H5Dwrite_chunk;
use hdf5_sys::h5f::{H5F_ACC_RDWR, H5F_ACC_TRUNC, H5Fcreate, H5Fopen};
use hdf5_sys::h5fd::H5FDregister;
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::{H5P_DEFAULT, H5Pget_driver_info, H5Pset_driver};

use super::overlay::Overlay;
use super::{Id, ask, call, checked, sizes};
use crate::error::{Error, Result};

/// The kinds of space, of which the library keeps the free ones of structure and of values apart.
const STRUCTURE: c_int = 1;
const VALUES: c_int = 3;
/// Closing the file closes all that is open in it.
const CLOSES_ALL: c_int = 3;

/// `H5FD_class_t`. Arrays stand for neighbouring callbacks that are left null.
#[repr(C)]
struct DriverClass {
    #[cfg(hdf5_1_14)]
    version_and_number: [c_int; 2],
    name: *const c_char,
    largest_address: u64,
    close_degree: c_int,
    termination_and_superblock: [usize; 4],
    info_bytes: usize,
    property_lists: [usize; 6],
    open: unsafe extern "C" fn(*const c_char, c_uint, hid_t, u64) -> *mut DriverFile,
    close: unsafe extern "C" fn(*mut DriverFile) -> c_int,
    features_and_allocation: [usize; 5],
    allocated: extern "C" fn(&DriverFile, c_int) -> u64,
    set_allocated: extern "C" fn(&DriverFile, c_int, u64) -> c_int,
    len: extern "C" fn(&DriverFile, c_int) -> u64,
    handle: usize,
    read: unsafe extern "C" fn(&DriverFile, c_int, hid_t, u64, usize, *mut u8) -> c_int,
    write: unsafe extern "C" fn(&DriverFile, c_int, hid_t, u64, usize, *const u8) -> c_int,
    flushing_and_locking: [usize; if cfg!(hdf5_1_14) { 10 } else { 4 }],
    free_lists: [c_int; 7],
}

/// Begins with room for the library's `H5FD_t`.
#[repr(C)]
struct DriverFile {
    common: [u64; 32],
    overlay: SharedOverlay,
}

#[derive(Clone)]
pub struct SharedOverlay(Arc<Mutex<Overlay>>);

unsafe extern "C" fn open(_: *const c_char, _: c_uint, access: hid_t, _: u64) -> *mut DriverFile {
    // SAFETY: the list holds the pointer that `SharedOverlay::open` gave it, and that call is under way.
    let overlay = unsafe { (**H5Pget_driver_info(access).cast::<*const SharedOverlay>()).clone() };
    Box::into_raw(Box::new(DriverFile { common: [0; 32], overlay }))
}

unsafe extern "C" fn close(file: *mut DriverFile) -> c_int {
    // SAFETY: it came from `open`, and is closed once.
    drop(unsafe { Box::from_raw(file) });
    0
}

extern "C" fn allocated(file: &DriverFile, _: c_int) -> u64 {
    file.overlay.get().allocated as u64
}

extern "C" fn set_allocated(file: &DriverFile, _: c_int, end: u64) -> c_int {
    file.overlay.get().allocated = end as usize;
    0
}

extern "C" fn len(file: &DriverFile, _: c_int) -> u64 {
    file.overlay.get().len as u64
}

unsafe extern "C" fn read(file: &DriverFile, _: c_int, _: hid_t, at: u64, len: usize, to: *mut u8) -> c_int {
    // SAFETY: the library lends `len` bytes, which are given values first.
    let bytes = unsafe {
        to.write_bytes(0, len);
        std::slice::from_raw_parts_mut(to, len)
    };
    if file.overlay.get().read(at as usize, bytes) { 0 } else { -1 }
}

unsafe extern "C" fn write(file: &DriverFile, _: c_int, _: hid_t, at: u64, len: usize, from: *const u8) -> c_int {
    // SAFETY: the library lends `len` bytes.
    file.overlay.get().write(at as usize, unsafe { std::slice::from_raw_parts(from, len) });
    0
}

static DRIVER: LazyLock<hid_t> = LazyLock::new(|| {
    let class = DriverClass {
        // The numbers from 256 to 511 are free for drivers that leave no trace in a file.
        #[cfg(hdf5_1_14)]
        version_and_number: [1, 479],
        name: c"vastfft".as_ptr(),
        largest_address: i64::MAX as u64,
        close_degree: CLOSES_ALL,
        termination_and_superblock: [0; _],
        info_bytes: size_of::<*const SharedOverlay>(),
        property_lists: [0; _],
        open,
        close,
        features_and_allocation: [0; _],
        allocated,
        set_allocated,
        len,
        handle: 0,
        read,
        write,
        flushing_and_locking: [0; _],
        free_lists: [STRUCTURE, STRUCTURE, STRUCTURE, VALUES, VALUES, STRUCTURE, STRUCTURE],
    };
    // The library copies the class.
    ask!(H5FDregister((&raw const class).cast()))
});

impl SharedOverlay {
    pub fn new(overlay: Overlay) -> Self {
        Self(Arc::new(Mutex::new(overlay)))
    }

    /// The library must not be called while this is held.
    pub fn get(&self) -> MutexGuard<'_, Overlay> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Opens the overlay for writing, with these access properties. An empty one becomes a new file.
    pub fn open(&self, access: hid_t) -> Result<hdf5::File> {
        let (driver, info, name, is_new) = (*DRIVER, std::ptr::from_ref(self), c"overlay", self.get().len == 0);
        call!(H5Pset_driver(access, driver, (&raw const info).cast::<c_void>()))?;
        let id = if is_new {
            call!(H5Fcreate(name.as_ptr(), H5F_ACC_TRUNC, H5P_DEFAULT, access))
        } else {
            call!(H5Fopen(name.as_ptr(), H5F_ACC_RDWR, access))
        }?;
        // SAFETY: the identifier is new, and has no other owner.
        Ok(checked(unsafe { hdf5::from_id(id) })?)
    }

    /// Enters a chunk as long as `placeholder` in a dataset's index, and returns its place. Nothing is written there.
    pub fn place_chunk(&self, dataset: &Id, start: &[usize], placeholder: &[u8]) -> Result<usize> {
        let (start, bytes) = (sizes(start), placeholder.as_ptr());
        self.get().placeholder = Some((bytes.addr(), None));
        let status = call!(H5Dwrite_chunk(dataset.0, H5P_DEFAULT, 0, start.as_ptr(), placeholder.len(), bytes.cast()));
        let place = self.get().placeholder.take().and_then(|(_, place)| place);
        status?;
        place.ok_or_else(|| Error::failed("this version of HDF5 does not tell where it puts a chunk"))
    }
}
