//! Strides that leave room for every state that the array passes through, so that each pass works in place.
//!
//! Without transposes, this is C order on the largest extent that each axis ever has: an axis's stride is the *span*
//! of all the axes inside it, a little lengthened for the cache.
//!
//! A transpose among w ranks cuts each row of axis a in w slots, which afterwards are rows themselves. So a has an
//! early stride and a late one, and the early is w times the late. A slot must hold ⌈n / w⌉ columns of the next axis
//! b, and w slots must hold a whole row as it was: late = max(⌈n / w⌉ × stride of b, ⌈span / w⌉). The axis then spans
//! as many slots as it ever has rows, or as w times its rows at the early stride, whichever is more.
//!
//! The axis along which a stage fans out lies just outside that of its lines. Its stride spans only as many rows as
//! there are while it is longer than 1, so short copies take the place of the long lines that they are made from.

use super::{Distribution, Sizes, Stage, StageKind};
use crate::geometry::{Dims, Domain, MAX_DIMS};

/// A transpose, as far as it bears on strides.
#[derive(Clone, Copy)]
struct Slots {
    from: usize,
    to: usize,
    ways: usize,
    /// The extent of a slot along `to`.
    columns: usize,
}

/// A fan-out, as far as it bears on strides.
#[derive(Clone, Copy)]
struct Copies {
    axis: usize,
    line_axis: usize,
    /// The largest extent of the lines' axis, in the states that have several copies.
    rows: usize,
}

/// The largest local extent of each axis; of the dense axis in reals.
pub struct LargestExtents {
    extents: Dims,
    /// The same, of the states in which the axis has its early stride.
    early_extents: Dims,
    is_late: [bool; MAX_DIMS],
    transposes: Vec<Slots>,
    copies: Option<Copies>,
    is_ever_complex: bool,
}

impl LargestExtents {
    /// `fanned` are the axes of a fan-out's copies and of its lines.
    pub fn new(first: &Distribution, fanned: Option<(usize, usize)>) -> Self {
        let (extents, is_late) = (Dims::filled(first.shape.len(), 1), [false; MAX_DIMS]);
        let copies = fanned.map(|(axis, line_axis)| Copies { axis, line_axis, rows: 1 });
        let mut largest =
            Self { extents, early_extents: extents, is_late, transposes: Vec::new(), copies, is_ever_complex: false };
        largest.hold(first);
        largest
    }

    pub fn hold(&mut self, state: &Distribution) {
        let mut local = state.fullest();
        local[state.dense_axis()] *= state.domain.width();
        self.extents.iter_mut().zip(&*local).for_each(|(most, now)| *most = (*most).max(*now));
        for axis in (0..local.len()).filter(|&axis| !self.is_late[axis]) {
            self.early_extents[axis] = self.early_extents[axis].max(local[axis]);
        }
        if let Some(copies) = self.copies.as_mut().filter(|copies| state.shape[copies.axis] > 1) {
            copies.rows = copies.rows.max(local[copies.line_axis]);
        }
        self.is_ever_complex |= state.domain == Domain::Complex;
    }

    /// A transpose either way. `state` is the one that is split on `from`.
    pub fn transpose(&mut self, from: usize, to: usize, state: &Distribution) {
        let ways = state.parts(from);
        let columns = state.shape[to].div_ceil(ways) * if to == state.dense_axis() { state.domain.width() } else { 1 };
        self.transposes.push(Slots { from, to, ways, columns });
        self.is_late[from] ^= true;
    }

    /// Fills in the strides of every state, and returns the reals that a rank's array needs.
    pub fn set_strides(&self, stages: &mut [Stage], sizes: &Sizes) -> usize {
        let order = stages[0].before.order;
        let dense = order[order.len() - 1];
        let (mut early, mut late) = (Dims::filled(order.len(), 1), Dims::filled(order.len(), 1));
        // Rows of complex values lie a whole number of values apart, also where the real rows are longer and odd.
        let mut span = self.extents[dense].next_multiple_of(if self.is_ever_complex { 2 } else { 1 });
        for &axis in order.iter().rev().skip(1) {
            let is_transformed = stages.iter().any(|stage| stage.chain.transforms(axis));
            if let Some(slots) =
                self.transposes.iter().filter(|slots| slots.from == axis).max_by_key(|slots| slots.columns)
            {
                let slot = (slots.columns * late[slots.to]).max(span.div_ceil(slots.ways));
                late[axis] = sizes.pitch(slot.next_multiple_of(2), is_transformed);
                early[axis] = slots.ways * late[axis];
                span = late[axis] * self.extents[axis].max(slots.ways * self.early_extents[axis]);
            } else if let Some(copies) = self.copies.filter(|copies| copies.axis == axis) {
                let is_dense = copies.line_axis == dense;
                late[axis] =
                    if is_dense { copies.rows.next_multiple_of(2) } else { copies.rows * late[copies.line_axis] };
                early[axis] = late[axis];
                span = span.max(late[axis] * self.extents[axis]);
            } else {
                late[axis] = if self.extents[axis] > 1 { sizes.pitch(span, is_transformed) } else { span };
                early[axis] = late[axis];
                span = late[axis] * self.extents[axis];
            }
        }
        let mut strides = early;
        let set = |state: &mut Distribution, strides: &Dims| state.strides = strides.with(dense, state.domain.width());
        for stage in stages {
            set(&mut stage.before, &strides);
            if let StageKind::Transpose(transpose) = &mut stage.kind {
                let from = transpose.from;
                set(&mut transpose.rows, &strides.with(from, early[from]));
                strides[from] = if transpose.backward { early[from] } else { late[from] };
            }
            set(&mut stage.after, &strides);
        }
        span
    }
}
