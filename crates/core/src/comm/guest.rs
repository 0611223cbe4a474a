//! MPI for a library inside an interpreter or a C program: loaded by `dlopen`, called from any thread, and perhaps started and
//! ended by someone else.

use std::time::Duration;

use mpi::environment::{is_finalized, is_initialized, threading_support};
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use mpi::{Threading, ffi};

use super::launcher::wait_to_speak;
use super::over_mpi::must;
use super::{Comm, Roll, World, check_same_mpi};
use crate::error::{Cause, Error, Result};

/// `MPI_Comm`.
pub type RawComm = ffi::MPI_Comm;

/// Whether anyone has started MPI in this process. It may have ended since.
pub fn has_started() -> bool {
    is_initialized()
}

/// Whether several threads may be inside MPI, which is running.
pub fn serves_threads_at_once() -> bool {
    threading_support() == Threading::Multiple
}

fn unusable(why: &str) -> Error {
    Error::failed(why).with_cause(Cause::UnusableMpi)
}

/// An error if this thread may not call MPI, which has started, even while no other thread does.
pub fn check_usable() -> Result<()> {
    if is_finalized() {
        return Err(unusable("MPI has ended, so the ranks can no longer be reached"));
    }
    let mut is_main = 0;
    // SAFETY: any thread may ask this of a running MPI.
    unsafe { ffi::MPI_Is_thread_main(&mut is_main) };
    if is_main == 0 && threading_support() < Threading::Serialized {
        return Err(unusable("MPI was started for its main thread only, and this is another")
            .with_help("start it with the thread level `serialized` or `multiple`"));
    }
    Ok(())
}

/// An error unless the program has started our MPI, and this thread may call it.
pub fn check_running() -> Result<()> {
    check_same_mpi()?;
    if !is_initialized() {
        return Err(unusable("MPI has not been started").with_help("call MPI_Init first"));
    }
    check_usable()
}

/// The communicator of a Fortran handle.
pub fn from_fortran(handle: i32) -> Result<RawComm> {
    // SAFETY: a running MPI converts any number.
    check_running().map(|()| unsafe { ffi::RSMPI_Comm_f2c(handle) })
}

/// The ranks of a C program's communicator, on a duplicate of it. Collective, unless it fails.
///
/// # Safety
/// The handle is that of a live communicator, or `MPI_COMM_NULL`, or zero.
pub unsafe fn join(communicator: RawComm) -> Result<Comm> {
    check_running()?;
    // SAFETY: the caller's promise. A handle is a number or a pointer, for which zero is a value.
    unsafe {
        if [ffi::RSMPI_COMM_NULL, std::mem::zeroed()].iter().any(|null: &RawComm| null.0 == communicator.0) {
            return Err(Error::invalid("the communicator is null"));
        }
        let mut is_inter = 0;
        must(ffi::MPI_Comm_test_inter(communicator, &mut is_inter));
        if is_inter != 0 {
            return Err(Error::invalid("the communicator is an intercommunicator").with_help("merge its two groups"));
        }
        Ok(Comm::duplicate_raw(communicator))
    }
}

/// As [`World::start`], for threads that call one at a time.
pub fn join_job() -> Result<World> {
    share_symbols();
    if is_initialized() {
        check_usable()?;
    }
    World::start_for(Threading::Serialized)
}

/// The plugins of some Open MPI builds look for its functions among the global symbols, where `dlopen` leaves none.
fn share_symbols() {
    // SAFETY: `dladdr` fills the record with a name that lives as long as the library, which is never unloaded.
    // Opening a loaded library again only changes its flags.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(ffi::MPI_Init_thread as *const libc::c_void, &mut found) != 0 {
            libc::dlopen(found.dli_fname, libc::RTLD_NOW | libc::RTLD_NOLOAD | libc::RTLD_GLOBAL);
        }
    }
}

/// The roll of the whole job, which runs MPI. Collective.
pub fn roll_of_job() -> Roll {
    // SAFETY: that communicator lives as long as MPI does.
    unsafe { Roll::of(ffi::RSMPI_COMM_WORLD) }
}

/// The ranks of the communicator with this Fortran handle, which is a plain number in every MPI. Collective.
///
/// # Safety
/// The handle is that of a live intracommunicator of the MPI that is linked.
pub unsafe fn join_fortran(handle: i32) -> Result<(Comm, Roll)> {
    check_usable()?;
    // SAFETY: the caller's promise.
    unsafe {
        let communicator = ffi::RSMPI_Comm_f2c(handle);
        Ok((Comm::duplicate_raw(communicator), Roll::of(communicator)))
    }
}

/// Ends every process of the job.
pub fn abort_job() -> ! {
    if !is_finalized() {
        SimpleCommunicator::world().abort(1);
    }
    // MPI can count as ended while it still waits for the others. A launcher ends the job for this too.
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(1) }
}

/// After a panic: other ranks would wait for this one for ever.
pub fn abort_job_unless_alone() {
    if check_running().is_ok() && SimpleCommunicator::world().size() > 1 {
        abort_job();
    }
}

/// Ends the job with an error that many ranks may have, and of which the first tells.
pub fn abort_job_with(error: &str) -> ! {
    wait_to_speak();
    eprintln!("error: {error}");
    abort_job_unless_alone();
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(1) }
}

/// Ends the job, unless this process has ended by then.
pub fn abort_job_after(delay: Duration) {
    std::thread::spawn(move || {
        std::thread::sleep(delay);
        abort_job()
    });
}
