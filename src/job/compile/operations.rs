//! The steps that are more than a transform, as the lines and hooks of a job.

use super::hook::{Apply, Hook, Visit};
use super::{CompiledJob, StepSequence};
use crate::check::rounding::noise_gain;
use crate::error::{Error, Result};
use crate::geometry::{Domain, Precision};
use crate::kernel;
use crate::memory::{Block, Real};
use crate::ops::{
    ConvolveOptions, Convolved, KernelUse, LastTransform, Recording, ResampleOptions, Segments, broadcasting,
    convolution, resampling,
};
use crate::program::{Norm, resolve_axes};
use crate::store::{DROP_RECORD, Order, Source, Spectrum, label};

pub fn resample(compiled: &mut CompiledJob, options: &ResampleOptions) -> Result<()> {
    for (axis, [forward, backward]) in resampling(options, &compiled.array.shape(), compiled.array.domain())? {
        compiled.metadata.require_samples(axis, "resample")?;
        compiled.metadata.regrid(axis, |grid| grid.step *= forward.length as f64 / backward.length as f64);
        compiled.array.line(axis, forward)?;
        compiled.array.line(axis, backward)?;
    }
    Ok(())
}

/// Opens a second array, whose type counts towards the result's.
fn open_operand(compiled: &mut CompiledJob, name: &str, axes: &[usize]) -> Result<StepSequence> {
    let operand = compiled.open(name, axes)?;
    compiled.need_precision(operand.source().dtype().precision());
    Ok(operand)
}

/// Makes the operand's entries along one of the array's axes those of the same points, or the same frequencies.
fn align(compiled: &mut CompiledJob, operand: &mut Source, axis: usize) -> Result<()> {
    let (shape, metadata) = (compiled.array.shape(), &compiled.metadata);
    let Some(own) = (axis + operand.shape().len()).checked_sub(shape.len()) else { return Ok(()) };
    if operand.shape()[own] == 1 {
        return Ok(());
    }
    if shape[axis] == 1 {
        compiled.metadata.regrid(axis, |_| ());
        *compiled.metadata.axis_mut(axis) = operand.metadata().axis(own).clone();
        return Ok(());
    }
    let name = operand.metadata().axis(own).name.as_deref();
    let is_named = |other: usize| name == Some(&label(metadata.axis(other).name.as_deref(), false, other));
    if let Some(other) = (0..shape.len()).find(|&other| is_named(other) && !is_named(axis)) {
        return Err(Error::invalid(format!(
            "its axis {own} is the array's axis {other} by name, and meets axis {axis}"
        ))
        .with_help("transpose it, so that its axes are in the array's order"));
    }
    match (operand.metadata().spectrum(own)?, metadata.axis(axis).spectrum()) {
        (Some(stored), Some(&array)) => {
            // A spectrum that is not scaled is a transfer function under any norm of the array's.
            let norm = if stored.norm == array.norm { array.norm } else { Some(Norm::Backward) };
            operand.convert_spectrum(own, stored, Spectrum { norm, ..array })
        }
        (Some(stored), None) => {
            Err(Error::invalid(format!("its axis {own} holds {stored}, and the array's axis {axis} is not known to"))
                .with_help(format!("transform the array first, or {DROP_RECORD}")))
        }
        (None, Some(array)) if operand.metadata().records_samples(own) => {
            Err(Error::invalid(format!("its axis {own} holds samples, and the array's axis {axis} {array}"))
                .with_help(format!("transform it first, or {DROP_RECORD}")))
        }
        (None, _) => Ok(()),
    }
}

pub fn multiply(compiled: &mut CompiledJob, with: &str) -> Result<()> {
    let mut factor = open_operand(compiled, with, &[])?;
    let (name, shape) = (factor.source().name().to_string(), compiled.array.shape());
    if factor.shape().len() > shape.len() {
        return Err(Error::invalid(format!("its shape is {shape}, and {name} has more axes: {}", factor.shape()))
            .with_help("make that array the input, or give this one leading axes of length 1"));
    }
    if factor.domain() == Domain::Complex {
        compiled.array.make_complex();
    }
    let repeats = broadcasting(&shape, &factor.shape(), compiled.array.domain())?;
    for axis in 0..shape.len() {
        align(compiled, &mut factor.source, axis).map_err(|error| error.about(&name))?;
    }
    for (axis, line) in repeats {
        compiled.array.line(axis, line)?;
    }
    compiled.hook(Product::by(&name), Some(factor))?;
    Ok(())
}

/// A kernel with fewer axes than the array, and as many as are listed, lies along those.
fn open_kernel(compiled: &mut CompiledJob, options: &ConvolveOptions) -> Result<StepSequence> {
    let ndim = compiled.array.shape().len();
    let listed = resolve_axes(options.axes.as_deref(), None, ndim)?;
    let kernel = open_operand(compiled, &options.with, &listed)?;
    if listed.len() == ndim || kernel.shape().len() != listed.len() {
        return Ok(kernel);
    }
    Ok(StepSequence::of(kernel.source.placed_along(&listed, ndim)?))
}

pub fn convolve(compiled: &mut CompiledJob, kernel_use: KernelUse, options: &ConvolveOptions) -> Result<()> {
    let (mut kernel, operation) = (open_kernel(compiled, options)?, kernel_use.name());
    let domain = if kernel.domain() == Domain::Complex { Domain::Complex } else { compiled.array.domain() };
    let shape = compiled.array.shape();
    let axes = convolution(kernel_use, options, &shape, &kernel.shape(), domain)?;
    let name = kernel.source().name().to_string();
    for axis in 0..shape.len() {
        if shape[axis] > 1 && axes.iter().any(|along| along.axis == axis) {
            compiled.metadata.require_samples(axis, operation)?;
            kernel.source().metadata().require_samples(axis, operation).map_err(|error| error.about(&name))?;
        } else if shape[axis] > 1 {
            align(compiled, &mut kernel.source, axis).map_err(|error| error.about(&name))?;
        } else if kernel.source().metadata().axis(axis).spectrum().is_some() {
            kernel.source().metadata().require_samples(axis, operation).map_err(|error| error.about(&name))?;
        }
    }
    for along in axes.iter().filter(|along| along.kept.len() != shape[along.axis]) {
        compiled.metadata.regrid(along.axis, |grid| grid.start += along.shift as f64 * grid.step);
    }
    let segments = match &axes[..] {
        [along] if kernel_use == KernelUse::Correlate && compiled.is_as_read() => {
            Segments::of_correlation(along, &kernel.shape(), Recording { domain, ..compiled.recording() })
        }
        _ => None,
    };
    if domain == Domain::Complex && (axes.is_empty() || segments.is_some()) {
        compiled.array.make_complex();
    }
    let Some(segments) = segments else { return convolve_whole_lines(compiled, kernel_use, &axes, kernel) };
    compiled.derive(segments, Some(kernel));
    Ok(())
}

fn convolve_whole_lines(
    compiled: &mut CompiledJob,
    kernel_use: KernelUse,
    axes: &[Convolved],
    mut kernel: StepSequence,
) -> Result<()> {
    let (mut last, mut gain) = (None, 1.0);
    for (number, along) in (1..).zip(axes) {
        let forward =
            |sequence: &StepSequence| along.frequencies.forward(sequence.shape()[along.axis], sequence.domain());
        compiled.array.line(along.axis, forward(&compiled.array))?;
        if kernel_use == KernelUse::Correlate && !along.is_listed {
            // A correlation reverses the kernel, and broadcasting must not.
            let reversed = Order { first: kernel.shape()[along.axis] - 1, is_reversed: true };
            kernel.source.reorder(along.axis, Order::default(), reversed);
        }
        let line = forward(&kernel);
        if number == axes.len() {
            last = LastTransform::new(along.axis, &line, &compiled.array.shape(), &kernel.shape());
        }
        if last.is_none() {
            kernel.line(along.axis, line)?;
        } else {
            gain = noise_gain(&line);
        }
    }
    let is_conjugated = kernel_use == KernelUse::Correlate;
    let what = format!("the {}spectrum of {}", if is_conjugated { "conjugate " } else { "" }, kernel.source().name());
    compiled.hook(Product { what, last, gain, is_conjugated }, Some(kernel))?;
    axes.iter().rev().try_for_each(|along| compiled.array.line(along.axis, along.backward()))
}

/// Multiplies by the operand, or by its transform along one more axis.
pub struct Product {
    what: String,
    last: Option<LastTransform>,
    gain: f64,
    is_conjugated: bool,
}

impl Product {
    pub fn by(what: &str) -> Self {
        Self { what: what.to_owned(), last: None, gain: 1.0, is_conjugated: false }
    }
}

fn conjugate<T: Real>(block: &mut Block<'_, T>) {
    if block.view().domain == Domain::Complex {
        block.for_each_row_mut(|_, row| {
            kernel::vectorised(
                #[inline(always)]
                || {
                    for value in row.as_chunks_mut().0 {
                        *value = [value[0] * T::one(), value[1] * -T::one()];
                    }
                },
            )
        });
    }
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
        let is_conjugated = self.is_conjugated;
        Ok(Box::new(move |Visit { thread, block, operand, .. }| {
            let operand = operand.expect("a product has an operand");
            // The operand is shared and cannot be changed, but a conj(b) = conj(conj(a) b).
            if is_conjugated {
                conjugate(block);
            }
            match &strips {
                Some(strips) => strips.multiply(thread, block, operand),
                None => kernel::multiply(block, operand),
            }
            if is_conjugated {
                conjugate(block);
            }
        }))
    }
}
