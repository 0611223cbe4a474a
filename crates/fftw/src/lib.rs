//! FFTW's MPI interface on vastfft's engine, written from FFTW's manual and from running it.
//!
//! | Module | Its job |
//! |---|---|
//! | `symbols` | the C and Fortran functions, in both precisions |
//! | `handle`, `serial` | telling our plans from the serial library's, and handing those on |
//! | `plan` | a problem as a few steps on the caller's arrays |
//! | `transpose` | the step that leaves FFTW's transposed layout, in place |
//! | `sweep`, `step` | the steps that are the engine's plans: local ones band by band, and distributed ones |
//! | `problem`, `axis`, `layout` | what the caller asks for, and which rank holds what |
//! | `team`, `wisdom` | what is kept with a communicator; the serial library's wisdom among its ranks |

mod axis;
mod handle;
mod layout;
mod plan;
mod problem;
mod serial;
mod step;
mod sweep;
mod symbols;
mod team;
#[cfg(test)]
mod tests;
mod transpose;
mod wisdom;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOADING: extern "C" fn() = vastfft_core::comm::exit_if_mpi_is_displaced;
