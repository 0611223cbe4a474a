//! One dense line by itself, for a caller to whom a plan's own steps would cost more than the transform.

use std::sync::{Mutex, PoisonError};

use super::batch::{Batch, Lines};
use super::general::General;
use super::line::{LineKernel, takes_a_lane};
use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::memory::{Block, Buffer, Real};
use crate::program::{Core, LineOp, Side};

/// From the input's bytes to the output's.
type LoneRoutine = Box<dyn Fn(&[u8], &mut [u8]) -> Result<()> + Send + Sync>;

/// Any number of threads may run it at once.
pub struct LoneLine(LoneRoutine);

impl LoneLine {
    pub fn new(op: &LineOp, precision: Precision) -> Result<Self> {
        Ok(Self(match precision {
            Precision::Single => routine::<f32>(op)?,
            Precision::Double => routine::<f64>(op)?,
        }))
    }

    /// Panics unless both are aligned for their reals, and hold the op's sides.
    pub fn run(&self, input: &[u8], output: &mut [u8]) -> Result<()> {
        self.0(input, output)
    }
}

enum LoneKernel<T: Real> {
    Vectors(LineKernel<T>),
    /// For a line that would leave all lanes but one empty.
    General(General<T>),
}

fn view_of(side: &Side) -> View {
    View::packed(&Region::whole(&Dims::new(&[side.len])), side.domain)
}

fn routine<T: Real>(op: &LineOp) -> Result<LoneRoutine> {
    // Real values are made complex faster beforehand, where the result will lie, than by the kernel.
    let is_complex = matches!(op.core, Core::Forward | Core::Backward);
    let widens = is_complex && op.input.domain == Domain::Real && op.input.len <= op.output.len;
    let domain = if widens { Domain::Complex } else { op.input.domain };
    let op = LineOp { input: Side { domain, ..op.input.clone() }, ..op.clone() };
    let kernel = match takes_a_lane(&op, true) {
        true => LoneKernel::General(General::new(&op, true)),
        false => LoneKernel::Vectors(LineKernel::new(&op, true)?),
    };
    let scratch_len = match &kernel {
        LoneKernel::Vectors(kernel) => kernel.scratch_len(),
        LoneKernel::General(general) => general.scratch_len(),
    };
    let (from, to, idle) = (view_of(&op.input), view_of(&op.output), Mutex::new(Vec::new()));
    Ok(Box::new(move |input, output| {
        let (input, output): (&[T], &mut [T]) = (bytemuck::cast_slice(input), bytemuck::cast_slice_mut(output));
        assert!(input.len() << usize::from(widens) >= from.span(), "the input holds the line");
        if widens {
            output.as_chunks_mut().0.iter_mut().zip(input).for_each(|(value, &real)| *value = [real, T::zero()]);
        }
        let mut target = Block::new(output, to);
        // SAFETY: either place holds the line, which is only read there, or overlaps only its own result.
        let source = unsafe { Block::from_raw(if widens { target.as_ptr() } else { input.as_ptr().cast_mut() }, from) };
        let idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = idle().pop();
        let mut scratch = kept.map_or_else(|| Buffer::zeroed(scratch_len), Ok)?;
        match &kernel {
            LoneKernel::Vectors(kernel) => kernel.run(0, &source, &mut target, &mut scratch),
            LoneKernel::General(general) => {
                let [source, target] = [&source, &target].map(|block| (block.as_ptr(), block.view().strides[0]));
                // SAFETY: the blocks have the op's slots.
                unsafe { general.run(&Lines { batch: Batch::new(0, &from, &to), source, target }, &mut scratch) };
            }
        }
        idle().push(scratch);
        Ok(())
    }))
}
