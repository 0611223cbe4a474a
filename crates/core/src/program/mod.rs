//! What is to be done to a whole array, before any thought of ranks: a list of line transforms and hooks.

pub mod definition;
mod line_op;
mod transform;

pub use line_op::{Core, Interleave, LineOp, Run, Side};
use serde::{Deserialize, Serialize};
pub use transform::{Family, Norm, Transform, resolve_axes};

use crate::geometry::{Dims, Domain, Precision};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    /// Transforms every line along an axis.
    Line(usize, LineOp),
    /// Shows every value once to the caller's hook of this number, which may change it: a multiplier, or a sum.
    /// It runs on tiles that a neighbouring transform has in cache, on whichever rank holds them just then.
    Hook(usize),
}

/// Ops run in the order given. Transforming from the last axis to the first, and back from the first to the last,
/// lets the planner fuse the middle into one round trip and keeps padding out of the exchanges.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The input's shape.
    pub shape: Dims,
    /// The input's domain.
    pub domain: Domain,
    pub precision: Precision,
    pub ops: Vec<Op>,
    /// Only the hooks want the result, so the last pass need neither store it nor send it back.
    pub discards_result: bool,
}

impl Program {
    pub fn new(shape: Dims, domain: Domain, precision: Precision) -> Self {
        Self { shape, domain, precision, ops: Vec::new(), discards_result: false }
    }

    /// These transforms, each with its axis, and no hooks.
    pub fn of_lines(shape: Dims, domain: Domain, precision: Precision, lines: Vec<(usize, LineOp)>) -> Self {
        let ops = lines.into_iter().map(|(axis, line)| Op::Line(axis, line)).collect();
        Self { ops, ..Self::new(shape, domain, precision) }
    }

    /// The array's shape and domain at the start, and after each op.
    pub fn states(&self) -> impl Iterator<Item = (Dims, Domain)> {
        let mut ops = self.ops.iter();
        std::iter::successors(Some((self.shape, self.domain)), move |&(shape, domain)| {
            Some(match ops.next()? {
                Op::Line(axis, line) => (shape.with(*axis, line.output.len), line.output.domain),
                Op::Hook(_) => (shape, domain),
            })
        })
    }

    /// The array's shape and domain once the first `count` ops have run.
    pub fn state_after(&self, count: usize) -> (Dims, Domain) {
        let (mut shape, mut domain) = (self.shape, self.domain);
        for (axis, line) in self.ops[..count].iter().filter_map(Op::as_line) {
            (shape[axis], domain) = (line.output.len, line.output.domain);
        }
        (shape, domain)
    }

    /// The result's shape and domain.
    pub fn output(&self) -> (Dims, Domain) {
        self.state_after(self.ops.len())
    }

    /// The way back, each transform replaced by its inverse or its adjoint. There are no hooks.
    pub fn undone(&self, undo: fn(&LineOp) -> LineOp) -> Self {
        let ((shape, domain), mut lines): (_, Vec<_>) =
            (self.output(), self.lines().map(|(axis, line)| (axis, undo(line))).collect());
        lines.reverse();
        Self::of_lines(shape, domain, self.precision, lines)
    }

    /// The first `count` ops, and the rest.
    pub fn split_at(&self, count: usize) -> (Self, Self) {
        let ((first, rest), (shape, domain)) = (self.ops.split_at(count), self.state_after(count));
        (Self { ops: first.to_vec(), ..*self }, Self { shape, domain, ops: rest.to_vec(), ..*self })
    }

    /// The same result, with the transforms along the late axes as late as they may come. There are no hooks, and
    /// transforms along different axes commute unless one changes the domain.
    pub fn putting_off(&self, is_late: impl Fn(usize) -> bool) -> Self {
        let mut ops = self.ops.clone();
        for run in ops.split_mut(|op| op.as_line().is_none_or(|(_, line)| line.input.domain != line.output.domain)) {
            run.sort_by_key(|op| op.as_line().is_some_and(|line| is_late(line.0)));
        }
        Self { ops, ..*self }
    }

    /// The line transforms, with their axes.
    pub fn lines(&self) -> impl DoubleEndedIterator<Item = (usize, &LineOp)> {
        self.ops.iter().filter_map(Op::as_line)
    }
}

impl Op {
    pub fn as_line(&self) -> Option<(usize, &LineOp)> {
        match self {
            Self::Line(axis, line) => Some((*axis, line)),
            Self::Hook(_) => None,
        }
    }
}
