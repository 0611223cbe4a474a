//! A line op made ready to run, on the fastest path that takes it.

use super::batch::Batch;
use super::general::{self, General};
use super::isa::Isa;
use super::{Core, LineOp, Side};
use crate::error::{Error, Result};
use crate::geometry::Precision;
use crate::memory::{Block, Real};

/// Upper bounds on a kernel's memory: its tables, and the scratch of each thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    pub table_bytes: usize,
    pub scratch_bytes: usize,
}

/// What [`LineKernel::new`] would take, on any processor.
pub fn footprint(op: &LineOp, dense: bool, precision: Precision) -> Footprint {
    general::footprint(op, dense, precision)
}

/// The vector instructions in use, as `VASTFFT_SIMD` names them.
pub fn simd_name() -> &'static str {
    Isa::chosen().name()
}

pub struct LineKernel<T: Real> {
    op: LineOp,
    general: General<T>,
}

impl<T: Real> LineKernel<T> {
    /// `dense` says that the lines run along the blocks' dense axis.
    pub fn new(op: &LineOp, dense: bool) -> Result<Self> {
        Self::with_isa(op, dense, Isa::chosen())
    }

    pub(super) fn with_isa(op: &LineOp, dense: bool, _isa: Isa) -> Result<Self> {
        if !is_well_formed(op) {
            return Err(Error::invalid(format!("this is no transform of a line: {op:?}")));
        }
        Ok(Self { op: op.clone(), general: General::new(op, dense) })
    }

    /// Reals of scratch for each thread.
    pub fn scratch_len(&self) -> usize {
        self.general.scratch_len()
    }

    /// Transforms every line along `axis`, on this thread and without allocating.
    ///
    /// The blocks are disjoint, or aliases in which each line overlaps only itself. `scratch` is aligned to 64 bytes.
    pub fn run(&self, axis: usize, source: &Block<T>, target: &mut Block<T>, scratch: &mut [T]) {
        let (from, to) = (source.view(), target.view());
        for (view, side) in [(from, &self.op.input), (to, &self.op.output)] {
            assert_eq!((view.region.shape[axis], view.domain), (side.slots(), side.domain), "the block fits the op");
        }
        let batch = Batch::new(axis, from, to);
        let (source, target) =
            ((source.as_ptr().cast_const(), from.strides[axis]), (target.as_ptr(), to.strides[axis]));
        // SAFETY: the blocks cover the batch's lines with the op's slots, and whoever made aliases of them promised
        // that each line overlaps only itself.
        unsafe { self.general.run(&batch, source, target, scratch) }
    }
}

/// The paths index without checks, so every run must lie inside both of its lines.
fn is_well_formed(op: &LineOp) -> bool {
    let shortest = match op.core {
        Core::Cosine(1) => 2,
        Core::Cosine(kind) | Core::Sine(kind) if !(1..=4).contains(&kind) => return false,
        _ => 1,
    };
    let fits = |side: &Side, logical: usize| {
        side.len <= side.slots()
            && side.runs.iter().all(|run| run.stored + run.len <= side.len && run.logical + run.len <= logical)
    };
    let (inputs, outputs) = op.core.logical_lengths(op.length);
    op.length >= shortest && fits(&op.input, inputs) && fits(&op.output, outputs)
}
