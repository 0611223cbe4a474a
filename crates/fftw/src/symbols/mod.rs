//! The functions that programs call. Each is written once, and exported in both precisions.
//!
//! All are unsafe in the same way: their arguments are as FFTW's manual asks.

use vastfft_core::comm::guest::{self, RawComm};

use crate::handle::or_abort;

/// Exports each function as `fftw_NAME` and `fftwf_NAME`. Its body sees `PRECISION` and `NAME`.
macro_rules! export {
    ($(fn $name:ident $arguments:tt $(-> $result:ty)? $body:block)*) => {$(
        export!(@as "fftw_", Double, "", $name $arguments ($($result)?) $body);
        export!(@as "fftwf_", Single, "", $name $arguments ($($result)?) $body);
    )*};
    (@as $prefix:literal, $precision:ident, $suffix:literal,
        $name:ident $arguments:tt ($($result:ty)?) $body:block) => {
        #[allow(dead_code, unused_unsafe, clippy::too_many_arguments, reason = "the bodies differ in what they need")]
        const _: () = {
            const PRECISION: vastfft_core::geometry::Precision = vastfft_core::geometry::Precision::$precision;
            const NAME: &str = stringify!($name);
            #[unsafe(export_name = concat!($prefix, stringify!($name), $suffix))]
            unsafe extern "C" fn $name $arguments $(-> $result)? {
                // SAFETY: the program keeps to FFTW's manual.
                unsafe { $body }
            }
        };
    };
}

/// The same, for functions that take a `Communicator`. Fortran 2003 calls them as `NAME_f03`, with its own handle.
macro_rules! export_with_fortran {
    ($(fn $name:ident $arguments:tt $(-> $result:ty)? $body:block)*) => {
        const _: () = {
            type Communicator = vastfft_core::comm::guest::RawComm;
            export! { $(fn $name $arguments $(-> $result)? $body)* }
        };
        const _: () = {
            type Communicator = super::FortranComm;
            $(
                export!(@as "fftw_", Double, "_f03", $name $arguments ($($result)?) $body);
                export!(@as "fftwf_", Single, "_f03", $name $arguments ($($result)?) $body);
            )*
        };
    };
}

mod local_size;
mod planners;
mod plans;
mod setup;

#[repr(transparent)]
struct FortranComm(i32);

trait CommHandle {
    fn raw(self) -> RawComm;
}

impl CommHandle for RawComm {
    fn raw(self) -> RawComm {
        self
    }
}

impl CommHandle for FortranComm {
    fn raw(self) -> RawComm {
        or_abort(guest::from_fortran(self.0))
    }
}

/// A list of one value for each axis. Empty if there is none.
///
/// # Safety
/// The list is null, or has that many values.
unsafe fn list<'a, V>(first: *const V, axes: std::ffi::c_int) -> &'a [V] {
    match usize::try_from(axes) {
        // SAFETY: the caller's promise.
        Ok(axes) if !first.is_null() => unsafe { std::slice::from_raw_parts(first, axes) },
        _ => &[],
    }
}
