//! From any boxes to any boxes.

use pyo3::prelude::*;
use vastfft_core::library::{AnyReshape, Ranks};

use crate::buffer::LentArray;
use crate::lock::Held;
use crate::plan::number_type;
use crate::team::Team;

/// Where a box starts and ends along each axis.
type Bounds<T> = Vec<(T, T)>;

#[pyclass(frozen, module = "vastfft._native")]
pub struct Reshape {
    team: Team,
    reshape: Held<AnyReshape>,
}

#[pymethods]
impl Reshape {
    #[new]
    fn new(
        py: Python<'_>,
        team: &Team,
        shape: Vec<usize>,
        dtype: char,
        boxes: (Bounds<usize>, Bounds<isize>),
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let held: Vec<_> = boxes.0.iter().map(|ends| ends.0..ends.1).collect();
        let wanted: Vec<_> = boxes.1.iter().map(|ends| ends.0..ends.1).collect();
        team.call(py, "Reshape", 0, |comm, guard| {
            let reshape =
                AnyReshape::new(&Ranks::new(comm.clone(), threads)?, &shape, number_type(dtype), &held, &wanted)?;
            // SAFETY: it shares only the team's communicator.
            Ok(Self { team: team.clone(), reshape: unsafe { guard.hold(reshape) } })
        })
    }

    /// The arrays are apart, or the input is the output's interior.
    fn run(&self, py: Python<'_>, input: LentArray, output: LentArray) -> PyResult<()> {
        // SAFETY: checked by the package. As with any NumPy function, the caller's other threads leave the arrays alone.
        self.team
            .call(py, "Reshape", 0, |_, guard| unsafe { self.reshape.get(guard).run(LentArray::pair(&input, &output)) })
    }
}
