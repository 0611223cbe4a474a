//! Reading parts of a non-uniform transform's two inputs.

use std::ops::Range;

use crate::error::{Cause, Result};
use crate::geometry::{Dims, Domain, Region, View};
use crate::job::compile::nufft::{NonUniform, split_points};
use crate::memory::{Block, Pool, Real};
use crate::store::Source;

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub problem: &'a NonUniform,
    pub points: &'a Source,
    /// The values for type 1, the modes for type 2.
    pub input: &'a Source,
}

impl Inputs<'_> {
    /// Fills `angles` with the coordinates of these points, a point after another.
    pub fn read_points(&self, points: Range<usize>, angles: &mut [f64], pool: &Pool) -> Result<()> {
        let (shape, ndim) = (self.points.shape(), self.problem.modes.len());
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
        let batch = if self.problem.is_stacked { whole.with(0, transforms) } else { whole };
        boxes(batch, self.problem.is_stacked.into()..whole.ndim(), points).map(move |(before, region)| {
            let view = View::packed(&region, Domain::Complex);
            (
                2 * before,
                if self.problem.is_stacked { View { strides: view.strides.with(0, plane), ..view } } else { view },
            )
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
            self.problem.is_stacked.then_some(first).into_iter().chain(rest.iter().copied()).collect()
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
        if at >= flat.end {
            return None;
        }
        let (mut region, before) = (whole, at - flat.start);
        for axis in axes.clone() {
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
