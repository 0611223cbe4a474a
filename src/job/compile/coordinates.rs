//! Where the array's points lie: the job's spacing, laid over the input's scales.

use super::CompiledJob;
use super::batch::working_axes;
use crate::error::{Error, Result};
use crate::geometry::Dims;
use crate::job::Job;
use crate::length::{Length, Spacing, Unit};
use crate::store::{Grid, Index, Metadata, NormAxes, Sampling};

/// The step of batch axes that have no scale.
pub(super) fn default_step(job: &Job) -> Option<Length> {
    if let [step] = job.spacing.as_ref()?.0[..] { Some(step) } else { None }
}

/// Lays a spacing over an array's scales. A single step leaves a batch axis its own.
fn lay_over(metadata: &mut Metadata, spacing: &Spacing, shape: &Dims, working: &[usize]) -> Result<()> {
    let steps: Vec<_> = match spacing.0[..] {
        [step] => working.iter().map(|&axis| (axis, step)).collect(),
        ref steps if steps.len() == shape.len() => steps.iter().copied().enumerate().collect(),
        ref steps if steps.len() == working.len() => working.iter().copied().zip(steps.iter().copied()).collect(),
        ref steps => {
            return Err(Error::invalid(format!("the spacing has {} steps, and the shape is {shape}", steps.len()))
                .with_help("give one step, or one for each axis"));
        }
    };
    for (axis, step) in steps {
        let known = metadata.axis_mut(axis);
        let samples = known.spectra.first().map_or(shape[axis], |spectrum| spectrum.length);
        (known.grid, known.listed) = (Some(Grid::centred(samples, step)), None);
    }
    Ok(())
}

/// Of a formula that is the job's input, before any indices take a part of it.
pub(super) fn sampling_of_input(job: &Job, shape: Dims, indices: &[Index]) -> Result<Sampling> {
    let mut metadata = Metadata::default();
    let working = working_axes(indices, &job.steps, &metadata, shape.len()).swap_remove(0);
    job.spacing.iter().try_for_each(|spacing| lay_over(&mut metadata, spacing, &shape, &working))?;
    Ok(Sampling { shape, metadata, default_step: default_step(job), norm_axes: NormAxes::Among(working) })
}

impl CompiledJob {
    /// A formula has had the spacing from the start.
    pub(super) fn apply_spacing(&mut self, job: &Job, working: &[usize]) -> Result<()> {
        let (shape, is_formula) = (self.array.shape(), self.array.source.name().formula().is_some());
        let (Some(spacing), false) = (&job.spacing, is_formula) else { return Ok(()) };
        lay_over(&mut self.metadata, spacing, &shape, working)
    }

    /// Of the array after the steps so far.
    pub(super) fn sampling(&self) -> Sampling {
        Sampling {
            metadata: self.metadata.clone(),
            default_step: self.default_step,
            ..Sampling::plain(self.array.shape())
        }
    }

    /// Of a formula that is a second array: centred, with the steps of the array's axes that it lies along. Those are
    /// the `named` ones if it has as many, and else the last.
    pub(super) fn sampling_of_operand(&self, shape: Dims, named: &[usize]) -> Sampling {
        let (mut sampling, ndim) =
            (Sampling { default_step: self.default_step, ..Sampling::plain(shape) }, self.array.shape().len());
        let is_along_named = named.len() == shape.len() && shape.len() < ndim;
        let axes = if is_along_named { named.to_vec() } else { (0..ndim).collect() };
        for (own, axis) in (0..shape.len()).rev().zip(axes.into_iter().rev()) {
            if let Some(Grid { step, units, .. }) = self.metadata.axis(axis).grid.clone() {
                let centred = Grid::centred(shape[own], Length { value: step, has_unit: false });
                sampling.metadata.axis_mut(own).grid = Some(Grid { units, ..centred });
            }
        }
        sampling
    }

    /// Fails unless the axis holds even samples, for an operation that makes its own transform of them.
    pub fn require_field(&self, axis: usize, operation: &str) -> Result<()> {
        self.metadata.require_samples(axis, operation)?;
        let Some(spectrum) = self.metadata.axis(axis).spectrum() else { return Ok(()) };
        Err(Error::invalid(format!("{operation} takes samples, and an earlier step leaves {spectrum} on axis {axis}"))
            .with_help(format!("drop that step or undo it: {operation} makes its own transform")))
    }

    /// See [`Sampling::grid`].
    pub fn grid(&self, axis: usize, unit: Unit) -> Result<Grid> {
        self.sampling().grid(axis, unit)
    }
}
