//! Ranks as MPI processes. A failed message ends the job, whatever handler the caller has set.

use std::cell::RefCell;
use std::ffi::{CStr, c_int};

use mpi::collective::SystemOperation;
use mpi::ffi;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::{AsRaw, Communicator, CommunicatorCollectives, Equivalence, FromRaw, Root, Source};

use super::{CHANNELS, Comm, LARGEST_MESSAGE, Transfer, Transport};

/// Over TCP, each test moves only one fragment of a message, and a poll may have a few waiting.
const TESTS_PER_POLL: usize = 4;

/// Our communicators are our own, so one tag does.
const TAG: c_int = 0;

struct MpiRank {
    /// Taken only when dropped.
    communicator: Option<SimpleCommunicator>,
    requests: RefCell<[Vec<ffi::MPI_Request>; CHANNELS]>,
    /// The counts and displacements of an all-to-all, each way.
    layouts: RefCell<[[Vec<c_int>; 2]; 2]>,
}

impl Comm {
    /// The ranks of an MPI communicator, on a duplicate of it, so that no message of its owner's can meet ours.
    pub fn duplicate(communicator: &impl Communicator) -> Self {
        // SAFETY: it is borrowed, and so live.
        unsafe { Self::duplicate_raw(communicator.as_raw()) }
    }

    /// # Safety
    /// The handle is that of a live intracommunicator.
    pub(super) unsafe fn duplicate_raw(communicator: ffi::MPI_Comm) -> Self {
        // SAFETY: the caller's promise; the duplicate is ours alone.
        over(unsafe { SimpleCommunicator::from_raw(duplicate(communicator)) })
    }
}

/// A duplicate on which errors are fatal. It would inherit a handler that only returns codes, such as mpi4py's.
///
/// # Safety
/// The communicator is live.
pub(super) unsafe fn duplicate(communicator: ffi::MPI_Comm) -> ffi::MPI_Comm {
    // SAFETY: the caller's promise.
    unsafe {
        let mut duplicate = ffi::RSMPI_COMM_NULL;
        must(ffi::MPI_Comm_dup(communicator, &mut duplicate));
        must(ffi::MPI_Comm_set_errhandler(duplicate, ffi::RSMPI_ERRORS_ARE_FATAL));
        duplicate
    }
}

/// Ends the job unless a call has succeeded. Some MPIs give a request's error to the handler of `MPI_COMM_WORLD`.
pub(super) fn must(code: c_int) {
    if code == ffi::MPI_SUCCESS as c_int {
        return;
    }
    let (mut text, mut len) = ([0u8; ffi::MPI_MAX_ERROR_STRING as usize + 1], 0);
    // SAFETY: the buffer is longer than MPI's longest message.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    eprintln!("error: MPI failed: {}", text.split_whitespace().collect::<Vec<_>>().join(" "));
    SimpleCommunicator::world().abort(1);
}

fn over(communicator: SimpleCommunicator) -> Comm {
    Comm::new(MpiRank { communicator: Some(communicator), requests: RefCell::default(), layouts: RefCell::default() })
}

impl MpiRank {
    fn communicator(&self) -> &SimpleCommunicator {
        self.communicator.as_ref().expect("present until dropped")
    }

    fn reduce<V: Equivalence + bytemuck::Pod>(&self, values: &mut [V], operation: SystemOperation) {
        let mut mine = [V::zeroed(); 2048];
        for piece in values.chunks_mut(mine.len()) {
            let mine = &mut mine[..piece.len()];
            mine.copy_from_slice(piece);
            self.communicator().all_reduce_into(&*mine, piece, operation);
        }
    }
}

impl Drop for MpiRank {
    fn drop(&mut self) {
        // A plan may outlive its program's MPI, after which nothing may be freed.
        if mpi::environment::is_finalized() {
            std::mem::forget(self.communicator.take());
        }
    }
}

impl Transport for MpiRank {
    fn rank(&self) -> usize {
        self.communicator().rank() as usize
    }

    fn size(&self) -> usize {
        self.communicator().size() as usize
    }

    fn largest_message(&self) -> usize {
        LARGEST_MESSAGE
    }

    fn reserve(&self, transfers: usize) {
        self.requests.borrow_mut().iter_mut().for_each(|open| open.reserve(transfers));
    }

    unsafe fn post(&self, channel: usize, peer: usize, transfer: Transfer, bytes: usize) {
        let (count, peer, ranks) = (bytes as c_int, peer as c_int, self.communicator().as_raw());
        // SAFETY: the caller keeps the memory for the transfer, and the count fits.
        let request = unsafe {
            let (byte, mut request) = (ffi::RSMPI_UINT8_T, ffi::RSMPI_REQUEST_NULL);
            must(match transfer {
                Transfer::Send(from) => ffi::MPI_Isend(from.cast(), count, byte, peer, TAG, ranks, &mut request),
                Transfer::Receive(to) => ffi::MPI_Irecv(to.cast(), count, byte, peer, TAG, ranks, &mut request),
            });
            request
        };
        self.requests.borrow_mut()[channel].push(request);
    }

    fn poll(&self) {
        for open in self.requests.borrow_mut().iter_mut().filter(|open| !open.is_empty()) {
            let test = |_| {
                let (count, mut done) = (open.len() as c_int, 0);
                // SAFETY: the requests are live or null, and their count is the list's length.
                must(unsafe { ffi::MPI_Testall(count, open.as_mut_ptr(), &mut done, ffi::RSMPI_STATUSES_IGNORE) });
                done != 0
            };
            if !(0..TESTS_PER_POLL).any(test) {
                // A test that fails has driven all of MPI's transfers.
                return;
            }
            open.clear();
        }
    }

    fn wait(&self, channel: usize) {
        let open = &mut self.requests.borrow_mut()[channel];
        // SAFETY: the requests are live or null, and their count is the list's length.
        must(unsafe { ffi::MPI_Waitall(open.len() as c_int, open.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE) });
        open.clear();
    }

    fn is_done(&self, channel: usize) -> bool {
        self.poll();
        self.requests.borrow()[channel].is_empty()
    }

    fn arrival(&self) -> Option<(usize, usize)> {
        let probe = || self.communicator().any_process().immediate_probe_with_tag(TAG);
        // A probe may look first and only then fetch what has come.
        let status = probe().or_else(probe)?;
        Some((status.source_rank() as usize, status.count(u8::equivalent_datatype()) as usize))
    }

    unsafe fn all_to_all(&self, sends: &[*mut [u8]], receives: &[*mut [u8]]) {
        let words = |bytes: usize| c_int::try_from(bytes / 4).expect("a round is smaller than 8 GiB");
        let lay_out = |runs: &[*mut [u8]], [counts, displacements]: &mut [Vec<c_int>; 2], unused: *mut u8| {
            let first = runs.iter().filter(|run| !run.is_empty()).map(|run| run.cast::<u8>()).min().unwrap_or(unused);
            counts.splice(.., runs.iter().map(|run| words(run.len())));
            displacements
                .splice(.., runs.iter().map(|run| if run.is_empty() { 0 } else { words(run.addr() - first.addr()) }));
            (first.cast::<std::ffi::c_void>(), counts.as_ptr(), displacements.as_ptr())
        };
        // Some MPIs want two different buffers, even for no values at all.
        let ([out, back], mut unused) = (&mut *self.layouts.borrow_mut(), [0u8; 2]);
        let (from, to) = (lay_out(sends, out, &raw mut unused[0]), lay_out(receives, back, &raw mut unused[1]));
        // SAFETY: the caller's promise, and each list has an entry for each rank.
        unsafe {
            let (word, ranks) = (ffi::RSMPI_UINT32_T, self.communicator().as_raw());
            must(ffi::MPI_Alltoallv(from.0, from.1, from.2, word, to.0, to.1, to.2, word, ranks));
        }
    }

    fn max(&self, values: &mut [u64]) {
        // Some MPIs compare unsigned numbers as signed ones. With the top bit flipped, signed order is ours.
        let flip = |values: &mut [u64]| values.iter_mut().for_each(|value| *value ^= 1 << 63);
        flip(values);
        self.reduce::<i64>(bytemuck::cast_slice_mut(values), SystemOperation::max());
        flip(values);
    }

    fn sum(&self, values: &mut [f64]) {
        self.reduce(values, SystemOperation::sum());
    }

    fn broadcast(&self, root: usize, bytes: &mut [u8]) {
        self.communicator().process_at_rank(root as c_int).broadcast_into(bytes);
    }

    fn split(&self, colour: usize, key: usize) -> Comm {
        let colour = c_int::try_from(colour).expect("a colour is a small number");
        over(
            self.communicator()
                .split_by_color_with_key(Color::with_value(colour), key as c_int)
                .expect("every rank gave a colour"),
        )
    }

    fn node(&self) -> Comm {
        over(self.communicator().split_shared(self.rank() as c_int))
    }
}
