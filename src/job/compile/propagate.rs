//! The step `propagate`.

use super::hook::{Apply, Hook};
use super::{CompiledJob, StepSequence};
use crate::error::{Error, Result};
use crate::geometry::{Domain, Precision, checked_shape};
use crate::machine::Machine;
use crate::memory::Real;
use crate::ops::{Multiplier, PropagateOptions, Propagation, SampledKernel, TransferFunction};
use crate::program::Program;
use crate::store::Source;

pub fn add(compiled: &mut CompiledJob, options: &PropagateOptions) -> Result<()> {
    let (shape, longest_line) = (compiled.array.shape(), Machine::new(1, 1).longest_line);
    for axis in shape.len().saturating_sub(2)..shape.len() {
        compiled.metadata.require_samples(axis, "propagate")?;
        // An earlier step's centred spectrum is a field too: that in the focal plane of a lens.
        if shape[axis] > 1 && compiled.metadata.axis(axis).spectrum().is_some_and(|spectrum| !spectrum.is_centred()) {
            return Err(Error::invalid(format!("axis {axis} holds frequencies that start at 0, which are no field"))
                .with_help("transform it back first, or make the step before an fft with shift"));
        }
    }
    let Some(Propagation { axes, multiplier }) = Propagation::new(options, &shape, longest_line)? else {
        compiled.array.make_complex();
        return Ok(());
    };
    if matches!(&multiplier, Multiplier::Kernel(kernel) if kernel.has_dense_columns()) {
        // The axis along which reals become complex is stored innermost, and that is to be the last.
        compiled.array.make_complex();
    }
    for &(axis, frequencies) in &axes {
        compiled.array.line(axis, frequencies.forward(shape[axis], compiled.array.domain()))?;
    }
    // A single sample has no transform.
    compiled.array.make_complex();
    match multiplier {
        Multiplier::Transfer(transfer) => compiled.hook(transfer, None),
        Multiplier::Kernel(kernel) => {
            let operand = operand(&kernel, compiled.precision())?;
            compiled.hook(kernel, operand);
        }
    }
    axes.iter()
        .rev()
        .try_for_each(|&(axis, frequencies)| compiled.array.line(axis, frequencies.backward(0..shape[axis])))
}

fn operand(kernel: &SampledKernel, precision: Precision) -> Result<Option<StepSequence>> {
    let Some(operand) = kernel.operand() else { return Ok(None) };
    let source = Source::computed("the propagation kernel", checked_shape(&operand.shape)?, operand.value);
    let mut sequence = StepSequence::new(source, Program::new(operand.shape, Domain::Complex, precision));
    operand.lines.into_iter().try_for_each(|(axis, line)| sequence.line(axis, line))?;
    Ok(Some(sequence))
}

impl Hook for TransferFunction {
    fn describe(&self) -> String {
        "multiply by the transfer function".to_owned()
    }

    fn gain(&self) -> f64 {
        TransferFunction::gain(self)
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let transfer = *self;
        Ok(Box::new(move |visit| transfer.apply(visit.block)))
    }
}

impl Hook for SampledKernel {
    fn describe(&self) -> String {
        let axes = if self.is_spherical() { "both axes" } else { "one axis" };
        format!("multiply by the spectrum of the kernel, sampled along {axes}")
    }

    fn gain(&self) -> f64 {
        SampledKernel::gain(self)
    }

    fn needs_whole_lines(&self) -> bool {
        self.has_strips()
    }

    fn bytes(&self, precision: Precision, threads: usize) -> usize {
        SampledKernel::bytes(self, precision, threads)
    }

    fn prepare<T: Real>(&self, threads: usize) -> Result<Apply<T>> {
        let multiply = self.multiplication(threads)?;
        Ok(Box::new(move |visit| multiply(visit.thread, visit.block, visit.operand)))
    }
}
