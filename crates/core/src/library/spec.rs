//! What is to be transformed, before any thought of ranks or number types.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Precision, checked_shape};
use crate::machine::Machine;
use crate::plan::{Layouts, PlanRequest, Schedule, schedule};
use crate::program::{Family, Norm, Op, Program, Transform, resolve_axes};

/// A transform of an array of one shape, in SciPy's terms. It is checked when it is planned or estimated.
///
/// ```
/// # mod vastfft { pub use vastfft_core::{error::Error, library::Spec, program::Norm}; }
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
    kinds: Option<Vec<Kind>>,
    modes: Option<Vec<usize>>,
    whole: Vec<isize>,
    pub(super) transposed: bool,
    grid: Option<Vec<usize>>,
    /// This rank's box of the signal, and of the spectrum.
    pub(super) boxes: [Option<Vec<Range<usize>>>; 2],
}

/// The transform along one axis, for [`Spec::kinds`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// The Fourier transform.
    Fft,
    /// The same of real values, of which half the spectrum is kept.
    Rfft,
    /// The discrete cosine transform of type 1, 2, 3 or 4.
    Dct(u8),
    /// The discrete sine transform of such a type.
    Dst(u8),
}

impl Kind {
    fn family(self) -> Family {
        match self {
            Self::Fft => Family::Complex,
            Self::Rfft => Family::Real,
            Self::Dct(kind) => Family::Cosine(kind),
            Self::Dst(kind) => Family::Sine(kind),
        }
    }
}

impl Spec {
    /// The Fourier transform over all axes of an array of this shape.
    pub fn new(shape: &[usize]) -> Self {
        let transform = Transform::new(Family::Complex, false);
        let (shape, whole, boxes) = (shape.to_vec(), Vec::new(), [None, None]);
        Self { shape, transform, kinds: None, modes: None, whole, transposed: false, grid: None, boxes }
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

    /// A kind for each transformed axis. The result is that of SciPy's transforms taken one axis at a time: cosines
    /// and sines first, then `rfft`, of which there is at most one, then `fft`.
    pub fn kinds(mut self, kinds: &[Kind]) -> Self {
        self.kinds = Some(kinds.to_vec());
        self
    }

    /// How many of the lowest frequencies the spectrum keeps along each transformed axis, laid out as for a signal of
    /// that length. Scaling follows the signal's length. Where an even number cuts the spectrum, its Nyquist entry is
    /// zero after `forward`, and `inverse` ignores it. A cosine or sine axis keeps its first ones.
    pub fn modes(mut self, modes: &[usize]) -> Self {
        self.modes = Some(modes.to_vec());
        self
    }

    /// Axes that no rank splits, in the signal or the spectrum.
    pub fn whole(mut self, axes: &[isize]) -> Self {
        self.whole = axes.to_vec();
        self
    }

    /// This rank's part of the signal, in place of the planner's choice. The ranks' boxes tile the array in any way,
    /// and some may be empty.
    pub fn signal_box(mut self, ranges: &[Range<usize>]) -> Self {
        self.boxes[0] = Some(ranges.to_vec());
        self
    }

    /// The same for the spectrum.
    pub fn spectrum_box(mut self, ranges: &[Range<usize>]) -> Self {
        self.boxes[1] = Some(ranges.to_vec());
        self
    }

    pub(super) fn is_centred(&self) -> bool {
        self.transform.shift
    }

    /// What must be the same on all ranks.
    pub(super) fn shared(&self) -> Self {
        Self { boxes: self.boxes.each_ref().map(|mine| mine.as_ref().map(|_| Vec::new())), ..self.clone() }
    }

    /// One for each transformed axis, or none.
    fn listed<'a, V>(&self, what: &str, list: &'a Option<Vec<V>>, axes: usize) -> Result<&'a [V]> {
        match list {
            Some(list) if list.len() != axes => {
                Err(Error::invalid(format!("{} {what} are given for {axes} transformed axes", list.len())))
            }
            _ => Ok(list.as_deref().unwrap_or_default()),
        }
    }

    /// SciPy's calls that make up the forward transform of values of this domain, in the order in which they run.
    /// Each gives its lengths.
    pub(super) fn transforms(&self, shape: &Dims, domain: Domain) -> Result<Vec<Transform>> {
        let axes = self.transform.axes_and_lengths(shape)?;
        let kinds = self.listed("kinds", &self.kinds, axes.len())?;
        if kinds.is_empty() {
            let is_half = domain == Domain::Real && self.transform.family == Family::Complex;
            return Ok(vec![Transform {
                family: if is_half { Family::Real } else { self.transform.family },
                lengths: Some(axes.iter().map(|&(_, length)| length).collect()),
                ..self.transform.clone()
            }]);
        }
        if kinds.iter().filter(|&&kind| kind == Kind::Rfft).count() > 1 {
            return Err(Error::invalid("at most one axis is rfft").with_help("make the others fft"));
        }
        // The transforms commute, so only the one that needs real values has to come first.
        let mut steps: Vec<_> = axes.into_iter().zip(kinds).collect();
        steps.sort_by_key(|&((axis, _), &kind)| (kind != Kind::Rfft, std::cmp::Reverse(axis)));
        let has_fft = kinds.contains(&Kind::Fft);
        let step = |((axis, length), &kind): ((usize, usize), &Kind)| Transform {
            family: kind.family(),
            axes: Some(vec![axis as isize]),
            lengths: Some(vec![length]),
            shift: self.transform.shift && (kind == Kind::Fft || !has_fft),
            ..self.transform.clone()
        };
        Ok(steps.into_iter().map(step).collect())
    }

    pub(super) fn is_truncated(&self) -> bool {
        self.modes.is_some()
    }

    #[doc(hidden)]
    pub fn program(&self, domain: Domain, precision: Precision) -> Result<Program> {
        let mut program = Program::new(checked_shape(&self.shape)?, domain, precision);
        let axes = self.transform.axes_and_lengths(&program.shape)?;
        let modes = self.listed("numbers of modes", &self.modes, axes.len())?;
        for transform in self.transforms(&program.shape, domain)? {
            let (shape, domain) = program.output();
            for (axis, line) in transform.lines(&shape, domain, false)? {
                let kept = axes.iter().zip(modes).find(|it| it.0.0 == axis).map_or(line.length, |it| *it.1);
                if !(1..=line.length).contains(&kept) {
                    return Err(Error::invalid(format!("axis {axis} has 1 to {} modes, not {kept}", line.length)));
                }
                program.ops.push(Op::Line(axis, line.truncated(kept, transform.shift)));
            }
        }
        Ok(program)
    }

    pub(super) fn request(&self, program: &Program, machine: Machine) -> Result<PlanRequest> {
        let layout = if self.transposed { Layouts::Transposed } else { Layouts::Natural };
        let whole = if self.whole.is_empty() {
            Vec::new()
        } else {
            resolve_axes(Some(&self.whole), None, program.shape.len())?
        };
        Ok(PlanRequest { grid: self.grid.clone(), whole, layout, ..PlanRequest::new(machine) })
    }

    /// On the planner's own boxes.
    #[doc(hidden)]
    pub fn schedule(&self, domain: Domain, precision: Precision, machine: Machine) -> Result<Schedule> {
        let program = self.program(domain, precision)?;
        schedule(&program, &self.request(&program, machine)?)
    }
}
