//! MPI for a library inside an interpreter or a C program: loaded by `dlopen`, called from any thread, and perhaps started and
//! ended by someone else.

use std::any::Any;
use std::ffi::{c_int, c_void};
use std::rc::Rc;
use std::sync::OnceLock;
use std::time::Duration;

use mpi::environment::{is_finalized, is_initialized, threading_support};
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use mpi::{Threading, ffi};

use super::launcher::wait_to_speak;
use super::over_mpi::must;
use super::roll::copy_nothing;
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
    // SAFETY: the caller's promise.
    unsafe { rank_and_size(communicator).map(|_| Comm::duplicate_raw(communicator)) }
}

/// What `make` has made of a communicator's ranks. It is made once, which is collective, and kept until the program
/// frees the communicator. A process keeps values of one type only.
///
/// # Safety
/// As [`join`], and no other thread is inside MPI.
pub unsafe fn kept_with<V: 'static>(communicator: RawComm, make: impl FnOnce(Comm) -> Result<V>) -> Result<Rc<V>> {
    static KEY: OnceLock<c_int> = OnceLock::new();
    unsafe extern "C" fn forget(_: RawComm, _: c_int, value: *mut c_void, _: *mut c_void) -> c_int {
        // SAFETY: MPI passes the box that was set below, once.
        drop(unsafe { Box::from_raw(value.cast::<Rc<dyn Any>>()) });
        ffi::MPI_SUCCESS as c_int
    }
    // SAFETY: the caller's promise. Only this function sets the attribute.
    unsafe {
        rank_and_size(communicator)?;
        let key = *KEY.get_or_init(|| {
            let mut key = 0;
            must(ffi::MPI_Comm_create_keyval(Some(copy_nothing), Some(forget), &mut key, std::ptr::null_mut()));
            key
        });
        let (mut kept, mut is_set) = (std::ptr::null_mut::<Rc<dyn Any>>(), 0);
        must(ffi::MPI_Comm_get_attr(communicator, key, (&raw mut kept).cast(), &mut is_set));
        if is_set == 0 {
            kept = Box::into_raw(Box::new(Rc::new(make(Comm::duplicate_raw(communicator))?) as Rc<dyn Any>));
            must(ffi::MPI_Comm_set_attr(communicator, key, kept.cast()));
        }
        Ok(Rc::clone(&*kept).downcast().expect("a process keeps values of one type only"))
    }
}

/// This process's rank in a C program's communicator, and their number. Local.
///
/// # Safety
/// As [`join`].
pub unsafe fn rank_and_size(communicator: RawComm) -> Result<(usize, usize)> {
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
        let (mut rank, mut size) = (0, 0);
        must(ffi::MPI_Comm_rank(communicator, &mut rank));
        must(ffi::MPI_Comm_size(communicator, &mut size));
        Ok((rank as usize, size as usize))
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
