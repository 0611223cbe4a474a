//! The part of XLA's foreign function interface that the handler needs, declared here so that the package builds
//! without JAX. XLA only ever appends to these structures, so each is cut off after the last field that we use.

use std::ffi::{CString, c_char, c_int, c_void};

use vastfft::{Error, Result};
use vastfft_core::geometry::{Domain, Precision};

/// The interface's version that we were written for, unless XLA's own has the same major number.
const VERSION: [c_int; 2] = [0, 1];
const METADATA_EXTENSION: c_int = 1;
const ARRAY_ATTRIBUTE: c_int = 1;
const UNKNOWN_ERROR: c_int = 2;

/// XLA's numbers for types.
mod types {
    use std::ffi::c_int;

    pub const I64: c_int = 5;
    pub const F32: c_int = 11;
    pub const F64: c_int = 12;
    pub const C64: c_int = 15;
    pub const C128: c_int = 18;
}

#[repr(C)]
struct Header {
    size: usize,
    extension: *const Extension,
}

#[repr(C)]
struct Extension {
    size: usize,
    kind: c_int,
    next: *const Extension,
    /// Only in an extension of that kind.
    metadata: *mut Metadata,
}

#[repr(C)]
struct Version {
    header: Header,
    numbers: [c_int; 2],
}

#[repr(C)]
struct Metadata {
    size: usize,
    version: Version,
    traits: u32,
}

#[repr(C)]
struct ErrorArguments {
    header: Header,
    message: *const c_char,
    code: c_int,
}

#[repr(C)]
struct Api {
    header: Header,
    version: Version,
    internal: *const c_void,
    create_error: unsafe extern "C" fn(*mut ErrorArguments) -> *mut c_void,
}

#[repr(C)]
struct RawBuffer {
    header: Header,
    number_type: c_int,
    first: *mut u8,
    ndim: usize,
    shape: *const usize,
}

#[repr(C)]
struct Buffers {
    header: Header,
    count: usize,
    kinds: *const c_int,
    buffers: *const *const RawBuffer,
}

#[repr(C)]
struct Name {
    first: *const u8,
    len: usize,
}

#[repr(C)]
struct ArrayAttribute {
    number_type: c_int,
    len: usize,
    first: *const c_void,
}

#[repr(C)]
struct Attributes {
    header: Header,
    count: usize,
    kinds: *const c_int,
    names: *const *const Name,
    values: *const *const ArrayAttribute,
}

/// Only XLA makes one, so a reference to it is proof that all that it points to is alive.
#[repr(C)]
pub struct CallFrame {
    header: Header,
    api: *const Api,
    context: *const c_void,
    stage: c_int,
    operands: Buffers,
    results: Buffers,
    attributes: Attributes,
}

/// An array in C order, which is XLA's for the length of the call.
pub struct XlaBuffer<'a> {
    pub first: *mut u8,
    pub shape: &'a [usize],
    pub domain: Domain,
    pub precision: Precision,
}

impl XlaBuffer<'_> {
    pub fn reals(&self) -> usize {
        self.shape.iter().product::<usize>() * self.domain.width()
    }

    /// In bytes.
    pub fn strides(&self) -> Vec<isize> {
        let value = self.domain.width() * self.precision.bytes();
        (1..=self.shape.len()).map(|inner| (self.shape[inner..].iter().product::<usize>() * value) as isize).collect()
    }
}

/// # Safety
/// As `from_raw_parts`, but an empty list may be null.
pub unsafe fn list<'a, V>(first: *const V, len: usize) -> &'a [V] {
    // SAFETY: the caller's promise.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first, len) } }
}

impl Buffers {
    /// The last. Any before it hold no values, as a token that orders the call does not.
    fn array(&self) -> Result<XlaBuffer<'_>> {
        // SAFETY: XLA lists this many buffers, and each has that many lengths.
        let (raw, shape) = unsafe {
            let raw = &**list(self.buffers, self.count).last().ok_or_else(|| Error::invalid("there is no array"))?;
            (raw, list(raw.shape, raw.ndim))
        };
        let (domain, precision) = match raw.number_type {
            types::F32 => (Domain::Real, Precision::Single),
            types::F64 => (Domain::Real, Precision::Double),
            types::C64 => (Domain::Complex, Precision::Single),
            types::C128 => (Domain::Complex, Precision::Double),
            _ => return Err(Error::invalid("the array is in neither single nor double precision")),
        };
        Ok(XlaBuffer { first: raw.first, shape, domain, precision })
    }
}

impl CallFrame {
    /// XLA first calls a handler only to ask for its version. Tells whether this is that call.
    pub fn answer_if_asked(&self) -> bool {
        let extension = self.header.extension;
        // SAFETY: any extension has a kind, and this kind has metadata for us to fill in.
        unsafe {
            if extension.is_null() || (*extension).kind != METADATA_EXTENSION {
                return false;
            }
            let (metadata, theirs) = (&mut *(*extension).metadata, self.api.as_ref().map(|api| api.version.numbers));
            // XLA retires old minor versions, though they differ only in what is appended.
            metadata.version.numbers = theirs.filter(|[major, _]| *major == VERSION[0]).unwrap_or(VERSION);
            metadata.traits = 0;
        }
        true
    }

    /// The operand and the result, which are apart or the same.
    pub fn arrays(&self) -> Result<[XlaBuffer<'_>; 2]> {
        Ok([self.operands.array()?, self.results.array()?])
    }

    /// An attribute of 64-bit integers, none of them negative.
    pub fn integers(&self, name: &str) -> Option<&[usize]> {
        // SAFETY: the array is of this type.
        self.attribute(name, types::I64).map(|array| unsafe { list(array.first.cast(), array.len) })
    }

    pub fn doubles(&self, name: &str) -> Option<&[f64]> {
        // SAFETY: the array is of this type.
        self.attribute(name, types::F64).map(|array| unsafe { list(array.first.cast(), array.len) })
    }

    fn attribute(&self, name: &str, number_type: c_int) -> Option<&ArrayAttribute> {
        let Attributes { count, kinds, names, values, .. } = self.attributes;
        // SAFETY: each list has `count` entries, and a value is read as an array only if its kind says so.
        unsafe {
            let is_named = |&found: &*const Name| list((*found).first, (*found).len) == name.as_bytes();
            let index = list(names, count).iter().position(is_named)?;
            let array = (*kinds.add(index) == ARRAY_ATTRIBUTE).then(|| &**values.add(index))?;
            (array.number_type == number_type).then_some(array)
        }
    }

    /// What a handler returns to fail.
    pub fn failure(&self, message: &str) -> *mut c_void {
        let message = CString::new(message.replace('\0', " ")).expect("the zeros were replaced");
        let header = Header { size: size_of::<ErrorArguments>(), extension: std::ptr::null() };
        let mut arguments = ErrorArguments { header, message: message.as_ptr(), code: UNKNOWN_ERROR };
        // SAFETY: XLA copies the message.
        unsafe { ((*self.api).create_error)(&raw mut arguments) }
    }
}
