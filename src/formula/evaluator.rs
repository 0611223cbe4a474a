//! A formula's values, a stretch of a block at a time. Each operation is a loop over the stretch, in the first level of
//! cache. One that varies only along the stretch is kept for the next, and one that does not is done on one value.
//!
//! A value depends on its index alone, to the last bit, and not on the block that asks for it.

use std::collections::HashMap;
use std::iter::zip;

use super::curve::Curve;
use super::elementary::cos_sin;
use super::graph::{AxisSet, Graph, Operation, Slot, choose};
use crate::error::Error;
use crate::geometry::{Dims, Domain, Precision, Region, Tiling, View};
use crate::kernel::vectorised;
use crate::memory::{Block, Real};

const LONGEST_STRETCH: usize = 256;
/// When a value is not finite, this many from the array's start are searched for an earlier one.
const MOST_VALUES_SEARCHED: usize = 1 << 22;
const SEARCHED_AT_ONCE: usize = 1 << 14;
/// Three points along each of six axes.
const MOST_LANDMARKS: usize = 729;

/// Gives the coordinates of an axis from an index on.
pub type AxisValues = Box<dyn Fn(usize, &mut [f64]) + Send + Sync>;

/// An operation that the result needs.
struct Needed {
    slot: Slot,
    operation: Operation,
    axes: AxisSet,
    /// The axes along which any user of it varies. The result's user varies along all.
    user_axes: AxisSet,
}

pub struct Evaluator {
    needed: Vec<Needed>,
    slots: usize,
    /// The real part, and the imaginary one of a complex formula.
    result: (Slot, Option<Slot>),
    coordinates: HashMap<usize, AxisValues>,
    curves: Vec<Curve>,
}

/// The formula's values from an index on, along an axis.
pub struct Stretch<'a> {
    start: &'a Dims,
    along: usize,
    pub re: &'a [f64],
    pub im: Option<&'a [f64]>,
}

impl Stretch<'_> {
    /// The index of its first value that is not finite in a precision.
    pub fn first_flaw<T: Real>(&self) -> Option<Dims> {
        let first_in = |part: &[f64]| part.iter().position(|&real| !T::nearest(real).is_finite());
        let ahead = [self.re].into_iter().chain(self.im).filter_map(first_in).min()?;
        Some(self.start.with(self.along, self.start[self.along] + ahead))
    }
}

impl Evaluator {
    pub(super) fn new(
        graph: Graph,
        result: (Slot, Option<Slot>),
        coordinates: HashMap<usize, AxisValues>,
        curves: Vec<Curve>,
    ) -> Self {
        let (slots, mut needed) = (graph.operations.len(), Vec::new());
        let mut user_axes = vec![None; slots];
        [result.0].into_iter().chain(result.1).for_each(|slot| user_axes[slot] = Some(AxisSet::MAX));
        for (slot, (operation, axes)) in graph.operations.into_iter().enumerate().rev() {
            let Some(users) = user_axes[slot] else { continue };
            operation.inputs().into_iter().for_each(|input| *user_axes[input].get_or_insert(0) |= axes);
            needed.push(Needed { slot, operation, axes, user_axes: users });
        }
        needed.reverse();
        Self { needed, slots, result, coordinates, curves }
    }

    pub fn domain(&self) -> Domain {
        if self.result.1.is_some() { Domain::Complex } else { Domain::Real }
    }

    /// What a thread takes while it works on a block.
    pub fn working_bytes(&self) -> usize {
        self.slots * LONGEST_STRETCH * size_of::<f64>()
    }

    /// Shows each value of the block once, in a stretch of its reals, beside the formula's at the same indices.
    pub fn for_each_stretch<T: Real>(&self, block: &mut Block<'_, T>, mut visit: impl FnMut(Stretch<'_>, &mut [T])) {
        let (region, dense, width) = (*block.region(), block.view().dense_axis(), block.view().domain.width());
        if region.is_empty() {
            return;
        }
        let room = region.shape.iter().fold(1, |longest, &len| len.max(longest)).min(LONGEST_STRETCH);
        let mut memory = vec![0.0; self.slots * room];
        for strip in Tiling::new(&region, &region.shape.with(dense, room)).tiles() {
            let mut strip = block.part(&strip);
            let (along, mut previous) = (strip.stretch_axis(), None::<(Dims, usize)>);
            strip.for_each_stretch_mut(|start, reals| {
                let len = reals.len() / width;
                let moved = match previous.replace((*start, len)) {
                    Some((before, same)) if same == len => Some(differing_axes(&before, start)),
                    _ => None,
                };
                for needed in self.needed.iter().filter(|needed| moved.is_none_or(|moved| moved & needed.axes != 0)) {
                    let varies = needed.axes & (1 << along) != 0;
                    self.compute(needed, start, if varies { len } else { 1 }, &mut memory, room);
                    if !varies && needed.user_axes & (1 << along) != 0 {
                        let values = &mut memory[needed.slot * room..][..len];
                        values.fill(values[0]);
                    }
                }
                let part = |slot: Slot| &memory[slot * room..][..len];
                visit(Stretch { start, along, re: part(self.result.0), im: self.result.1.map(part) }, reals);
            });
        }
    }

    /// The first `len` values of a slot. Each slot has `room` in the memory.
    fn compute(&self, needed: &Needed, start: &Dims, len: usize, memory: &mut [f64], room: usize) {
        let (earlier, rest) = memory.split_at_mut(needed.slot * room);
        let (own, later) = rest.split_at_mut(room);
        let (input, results) = (|slot: Slot| &earlier[slot * room..][..len], &mut own[..len]);
        match needed.operation {
            Operation::Constant(bits) => results.fill(f64::from_bits(bits)),
            Operation::Coordinate { axis } => self.coordinates[&axis](start[axis], results),
            Operation::Unary(function, x) => function.apply(input(x), results),
            Operation::Binary(function, x, y) => function.apply(input(x), input(y), results),
            Operation::Cosine(angle) => cos_sin(input(angle), results, &mut later[..len]),
            Operation::SineBeside(_) => {}
            Operation::Where(slots) => choose(slots.map(input), results),
            Operation::Table { curve, argument } => self.curves[curve].interpolate(input(argument), results),
        }
    }

    /// Fills the block, which is complex if the formula is.
    pub fn fill<T: Real>(&self, block: &mut Block<'_, T>) {
        let domain = block.view().domain;
        self.for_each_stretch(block, |Stretch { re, im, .. }, reals| {
            vectorised(
                #[inline(always)]
                || match (domain, im) {
                    (Domain::Real, _) => zip(reals, re).for_each(|(real, &re)| *real = T::nearest(re)),
                    (Domain::Complex, None) => {
                        zip(reals.as_chunks_mut().0, re).for_each(|(value, &re)| *value = [T::nearest(re), T::zero()]);
                    }
                    (Domain::Complex, Some(im)) => zip(reals.as_chunks_mut().0, zip(re, im))
                        .for_each(|(value, (&re, &im))| *value = [T::nearest(re), T::nearest(im)]),
                },
            );
        });
    }

    /// The first index of a small box at which the formula is not finite in a precision.
    fn first_flaw_in<T: Real>(&self, region: &Region) -> Option<Dims> {
        let (mut reals, mut flaws) = (vec![T::zero(); region.count()], Vec::new());
        let mut block = Block::new(&mut reals, View::packed(region, Domain::Real));
        self.for_each_stretch(&mut block, |stretch, _| flaws.extend(stretch.first_flaw::<T>()));
        flaws.into_iter().min_by(|first, second| first[..].cmp(second))
    }

    /// Looks at the ends and the middle of each axis, where most formulas that fail do, so that no work is done first.
    pub fn screen(&self, shape: &Dims) -> Option<Error> {
        let mut axes: Vec<usize> = self.coordinates.keys().copied().collect();
        axes.sort_unstable();
        let landmark = |mut number: usize| {
            let mut start = Dims::filled(shape.len(), 0);
            for &axis in axes.iter().rev() {
                start[axis] = [0, shape[axis] / 2, shape[axis] - 1][number % 3];
                number /= 3;
            }
            Region { start, shape: Dims::filled(shape.len(), 1) }
        };
        let mut landmarks = (0..3usize.pow(axes.len() as u32).min(MOST_LANDMARKS)).map(landmark);
        landmarks.find_map(|point| self.first_flaw_in::<f64>(&point)).map(|index| self.refusal::<f64>(shape, index))
    }

    /// The error for a value that is not finite in a precision, or for an earlier one.
    pub fn refusal<T: Real>(&self, shape: &Dims, known: Dims) -> Error {
        let tiles = Tiling::of_size(&Region::whole(shape), SEARCHED_AT_ONCE).tiles();
        let mut earlier = tiles.take(MOST_VALUES_SEARCHED / SEARCHED_AT_ONCE).take_while(|tile| *tile.start <= *known);
        let index = earlier.find_map(|tile| self.first_flaw_in::<T>(&tile)).unwrap_or(known);
        let point = Region { start: index, shape: Dims::filled(shape.len(), 1) };
        if T::PRECISION == Precision::Single && self.first_flaw_in::<f64>(&point).is_none() {
            return Error::invalid(format!("the formula is too large for single precision at index {index:?}"))
                .with_remedy("precision", "double", "");
        }
        Error::invalid(format!("the formula is not finite at index {index:?}")).with_help(
            "give it a value there, as where(k > 0, 1/k^2, 0) does; the root of a negative number needs a + 0j",
        )
    }
}

fn differing_axes(first: &Dims, second: &Dims) -> AxisSet {
    (0..first.len()).fold(0, |axes, axis| axes | AxisSet::from(first[axis] != second[axis]) << axis)
}
