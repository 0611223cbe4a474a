//! Plans, and the arrays that they work on.

use std::path::PathBuf;
use std::sync::Mutex;

use pyo3::prelude::*;
use vastfft::internal::foreign;
use vastfft::{Context, Kind, Layout};
use vastfft_core::exec::Factors;
use vastfft_core::geometry::{Domain, Precision};
use vastfft_core::library::{CheckedPlan, Lent, Storage};
use vastfft_core::plan::Direction;
use vastfft_core::program::Family;

use crate::buffer::LentArray;
use crate::failure::exception;
use crate::lock::{Held, lock};
use crate::team::Team;
use crate::writing::Writing;

pub const CHECKED: &str = "the package has checked the name";

pub fn family(name: &str, kind: u8) -> Family {
    match name {
        "fft" => Family::Complex,
        "rfft" => Family::Real,
        "dct" => Family::Cosine(kind),
        "dst" => Family::Sine(kind),
        _ => unreachable!("{CHECKED}"),
    }
}

/// NumPy's letters: `f`, `d`, `F` or `D`.
pub fn number_type(code: char) -> (Domain, Precision) {
    let precision = if code.eq_ignore_ascii_case(&'d') { Precision::Double } else { Precision::Single };
    (if code.is_uppercase() { Domain::Complex } else { Domain::Real }, precision)
}

#[derive(FromPyObject)]
pub struct PlanArguments {
    shape: Vec<usize>,
    dtype: char,
    kind: String,
    number: u8,
    /// A name and a type for each axis.
    kinds: Option<Vec<(String, u8)>>,
    modes: Option<Vec<usize>>,
    whole: Vec<isize>,
    signal_box: Option<Vec<(usize, usize)>>,
    spectrum_box: Option<Vec<(usize, usize)>>,
    axes: Option<Vec<isize>>,
    lengths: Option<Vec<usize>>,
    norm: String,
    shift: bool,
    transposed: bool,
    grid: Option<Vec<usize>>,
}

impl PlanArguments {
    fn spec(&self) -> vastfft::Spec {
        let spec = vastfft::Spec::new(&self.shape)
            .norm(self.norm.parse().expect(CHECKED))
            .shift(self.shift)
            .transposed(self.transposed);
        let spec = self.axes.iter().fold(spec, |spec, axes| spec.axes(axes));
        let spec = self.lengths.iter().fold(spec, |spec, lengths| spec.lengths(lengths));
        let spec = self.grid.iter().fold(spec, |spec, grid| spec.grid(grid));
        let spec = self.modes.iter().fold(spec.whole(&self.whole), |spec, modes| spec.modes(modes));
        let ranges = |ends: &Vec<(usize, usize)>| ends.iter().map(|ends| ends.0..ends.1).collect::<Vec<_>>();
        let spec = self.signal_box.iter().fold(spec, |spec, ends| spec.signal_box(&ranges(ends)));
        let spec = self.spectrum_box.iter().fold(spec, |spec, ends| spec.spectrum_box(&ranges(ends)));
        let kind = |(name, number): &(String, u8)| match family(name, *number) {
            Family::Complex => Kind::Fft,
            Family::Real => Kind::Rfft,
            Family::Cosine(number) => Kind::Dct(number),
            Family::Sine(number) => Kind::Dst(number),
        };
        let spec = self.kinds.iter().fold(spec, |spec, kinds| spec.kinds(&kinds.iter().map(kind).collect::<Vec<_>>()));
        match family(&self.kind, self.number) {
            Family::Cosine(kind) => spec.dct(kind),
            Family::Sine(kind) => spec.dst(kind),
            _ => spec,
        }
    }
}

#[pyfunction]
pub fn estimate(py: Python<'_>, request: PlanArguments, ranks: usize) -> PyResult<(Vec<usize>, [usize; 4], String)> {
    let (domain, precision) = number_type(request.dtype);
    let it = py.detach(|| request.spec().estimate_for(domain, precision, ranks)).map_err(exception)?;
    Ok((it.grid.clone(), [it.array_bytes_per_rank, it.bytes_per_rank, it.exchanges, it.bytes_sent], it.to_string()))
}

#[pyfunction]
pub fn spectrum_shape(request: PlanArguments) -> PyResult<Vec<usize>> {
    let (domain, precision) = number_type(request.dtype);
    Ok(request.spec().program(domain, precision).map_err(exception)?.output().0.to_vec())
}

/// The whole shape, this rank's start and shape, its strides in bytes, and NumPy's letter for the type.
type LocalPart = (Vec<usize>, Vec<usize>, Vec<usize>, Vec<usize>, char);

fn part(layout: &Layout, precision: Precision) -> LocalPart {
    let strides = layout.view.strides.iter().map(|reals| reals * precision.bytes()).collect();
    let domain = layout.view.domain;
    let code = "fdFD".chars().find(|&code| number_type(code) == (domain, precision)).expect("there are four types");
    (layout.shape().to_vec(), layout.start().to_vec(), layout.local_shape().to_vec(), strides, code)
}

#[pyclass(frozen, module = "vastfft._native")]
pub struct Array {
    storage: Mutex<Storage>,
    precision: Precision,
    /// The memory never moves. NumPy's views of it keep this object alive.
    #[pyo3(get)]
    address: usize,
}

#[pymethods]
impl Array {
    fn part(&self, py: Python<'_>) -> LocalPart {
        py.detach(|| part(&lock(&self.storage).layout, self.precision))
    }

    fn is_spectrum(&self, py: Python<'_>) -> bool {
        py.detach(|| lock(&self.storage).is_spectrum())
    }

    fn copy(&self, py: Python<'_>) -> PyResult<Self> {
        py.detach(|| lock(&self.storage).copy()).map(|storage| Self::new(storage, self.precision)).map_err(exception)
    }
}

impl Array {
    fn new(mut storage: Storage, precision: Precision) -> Self {
        Self { address: storage.bytes.as_mut_ptr().expose_provenance(), storage: Mutex::new(storage), precision }
    }
}

#[pyclass(frozen, module = "vastfft._native")]
pub struct Plan {
    team: Team,
    held: Held<(Context, CheckedPlan)>,
    precision: Precision,
    /// Of the signal, and of the spectrum.
    #[pyo3(get)]
    parts: [LocalPart; 2],
    #[pyo3(get)]
    steps: String,
}

impl Plan {
    fn call<V: Send>(
        &self,
        py: Python<'_>,
        name: &str,
        work: impl FnOnce(&Context, &mut CheckedPlan) -> vastfft::Result<V> + Send,
    ) -> PyResult<V> {
        self.team.call(py, name, 0, |_, guard| {
            let (context, checked) = &mut *self.held.get(guard);
            work(context, checked)
        })
    }

    /// As `run_lent`, from outside Python.
    ///
    /// # Safety
    /// The arrays are alive, apart or the same, and nothing else uses them.
    pub unsafe fn run_unattached(&self, name: &str, arrays: [Lent; 2]) -> PyResult<()> {
        let direction: Direction = name.parse().expect(CHECKED);
        // SAFETY: the caller's promise.
        self.team.call_unattached(name, 0, |_, guard| unsafe {
            self.held.get(guard).1.run_lent(direction, Ok(arrays), &Factors::NONE)
        })
    }
}

#[pymethods]
impl Plan {
    #[new]
    fn new(py: Python<'_>, team: &Team, request: PlanArguments, threads: Option<usize>) -> PyResult<Self> {
        let (domain, precision) = number_type(request.dtype);
        team.call(py, "Plan", 0, |comm, guard| {
            let context = foreign::context(comm, threads)?;
            let checked = context.plan_untyped(&request.spec(), domain, precision)?;
            let parts = [false, true].map(|of_spectrum| part(checked.layout(of_spectrum), precision));
            let steps = checked.steps.clone();
            // SAFETY: they share only the team's communicator.
            Ok(Self { team: team.clone(), held: unsafe { guard.hold((context, checked)) }, precision, parts, steps })
        })
    }

    fn allocate(&self, py: Python<'_>, as_spectrum: bool) -> PyResult<Array> {
        self.call(py, "empty", |_, checked| checked.allocate(as_spectrum))
            .map(|storage| Array::new(storage, self.precision))
    }

    fn reset(&self, py: Python<'_>, array: &Array, as_spectrum: bool) -> PyResult<()> {
        self.call(py, "reset", |_, checked| checked.reset(&mut lock(&array.storage), as_spectrum))
    }

    fn run(&self, py: Python<'_>, name: &str, array: &Array) -> PyResult<()> {
        let direction: Direction = name.parse().expect(CHECKED);
        self.call(py, name, |_, checked| checked.run(direction, &mut lock(&array.storage), None))
    }

    /// The arrays are apart, or the same.
    fn run_lent(&self, py: Python<'_>, name: &str, input: LentArray, output: LentArray) -> PyResult<()> {
        let direction: Direction = name.parse().expect(CHECKED);
        // SAFETY: the buffers keep the arrays alive. As with any NumPy function, the caller's other threads leave them alone.
        self.call(py, name, |_, checked| unsafe {
            checked.run_lent(direction, LentArray::pair(&input, &output), &Factors::NONE)
        })
    }

    fn seconds(&self, py: Python<'_>) -> PyResult<[f64; 3]> {
        let timing = self.team.locked(py, |_, guard| Ok(self.held.get(guard).1.timing))?;
        Ok([timing.compute, timing.exchange, timing.wait])
    }

    fn read(&self, py: Python<'_>, name: PathBuf, array: &Array) -> PyResult<()> {
        self.call(py, "read", |context, _| foreign::read(context, &name, &mut lock(&array.storage)))
    }

    fn write(&self, py: Python<'_>, name: PathBuf, array: &Array, writing: &Writing) -> PyResult<()> {
        self.call(py, "write", |context, _| foreign::write(context, &name, &lock(&array.storage), &writing.0))
    }

    fn wavenumbers(&self, py: Python<'_>, axis: isize, spacing: f64) -> PyResult<Vec<f64>> {
        self.team.locked(py, |_, guard| {
            Ok(self.held.get(guard).1.wavenumbers(axis, spacing).map_err(exception)?.local().to_vec())
        })
    }
}
