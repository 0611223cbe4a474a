//! The SciPy backend's transforms: the core's plan on one process, out of place.

use std::sync::{Arc, Mutex};

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use vastfft_core::comm::Comm;
use vastfft_core::exec::{AnyPlan, Factors};
use vastfft_core::geometry::{Dims, checked_shape};
use vastfft_core::kernel::LoneLine;
use vastfft_core::machine::Machine;
use vastfft_core::memory::{Borrowed, Pool};
use vastfft_core::plan::{Direction, PlanRequest, Schedule, schedule};
use vastfft_core::program::{Op, Program, Transform};

use crate::buffer;
use crate::failure::exception;
use crate::lock::lock;
use crate::plan::{CHECKED, family, number_type};

/// A buffer is kept for the next call unless it is larger than this.
const KEPT_BYTES: usize = 8 << 20;

#[pyclass(frozen, module = "vastfft._native")]
pub struct Threads(Arc<Pool>);

#[pymethods]
impl Threads {
    #[new]
    fn new(threads: usize) -> PyResult<Self> {
        Ok(Self(Arc::new(Pool::new(threads).map_err(exception)?)))
    }
}

struct Idle(AnyPlan);

// SAFETY: the plan has the only handles of its communicator, which is no MPI's, and they all move with it.
unsafe impl Send for Idle {}

/// Any number of threads may run it at once. Each takes an idle plan, or makes one.
#[pyclass(frozen, module = "vastfft._native")]
pub struct LocalPlan {
    /// The input's, of which the schedule may read only a part.
    shape: Dims,
    schedule: Schedule,
    pool: Arc<Pool>,
    idle: Mutex<Vec<Idle>>,
}

#[derive(FromPyObject)]
struct ScipyCall {
    family: String,
    kind: u8,
    inverse: bool,
    axes: Vec<isize>,
    lengths: Vec<usize>,
    norm: String,
    orthogonalize: bool,
}

impl ScipyCall {
    /// Its shape is the part of the input that is read.
    fn program(self, shape: &Dims, dtype: char) -> PyResult<Program> {
        let Self { inverse, axes, lengths, .. } = self;
        let (family, norm) = (family(&self.family, self.kind), self.norm.parse().expect(CHECKED));
        let transform = Transform { family, inverse, axes: Some(axes), lengths: Some(lengths), norm, shift: false };
        let (domain, precision) = number_type(dtype);
        let (read, lines) = transform.cropped_lines(shape, domain, self.orthogonalize).map_err(exception)?;
        Ok(Program::of_lines(read, domain, precision, lines))
    }
}

/// The transform of one contiguous line.
#[pyclass(frozen, module = "vastfft._native")]
pub struct LocalLine(LoneLine);

#[pymethods]
impl LocalLine {
    #[new]
    fn new(len: usize, dtype: char, call: ScipyCall) -> PyResult<Self> {
        let program = call.program(&Dims::new(&[len]), dtype)?;
        let [Op::Line(_, line)] = &program.ops[..] else {
            return Err(PyValueError::new_err("it is not one transform"));
        };
        LoneLine::new(line, program.precision).map(Self).map_err(exception)
    }

    /// The arrays are aligned and apart, and have the types and lengths that were planned for.
    fn run(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = PyUntypedBuffer::get)] input: PyUntypedBuffer,
        #[pyo3(from_py_with = PyUntypedBuffer::get)] result: PyUntypedBuffer,
    ) -> PyResult<()> {
        // SAFETY: the result is new. As with any NumPy function, the caller's other threads leave the input alone.
        let (from, to) = unsafe { (buffer::bytes(&input)?, buffer::bytes_mut(&result)?) };
        let done = py.detach(|| self.0.run(from, to));
        input.release(py);
        result.release(py);
        done.map_err(exception)
    }
}

#[pymethods]
impl LocalPlan {
    #[new]
    fn new(shape: Vec<usize>, dtype: char, call: ScipyCall, threads: &Threads) -> PyResult<Self> {
        let shape = checked_shape(&shape).map_err(exception)?;
        let program = call.program(&shape, dtype)?;
        // SciPy's users have the memory to transform any line whole, which is faster.
        let machine = Machine { longest_line: usize::MAX, ..Machine::new(1, threads.0.threads()) };
        let request = PlanRequest { in_place: false, ..PlanRequest::new(machine) };
        let schedule = schedule(&program, &request).map_err(exception)?;
        Ok(Self { shape, schedule, pool: Arc::clone(&threads.0), idle: Mutex::default() })
    }

    /// The arrays are aligned, and either apart or the same.
    fn run(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = PyUntypedBuffer::get)] input: PyUntypedBuffer,
        #[pyo3(from_py_with = PyUntypedBuffer::get)] result: PyUntypedBuffer,
    ) -> PyResult<()> {
        let (from, to, real) = (self.schedule.input(), self.schedule.output(), self.schedule.precision().bytes());
        let is_as_planned = (input.shape(), input.item_size()) == (&self.shape, from.domain.width() * real)
            && (result.shape(), result.item_size()) == (&to.shape, to.domain.width() * real);
        if !is_as_planned || result.readonly() || !result.is_c_contiguous() {
            return Err(PyValueError::new_err("the arrays are not those that were planned for"));
        }
        py.detach(|| {
            let [input, result] =
                [&input, &result].map(|array| Borrowed { first: array.buf_ptr().cast(), strides: array.strides() });
            let idle = lock(&self.idle).pop();
            let mut plan =
                idle.map_or_else(|| AnyPlan::new(&Comm::alone(), &self.pool, &self.schedule), |idle| Ok(idle.0))?;
            plan.prepare_out_of_place(Direction::Forward, [input, result])?;
            // SAFETY: checked above, or by the package. As with any NumPy function, the caller's other threads
            // leave the arrays alone.
            unsafe { plan.run_out_of_place(Direction::Forward, [input, result], &Factors::NONE) };
            plan.shrink(KEPT_BYTES)?;
            lock(&self.idle).push(Idle(plan));
            Ok(())
        })
        .map_err(exception)
    }
}
