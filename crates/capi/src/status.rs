//! The frame of every call: an error becomes a code with a message, and no panic leaves.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use vastfft_core::comm::guest;
use vastfft_core::error::{Cause, Error, ErrorKind, Result};

/// What a call returns. Unless it is VASTFFT_OK, vastfft_last_error has the message.
pub type vastfft_status = c_int;

pub const VASTFFT_OK: vastfft_status = 0;
/// An argument is wrong, or the ranks disagree.
pub const VASTFFT_ERROR_INVALID: vastfft_status = 1;
/// The system refused memory.
pub const VASTFFT_ERROR_MEMORY: vastfft_status = 2;
/// MPI is not running, is not for this thread, or is not the one that the library was built for.
pub const VASTFFT_ERROR_MPI: vastfft_status = 3;
/// Any other failure.
pub const VASTFFT_ERROR_FAILED: vastfft_status = 4;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

pub(crate) fn answer(work: impl FnOnce() -> Result<()>) -> vastfft_status {
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        guest::abort_job_unless_alone();
        Err(Error::failed("internal fault").with_help("this is a bug in vastfft; please report what it has printed"))
    });
    let Err(error) = result else { return VASTFFT_OK };
    // Errors are shown with control characters escaped, so there is no NUL. At exit the slot may be gone.
    _ = LAST_ERROR.try_with(|last| last.replace(CString::new(error.to_string()).unwrap_or_default()));
    match (error.cause(), error.kind()) {
        (Cause::OutOfMemory, _) => VASTFFT_ERROR_MEMORY,
        (Cause::UnusableMpi, _) => VASTFFT_ERROR_MPI,
        (_, ErrorKind::Invalid) => VASTFFT_ERROR_INVALID,
        _ => VASTFFT_ERROR_FAILED,
    }
}

/// The message of this thread's last failed call, or "". It is valid until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn vastfft_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
