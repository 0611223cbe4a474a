//! The steps that are more than a transform, as the lines and hooks of a job.

use super::compile::{Draft, Track};
use super::hook::{Apply, Hook, Summary, Visit};
use crate::error::{Error, Result};
use crate::geometry::{Domain, Precision};
use crate::kernel;
use crate::memory::Real;
use crate::ops::{
    ConvolveOptions, DRAWING_BYTES, LastTransform, MultiplyOptions, PowerOptions, PreviewOptions, PropagateOptions,
    Reduction, ResampleOptions, Shells, Transfer, broadcasting, convolution, resampling,
};

/// Once an axis of a spectrum has another length, no inverse can take its defaults from the transform.
fn resized(draft: &mut Draft, axis: usize) {
    draft.metadata.record.take_if(|record| record.axes.contains(&axis));
}

pub fn resample(draft: &mut Draft, options: &ResampleOptions) -> Result<()> {
    for (axis, [forward, backward]) in resampling(options, &draft.array.shape(), draft.array.domain())? {
        draft.metadata = draft.metadata.resampled(axis, forward.length, backward.length);
        resized(draft, axis);
        draft.array.line(axis, forward)?;
        draft.array.line(axis, backward)?;
    }
    Ok(())
}

pub fn propagate(draft: &mut Draft, options: &PropagateOptions) -> Result<()> {
    let shape = draft.array.shape();
    let transfer = Transfer::new(options, &shape)?;
    let axes = || (shape.len() - 2..shape.len()).zip(transfer.frequencies);
    for (axis, frequencies) in axes().rev() {
        draft.array.line(axis, frequencies.forward(shape[axis], draft.array.domain()))?;
    }
    draft.hook(transfer, None);
    axes().try_for_each(|(axis, frequencies)| draft.array.line(axis, frequencies.backward(0..shape[axis])))
}

impl Hook for Transfer {
    fn describe(&self) -> String {
        let [down, across] = self.frequencies;
        let (kept, all) = (format!("{}x{}", down.stored, across.stored), format!("{}x{}", down.length, across.length));
        let limit =
            if kept == all { String::new() } else { format!(", whose band limit keeps {kept} of {all} frequencies") };
        format!("multiply by the transfer function{limit}")
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let transfer = *self;
        Ok(Box::new(move |visit| transfer.apply(visit.block)))
    }
}

/// Opens a second array, whose type counts towards the result's.
fn open_operand(draft: &mut Draft, name: &str) -> Result<Track> {
    let operand = draft.open(name)?;
    draft.need_precision(operand.source().dtype().precision());
    Ok(operand)
}

pub fn multiply(draft: &mut Draft, options: &MultiplyOptions) -> Result<()> {
    let factor = open_operand(draft, &options.with)?;
    let (name, shape) = (factor.source().name().to_string(), draft.array.shape());
    if factor.shape().len() > shape.len() {
        return Err(Error::invalid(format!("its shape is {shape}, and {name} has more axes: {}", factor.shape()))
            .with_help("make that array the input, or give this one leading axes of length 1"));
    }
    if factor.domain() == Domain::Complex {
        draft.array.make_complex();
    }
    for (axis, line) in broadcasting(&shape, &factor.shape(), draft.array.domain())? {
        draft.metadata = draft.metadata.resampled(axis, 1, line.length);
        resized(draft, axis);
        draft.array.line(axis, line)?;
    }
    draft.hook(Product { what: name, last: None }, Some(factor));
    Ok(())
}

pub fn convolve(draft: &mut Draft, options: &ConvolveOptions) -> Result<()> {
    let mut kernel = open_operand(draft, &options.with)?;
    let domain = if kernel.domain() == Domain::Complex { Domain::Complex } else { draft.array.domain() };
    let shape = draft.array.shape();
    let axes = convolution(options, &shape, &kernel.shape(), domain)?;
    if axes.is_empty() && domain == Domain::Complex {
        draft.array.make_complex();
    }
    let mut last = None;
    for (number, along) in (1..).zip(&axes) {
        let forward = |track: &Track| along.frequencies.forward(track.shape()[along.axis], track.domain());
        draft.array.line(along.axis, forward(&draft.array))?;
        let line = forward(&kernel);
        last = LastTransform::new(along.axis, &line, &draft.array.shape(), &kernel.shape())
            .filter(|_| number == axes.len());
        if last.is_none() {
            kernel.line(along.axis, line)?;
        }
    }
    draft.hook(Product { what: format!("the spectrum of {}", kernel.source().name()), last }, Some(kernel));
    for along in axes.into_iter().rev() {
        if along.kept.len() != shape[along.axis] {
            draft.metadata = draft.metadata.shifted(along.axis, along.shift);
            resized(draft, along.axis);
        }
        draft.array.line(along.axis, along.frequencies.backward(along.kept))?;
    }
    Ok(())
}

/// Multiplies by the operand, or by its transform along one more axis.
struct Product {
    what: String,
    last: Option<LastTransform>,
}

impl Hook for Product {
    fn describe(&self) -> String {
        format!("multiply by {}", self.what)
    }

    fn bytes(&self, precision: Precision, threads: usize) -> usize {
        self.last.as_ref().map_or(0, |last| last.bytes(precision, threads))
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

pub fn power(draft: &mut Draft, options: &PowerOptions) -> Result<()> {
    let shells = Shells::new(options, &draft.array.shape(), draft.array.domain())?;
    shells.lines(draft.array.domain()).try_for_each(|(axis, line)| draft.array.line(axis, line))?;
    draft.hook(shells.clone(), None);
    let title = options.plot.is_some().then(|| format!("power spectrum of {}", draft.array.source().name()));
    draft.summarize(Summary {
        shape: vec![shells.rows(), 3],
        extra_files: options.plot.iter().cloned().collect(),
        bytes: shells.rendering_bytes(),
        render: Box::new(move |sums| {
            Ok([shells.csv(sums)?].into_iter().chain(title.iter().map(|title| shells.plot(title, sums))).collect())
        }),
    });
    Ok(())
}

impl Hook for Shells {
    fn describe(&self) -> String {
        format!("sum the power in {} shells", self.rows())
    }

    fn bytes(&self, _: Precision, _: usize) -> usize {
        self.binning_bytes()
    }

    fn sums(&self) -> usize {
        Shells::sums(self)
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let binning = self.binning();
        Ok(Box::new(move |visit| binning.add(visit.block, visit.sums)))
    }
}

pub fn preview(draft: &mut Draft, options: &PreviewOptions) -> Result<()> {
    let reduction = Reduction::new(options, &draft.array.shape())?;
    draft.hook(reduction.clone(), None);
    let title = format!("{} ({})", draft.array.source().name(), draft.array.shape());
    draft.summarize(Summary {
        shape: reduction.pixels(),
        extra_files: Vec::new(),
        bytes: DRAWING_BYTES,
        render: Box::new(move |sums| Ok(vec![reduction.png(&title, sums)?])),
    });
    Ok(())
}

impl Hook for Reduction {
    fn describe(&self) -> String {
        "sum the squares of the values in each pixel".to_owned()
    }

    fn sums(&self) -> usize {
        self.pixels().iter().product()
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let reduction = self.clone();
        Ok(Box::new(move |visit| reduction.add(visit.block, visit.sums)))
    }
}
