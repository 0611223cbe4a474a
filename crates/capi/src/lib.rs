//! vastfft for C and Fortran. The comments on what is exported are those of `vastfft.h`.
//!
//! Enums cross the boundary as integers, since a caller may pass any. A rank that cannot use its arguments tells the
//! others in the call's first agreement, so that none waits for it.

#![expect(non_camel_case_types, reason = "the types have their names in C")]

mod arguments;
/// cbindgen:ignore
mod fortran;
mod handle;
mod options;
mod plan;
mod reshape;
mod status;
mod transform;

/// Runs as the library is loaded.
/// cbindgen:ignore
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = vastfft_core::comm::exit_if_mpi_is_displaced;
