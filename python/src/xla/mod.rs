//! The handler through which a program that XLA has compiled calls us, on XLA's own buffers and without Python.

mod abi;
mod collective;
mod local;

use std::error::Error;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::prelude::*;

use self::abi::CallFrame;
pub use self::collective::XlaCollective;

/// The handler's address, for `jax.ffi`.
#[pyfunction]
pub fn xla_handler() -> usize {
    handle as extern "C" fn(&CallFrame) -> *mut c_void as usize
}

extern "C" fn handle(frame: &CallFrame) -> *mut c_void {
    if frame.answer_if_asked() {
        return std::ptr::null_mut();
    }
    match catch_unwind(AssertUnwindSafe(|| run(frame))) {
        Ok(Ok(())) => std::ptr::null_mut(),
        Ok(Err(error)) => frame.failure(&error.to_string()),
        Err(_) => frame.failure("vastfft panicked"),
    }
}

fn run(frame: &CallFrame) -> Result<(), Box<dyn Error>> {
    match frame.integers("collective") {
        Some(&[number]) => Ok(collective::run(number, &frame.arrays()?)?),
        _ => Ok(local::run(frame)?),
    }
}
