//! A line op made ready to run, on the fastest path that takes it.

use std::any::Any;

use super::batch::{Batch, Footprint, Lines};
use super::contiguous::{self, ContiguousFft};
use super::general::{self, General};
use super::strided::{self, StridedFft};
use crate::error::{Error, Result};
use crate::geometry::Precision;
use crate::memory::{Block, Real};
use crate::program::{Core, LineOp, Side};
use crate::simd::Isa;
use crate::simd::{MAX_BYTES, MAX_LANES, Portable, Vector};

/// What [`LineKernel::new`] would take, on any processor.
pub fn footprint(op: &LineOp, dense: bool, precision: Precision) -> Footprint {
    let at_width = |bytes: usize| match precision {
        Precision::Single => footprint_at::<f32>(op, dense, bytes),
        Precision::Double => footprint_at::<f64>(op, dense, bytes),
    };
    [16, 32, MAX_BYTES].map(at_width).into_iter().fold(Footprint::default(), Footprint::max)
}

fn footprint_at<T: Real>(op: &LineOp, dense: bool, vector_bytes: usize) -> Footprint {
    let lanes = vector_bytes / size_of::<T>();
    if dense && contiguous::takes(op, lanes) {
        return contiguous::footprint::<T>(op, lanes);
    }
    strided::footprint::<T>(op, dense, vector_bytes).unwrap_or_else(|| general::footprint(op, dense, T::PRECISION))
}

/// Whether lines of this op may each take one lane of a vector, so that they are best given many at a time.
pub fn takes_a_lane(op: &LineOp, dense: bool) -> bool {
    !(dense && contiguous::takes(op, MAX_LANES)) && strided::rows(op, dense).is_some()
}

/// The vector instructions in use, as `VASTFFT_SIMD` names them.
pub fn simd_name() -> &'static str {
    Isa::chosen().name()
}

/// Transforms lines that have the op's slots, with scratch that is aligned and long enough.
type Routine<T> = Box<dyn Fn(&Lines<T>, &mut [T]) + Send + Sync>;

struct KernelPath<T> {
    run: Routine<T>,
    scratch_len: usize,
}

/// The paths, compiled for a vector type that the processor has.
struct Width<T> {
    lanes: usize,
    segment: usize,
    strided: unsafe fn(&StridedFft<T>, &Lines<T>, *mut T),
    contiguous: unsafe fn(&ContiguousFft<T>, &Lines<T>, *mut T),
}

impl<T: Real> Width<T> {
    fn of<V: Vector<Scalar = T>>() -> Self {
        Self {
            lanes: V::LANES,
            segment: V::SEGMENT,
            strided: StridedFft::run::<V>,
            contiguous: ContiguousFft::run::<V>,
        }
    }

    /// `widths` holds the one to use, and then any narrower one, for a line that only that has room for.
    fn path(widths: &[Self], op: &LineOp, dense: bool) -> Result<KernelPath<T>> {
        let Self { lanes, segment, contiguous: run, .. } = widths[0];
        if dense && contiguous::takes(op, lanes) {
            let contiguous = ContiguousFft::new(op, lanes, segment)?;
            let scratch_len = contiguous.scratch_len();
            // SAFETY: it was made for this width, and `LineKernel::run` checks the lines and the scratch.
            let run: Routine<T> =
                Box::new(move |lines, scratch| unsafe { run(&contiguous, lines, scratch.as_mut_ptr()) });
            return Ok(KernelPath { run, scratch_len });
        }
        if let Some(width) = widths.iter().find(|width| strided::takes(op, dense, width.lanes * size_of::<T>())) {
            let strided = StridedFft::new(op, dense, width.lanes * size_of::<T>());
            let (run, scratch_len) = (width.strided, strided.scratch_len(width.lanes * size_of::<T>()));
            // SAFETY: it takes this width, and `LineKernel::run` checks the lines and the scratch.
            let run: Routine<T> = Box::new(move |lines, scratch| unsafe { run(&strided, lines, scratch.as_mut_ptr()) });
            return Ok(KernelPath { run, scratch_len });
        }
        let general = General::new(op, dense);
        let scratch_len = general.scratch_len();
        // SAFETY: `LineKernel::run` checks the lines.
        Ok(KernelPath { run: Box::new(move |lines, scratch| unsafe { general.run(lines, scratch) }), scratch_len })
    }
}

/// The [`KernelPath`] of that precision. This is not generic, so that other crates do not compile the paths again.
#[inline(never)]
fn path(op: &LineOp, dense: bool, precision: Precision, isa: Isa) -> Result<Box<dyn Any>> {
    assert!(Isa::available().any(|available| available == isa), "the processor has {isa:?}");
    macro_rules! of {
        ($(($single:ty, $double:ty)),*) => {
            match precision {
                Precision::Single => Box::new(Width::path(&[$(Width::of::<$single>()),*], op, dense)?) as Box<dyn Any>,
                Precision::Double => Box::new(Width::path(&[$(Width::of::<$double>()),*], op, dense)?),
            }
        };
    }
    #[cfg(target_arch = "aarch64")]
    use crate::simd::neon::*;
    #[cfg(target_arch = "x86_64")]
    use crate::simd::x86::*;
    Ok(match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => of!((Avx512Single, Avx512Double), (Avx2Single, Avx2Double)),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => of!((Avx2Single, Avx2Double)),
        #[cfg(target_arch = "aarch64")]
        Isa::Neon => of!((NeonSingle, NeonDouble)),
        _ => of!((Portable<f32, 4>, Portable<f64, 2>)),
    })
}

pub struct LineKernel<T: Real> {
    op: LineOp,
    dense: bool,
    path: KernelPath<T>,
}

impl<T: Real> LineKernel<T> {
    /// `dense` says that the lines run along the blocks' dense axis.
    pub fn new(op: &LineOp, dense: bool) -> Result<Self> {
        Self::with_isa(op, dense, Isa::chosen())
    }

    pub(super) fn with_isa(op: &LineOp, dense: bool, isa: Isa) -> Result<Self> {
        if !is_well_formed(op) {
            return Err(Error::invalid(format!("this is no transform of a line: {op:?}")));
        }
        let path = *path(op, dense, T::PRECISION, isa)?.downcast().expect("the path has this precision");
        Ok(Self { op: op.clone(), dense, path })
    }

    /// Reals of scratch for each thread.
    pub fn scratch_len(&self) -> usize {
        self.path.scratch_len
    }

    /// Transforms every line along `axis`, on this thread and without allocating.
    ///
    /// The blocks are disjoint, or aliases in which each line overlaps only itself. `scratch` is aligned to 64 bytes.
    pub fn run(&self, axis: usize, source: &Block<T>, target: &mut Block<T>, scratch: &mut [T]) {
        let (from, to) = (source.view(), target.view());
        for (view, side) in [(from, &self.op.input), (to, &self.op.output)] {
            assert_eq!((view.region.shape[axis], view.domain), (side.slots(), side.domain), "the block fits the op");
            assert!(!self.dense || view.strides[axis] == side.domain.width(), "the lines are dense");
        }
        assert!(scratch.len() >= self.scratch_len() && scratch.as_ptr().addr().is_multiple_of(MAX_BYTES));
        let (source, target) = ((source.as_ptr(), from.strides[axis]), (target.as_ptr(), to.strides[axis]));
        (self.path.run)(&Lines { batch: Batch::new(axis, from, to), source, target }, scratch)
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
