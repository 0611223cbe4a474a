//! The memory of NumPy arrays. The package has checked their types; what soundness needs is checked again here.

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use vastfft::Error;
use vastfft_core::geometry::{Domain, Precision};
use vastfft_core::library::Lent;

fn start(buffer: &PyUntypedBuffer) -> PyResult<*mut u8> {
    match buffer.len_bytes() {
        _ if !buffer.is_c_contiguous() => Err(PyValueError::new_err("the array is not C-contiguous")),
        0 => Ok(std::ptr::dangling_mut::<f64>().cast()),
        _ => Ok(buffer.buf_ptr().cast()),
    }
}

/// # Safety
/// Nothing writes the array while the slice lives.
pub unsafe fn bytes(buffer: &PyUntypedBuffer) -> PyResult<&[u8]> {
    // SAFETY: a contiguous buffer is this many bytes, and is kept alive by the borrow.
    Ok(unsafe { std::slice::from_raw_parts(start(buffer)?, buffer.len_bytes()) })
}

/// # Safety
/// Nothing else uses the array while the slice lives.
#[expect(clippy::mut_from_ref, reason = "a buffer is a handle on memory that it does not own")]
pub unsafe fn bytes_mut(buffer: &PyUntypedBuffer) -> PyResult<&mut [u8]> {
    if buffer.readonly() {
        return Err(PyValueError::new_err("the array is read-only"));
    }
    // SAFETY: as in `bytes`, with the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts_mut(start(buffer)?, buffer.len_bytes()) })
}

pub fn cast_mut(bytes: &mut [u8]) -> PyResult<&mut [f64]> {
    // SAFETY: any eight bytes are an `f64`.
    match unsafe { bytes.align_to_mut() } {
        ([], values, []) => Ok(values),
        _ => Err(PyValueError::new_err("the array is not one of aligned doubles")),
    }
}

/// An array of any strides, which stays alive for as long as this does.
#[derive(FromPyObject)]
pub struct LentArray(#[pyo3(from_py_with = PyUntypedBuffer::get)] PyUntypedBuffer);

impl LentArray {
    fn lent(&self) -> Lent {
        let is_complex = self.0.format().to_bytes().contains(&b'Z');
        let (domain, real) =
            if is_complex { (Domain::Complex, self.0.item_size() / 2) } else { (Domain::Real, self.0.item_size()) };
        let precision = if real == 8 { Precision::Double } else { Precision::Single };
        Lent::new(self.0.buf_ptr().cast(), (domain, precision), self.0.shape(), self.0.strides().iter().copied())
    }

    pub fn pair(input: &Self, output: &Self) -> vastfft::Result<[Lent; 2]> {
        if output.0.readonly() || input.0.item_size() < 4 || output.0.item_size() < 4 {
            return Err(Error::invalid("the arrays are not those that were planned for"));
        }
        Ok([input.lent(), output.lent()])
    }
}
