//! What is to be transformed, before any thought of ranks or number types.

use crate::error::Result;
use crate::geometry::{Domain, Precision, checked_shape};
use crate::machine::Machine;
use crate::plan::{Layouts, PlanRequest, Schedule, schedule};
use crate::program::{Family, Norm, Program, Transform};

/// A transform of an array of one shape, in SciPy's terms. It is checked when it is planned or estimated.
///
/// ```
/// use vastfft::{Norm, Spec};
///
/// // scipy.fft.fftn(x, s=(512, 512), axes=(-2, -1), norm="ortho"), for a stack of 1000 images
/// let spec = Spec::new(&[1000, 300, 400]).axes(&[-2, -1]).lengths(&[512, 512]).norm(Norm::Ortho);
/// assert_eq!(spec.estimate::<f32>(8)?.exchanges, 0);
/// # Ok::<(), vastfft::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Spec {
    shape: Vec<usize>,
    transform: Transform,
    transposed: bool,
    grid: Option<Vec<usize>>,
}

impl Spec {
    /// The Fourier transform over all axes of an array of this shape.
    pub fn new(shape: &[usize]) -> Self {
        let transform = Transform::new(Family::Complex, false);
        Self { shape: shape.to_vec(), transform, transposed: false, grid: None }
    }

    /// The axes to transform; negative ones count from the end. A real transform halves the last one listed.
    pub fn axes(mut self, axes: &[isize]) -> Self {
        self.transform.axes = Some(axes.to_vec());
        self
    }

    /// SciPy's `s`: each transformed axis is first cropped or zero-padded to its length here. Without
    /// [`axes`](Self::axes), the lengths are those of the last axes.
    pub fn lengths(mut self, lengths: &[usize]) -> Self {
        self.transform.lengths = Some(lengths.to_vec());
        self
    }

    /// Which direction is scaled. By default the inverse is.
    pub fn norm(mut self, norm: Norm) -> Self {
        self.transform.norm = norm;
        self
    }

    /// Whether the spectrum is centred, as by `fftshift`, on every transformed axis but a real transform's half axis.
    pub fn shift(mut self, shift: bool) -> Self {
        self.transform.shift = shift;
        self
    }

    /// Makes it the discrete cosine transform of type 1, 2, 3 or 4.
    pub fn dct(mut self, kind: u8) -> Self {
        self.transform.family = Family::Cosine(kind);
        self
    }

    /// Makes it the discrete sine transform of type 1, 2, 3 or 4.
    pub fn dst(mut self, kind: u8) -> Self {
        self.transform.family = Family::Sine(kind);
        self
    }

    /// Whether the spectrum may be split on other axes than the signal, which halves the traffic. The order of the
    /// axes stays as it is. By default the spectrum is split as the signal is.
    pub fn transposed(mut self, transposed: bool) -> Self {
        self.transposed = transposed;
        self
    }

    /// The process grid: one number for slabs, two for pencils. Ranks past its end stay idle.
    /// By default the planner chooses it.
    pub fn grid(mut self, grid: &[usize]) -> Self {
        self.grid = Some(grid.to_vec());
        self
    }

    /// The forward transform of values of this domain.
    pub(super) fn transform(&self, domain: Domain) -> Transform {
        let is_half = domain == Domain::Real && self.transform.family == Family::Complex;
        Transform { family: if is_half { Family::Real } else { self.transform.family }, ..self.transform.clone() }
    }

    pub(super) fn program(&self, domain: Domain, precision: Precision) -> Result<Program> {
        let shape = checked_shape(&self.shape)?;
        let lines = self.transform(domain).lines(&shape, domain, false)?;
        Ok(Program::of_lines(shape, domain, precision, lines))
    }

    pub(super) fn schedule(&self, domain: Domain, precision: Precision, machine: Machine) -> Result<Schedule> {
        let layout = if self.transposed { Layouts::Transposed } else { Layouts::Natural };
        let request = PlanRequest { grid: self.grid.clone(), layout, ..PlanRequest::new(machine) };
        schedule(&self.program(domain, precision)?, &request)
    }
}
