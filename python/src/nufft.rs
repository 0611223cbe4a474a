//! The non-uniform transforms.

use pyo3::buffer::PyUntypedBuffer;
use pyo3::prelude::*;
use vastfft::internal::foreign::{self, AnyNufft};
use vastfft::{NufftSpec, Sign};

use crate::buffer;
use crate::lock::Held;
use crate::plan::number_type;
use crate::team::Team;

#[pyclass(frozen, module = "vastfft._native")]
pub struct Nufft {
    team: Team,
    plan: Held<AnyNufft>,
    #[pyo3(get)]
    rows: (usize, usize),
    #[pyo3(get)]
    eps: f64,
}

#[pymethods]
impl Nufft {
    #[new]
    fn new(
        py: Python<'_>,
        team: &Team,
        modes: Vec<usize>,
        dtype: char,
        eps: Option<f64>,
        stack: usize,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let spec = eps.into_iter().fold(NufftSpec::new(&modes).stack(stack), NufftSpec::eps);
        team.call(py, "NufftPlan", 0, |comm, guard| {
            let plan = AnyNufft::new(&foreign::context(comm, threads)?, &spec, number_type(dtype).1)?;
            let (rows, eps) = (plan.rows(), plan.eps());
            // SAFETY: it shares only the team's communicator.
            Ok(Self { team: team.clone(), plan: unsafe { guard.hold(plan) }, rows: (rows.start, rows.end), eps })
        })
    }

    fn set_points(
        &self,
        py: Python<'_>,
        #[pyo3(from_py_with = PyUntypedBuffer::get)] points: PyUntypedBuffer,
        dtype: char,
    ) -> PyResult<()> {
        // SAFETY: as with any NumPy function, the caller's other threads leave the array alone.
        let bytes = unsafe { buffer::bytes(&points) }?;
        let shape = points.shape().try_into()?;
        self.team.call(py, "set_points", 0, |_, guard| {
            self.plan.get(guard).set_points_from_bytes(bytes, shape, number_type(dtype).1)
        })
    }

    fn run(
        &self,
        py: Python<'_>,
        to_modes: bool,
        is_plus: bool,
        #[pyo3(from_py_with = PyUntypedBuffer::get)] source: PyUntypedBuffer,
        #[pyo3(from_py_with = PyUntypedBuffer::get)] result: PyUntypedBuffer,
    ) -> PyResult<()> {
        // SAFETY: the package has checked that they are apart, and the caller's other threads leave them alone.
        let (from, to) = unsafe { (buffer::bytes(&source)?, buffer::bytes_mut(&result)?) };
        let sign = if is_plus { Sign::Plus } else { Sign::Minus };
        self.team.call(py, if to_modes { "type1" } else { "type2" }, 0, |_, guard| {
            self.plan.get(guard).run_on_bytes(to_modes, sign, (from, source.shape()), (to, result.shape()))
        })
    }
}
