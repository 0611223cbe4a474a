//! The steps that are more than a transform, as the lines and hooks of a job.

use super::hook::{Apply, Hook, Visit};
use super::{CompiledJob, StepSequence};
use crate::check::rounding::noise_gain;
use crate::error::{Error, Result};
use crate::geometry::{Domain, Precision};
use crate::kernel;
use crate::memory::Real;
use crate::ops::{
    ConvolveOptions, LastTransform, MultiplyOptions, ResampleOptions, broadcasting, convolution, resampling,
};

/// Once an axis of a spectrum has another length, no inverse can take its defaults from the transform.
fn resized(compiled: &mut CompiledJob, axis: usize) {
    compiled.metadata.record.take_if(|record| record.axes.contains(&axis));
}

pub fn resample(compiled: &mut CompiledJob, options: &ResampleOptions) -> Result<()> {
    for (axis, [forward, backward]) in resampling(options, &compiled.array.shape(), compiled.array.domain())? {
        compiled.metadata = compiled.metadata.resampled(axis, forward.length, backward.length);
        resized(compiled, axis);
        compiled.array.line(axis, forward)?;
        compiled.array.line(axis, backward)?;
    }
    Ok(())
}

/// Opens a second array, whose type counts towards the result's.
fn open_operand(compiled: &mut CompiledJob, name: &str) -> Result<StepSequence> {
    let operand = compiled.open(name)?;
    compiled.need_precision(operand.source().dtype().precision());
    Ok(operand)
}

pub fn multiply(compiled: &mut CompiledJob, options: &MultiplyOptions) -> Result<()> {
    let factor = open_operand(compiled, &options.with)?;
    let (name, shape) = (factor.source().name().to_string(), compiled.array.shape());
    if factor.shape().len() > shape.len() {
        return Err(Error::invalid(format!("its shape is {shape}, and {name} has more axes: {}", factor.shape()))
            .with_help("make that array the input, or give this one leading axes of length 1"));
    }
    if factor.domain() == Domain::Complex {
        compiled.array.make_complex();
    }
    for (axis, line) in broadcasting(&shape, &factor.shape(), compiled.array.domain())? {
        compiled.metadata = compiled.metadata.resampled(axis, 1, line.length);
        resized(compiled, axis);
        compiled.array.line(axis, line)?;
    }
    compiled.hook(Product { what: name, last: None, gain: 1.0 }, Some(factor));
    Ok(())
}

pub fn convolve(compiled: &mut CompiledJob, options: &ConvolveOptions) -> Result<()> {
    let mut kernel = open_operand(compiled, &options.with)?;
    let domain = if kernel.domain() == Domain::Complex { Domain::Complex } else { compiled.array.domain() };
    let shape = compiled.array.shape();
    let axes = convolution(options, &shape, &kernel.shape(), domain)?;
    if axes.is_empty() && domain == Domain::Complex {
        compiled.array.make_complex();
    }
    let (mut last, mut gain) = (None, 1.0);
    for (number, along) in (1..).zip(&axes) {
        let forward =
            |sequence: &StepSequence| along.frequencies.forward(sequence.shape()[along.axis], sequence.domain());
        compiled.array.line(along.axis, forward(&compiled.array))?;
        let line = forward(&kernel);
        last = LastTransform::new(along.axis, &line, &compiled.array.shape(), &kernel.shape())
            .filter(|_| number == axes.len());
        if last.is_none() {
            kernel.line(along.axis, line)?;
        } else {
            gain = noise_gain(&line);
        }
    }
    compiled.hook(Product { what: format!("the spectrum of {}", kernel.source().name()), last, gain }, Some(kernel));
    for along in axes.into_iter().rev() {
        if along.kept.len() != shape[along.axis] {
            compiled.metadata = compiled.metadata.shifted(along.axis, along.shift);
            resized(compiled, along.axis);
        }
        compiled.array.line(along.axis, along.frequencies.backward(along.kept))?;
    }
    Ok(())
}

/// Multiplies by the operand, or by its transform along one more axis.
struct Product {
    what: String,
    last: Option<LastTransform>,
    gain: f64,
}

impl Hook for Product {
    fn describe(&self) -> String {
        format!("multiply by {}", self.what)
    }

    fn bytes(&self, precision: Precision, threads: usize) -> usize {
        self.last.as_ref().map_or(0, |last| last.bytes(precision, threads))
    }

    fn gain(&self) -> f64 {
        self.gain
    }

    fn prepare<T: Real>(&self, threads: usize) -> Result<Apply<T>> {
        let strips = self.last.as_ref().map(|last| last.prepare(threads)).transpose()?;
        Ok(Box::new(move |Visit { thread, block, operand, .. }| {
            let operand = operand.expect("a product has an operand");
            match &strips {
                Some(strips) => strips.multiply(thread, block, operand),
                None => kernel::multiply(block, operand),
            }
        }))
    }
}
