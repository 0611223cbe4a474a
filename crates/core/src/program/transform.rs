//! SciPy's conventions: from a transform's name, axes, lengths and norm to the line transforms that compute it.

use serde::{Deserialize, Serialize};

use super::line_op::{Core, LineOp, Side};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, MAX_VALUES, checked_shape};

/// Which direction of a transform is scaled, as in SciPy.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Norm {
    /// The inverse is divided by the length.
    #[default]
    Backward,
    /// Both directions are divided by the root of the length, and the transform is unitary.
    Ortho,
    /// The forward transform is divided by the length.
    Forward,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[doc(hidden)]
pub enum Family {
    /// `fft` and `ifft`.
    Complex,
    /// `rfft` and `irfft`.
    Real,
    /// `dct` and `idct` of a type.
    Cosine(u8),
    /// `dst` and `idst` of a type.
    Sine(u8),
}

/// One call of `scipy.fft.fftn` or one of its kin.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[doc(hidden)]
pub struct Transform {
    pub family: Family,
    pub inverse: bool,
    /// Negative axes count from the end. By default all, or the last ones where `lengths` is given.
    pub axes: Option<Vec<isize>>,
    /// SciPy's `s`.
    pub lengths: Option<Vec<usize>>,
    pub norm: Norm,
    /// The spectrum is centred, on every transformed axis but a real transform's half axis.
    pub shift: bool,
}

/// The axes that `axes` names in an array of `ndim` axes, or the last `count` (by default all) if there is no list.
pub fn resolve_axes(axes: Option<&[isize]>, count: Option<usize>, ndim: usize) -> Result<Vec<usize>> {
    let Some(axes) = axes else {
        let count = count.unwrap_or(ndim);
        return match ndim.checked_sub(count) {
            _ if count == 0 => Err(Error::invalid("the list of lengths is empty")),
            Some(first) => Ok((first..ndim).collect()),
            None => Err(Error::invalid(format!("{count} lengths are given, but the array has {ndim} axes"))),
        };
    };
    if axes.is_empty() {
        return Err(Error::invalid("the list of axes is empty"));
    }
    if let Some(count) = count.filter(|&count| count != axes.len()) {
        return Err(Error::invalid(format!("{count} lengths are given for {} axes", axes.len()))
            .with_help("give one length for each axis"));
    }
    let mut resolved = Vec::new();
    for &given in axes {
        let axis = if given < 0 { ndim.checked_add_signed(given) } else { Some(given.unsigned_abs()) };
        let axis = axis
            .filter(|&axis| axis < ndim)
            .ok_or_else(|| Error::invalid(format!("axis {given} is out of range for an array of {ndim} axes")))?;
        if resolved.contains(&axis) {
            return Err(Error::invalid(format!("axis {axis} is repeated")).with_help("list each axis once"));
        }
        resolved.push(axis);
    }
    Ok(resolved)
}

impl Transform {
    /// Over all axes, with SciPy's defaults.
    pub fn new(family: Family, inverse: bool) -> Self {
        Self { family, inverse, axes: None, lengths: None, norm: Norm::Backward, shift: false }
    }

    /// The transformed axes in the order listed, each with its transform's length.
    pub fn axes_and_lengths(&self, shape: &Dims) -> Result<Vec<(usize, usize)>> {
        let axes = resolve_axes(self.axes.as_deref(), self.lengths.as_ref().map(Vec::len), shape.len())?;
        let length = |(place, &axis): (usize, &usize)| match &self.lengths {
            Some(lengths) if (1..=MAX_VALUES).contains(&lengths[place]) => Ok((axis, lengths[place])),
            Some(lengths) => Err(Error::invalid(format!("{} is no length for axis {axis}", lengths[place]))),
            None if self.family == Family::Real && self.inverse && place + 1 == axes.len() => match shape[axis] {
                1 => Err(Error::invalid(format!("axis {axis} has one frequency, which gives no default length"))
                    .with_help("give the output's lengths")),
                stored => Ok((axis, 2 * (stored - 1))),
            },
            None => Ok((axis, shape[axis])),
        };
        axes.iter().enumerate().map(length).collect()
    }

    /// The line transforms for an input of this shape and domain, in an order in which they may run: from the last
    /// axis to the first, or the other way if `ascending`; but `rfft`'s half axis first, and `irfft`'s last.
    pub fn lines(&self, shape: &Dims, domain: Domain, ascending: bool) -> Result<Vec<(usize, LineOp)>> {
        let mut axes = self.axes_and_lengths(shape)?;
        let half = if self.family == Family::Real { axes.pop() } else { None };
        self.check(domain)?;
        axes.sort_unstable();
        if !ascending {
            axes.reverse();
        }
        if let Some(half) = half {
            axes.insert(if self.inverse { axes.len() } else { 0 }, half);
        }
        let (mut widest, mut domain, mut lines) = (*shape, domain, Vec::new());
        for (axis, length) in axes {
            let line = self.line(axis, shape[axis], length, domain, half.is_some_and(|half| half.0 == axis))?;
            widest = checked_shape(&widest.with(axis, length.max(shape[axis])))?;
            domain = line.output.domain;
            lines.push((axis, line));
        }
        Ok(lines)
    }

    /// The part of the input that the transform reads, and its lines, which then need not crop. As in SciPy,
    /// `orthogonalize` weighs the ends of a DCT or DST whatever the norm.
    pub fn cropped_lines(
        &self,
        shape: &Dims,
        domain: Domain,
        orthogonalize: bool,
    ) -> Result<(Dims, Vec<(usize, LineOp)>)> {
        let lengths = self.axes_and_lengths(shape)?.into_iter().map(|(_, length)| length).collect();
        let transform = Self { lengths: Some(lengths), ..self.clone() };
        let scaled = transform.lines(shape, domain, false)?;
        let mut read = *shape;
        scaled.iter().for_each(|(axis, line)| read[*axis] = read[*axis].min(line.core.logical_lengths(line.length).0));
        let norm = if orthogonalize { Norm::Ortho } else { Norm::Backward };
        let mut lines = Self { norm, ..transform }.lines(&read, domain, false)?;
        lines.iter_mut().zip(scaled).for_each(|(line, scaled)| line.1.scale = scaled.1.scale);
        Ok((read, lines))
    }

    fn check(&self, domain: Domain) -> Result<()> {
        match self.family {
            Family::Real if !self.inverse && domain == Domain::Complex => {
                Err(Error::invalid("rfft needs real values, and these are complex").with_help("use fft"))
            }
            Family::Cosine(kind) | Family::Sine(kind) if !(1..=4).contains(&kind) => {
                Err(Error::invalid(format!("a DCT or DST has type 1, 2, 3 or 4, not {kind}")))
            }
            Family::Cosine(_) | Family::Sine(_) if self.shift => {
                Err(Error::invalid("a DCT or DST has no negative frequencies, so it cannot be shifted"))
            }
            _ => Ok(()),
        }
    }

    fn line(&self, axis: usize, stored: usize, n: usize, domain: Domain, is_half: bool) -> Result<LineOp> {
        let forward = match self.family {
            Family::Real if is_half => Core::RealToHalf,
            Family::Complex | Family::Real => Core::Forward,
            Family::Cosine(1) if n < 2 => {
                return Err(Error::invalid(format!("a DCT of type 1 needs 2 values or more, and axis {axis} has 1")));
            }
            Family::Cosine(kind) => Core::Cosine(kind),
            Family::Sine(kind) => Core::Sine(kind),
        };
        let core = if self.inverse { forward.partner() } else { forward };
        let mut line = LineOp::plain(core, n, domain);
        let centred = self.shift && !is_half;
        line.input = if centred && self.inverse { Side::centred } else { Side::plain }(stored, line.input.len, domain);
        if centred && !self.inverse {
            line.output = Side::centred(n, n, Domain::Complex);
        }
        let period = core.period(n) as f64;
        line.scale = match (self.norm, self.inverse) {
            (Norm::Ortho, _) => period.sqrt().recip(),
            (Norm::Backward, true) | (Norm::Forward, false) => period.recip(),
            _ => 1.0,
        };
        if self.norm == Norm::Ortho && matches!(core, Core::Cosine(_) | Core::Sine(_)) {
            // The ends that have no mirror image are weighted so that the matrix is orthogonal.
            let weigh_ends = |side: Side, core: Core, factor: f64| {
                let doubled = core.doubled_inputs(n);
                side.weighted(0..doubled.start, factor).weighted(doubled.end..n, factor)
            };
            line.input = weigh_ends(line.input, core, std::f64::consts::SQRT_2);
            line.output = weigh_ends(line.output, core.partner(), std::f64::consts::FRAC_1_SQRT_2);
        }
        Ok(line)
    }
}
