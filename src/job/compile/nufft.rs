//! The steps `nufft1` and `nufft2`. The job's array is the values or the modes, and its one operand the points.

use super::{CompiledJob, StepSequence};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Precision, checked_shape};
use crate::job::description::NufftOptions;
use crate::kernel::spread::MOST_POINTS;
use crate::nufft::{Design, NufftDirection, Sign, Tolerance};
use crate::store::Metadata;
use crate::store::Sampling;

/// Estimates scatter, so only this many times the tolerance is taken to exceed it.
pub const MARGIN: f64 = 10.0;
/// The error of rounding a result to single precision.
const FINEST_SINGLE: f64 = 3e-8;

pub struct NonUniform {
    pub direction: NufftDirection,
    pub sign: Sign,
    /// The relative error that the output is to keep to, and what the work keeps to for that.
    pub wanted: f64,
    pub tolerance: Tolerance,
    /// Says that no output of this type can have the tolerance that was asked for.
    pub shortfall: Option<String>,
    pub count: usize,
    pub modes: Dims,
    /// The number of transforms, and whether the input and the output have an axis for them.
    pub stack: usize,
    pub is_stacked: bool,
    /// Of the output.
    pub shape: Dims,
}

/// The axes that number the points, and the number of coordinates. A plain list is of points on a line.
pub fn split_points(shape: &Dims) -> (&[usize], usize) {
    match &shape[..] {
        [_] => (shape, 1),
        _ => (&shape[..shape.len() - 1], shape[shape.len() - 1]),
    }
}

pub fn add(compiled: &mut CompiledJob, direction: NufftDirection, options: &NufftOptions) -> Result<()> {
    let operand = StepSequence::open(&options.points, None, &compiled.surveys, &|shape, _| Ok(Sampling::plain(shape)))?;
    let (points, input) = (&operand.source, &mut compiled.array.source);
    let (numbering, ndim) = split_points(points.shape());
    let (count, shape) = (numbering.iter().product(), *input.shape());
    let misfit = |why: String| {
        Error::invalid(format!(
            "{} has {count} points of {ndim} coordinates (shape {}), {why}",
            points.name(),
            points.shape()
        ))
    };
    let columns = "give the points as an array of shape (M, d), with a column for each of 1 to 3 axes of modes";
    if points.dtype().domain() == Domain::Complex {
        return Err(Error::invalid(format!("{} is complex, and points are real", points.name())).with_help(columns));
    }
    if ndim > 3 {
        return Err(misfit("and the most is 3".into()).with_help(columns));
    }
    if count > MOST_POINTS {
        return Err(misfit(format!("and the limit is 2^{} points", MOST_POINTS.ilog2())));
    }
    let (modes, is_stacked) = if direction == NufftDirection::ToModes {
        let modes = Design::checked_modes(options.modes.as_deref().unwrap_or_default())?;
        if modes.len() != ndim {
            return Err(misfit(format!("and the modes {modes} need {}", modes.len())).with_help(columns));
        }
        let is_one = |shape: &[usize]| shape == [count] || shape == numbering;
        if !is_one(&shape) && !is_one(&shape[1..]) {
            return Err(misfit(format!("and its own shape is {shape}"))
                .with_help(format!("give values of shape ({count}), or (T, {count}) for a stack")));
        }
        (modes, is_one(&shape[1..]))
    } else {
        let Some(leading @ 0..=1) = shape.len().checked_sub(ndim) else {
            return Err(misfit(format!("and its own shape is {shape}"))
                .with_help("give modes with an axis for each coordinate, and one more in front for a stack"));
        };
        (leading..shape.len()).try_for_each(|axis| input.centre_modes(axis))?;
        (Dims::new(&shape[leading..]), leading == 1)
    };

    let leading = &shape[..is_stacked.into()];
    let (result, metadata) = match direction {
        NufftDirection::ToModes => (modes, Metadata::of_modes(leading.len(), &modes)),
        NufftDirection::ToPoints => (Dims::new(&[count]), Metadata::default()),
    };
    let shape = checked_shape(&[leading, &result].concat())?;

    let precision = compiled.precision();
    let mut tolerance = Tolerance::new(options.eps, ndim, precision)?;
    let asked = options.eps.unwrap_or(tolerance.met);
    if asked < tolerance.met && precision == Precision::Single {
        tolerance = Tolerance::new(Some(asked.max(FINEST_SINGLE)), ndim, Precision::Double)?;
        compiled.widen();
    }
    let (wanted, name) = (tolerance.met, if precision == Precision::Single { "single" } else { "double" });
    let shortfall = (asked < wanted).then(|| {
        format!("warning: an output in {name} precision cannot meet eps {asked:e}; the error will be about {wanted:e}")
    });
    let (sign, stack) = (options.sign.unwrap_or(direction.usual_sign()), leading.iter().product());
    compiled.nufft =
        Some(NonUniform { direction, sign, wanted, tolerance, shortfall, count, modes, stack, is_stacked, shape });
    compiled.metadata = metadata;
    compiled.operands.push(operand);
    Ok(())
}
