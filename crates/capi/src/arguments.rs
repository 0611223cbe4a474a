//! What plans and reshapes both take: a shape, a type, boxes and arrays.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use vastfft_core::error::{Error, Result};
use vastfft_core::geometry::{Dims, Domain, MAX_DIMS, MAX_VALUES, Notation, Precision, Region, View};
use vastfft_core::library::Lent;

/// The most axes that an array has.
pub const VASTFFT_MAX_DIMS: usize = 16;
const _: () = assert!(VASTFFT_MAX_DIMS == MAX_DIMS);

/// The type of the values: float, double, or a pair of either with the real part first.
pub type vastfft_dtype = c_int;

pub const VASTFFT_FLOAT32: vastfft_dtype = 1;
pub const VASTFFT_FLOAT64: vastfft_dtype = 2;
pub const VASTFFT_COMPLEX64: vastfft_dtype = 3;
pub const VASTFFT_COMPLEX128: vastfft_dtype = 4;

/// A part of the whole array: the indices start[axis] <= i < end[axis]. It may be empty.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct vastfft_box {
    pub start: [i64; VASTFFT_MAX_DIMS],
    pub end: [i64; VASTFFT_MAX_DIMS],
}

impl vastfft_box {
    pub(crate) fn of(region: &Region) -> Self {
        let mut bounds = Self::default();
        for axis in 0..region.ndim() {
            (bounds.start[axis], bounds.end[axis]) = (region.start[axis] as i64, region.range(axis).end as i64);
        }
        bounds
    }

    /// For a box that may reach below 0.
    pub(crate) fn signed_ranges(&self, ndim: usize) -> Vec<Range<isize>> {
        (0..ndim).map(|axis| self.start[axis] as isize..self.end[axis] as isize).collect()
    }

    pub(crate) fn ranges(&self, name: &str, ndim: usize, notation: Notation) -> Result<Vec<Range<usize>>> {
        let unsigned = |(axis, range): (usize, Range<isize>)| {
            if range.start < 0 && !range.is_empty() {
                let axis = notation.axis(axis, ndim);
                return Err(Error::invalid(format!("the {name} starts before the array along axis {axis}")));
            }
            let start = range.start.max(0) as usize;
            Ok(start..start + range.len())
        };
        self.signed_ranges(ndim).into_iter().enumerate().map(unsigned).collect()
    }
}

/// The whole array.
#[derive(Clone, Copy)]
pub(crate) struct GlobalArray {
    pub shape: Dims,
    pub values: (Domain, Precision),
    pub notation: Notation,
}

impl GlobalArray {
    pub fn new(shape: &[i64], dtype: vastfft_dtype, notation: Notation) -> Result<Self> {
        if let Some(axis) = shape.iter().position(|&len| len < 1) {
            let (named, len) = (notation.axis(axis, shape.len()), shape[axis]);
            return Err(Error::invalid(format!("axis {named} has length {len}, and needs 1 or more")));
        }
        Ok(Self { shape: shape.iter().map(|&len| len as usize).collect(), values: values(dtype)?, notation })
    }

    /// # Safety
    /// The shape is null, or has `ndim` entries.
    pub unsafe fn read(ndim: c_int, shape: *const i64, dtype: vastfft_dtype) -> Result<Self> {
        let ndim = checked_ndim(ndim.into())?;
        // SAFETY: the caller's promise.
        Self::new(unsafe { std::slice::from_raw_parts(non_null("shape", shape.cast_mut())?, ndim) }, dtype, Notation::C)
    }
}

pub(crate) fn checked_ndim(ndim: i64) -> Result<usize> {
    if !(1..=MAX_DIMS as i64).contains(&ndim) {
        return Err(Error::invalid(format!("an array has 1 to {MAX_DIMS} axes, not {ndim}")));
    }
    Ok(ndim as usize)
}

pub(crate) fn values(dtype: vastfft_dtype) -> Result<(Domain, Precision)> {
    match dtype {
        VASTFFT_FLOAT32 => Ok((Domain::Real, Precision::Single)),
        VASTFFT_FLOAT64 => Ok((Domain::Real, Precision::Double)),
        VASTFFT_COMPLEX64 => Ok((Domain::Complex, Precision::Single)),
        VASTFFT_COMPLEX128 => Ok((Domain::Complex, Precision::Double)),
        _ => Err(Error::invalid(format!("{dtype} is not a type"))
            .with_help("use VASTFFT_FLOAT32, VASTFFT_FLOAT64, VASTFFT_COMPLEX64 or VASTFFT_COMPLEX128")),
    }
}

pub(crate) fn non_null<V>(name: &str, pointer: *mut V) -> Result<*mut V> {
    if pointer.is_null() {
        return Err(Error::invalid(format!("the {name} is a null pointer")));
    }
    Ok(pointer)
}

/// An array of this box. Its strides count values.
///
/// # Safety
/// The strides are null, or there is one for each axis.
pub(crate) unsafe fn lent(
    first: *const c_void,
    strides: *const i64,
    packed: &View,
    precision: Precision,
) -> Result<Lent> {
    let (first, shape) = (first.cast_mut().cast(), &packed.region.shape);
    if strides.is_null() || packed.region.is_empty() {
        return Ok(Lent::of_view(first, packed, precision));
    }
    // SAFETY: the caller's promise.
    let strides = unsafe { std::slice::from_raw_parts(strides, shape.len()) };
    let reach = |(stride, len): (&i64, &usize)| (stride.unsigned_abs() as usize).saturating_mul(len - 1);
    if strides.iter().zip(&**shape).map(reach).fold(0, usize::saturating_add) > MAX_VALUES {
        return Err(Error::invalid(format!("the strides {strides:?} reach past any memory")));
    }
    let value_bytes = (packed.domain.width() * precision.bytes()) as isize;
    let in_bytes = strides.iter().map(|&stride| (stride as isize).wrapping_mul(value_bytes));
    Ok(Lent::new(first, (packed.domain, precision), shape, in_bytes))
}
