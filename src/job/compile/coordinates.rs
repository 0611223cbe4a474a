//! Where the array's points lie: the job's spacing, laid over the input's scales, and the units of both.

use super::CompiledJob;
use crate::error::{Error, Result};
use crate::job::{Job, Step};
use crate::ops::{Length, Unit};
use crate::program::resolve_axes;
use crate::store::Grid;

/// The input's axes that the job's steps work along, as the first of them lists them. The others are a batch. A job
/// whose steps name no axes has no batch.
pub fn working_axes(job: &Job, ndim: usize) -> Vec<usize> {
    let mut working = Vec::new();
    for axis in job.steps.iter().flat_map(|step| axes_of(step, ndim)) {
        if !working.contains(&axis) {
            working.push(axis);
        }
    }
    if working.is_empty() { (0..ndim).collect() } else { working }
}

/// The axes that a step transforms. Where it names wrong ones, the step itself will say so.
fn axes_of(step: &Step, ndim: usize) -> Vec<usize> {
    let (axes, count) = match step {
        Step::Fft(options) | Step::Rfft(options) | Step::Dct(options) | Step::Dst(options) => {
            (&options.axes, options.shape.as_ref().map(Vec::len))
        }
        Step::Ifft(options) | Step::Irfft(options) | Step::Idct(options) | Step::Idst(options) => {
            (&options.axes, options.shape.as_ref().map(Vec::len))
        }
        Step::Convolve(options) | Step::Correlate(options) => (&options.axes, None),
        Step::Resample(options) => (&options.axes, Some(options.shape.len())),
        Step::Propagate(_) => (&None, Some(ndim.min(2))),
        Step::Zoom(options) => (&options.axes, Some(options.axis_count())),
        Step::Welch(options) => (&options.axes, Some(1)),
        Step::Power(options) => (&options.axes, None),
        _ => return Vec::new(),
    };
    resolve_axes(axes.as_deref(), count, ndim).unwrap_or_default()
}

/// Of `len` points with the middle one at 0.
fn centred(len: usize, step: Length) -> Grid {
    let units = step.has_unit.then(|| "m".to_owned());
    Grid { start: 0.0 - (len / 2) as f64 * step.value, step: step.value, units, calendar: None }
}

impl CompiledJob {
    /// Lays the job's spacing over the input's scales. A single step leaves a batch axis its own.
    pub(super) fn apply_spacing(&mut self, job: &Job) -> Result<()> {
        let Some(spacing) = &job.spacing else { return Ok(()) };
        let shape = self.array.shape();
        let working = working_axes(job, shape.len());
        let steps: Vec<_> = match spacing.0[..] {
            [step] => working.iter().map(|&axis| (axis, step)).collect(),
            ref steps if steps.len() == shape.len() => steps.iter().copied().enumerate().collect(),
            ref steps if steps.len() == working.len() => working.into_iter().zip(steps.iter().copied()).collect(),
            ref steps => {
                return Err(Error::invalid(format!("the spacing has {} steps, and the shape is {shape}", steps.len()))
                    .with_help("give one step, or one for each axis"));
            }
        };
        for (axis, step) in steps {
            let known = self.metadata.axis_mut(axis);
            let samples = known.spectra.first().map_or(shape[axis], |spectrum| spectrum.length);
            (known.grid, known.listed) = (Some(centred(samples, step)), None);
        }
        self.batch_spacing = if let [step] = spacing.0[..] { Some(step) } else { None };
        Ok(())
    }

    /// Fails unless the axis holds even samples, for an operation that makes its own transform of them.
    pub fn require_field(&self, axis: usize, operation: &str) -> Result<()> {
        self.metadata.require_samples(axis, operation)?;
        let Some(spectrum) = self.metadata.axis(axis).spectrum() else { return Ok(()) };
        Err(Error::invalid(format!("{operation} takes samples, and an earlier step leaves {spectrum} on axis {axis}"))
            .with_help(format!("drop that step or undo it: {operation} makes its own transform")))
    }

    /// The origin and the step of an axis's samples, after the steps so far; of one in frequency, those of the samples
    /// that it is the spectrum of. With neither scale nor spacing the step is 1 and the middle is at 0, but metres are
    /// refused. So are uneven coordinates.
    pub fn grid(&self, axis: usize, unit: Unit) -> Result<Grid> {
        let known = self.metadata.axis(axis);
        if let Some(listed) = known.listed.as_ref().filter(|listed| listed.are_uneven) {
            return Err(Error::invalid(format!("the coordinates {} of axis {axis} are uneven", listed.path))
                .with_remedy("spacing", "L", "to take them as even"));
        }
        let samples = known.spectrum().map_or(self.array.shape()[axis], |spectrum| spectrum.length);
        let own = known.grid_after(known.spectra.len().saturating_sub(1));
        match (own.or(self.batch_spacing.map(|step| centred(samples, step))), unit) {
            (Some(grid), Unit::AsGiven) => Ok(grid),
            (Some(grid), Unit::Metres) => in_metres(grid, axis),
            (None, Unit::AsGiven) => Ok(centred(samples, Length { value: 1.0, has_unit: false })),
            (None, Unit::Metres) => {
                Err(Error::invalid(format!("axis {axis} has neither a scale nor a spacing, so its length is unknown"))
                    .with_remedy("spacing", "L", "with the distance between its values, such as 2um"))
            }
        }
    }
}

/// A scale with no units is in metres, as a plain number is.
fn in_metres(grid: Grid, axis: usize) -> Result<Grid> {
    let units = grid.units.as_deref().unwrap_or_default().trim();
    let Some(per_metre) = Length::per_metre(units) else {
        return Err(Error::invalid(format!("the scale of axis {axis} is in `{units}`, which is no known length"))
            .with_remedy("spacing", "L", "with the distance between its values, such as 2um"));
    };
    Ok(Grid { start: grid.start / per_metre, step: grid.step / per_metre, units: Some("m".to_owned()), calendar: None })
}
