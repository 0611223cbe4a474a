//! A collective call of MPI ranks. A compiled program names it by a number, since it may outlive the plan.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use vastfft_core::comm::fingerprint;
use vastfft_core::geometry::Precision;
use vastfft_core::library::Lent;

use super::abi::{XlaBuffer, list};
use crate::lock::lock;
use crate::plan::Plan;
use crate::team::Team;

static CALLS: Mutex<BTreeMap<usize, Arc<RankCall>>> = Mutex::new(BTreeMap::new());
static NEXT_NUMBER: AtomicUsize = AtomicUsize::new(0);

enum RankCall {
    Transform { plan: Py<Plan>, direction: String },
    Sum { team: Team, description: String },
}

/// The handler knows its number for as long as it lives.
#[pyclass(frozen, module = "vastfft._native")]
pub struct XlaCollective {
    #[pyo3(get)]
    number: usize,
}

impl XlaCollective {
    fn new(call: RankCall) -> Self {
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        lock(&CALLS).insert(number, Arc::new(call));
        Self { number }
    }
}

#[pymethods]
impl XlaCollective {
    #[staticmethod]
    fn transform(plan: Py<Plan>, direction: String) -> Self {
        Self::new(RankCall::Transform { plan, direction })
    }

    /// The description is that of `Team.reduce`.
    #[staticmethod]
    fn sum(team: &Team, description: String) -> Self {
        Self::new(RankCall::Sum { team: team.clone(), description })
    }
}

impl Drop for XlaCollective {
    fn drop(&mut self) {
        // The plan is let go of outside the lock.
        let _call = lock(&CALLS).remove(&self.number);
    }
}

pub fn run(number: usize, arrays: &[XlaBuffer<'_>; 2]) -> PyResult<()> {
    let call = lock(&CALLS).get(&number).cloned();
    match &*call.ok_or_else(|| PyRuntimeError::new_err("the plan that this program was compiled for is gone"))? {
        RankCall::Transform { plan, direction } => {
            let lent = |array: &XlaBuffer<'_>| {
                Lent::new(array.first, (array.domain, array.precision), array.shape, array.strides().into_iter())
            };
            // SAFETY: XLA lends the arrays for the length of the call.
            unsafe { plan.get().run_unattached(direction, arrays.each_ref().map(lent)) }
        }
        RankCall::Sum { team, description } => {
            let mut total = widened(&arrays[0]);
            team.call_unattached("sum", fingerprint(&description.as_str()), |comm, _| {
                comm.sum(&mut total);
                Ok(())
            })?;
            store(&total, &arrays[1]);
            Ok(())
        }
    }
}

fn widened(array: &XlaBuffer<'_>) -> Vec<f64> {
    // SAFETY: the array has this many reals, of this precision.
    unsafe {
        match array.precision {
            Precision::Single => {
                list(array.first.cast::<f32>(), array.reals()).iter().copied().map(f64::from).collect()
            }
            Precision::Double => list(array.first.cast::<f64>(), array.reals()).to_vec(),
        }
    }
}

fn store(values: &[f64], array: &XlaBuffer<'_>) {
    for (index, &value) in values.iter().enumerate().take(array.reals()) {
        // SAFETY: as in `widened`, and the array is the call's result.
        unsafe {
            match array.precision {
                Precision::Single => array.first.cast::<f32>().add(index).write(value as f32),
                Precision::Double => array.first.cast::<f64>().add(index).write(value),
            }
        }
    }
}
