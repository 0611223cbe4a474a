//! One array on its way through a job.

use crate::error::Result;
use crate::geometry::{Dims, Domain, checked_shape};
use crate::ops::Derivation;
use crate::program::{Core, LineOp, Op, Program};
use crate::store::{ArrayName, Sampler, Source, Surveys};

/// An input and what is done to it: the job's own array, or the operand of a hook.
pub struct StepSequence {
    pub(in crate::job) source: Source,
    pub(in crate::job) program: Program,
    /// If the values do not come from the source, which then only describes them.
    pub(in crate::job) derived: Option<Derived>,
    /// The program's shape and domain after the ops so far.
    pub(super) state: (Dims, Domain),
    /// The program's axes that the steps see, in rising order. A step `select` has dropped the others.
    pub(super) axes: Vec<usize>,
}

/// Where a sequence's values come from, if they are computed from an earlier one's result.
#[derive(Clone, Debug)]
pub struct Derived {
    pub from: usize,
    /// The sequence of a kernel, which has no ops.
    pub kernel: Option<usize>,
    /// The earlier sequence's hooks, if it had no other ops. They work on its input as that is read.
    pub hooks: Vec<usize>,
    pub derivation: Derivation,
    /// The program's axes that later steps have added, in rising order. The derivation knows nothing of them.
    pub added_axes: Vec<usize>,
}

impl Derived {
    /// Follows a new axis of the program.
    pub(super) fn insert_axis(&mut self, at: usize) {
        self.added_axes.iter_mut().filter(|axis| **axis >= at).for_each(|axis| *axis += 1);
        self.added_axes.insert(self.added_axes.partition_point(|&axis| axis < at), at);
    }

    /// One of the program's shapes, as the derivation has it.
    pub fn own(&self, shape: &Dims) -> Dims {
        self.added_axes.iter().rev().fold(*shape, |shape, &axis| shape.without(axis))
    }

    /// The derivation's [`least`](Derivation::least) box, as the program has it.
    pub fn least(&self) -> Dims {
        self.added_axes.iter().fold(self.derivation.least(), |least, &axis| least.inserted(axis, 1))
    }
}

impl StepSequence {
    pub(super) fn new(source: Source, program: Program) -> Self {
        Self { axes: (0..program.shape.len()).collect(), source, state: program.output(), program, derived: None }
    }

    pub(super) fn open(name: &str, fill: Option<f64>, surveys: &Surveys, sampler: &Sampler<'_>) -> Result<Self> {
        Source::open_sampled(&ArrayName::parse(name)?, fill, surveys, sampler).map(Self::of)
    }

    pub(super) fn of(source: Source) -> Self {
        let program = Program::new(*source.shape(), source.dtype().domain(), source.dtype().precision());
        Self::new(source, program)
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The input, for a dry run.
    pub(in crate::job) fn describe(&self) -> String {
        format!("{} ({} {})", self.source.name(), self.source.shape(), self.source.dtype())
    }

    /// The shape after the ops so far.
    pub fn shape(&self) -> Dims {
        self.axes.iter().map(|&axis| self.state.0[axis]).collect()
    }

    /// The program's axes that the steps no longer see, in rising order. They have length 1.
    pub(in crate::job) fn hidden_axes(&self) -> Vec<usize> {
        (0..self.state.0.len()).filter(|axis| !self.axes.contains(axis)).collect()
    }

    /// The numbers of the hooks from a place in the program on.
    pub(super) fn hooks_from(&self, place: usize) -> Vec<usize> {
        let hook = |op: &Op| if let Op::Hook(hook) = *op { Some(hook) } else { None };
        self.program.ops[place..].iter().filter_map(hook).collect()
    }

    /// The domain after the ops so far.
    pub fn domain(&self) -> Domain {
        self.state.1
    }

    /// Transforms every line along an axis. Two transforms of one axis with only hooks between them are fused, and
    /// what lies between is never stored.
    pub fn line(&mut self, axis: usize, line: LineOp) -> Result<()> {
        let (shape, axis) = (self.state.0, self.axes[axis]);
        assert_eq!((shape[axis], self.domain()), (line.input.len, line.input.domain), "the op fits the array");
        checked_shape(&shape.with(axis, line.length.max(line.output.len)))?;
        self.state = (shape.with(axis, line.output.len), line.output.domain);
        self.program.ops.push(Op::Line(axis, line));
        Ok(())
    }

    /// Gives real values imaginary parts of zero: for free, unless they come from a transform.
    pub fn make_complex(&mut self) {
        if self.domain() == Domain::Complex {
            return;
        }
        self.state.1 = Domain::Complex;
        let Some((axis, _)) = self.program.lines().next_back() else { return self.program.domain = Domain::Complex };
        let mut copy = LineOp::plain(Core::Copy, self.state.0[axis], Domain::Real);
        copy.output.domain = Domain::Complex;
        self.program.ops.push(Op::Line(axis, copy));
    }
}
