//! Strides that leave room for every state that the array passes through, so that each pass works in place.

use super::{Distribution, Sizes, Stage, StageKind};
use crate::geometry::Dims;

/// A band swap, as far as it bears on strides.
#[derive(Clone, Copy)]
struct Swapped {
    a: usize,
    b: usize,
    ways: usize,
    /// The extent of a slot along `b`.
    columns: usize,
    /// The most rows that a rank had before.
    rows: usize,
}

/// The largest local extent of each axis; of the dense axis in reals.
pub struct LargestExtents {
    extents: Dims,
    swaps: Vec<Swapped>,
}

impl LargestExtents {
    pub fn new(first: &Distribution) -> Self {
        let mut reach = Self { extents: Dims::filled(first.shape.len(), 1), swaps: Vec::new() };
        reach.hold(first);
        reach
    }

    pub fn hold(&mut self, layout: &Distribution) {
        let mut local = layout.region(0).shape;
        local[layout.dense_axis()] *= layout.domain.width();
        self.extents.iter_mut().zip(&*local).for_each(|(most, now)| *most = (*most).max(*now));
    }

    pub fn swap(&mut self, a: usize, b: usize, layout: &Distribution) {
        let ways = layout.parts(a);
        let columns = layout.shape[b].div_ceil(ways) * if b == layout.dense_axis() { layout.domain.width() } else { 1 };
        self.swaps.push(Swapped { a, b, ways, columns, rows: self.extents[a] });
    }

    /// Fills in the strides of every layout, and returns the reals that a rank's array needs.
    pub fn set_strides(&self, stages: &mut [Stage], sizes: &Sizes) -> usize {
        let order = stages[0].before.order;
        let dense = order[order.len() - 1];
        // Each axis's stride before and after its swap, from the innermost outwards.
        let (mut early, mut late) = (Dims::filled(order.len(), 1), Dims::filled(order.len(), 1));
        let mut span = self.extents[dense];
        for &axis in order.iter().rev().skip(1) {
            let is_transformed = stages.iter().any(|stage| stage.chain.transforms(axis));
            if let Some(swap) = self.swaps.iter().find(|swap| swap.a == axis) {
                let slot = (swap.columns * late[swap.b]).max(span.div_ceil(swap.ways));
                late[axis] = sizes.pitch(slot.next_multiple_of(2), is_transformed);
                early[axis] = swap.ways * late[axis];
                span = late[axis] * self.extents[axis].max(swap.ways * swap.rows);
            } else {
                late[axis] = if self.extents[axis] > 1 { sizes.pitch(span, is_transformed) } else { span };
                early[axis] = late[axis];
                span = late[axis] * self.extents[axis];
            }
        }
        let mut strides = early;
        let set =
            |layout: &mut Distribution, strides: &Dims| layout.strides = strides.with(dense, layout.domain.width());
        for stage in stages {
            set(&mut stage.before, &strides);
            if let StageKind::Transpose(swap) = &mut stage.kind {
                set(&mut swap.rows, &strides);
                strides[swap.a] = late[swap.a];
            }
            set(&mut stage.after, &strides);
        }
        span
    }
}
