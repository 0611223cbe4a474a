//! The two inputs of a non-uniform transform: whether they fit together, and the reading of their parts.

use std::ops::Range;
use std::path::PathBuf;

use crate::comm::Comm;
use crate::error::{Cause, Error, Result};
use crate::geometry::{Dims, Domain, Precision, Region, View, checked_shape};
use crate::job::driver::agree_on;
use crate::job::{Job, Step};
use crate::kernel::spread::MOST_POINTS;
use crate::memory::{Block, Pool, Real};
use crate::nufft::{Design, NufftDirection, Sign, Tolerance};
use crate::store::{ArrayName, Contents, Dtype, Metadata, Source};

pub struct Problem {
    pub direction: NufftDirection,
    pub sign: Sign,
    pub tolerance: Tolerance,
    asked_eps: Option<f64>,
    pub points: Source,
    /// The values for type 1, the modes for type 2.
    pub input: Source,
    pub count: usize,
    pub modes: Dims,
    /// The number of transforms, and whether the input and the output have an axis for them.
    pub stack: usize,
    is_stacked: bool,
    pub contents: Contents,
}

/// The axes that number the points, and the number of coordinates. A plain list is of points on a line.
fn split_points(shape: &Dims) -> (&[usize], usize) {
    match &shape[..] {
        [_] => (shape, 1),
        _ => (&shape[..shape.len() - 1], shape[shape.len() - 1]),
    }
}

impl Problem {
    /// Collective: every rank opens the same files.
    pub fn open_together(comm: &Comm, job: &Job) -> Result<Self> {
        let problem = agree_on(comm, job, Self::open(job))?;
        problem.points.agree(comm)?;
        problem.input.agree(comm)?;
        Ok(problem)
    }

    pub fn open(job: &Job) -> Result<Self> {
        let (direction, options) = match &job.steps[..] {
            [Step::Nufft1(options)] => (NufftDirection::ToModes, options),
            [Step::Nufft2(options)] => (NufftDirection::ToPoints, options),
            _ => unreachable!("other jobs go another way"),
        };
        let points = Source::open(&ArrayName::parse(&options.points)?, None)?;
        let mut input = Source::open(&ArrayName::parse(&job.input)?, job.fill)?;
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
                return Err(misfit(format!("and {} has shape {shape}", input.name()))
                    .with_help(format!("give values of shape ({count}), or (T, {count}) for a stack")));
            }
            (modes, is_one(&shape[1..]))
        } else {
            let Some(leading @ 0..=1) = shape.len().checked_sub(ndim) else {
                return Err(misfit(format!("and {} has shape {shape}", input.name()))
                    .with_help("give modes with an axis for each coordinate, and one more in front for a stack"));
            };
            (leading..shape.len()).try_for_each(|axis| input.centre_modes(axis))?;
            (Dims::new(&shape[leading..]), leading == 1)
        };

        let precision = job.precision.unwrap_or(input.dtype().precision());
        let leading = &shape[..is_stacked.into()];
        let (result, metadata) = match direction {
            NufftDirection::ToModes => (modes, Metadata::of_modes(leading.len(), &modes)),
            NufftDirection::ToPoints => (Dims::new(&[count]), Metadata::default()),
        };
        let dtype = Dtype::of(if job.emit.is_some() { Domain::Real } else { Domain::Complex }, precision);
        Ok(Self {
            direction,
            sign: options.sign.unwrap_or(direction.usual_sign()),
            tolerance: Tolerance::new(options.eps, ndim, precision)?,
            asked_eps: options.eps,
            contents: Contents { shape: checked_shape(&[leading, &result].concat())?, dtype, metadata },
            points,
            input,
            count,
            modes,
            stack: leading.iter().product(),
            is_stacked,
        })
    }

    pub fn files(&self) -> Vec<PathBuf> {
        [self.points.files(), self.input.files()].concat()
    }

    /// The warning that the tolerance is out of reach.
    pub fn shortfall(&self) -> Option<String> {
        let (asked, met) = (self.asked_eps.filter(|&asked| asked < self.tolerance.met)?, self.tolerance.met);
        Some(match self.tolerance.precision {
            Precision::Single => format!(
                "warning: single precision cannot meet eps {asked:e}; the error will be about {met:e}, or less with --precision double"
            ),
            Precision::Double => {
                format!("warning: double precision cannot meet eps {asked:e}; the error will be about {met:e}")
            }
        })
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.points.notes().iter().chain(self.input.notes()).cloned().chain(self.shortfall())
    }

    /// Fills `angles` with the coordinates of these points, a point after another.
    pub fn read_points(&self, points: Range<usize>, angles: &mut [f64], pool: &Pool) -> Result<()> {
        let (shape, ndim) = (self.points.shape(), self.modes.len());
        boxes(Region::whole(shape), 0..split_points(shape).0.len(), points).try_for_each(|(before, region)| {
            let mut block = Block::new(&mut angles[before * ndim..], View::packed(&region, Domain::Real));
            self.points.read(&mut block, pool).map_err(|error| match error.cause() {
                Cause::NonFiniteInput => error
                    .retaining_remedies(|_| false)
                    .with_help("every point must be finite: remove it, with its values"),
                _ => error,
            })
        })
    }

    /// The boxes of the input that hold these transforms' values at these points, each with its place in planes.
    fn value_boxes(&self, transforms: Range<usize>, points: Range<usize>) -> impl Iterator<Item = (usize, View)> {
        let (whole, plane) = (Region::whole(self.input.shape()), 2 * points.len());
        let batch = if self.is_stacked { whole.with(0, transforms) } else { whole };
        boxes(batch, self.is_stacked.into()..whole.ndim(), points).map(move |(before, region)| {
            let view = View::packed(&region, Domain::Complex);
            (2 * before, if self.is_stacked { View { strides: view.strides.with(0, plane), ..view } } else { view })
        })
    }

    pub fn read_values<T: Real>(
        &self,
        transforms: Range<usize>,
        points: Range<usize>,
        planes: &mut [T],
        pool: &Pool,
    ) -> Result<()> {
        self.value_boxes(transforms, points)
            .try_for_each(|(start, view)| self.input.read(&mut Block::new(&mut planes[start..], view), pool))
    }

    /// Says that these values will be read soon.
    pub fn expect_values(&self, transforms: Range<usize>, points: Range<usize>) {
        self.value_boxes(transforms, points).for_each(|(_, view)| self.input.read_ahead(&view.region));
    }

    /// Planes that hold a box of each of these transforms, as a block of the modes' file or of the output.
    pub fn block<'a, T: Real>(&self, transforms: Range<usize>, each: &Region, planes: &'a mut [T]) -> Block<'a, T> {
        let in_front = |first: usize, rest: &Dims| {
            self.is_stacked.then_some(first).into_iter().chain(rest.iter().copied()).collect()
        };
        let region =
            Region { start: in_front(transforms.start, &each.start), shape: in_front(transforms.len(), &each.shape) };
        Block::new(planes, View::packed(&region, Domain::Complex))
    }
}

/// The few boxes that cover a range of some axes taken flat, each with the number of entries before it in that range.
/// `whole` has all of those axes.
fn boxes(whole: Region, axes: Range<usize>, flat: Range<usize>) -> impl Iterator<Item = (usize, Region)> {
    let mut at = flat.start;
    std::iter::from_fn(move || {
        let (mut region, before) = (whole, at - flat.start);
        for axis in axes.clone().filter(|_| flat.start + before < flat.end) {
            let stride: usize = whole.shape[axis + 1..axes.end].iter().product();
            let index = at / stride % whole.shape[axis];
            let slices =
                if at.is_multiple_of(stride) { ((flat.end - at) / stride).min(whole.shape[axis] - index) } else { 0 };
            region = region.with(axis, index..index + slices.max(1));
            if slices > 0 {
                at += slices * stride;
                return Some((before, region));
            }
        }
        None
    })
}
