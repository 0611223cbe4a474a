//! Starting and ending, threads and wisdom. FFTW's own function is called too, where the program has one.

use std::ffi::c_int;

use vastfft_core::comm::check_same_mpi;

use super::CommHandle;
use crate::handle::{or_abort, set_threads};
use crate::serial::{self, call_fftw};
use crate::team::KeptTeam;
use crate::wisdom;

export! {
    fn mpi_init() {
        or_abort(check_same_mpi().and_then(|()| serial::check_order(PRECISION)));
        // Without this, the serial library refuses a file of wisdom that FFTW's MPI plans have added to.
        call_fftw!(PRECISION, NAME, ());
    }

    fn mpi_cleanup() {
        set_threads(PRECISION, 1);
        call_fftw!(PRECISION, NAME, ()).or_else(|| call_fftw!(PRECISION, "cleanup", ()));
    }

    fn cleanup() {
        set_threads(PRECISION, 1);
        call_fftw!(PRECISION, NAME, ());
    }

    fn plan_with_nthreads(threads: c_int) {
        // FFTW's may clean up, so it comes first.
        call_fftw!(PRECISION, NAME, (threads => c_int));
        set_threads(PRECISION, threads.try_into().unwrap_or(1));
    }
}

export_with_fortran! {
    fn mpi_gather_wisdom(comm: Communicator) {
        wisdom::gather(&or_abort(KeptTeam::of(comm.raw())).comm(), PRECISION);
    }

    fn mpi_broadcast_wisdom(comm: Communicator) {
        wisdom::broadcast(&or_abort(KeptTeam::of(comm.raw())).comm(), PRECISION);
    }
}
