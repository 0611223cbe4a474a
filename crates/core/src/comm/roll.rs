//! Noticing that a rank has left, in a program where each rank may end by itself.
//!
//! A blocking reduction would wait for it for ever, and a rank that leaves cannot block on each of its groups in turn.
//! So a roll call is a nonblocking reduction. A rank answers the next one in advance when it drops its [`Roll`], or
//! when anyone ends MPI. All of the group learn of that in the same call, which is the group's last.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use mpi::ffi;

use super::over_mpi::{duplicate, must};

/// The outcome of a roll call, the same on every rank that is still there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attendance {
    /// All gave the same mark.
    Agreed,
    Differing,
    Deserted,
}

/// This rank's answer, and the largest of all: a mark, its complement, and whether the rank has left.
type Answers = [[i64; 3]; 2];

/// A group of this rank that has had no last roll call yet.
struct Membership {
    communicator: ffi::MPI_Comm,
    /// The answer in advance, with the memory of its reduction.
    parting: Option<(ffi::MPI_Request, Box<Answers>)>,
}

// SAFETY: MPI's handles mean the same on every thread.
unsafe impl Send for Membership {}

fn memberships() -> MutexGuard<'static, Vec<Membership>> {
    static ALL: Mutex<Vec<Membership>> = Mutex::new(Vec::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A communicator that serves only roll calls. There is none once the group has been deserted.
pub struct Roll(Option<ffi::MPI_Comm>);

impl Roll {
    /// Collective.
    ///
    /// # Safety
    /// The communicator is live.
    pub(super) unsafe fn of(communicator: ffi::MPI_Comm) -> Self {
        static HOOKED: Once = Once::new();
        HOOKED.call_once(leave_before_mpi_ends);
        // SAFETY: the caller's promise.
        let communicator = unsafe { duplicate(communicator) };
        memberships().push(Membership { communicator, parting: None });
        Self(Some(communicator))
    }

    /// Collective.
    pub fn call(&mut self, mark: u64) -> Attendance {
        let Some(communicator) = self.0 else { return Attendance::Deserted };
        // The largest complement is the complement of the smallest.
        let mut answers = [[mark as i64, !mark as i64, 0]; 2];
        // SAFETY: the communicator is live, and the answers outlast the wait.
        must(unsafe { ffi::MPI_Wait(&mut answer(communicator, &mut answers), ffi::RSMPI_STATUS_IGNORE) });
        let [largest, complement_of_smallest, has_left] = answers[1];
        if has_left > 0 {
            self.0 = None;
            memberships().retain(|group| group.communicator != communicator);
            return Attendance::Deserted;
        }
        if largest == !complement_of_smallest { Attendance::Agreed } else { Attendance::Differing }
    }

    /// Leaves every group, and returns once each has heard of it or has left as well.
    pub fn leave_all() {
        let mut groups = memberships();
        groups.iter_mut().for_each(Membership::leave);
        for (request, _) in groups.iter_mut().filter_map(|group| group.parting.as_mut()) {
            // SAFETY: the request is live or null.
            must(unsafe { ffi::MPI_Wait(request, ffi::RSMPI_STATUS_IGNORE) });
        }
        groups.clear();
    }
}

impl Drop for Roll {
    fn drop(&mut self) {
        memberships().retain_mut(|group| {
            if Some(group.communicator) == self.0 {
                group.leave();
            }
            let mut is_heard = 0;
            if let Some((request, _)) = &mut group.parting {
                // SAFETY: the request is live, and so is MPI, since the list is emptied before it ends.
                must(unsafe { ffi::MPI_Test(request, &mut is_heard, ffi::RSMPI_STATUS_IGNORE) });
            }
            is_heard == 0
        });
    }
}

impl Membership {
    fn leave(&mut self) {
        self.parting.get_or_insert_with(|| {
            let mut answers = Box::new([[0, 0, 1]; 2]);
            // SAFETY: the communicator is live, and the box is kept until the request has ended.
            (unsafe { answer(self.communicator, &mut answers) }, answers)
        });
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // SAFETY: the communicator is ours, and no request on it is open.
        unsafe { ffi::MPI_Comm_free(&mut self.communicator) };
    }
}

/// Starts the reduction.
///
/// # Safety
/// The communicator is live, and the answers are left alone until the request has ended.
unsafe fn answer(communicator: ffi::MPI_Comm, [mine, all]: &mut Answers) -> ffi::MPI_Request {
    // SAFETY: the caller's promise.
    unsafe {
        let (from, to, mut request) = (mine.as_ptr().cast(), all.as_mut_ptr().cast(), ffi::RSMPI_REQUEST_NULL);
        let (number, largest) = (ffi::RSMPI_INT64_T, ffi::RSMPI_MAX);
        must(ffi::MPI_Iallreduce(from, to, 3, number, largest, communicator, &mut request));
        request
    }
}

/// `MPI_Finalize` begins by deleting the attributes of `MPI_COMM_SELF`, while all of MPI still works.
fn leave_before_mpi_ends() {
    extern "C" fn leave(_: ffi::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
        Roll::leave_all();
        ffi::MPI_SUCCESS as c_int
    }
    let (mut key, nothing) = (0, std::ptr::null_mut());
    // SAFETY: MPI is running, and the attribute has no value to copy or free.
    unsafe {
        must(ffi::MPI_Comm_create_keyval(Some(copy_nothing), Some(leave), &mut key, nothing));
        must(ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, nothing));
    }
}

pub(super) unsafe extern "C" fn copy_nothing(
    _: ffi::MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    is_copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes its flag.
    unsafe { *is_copied = 0 };
    ffi::MPI_SUCCESS as c_int
}
