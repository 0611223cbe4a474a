//! The step `propagate`.

use super::hook::{Apply, Hook, Visit};
use super::{CompiledJob, StepSequence};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, Precision, checked_shape};
use crate::length::Unit;
use crate::machine::Machine;
use crate::memory::Real;
use crate::ops::{Planes, PropagateOptions, Propagation, SampledKernel, TransferFunction};
use crate::program::{LineOp, Program};
use crate::store::{Axis, Source};

pub fn add(compiled: &mut CompiledJob, options: &PropagateOptions) -> Result<()> {
    let (shape, longest_line) = (compiled.array.shape(), Machine::new(1, 1).longest_line);
    let Some(down) = shape.len().checked_sub(2) else {
        return Err(Error::invalid("propagate acts on the last two axes, and the array has one"));
    };
    for axis in [down, down + 1] {
        compiled.metadata.require_samples(axis, "propagate")?;
        // An earlier step's centred spectrum is a field too: that in the focal plane of a lens.
        if shape[axis] > 1 && compiled.metadata.axis(axis).spectrum().is_some_and(|spectrum| !spectrum.is_centred()) {
            return Err(Error::invalid(format!("axis {axis} holds frequencies that start at 0, which are no field"))
                .with_help("transform it back first, or make the step before an fft with shift"));
        }
    }
    let pitches = options.pitch.map_or_else(|| own_pitches(compiled, down), |pitch| Ok(pitch.metres))?;
    let Propagation { axes, transfers, kernels } = Propagation::new(options, pitches, &shape, longest_line)?;
    if kernels.iter().any(|kernels| kernels.first().has_dense_columns()) {
        // The axis along which reals become complex is stored innermost, and that is to be the last.
        compiled.array.make_complex();
    }
    for &(axis, frequencies) in &axes {
        compiled.array.line(axis, frequencies.forward(shape[axis], compiled.array.domain()))?;
    }
    // A single sample has no transform.
    compiled.array.make_complex();
    if options.distance.is_list {
        stack_planes(compiled, &options.distance.metres)?;
    }
    if let Some(transfers) = transfers {
        compiled.hook(transfers, None)?;
    }
    for kernels in kernels {
        let operand = operand(&kernels, compiled.precision())?;
        compiled.hook(kernels, operand)?;
    }
    let new_axes = usize::from(options.distance.is_list);
    axes.iter()
        .rev()
        .try_for_each(|&(axis, along)| compiled.array.line(new_axes + axis, along.backward(0..shape[axis])))
}

/// The steps of the last two axes, in metres. The pitch of a single sample is of no account.
fn own_pitches(compiled: &CompiledJob, down: usize) -> Result<[f64; 2]> {
    let pitch = |axis: usize| match compiled.metadata.axis(axis).spectrum() {
        Some(_) => Err(Error::invalid(format!("axis {axis} holds a spectrum, whose pitch as a field is unknown"))),
        None => Ok(compiled.grid(axis, Unit::Metres)?.step.abs()),
    };
    let pitch = |axis: usize| pitch(axis).map_err(|error| error.with_remedy("pitch", "L", "for this step alone"));
    match compiled.array.shape()[down..] {
        [1, 1] => Ok([1.0; 2]),
        [1, _] => Ok([pitch(down + 1)?; 2]),
        [_, 1] => Ok([pitch(down)?; 2]),
        _ => Ok([pitch(down)?, pitch(down + 1)?]),
    }
}

/// Repeats the spectrum along a new first axis, whose coordinates are the distances.
fn stack_planes(compiled: &mut CompiledJob, distances: &[f64]) -> Result<()> {
    compiled.insert_axis(0)?;
    compiled.metadata.stack();
    *compiled.metadata.axis_mut(0) = Axis::of_points("distance", distances, "m");
    match distances.len() {
        1 => Ok(()),
        count => compiled.array.line(0, LineOp::repeat(count, Domain::Complex)),
    }
}

fn operand(kernels: &Planes<SampledKernel>, precision: Precision) -> Result<Option<StepSequence>> {
    let Some(operand) = kernels.operand() else { return Ok(None) };
    let shape: Dims = checked_shape(&operand.shape)?;
    let source = Source::computed("the propagation kernel", shape, operand.value);
    let mut sequence = StepSequence::new(source, Program::new(shape, Domain::Complex, precision));
    operand.lines.into_iter().try_for_each(|(axis, line)| sequence.line(axis, line))?;
    Ok(Some(sequence))
}

impl Hook for Planes<TransferFunction> {
    fn describe(&self) -> String {
        format!("multiply by the transfer function{}", self.share())
    }

    fn gain(&self) -> f64 {
        self.root_mean_square(TransferFunction::gain)
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let transfers = self.clone();
        Ok(Box::new(move |visit| transfers.for_each(visit.block, None, |_, transfer, plane, _| transfer.apply(plane))))
    }
}

impl Hook for Planes<SampledKernel> {
    fn describe(&self) -> String {
        let axes = if self.first().is_spherical() { "both axes" } else { "one axis" };
        format!("multiply by the spectrum of the kernel, sampled along {axes}{}", self.share())
    }

    fn gain(&self) -> f64 {
        self.root_mean_square(SampledKernel::gain)
    }

    fn needs_whole_lines(&self) -> bool {
        self.first().has_strips()
    }

    fn bytes(&self, precision: Precision, threads: usize) -> usize {
        let weights: usize = self.multipliers().map(SampledKernel::weight_count).sum();
        weights * precision.bytes() + self.first().last_transform().map_or(0, |last| last.bytes(precision, threads))
    }

    fn prepare<T: Real>(&self, threads: usize) -> Result<Apply<T>> {
        let strips = self.first().last_transform().map(|last| last.prepare::<T>(threads)).transpose()?;
        let (kernels, weights): (_, Vec<_>) = (self.clone(), self.multipliers().map(SampledKernel::weights).collect());
        Ok(Box::new(move |Visit { thread, block, operand, .. }| {
            kernels.for_each(block, operand, |number, kernel, plane, operand| {
                kernel.multiply(strips.as_ref(), &weights[number], thread, plane, operand);
            });
        }))
    }
}
