//! A communicator of our own, and the frame of every collective call on it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use vastfft_core::comm::{Comm, Roll, World, fingerprint, guest};

use crate::failure::{Group, Raised, exception};
use crate::lock::{CommGuard, CommLock, Held, lock};
use crate::{buffer, command};

/// How long a rank that dies of an exception gives the others to do the same, before it ends the job.
const GRACE: Duration = Duration::from_secs(5);

/// For the whole job, and for all communicators unless MPI lets threads call it at once.
static MPI_LOCK: LazyLock<Arc<CommLock>> = LazyLock::new(Arc::default);
static WHOLE_JOB: Mutex<Option<(Team, Held<Option<World>>)>> = Mutex::new(None);

#[pyclass(frozen, skip_from_py_object, module = "vastfft._native")]
#[derive(Clone)]
pub struct Team {
    group: Arc<Held<Group>>,
    #[pyo3(get)]
    rank: usize,
    #[pyo3(get)]
    size: usize,
    #[pyo3(get)]
    uses_mpi: bool,
}

fn take(comm_lock: &Arc<CommLock>) -> PyResult<CommGuard<'_>> {
    comm_lock.take().ok_or_else(|| PyRuntimeError::new_err("vastfft was called from inside one of its own calls"))
}

impl Team {
    /// # Safety
    /// Every clone of `comm` is held under this lock.
    unsafe fn new(guard: &CommGuard<'_>, comm: Comm, roll: Option<Roll>) -> Self {
        let (rank, size, uses_mpi) = (comm.rank(), comm.size(), roll.is_some());
        // SAFETY: the caller's promise.
        Self { group: Arc::new(unsafe { guard.hold(Group { comm, roll }) }), rank, size, uses_mpi }
    }

    /// Runs `work` under the lock and without the GIL. A panic ends the job, since the others would wait for ever.
    pub fn locked<V: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Group, &CommGuard<'_>) -> PyResult<V> + Send,
    ) -> PyResult<V> {
        py.detach(|| self.locked_unattached(work))
    }

    fn locked_unattached<V>(&self, work: impl FnOnce(&mut Group, &CommGuard<'_>) -> PyResult<V>) -> PyResult<V> {
        let guard = take(self.group.comm_lock())?;
        if self.uses_mpi {
            guest::check_usable().map_err(exception)?;
        }
        let mut group = self.group.get(&guard);
        catch_unwind(AssertUnwindSafe(|| work(&mut group, &guard))).unwrap_or_else(|panic| {
            if self.size > 1 {
                guest::abort_job();
            }
            resume_unwind(panic)
        })
    }

    /// A collective call. Ctrl-C on any rank, while it runs, is raised on all when it has finished.
    pub fn call<V: Send>(
        &self,
        py: Python<'_>,
        name: &str,
        arguments: u64,
        work: impl FnOnce(&Comm, &CommGuard<'_>) -> vastfft::Result<V> + Send,
    ) -> PyResult<V> {
        py.detach(|| self.agreed(name, arguments, work, || Raised::by(|py| py.check_signals())))
    }

    /// The same call from outside Python, where there are no signals to check.
    pub fn call_unattached<V>(
        &self,
        name: &str,
        arguments: u64,
        work: impl FnOnce(&Comm, &CommGuard<'_>) -> vastfft::Result<V>,
    ) -> PyResult<V> {
        self.agreed(name, arguments, work, || None)
    }

    fn agreed<V>(
        &self,
        name: &str,
        arguments: u64,
        work: impl FnOnce(&Comm, &CommGuard<'_>) -> vastfft::Result<V>,
        interruption: fn() -> Option<Raised>,
    ) -> PyResult<V> {
        self.locked_unattached(|group, guard| {
            group.agree(name, arguments, None)?;
            let result = work(&group.comm, guard);
            if self.size > 1 {
                group.agree(name, arguments, interruption())?;
            }
            result.map_err(exception)
        })
    }
}

#[pymethods]
impl Team {
    #[staticmethod]
    fn alone() -> PyResult<Self> {
        // SAFETY: the communicator is new.
        Ok(unsafe { Self::new(&take(&Arc::default())?, Comm::alone(), None) })
    }

    #[staticmethod]
    fn whole_job(py: Python<'_>) -> PyResult<Self> {
        py.detach(|| {
            let mut whole = lock(&WHOLE_JOB);
            if let Some((team, _)) = &*whole {
                return Ok(team.clone());
            }
            let guard = take(&MPI_LOCK)?;
            let world = guest::join_job().map_err(exception)?;
            if !guest::has_started() {
                return Self::alone();
            }
            // SAFETY: the communicator's two clones are held here, under the same lock.
            let both = unsafe {
                (Self::new(&guard, world.comm().clone(), Some(guest::roll_of_job())), guard.hold(Some(world)))
            };
            Ok(whole.insert(both).0.clone())
        })
    }

    /// `handle` is what `py2f` gives for a live intracommunicator.
    #[staticmethod]
    fn of_fortran(py: Python<'_>, handle: i32) -> PyResult<Self> {
        py.detach(|| {
            let comm_lock = if guest::serves_threads_at_once() { Arc::default() } else { Arc::clone(&MPI_LOCK) };
            let guard = take(&comm_lock)?;
            // SAFETY: the package has checked the handle, and the duplicate is new.
            unsafe {
                let (comm, roll) = guest::join_fortran(handle).map_err(exception)?;
                Ok(Self::new(&guard, comm, Some(roll)))
            }
        })
    }

    /// Takes the place of a collective call that this rank cannot make, and makes it fail on the others.
    fn refuse(&self, py: Python<'_>, error: Bound<'_, PyAny>) {
        let raised = Raised::new(py, PyErr::from_value(error));
        // The error that comes back is the caller's own, which is on its way already.
        _ = self.locked(py, |group, _| group.agree("", 0, Some(raised)));
    }

    /// `name` is `sum`, or else the largest values are found.
    fn reduce(
        &self,
        py: Python<'_>,
        name: &str,
        #[pyo3(from_py_with = PyUntypedBuffer::get)] values: PyUntypedBuffer,
        description: &str,
    ) -> PyResult<()> {
        // SAFETY: the package made this array for the call.
        let values = buffer::cast_mut(unsafe { buffer::bytes_mut(&values) }?)?;
        self.call(py, name, fingerprint(&description), |comm, _| {
            if name == "sum" {
                comm.sum(values)
            } else {
                comm.max_of_numbers(values)
            }
            Ok(())
        })
    }

    fn invoke(
        &self,
        py: Python<'_>,
        arguments: Vec<String>,
        progress: Option<Py<PyAny>>,
        note: Option<Py<PyAny>>,
    ) -> PyResult<String> {
        self.locked(py, |group, _| command::run(group, &arguments, progress.as_ref(), note.as_ref()))
    }
}

/// At the interpreter's exit: ends MPI if we began it, and sees to it that a failed rank leaves no other waiting.
#[pyfunction]
pub fn end_mpi(py: Python<'_>, has_failed: bool) -> PyResult<()> {
    if has_failed {
        guest::abort_job_after(GRACE);
    }
    py.detach(|| {
        let whole = lock(&WHOLE_JOB);
        let guard = take(&MPI_LOCK)?;
        match whole.as_ref().and_then(|(_, world)| world.get(&guard).take()) {
            // The program has ended MPI itself, through mpi4py.
            Some(world) if guest::check_usable().is_err() => std::mem::forget(world),
            Some(world) if world.began_mpi() => Roll::leave_all(),
            _ => {}
        }
        Ok(())
    })
}
