//! A communicator of our own, and the frame of every collective call on it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use vastfft::internal::{Comm, World, fingerprint, guest};

use crate::failure::{Raised, agree, exception, leave};
use crate::turn::{Held, Turn, Turns, lock};
use crate::{buffer, command};

/// How long a rank that dies of an exception gives the others to do the same, before it ends the job.
const GRACE: Duration = Duration::from_secs(5);

/// For the whole job, and for all communicators unless MPI lets threads call it at once.
static MPI_TURNS: LazyLock<Arc<Turns>> = LazyLock::new(Arc::default);
static WHOLE_JOB: Mutex<Option<(Team, Held<Option<World>>)>> = Mutex::new(None);

#[pyclass(frozen, skip_from_py_object, module = "vastfft._native")]
#[derive(Clone)]
pub struct Team {
    comm: Arc<Held<Comm>>,
    #[pyo3(get)]
    rank: usize,
    #[pyo3(get)]
    size: usize,
    #[pyo3(get)]
    uses_mpi: bool,
}

fn take(turns: &Arc<Turns>) -> PyResult<Turn<'_>> {
    turns.take().ok_or_else(|| PyRuntimeError::new_err("vastfft was called from inside one of its own calls"))
}

impl Team {
    /// # Safety
    /// Every clone of `comm` is held under these turns.
    unsafe fn new(turn: &Turn<'_>, comm: Comm, uses_mpi: bool) -> Self {
        let (rank, size) = (comm.rank(), comm.size());
        // SAFETY: the caller's promise.
        Self { comm: Arc::new(unsafe { turn.hold(comm) }), rank, size, uses_mpi }
    }

    /// Runs `work` in its turn and without the GIL. A panic ends the job, since the others would wait for ever.
    pub fn in_turn<V: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Comm, &Turn<'_>) -> PyResult<V> + Send,
    ) -> PyResult<V> {
        py.detach(|| {
            let turn = take(self.comm.turns())?;
            if self.uses_mpi {
                guest::check_usable().map_err(exception)?;
            }
            let comm = self.comm.get(&turn);
            catch_unwind(AssertUnwindSafe(|| work(&comm, &turn))).unwrap_or_else(|panic| {
                if self.size > 1 {
                    guest::abort_job();
                }
                resume_unwind(panic)
            })
        })
    }

    /// A collective call. Ctrl-C on any rank, while it runs, is raised on all when it has finished.
    pub fn call<V: Send>(
        &self,
        py: Python<'_>,
        name: &str,
        arguments: u64,
        work: impl FnOnce(&Comm, &Turn<'_>) -> vastfft::Result<V> + Send,
    ) -> PyResult<V> {
        self.in_turn(py, |comm, turn| {
            agree(comm, name, arguments, None)?;
            let result = work(comm, turn);
            if self.size > 1 {
                agree(comm, name, arguments, Raised::by(|py| py.check_signals()))?;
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
        Ok(unsafe { Self::new(&take(&Arc::default())?, Comm::alone(), false) })
    }

    #[staticmethod]
    fn whole_job(py: Python<'_>) -> PyResult<Self> {
        py.detach(|| {
            let mut whole = lock(&WHOLE_JOB);
            if let Some((team, _)) = &*whole {
                return Ok(team.clone());
            }
            let turn = take(&MPI_TURNS)?;
            let world = guest::join_job().map_err(exception)?;
            if !guest::has_started() {
                return Self::alone();
            }
            // SAFETY: the communicator's two clones are held here, under the same turns.
            let both = unsafe { (Self::new(&turn, world.comm().clone(), true), turn.hold(Some(world))) };
            Ok(whole.insert(both).0.clone())
        })
    }

    /// `handle` is what `py2f` gives for a live intracommunicator.
    #[staticmethod]
    fn of_fortran(py: Python<'_>, handle: i32) -> PyResult<Self> {
        py.detach(|| {
            let turns = if guest::serves_threads_at_once() { Arc::default() } else { Arc::clone(&MPI_TURNS) };
            let turn = take(&turns)?;
            // SAFETY: the package has checked the handle, and the duplicate is new.
            Ok(unsafe { Self::new(&turn, guest::duplicate_fortran(handle).map_err(exception)?, true) })
        })
    }

    /// Takes the place of a collective call that this rank cannot make, and makes it fail on the others.
    fn refuse(&self, py: Python<'_>, error: Bound<'_, PyAny>) {
        let raised = Raised::new(py, PyErr::from_value(error));
        // The error that comes back is the caller's own, which is on its way already.
        _ = self.in_turn(py, |comm, _| agree(comm, "", 0, Some(raised)));
    }

    fn sum(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = PyUntypedBuffer::get)] values: PyUntypedBuffer,
        description: &str,
    ) -> PyResult<()> {
        // SAFETY: the package made this array for the call.
        let values = buffer::cast_mut(unsafe { buffer::bytes_mut(&values) }?)?;
        self.call(py, "sum", fingerprint(&description), |comm, _| {
            comm.sum(values);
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
        self.in_turn(py, |comm, _| command::run(comm, &arguments, progress.as_ref(), note.as_ref()))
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
        let turn = take(&MPI_TURNS)?;
        match whole.as_ref().and_then(|(_, world)| world.get(&turn).take()) {
            // The program has ended MPI itself, through mpi4py.
            Some(world) if guest::check_usable().is_err() => std::mem::forget(world),
            Some(world) if world.began_mpi() => leave(world.comm()),
            _ => {}
        }
        Ok(())
    })
}
