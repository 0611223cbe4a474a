//! Ending the array's sequence, and going on with an array that is computed from its segments.

use super::sequence::Derived;
use super::{CompiledJob, StepSequence};
use crate::geometry::{Dims, Precision};
use crate::ops::{Recording, Segments};
use crate::program::{Op, Program};
use crate::store::Dtype;

impl CompiledJob {
    /// The ops so far, if all are hooks that need no operand, and so can work on any box as it is read.
    fn hooks_alone(&self) -> Option<Vec<usize>> {
        let alone = |op: &Op| match *op {
            Op::Hook(hook) if self.hooks[hook].operand.is_none() => Some(hook),
            _ => None,
        };
        self.array.program.ops.iter().map(alone).collect()
    }

    /// Whether any box of the array so far can be had straight from the input. Else it will lie in scratch.
    pub(super) fn is_as_read(&self) -> bool {
        self.hooks_alone().is_some() && self.array.derived.is_none()
    }

    /// The array so far.
    pub(super) fn recording(&self) -> Recording {
        let StepSequence { source, axes, .. } = &self.array;
        let (shape, domain) = (self.array.shape(), self.array.domain());
        if !self.is_as_read() {
            let (chunk_shape, order) = (Dims::filled(shape.len(), 1), (0..shape.len()).collect());
            return Recording { shape, domain, chunk_shape, order };
        }
        let chunk_shape = axes.iter().map(|&axis| source.chunk_shape()[axis]).collect();
        let order = source.order().iter().filter_map(|stored| axes.iter().position(|axis| axis == stored)).collect();
        Recording { shape, domain, chunk_shape, order }
    }

    /// Goes on with what comes of the segments of the [`recording`](Self::recording). A kernel has no ops.
    pub(super) fn derive(&mut self, segments: Segments, kernel: Option<StepSequence>) {
        let kernel = kernel.map(|kernel| self.set_aside(kernel));
        for derivation in segments.derivations() {
            let hooks = self.hooks_alone().inspect(|_| self.array.program.ops.clear()).unwrap_or_default();
            // The rounding of an earlier transform would show in weak frequencies, and no estimate follows it there.
            self.needs_double |= self.array.program.lines().next().is_some();
            let (shape, domain) = (derivation.shape(), derivation.domain());
            let dtype = Dtype::of(domain, Precision::Double);
            let source = self.array.source.stand_in(shape, dtype, derivation.chunk_shape());
            let next = StepSequence::new(source, Program::new(shape, domain, self.precision()));
            let earlier = std::mem::replace(&mut self.array, next);
            let from = self.set_aside(earlier);
            self.array.derived = Some(Derived { from, kernel, hooks, derivation, added_axes: Vec::new() });
        }
    }

    /// Keeps a sequence that no hook uses, and gives its number.
    fn set_aside(&mut self, sequence: StepSequence) -> usize {
        self.operands.push(sequence);
        self.uses.push(None);
        self.operands.len() - 1
    }
}
