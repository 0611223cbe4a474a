//! A program that was built for another MPI than this library was.
//!
//! Open MPI and the family of MPICH (with Intel's, Cray's and MVAPICH) have functions of the same names but handles of
//! different types, so a call from one into the other crashes. Each is told by a function that its `mpi.h` names.

use std::ffi::{CStr, c_int, c_void};

use mpi::ffi;

use super::launcher::speak_for_all;
use crate::error::{Cause, Error, Result};

struct MpiFamily {
    name: &'static str,
    symbol: &'static CStr,
}

const OPEN_MPI: MpiFamily = MpiFamily { name: "Open MPI", symbol: c"OMPI_C_MPI_DUP_FN" };
const MPICH: MpiFamily = MpiFamily { name: "MPICH or an MPI derived from it", symbol: c"MPIR_Dup_fn" };

/// The family that we were built for and the other, if ours is one of the two.
const FAMILIES: Option<[MpiFamily; 2]> = if size_of::<ffi::MPI_Comm>() == size_of::<c_int>() {
    Some([MPICH, OPEN_MPI])
} else if ffi::MPI_MAX_LIBRARY_VERSION_STRING == 256 {
    Some([OPEN_MPI, MPICH])
} else {
    None
};

/// Where the library lies that gives this process a symbol.
fn provider(symbol: &CStr) -> Option<*mut c_void> {
    // SAFETY: both calls only look up. The record is plain data.
    unsafe {
        let (address, mut found) = (libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()), std::mem::zeroed());
        (!address.is_null() && libc::dladdr(address, &mut found) != 0).then_some(found.dli_fbase)
    }
}

/// An error if the process has loaded an MPI of the other family. It calls no MPI.
pub fn check_same_mpi() -> Result<()> {
    match FAMILIES {
        Some([ours, other]) if provider(other.symbol).is_some() => {
            Err(Error::invalid(format!("vastfft was built for {}, and this program uses {}", ours.name, other.name))
                .with_cause(Cause::UnusableMpi)
                .with_help("build vastfft for the program's MPI: MPICC=/its/mpicc launch/install PREFIX"))
        }
        _ => Ok(()),
    }
}

/// For a shared library's `.init_array`. Where our MPI comes before the program's own in the order of loading, the
/// program would crash in its own calls, before any of ours could return an error. Then this says so, and ends it.
pub extern "C" fn exit_if_mpi_is_displaced() {
    if let (Err(error), Some([_, other])) = (check_same_mpi(), FAMILIES)
        && provider(c"PMPI_Init") != provider(other.symbol)
    {
        speak_for_all(|| eprintln!("error: {error}"));
        // SAFETY: it only ends the process.
        unsafe { libc::_exit(2) }
    }
}
