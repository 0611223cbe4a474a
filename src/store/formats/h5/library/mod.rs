//! Calling the HDF5 library: its lock, its identifiers, and its errors in plain words.

pub mod attributes;
pub mod creation;
pub mod driver;
pub mod fetched;
pub mod node;
pub mod overlay;
pub mod types;

use std::ffi::{CString, c_char};
use std::io;

use hdf5::{MajorErrorCode as Major, MinorErrorCode as Minor};
use hdf5_sys::h5i::{H5Idec_ref, hid_t};
use hdf5_sys::h5s::{H5S_class_t, H5S_seloper_t};
use hdf5_sys::h5s::{H5Screate, H5Screate_simple, H5Sget_simple_extent_dims, H5Sselect_hyperslab};

use crate::error::{Cause, Error, Result};
use crate::store::system::{damaged, plain_words};

/// The most axes that HDF5 allows.
const MOST_AXES: usize = 32;

/// Makes one call, and gives what it returns.
///
/// Pointers among the arguments are to live values of the types that the function takes. Where a buffer's size
/// follows from other arguments, the caller says why it is enough.
macro_rules! ask {
    ($function:ident($($argument:expr),* $(,)?)) => {
        // SAFETY: the lock keeps other threads out of the library, which checks identifiers itself.
        hdf5::sync::sync(|| unsafe { $function($($argument),*) })
    };
}

/// As [`ask`], for a function that fails with a negative number. The lock is held until the cause is fetched.
macro_rules! call {
    ($($call:tt)*) => {
        hdf5::sync::sync(|| hdf5::h5check($crate::store::formats::h5::library::ask!($($call)*)))
            .map_err($crate::store::formats::h5::library::Failure::from)
    };
}

/// As [`call`], for a function that gives a new identifier.
macro_rules! own {
    ($($call:tt)*) => {
        $crate::store::formats::h5::library::call!($($call)*).map($crate::store::formats::h5::library::Id)
    };
}

pub(super) use {ask, call, own};

/// One reference to something in the library.
pub struct Id(pub hid_t);

impl Drop for Id {
    fn drop(&mut self) {
        ask!(H5Idec_ref(self.0));
    }
}

/// The version of the library that is linked.
pub fn hdf5_version() -> String {
    let (major, minor, release) = hdf5::library_version();
    format!("{major}.{minor}.{release}")
}

/// A failed call, as the library tells it.
pub struct Failure {
    /// From the outermost call to the innermost.
    codes: Vec<(Major, Minor)>,
    /// Of the system call that failed, if one did.
    system: Option<io::Error>,
    /// The innermost call's.
    words: String,
}

impl From<hdf5::Error> for Failure {
    fn from(error: hdf5::Error) -> Self {
        let stack = error.stack().unwrap_or_default();
        // The library has no code for `errno`. It promises this form of its description instead.
        let errno = |words: &str| words.rsplit_once(", errno = ")?.1.split(',').next()?.parse().ok();
        Self {
            codes: stack.iter().map(|frame| (frame.major_code(), frame.minor_code())).collect(),
            system: stack.last().and_then(|frame| errno(frame.desc())).map(io::Error::from_raw_os_error),
            words: stack.last().map_or_else(|| error.to_string(), |frame| frame.desc().to_owned()),
        }
    }
}

impl Failure {
    pub fn is_locked_by_writer(&self) -> bool {
        self.system.as_ref().is_some_and(|cause| cause.kind() == io::ErrorKind::WouldBlock)
    }

    /// After asking for a chunk's size. A damaged index fails deeper down.
    pub fn is_unwritten_chunk(&self) -> bool {
        self.codes.last() == Some(&(Major::Dataset, Minor::CantGet))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let being_written = || {
            Error::invalid("another program has the file open for writing, or died while it had")
                .with_help("close the file in that program; after a crash, run h5clear -s on it")
        };
        match (&failure.system, failure.codes.last()) {
            _ if failure.is_locked_by_writer() => being_written(),
            (Some(cause), _) => Error::failed(plain_words(cause)),
            (_, Some((Major::File, Minor::CantOpenFile))) => being_written(),
            (_, Some((_, Minor::Truncated))) => damaged("it is truncated: it is shorter than its header says"),
            (_, Some((Major::Cache | Major::Storage, Minor::ReadError))) => damaged("a checksum does not match"),
            (_, Some((Major::Resource, Minor::NoSpace | Minor::CantAlloc))) => {
                Error::failed("out of memory within HDF5")
                    .with_cause(Cause::OutOfMemory)
                    .with_help("give the job more memory, or the input smaller chunks")
            }
            _ if failure.codes.contains(&(Major::Pipeline, Minor::ReadError)) => {
                damaged("a chunk cannot be decompressed")
            }
            (_, Some((_, Minor::Version) | (Major::Datatype, Minor::Unsupported | Minor::CantLoad))) => {
                Error::invalid(format!("it is damaged, or needs a later HDF5 than this build's {}", hdf5_version()))
            }
            _ => {
                let words = failure.words.lines().next().unwrap_or_default();
                damaged(&format!("it is truncated, or HDF5 cannot make sense of it ({words})"))
            }
        }
    }
}

/// Lets `?` pass on an error of the `hdf5` crate, without naming its type in a public conversion.
pub fn checked<V>(outcome: hdf5::Result<V>) -> Result<V, Failure> {
    outcome.map_err(Failure::from)
}

pub fn c_text(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid(format!("the name '{}' has a NUL in it", text.escape_debug())))
}

/// The text before the first NUL.
pub fn until_nul(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// Text from a function that fills a buffer of a given size, and returns the length that it needs.
pub fn fetch_text(fetch: impl Fn(*mut c_char, usize) -> Result<isize, Failure>) -> Result<String> {
    let mut bytes = vec![0u8; fetch(std::ptr::null_mut(), 0)? as usize + 1];
    fetch(bytes.as_mut_ptr().cast(), bytes.len())?;
    Ok(until_nul(&bytes))
}

pub fn sizes(lengths: &[usize]) -> Vec<u64> {
    lengths.iter().map(|&len| len as u64).collect()
}

/// Lengths from a function that fills an array with one for each axis, and returns their number.
pub fn fetch_lengths(fetch: impl FnOnce(&mut [u64; MOST_AXES]) -> Result<i32, Failure>) -> Result<Vec<usize>> {
    let mut lengths = [0; MOST_AXES];
    let ndim = fetch(&mut lengths)?;
    Ok(lengths.iter().take(ndim as usize).map(|&len| len as usize).collect())
}

/// A dataspace of this shape, or of a scalar.
pub fn space(shape: &[usize]) -> Result<Id> {
    if shape.is_empty() {
        return Ok(own!(H5Screate(H5S_class_t::H5S_SCALAR))?);
    }
    let lengths = sizes(shape);
    Ok(own!(H5Screate_simple(lengths.len() as i32, lengths.as_ptr(), std::ptr::null()))?)
}

pub fn shape_of(space: &Id) -> Result<Vec<usize>> {
    fetch_lengths(|lengths| call!(H5Sget_simple_extent_dims(space.0, lengths.as_mut_ptr(), std::ptr::null_mut())))
}

/// Selects one box in a dataspace.
pub fn select(space: &Id, start: &[usize], shape: &[usize]) -> Result<()> {
    assert!(start.len() == shape.len() && shape.len() == shape_of(space)?.len(), "a box has its dataspace's axes");
    let (start, shape, ones) = (sizes(start), sizes(shape), std::ptr::null());
    call!(H5Sselect_hyperslab(space.0, H5S_seloper_t::H5S_SELECT_SET, start.as_ptr(), ones, shape.as_ptr(), ones))?;
    Ok(())
}
