//! The SciPy backend's transforms.

use std::mem::ManuallyDrop;

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use vastfft::internal::{self, AnyDirect, Strided, Transform};

use crate::failure::exception;
use crate::plan::{family, norm, number_type};

#[pyclass(frozen, module = "vastfft._native")]
pub struct Pool {
    pool: ManuallyDrop<internal::Pool>,
    process: u32,
}

#[pymethods]
impl Pool {
    #[new]
    fn new(threads: usize) -> PyResult<Self> {
        let pool = internal::Pool::new(threads).map_err(exception)?;
        Ok(Self { pool: ManuallyDrop::new(pool), process: std::process::id() })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A forked child has none of the threads, and would wait for them for ever.
        if self.process == std::process::id() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.pool) };
        }
    }
}

#[pyclass(frozen, module = "vastfft._native")]
pub struct Direct {
    plan: AnyDirect,
    shape: Vec<usize>,
    item_bytes: usize,
}

#[pymethods]
impl Direct {
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are SciPy's")]
    fn new(
        py: Python<'_>,
        shape: Vec<usize>,
        dtype: char,
        name: &str,
        kind: u8,
        inverse: bool,
        axes: Vec<isize>,
        lengths: Vec<usize>,
        scaled: &str,
        orthogonalize: bool,
        threads: usize,
    ) -> PyResult<Self> {
        let (family, norm) = (family(name, kind), norm(scaled));
        let transform = Transform { family, inverse, axes: Some(axes), lengths: Some(lengths), norm, shift: false };
        let (domain, precision) = number_type(dtype);
        let plan = py.detach(|| AnyDirect::new(&shape, domain, precision, &transform, orthogonalize, threads));
        let item_bytes = domain.width() * precision.bytes();
        Ok(Self { plan: plan.map_err(exception)?, shape, item_bytes })
    }

    /// The arrays are aligned, and either apart or the same.
    fn run(
        &self,
        py: Python<'_>,
        pool: &Pool,
        #[pyo3(from_py_with = PyUntypedBuffer::get)] input: PyUntypedBuffer,
        #[pyo3(from_py_with = PyUntypedBuffer::get)] result: PyUntypedBuffer,
    ) -> PyResult<()> {
        let is_as_planned = input.shape() == self.shape && input.item_size() == self.item_bytes;
        if !is_as_planned || result.readonly() || !result.is_c_contiguous() {
            return Err(PyValueError::new_err("the arrays are not those that were planned for"));
        }
        let done = py.detach(|| {
            let strided = Strided { first: input.buf_ptr().cast(), strides: input.strides() };
            // SAFETY: checked above, or by the package. As with any NumPy function, the caller's other threads
            // leave the arrays alone.
            unsafe { self.plan.run(&pool.pool, strided, result.buf_ptr().cast(), result.len_bytes()) }
        });
        done.map_err(exception)
    }
}
