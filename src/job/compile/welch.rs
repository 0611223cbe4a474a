//! The step `welch`.

use super::CompiledJob;
use crate::error::{Error, Result};
use crate::ops::{Segments, Unit, WelchOptions};
use crate::program::{Family, resolve_axes};
use crate::store::{Axis, Grid, Order, Origin, Spectrum};

pub fn add(compiled: &mut CompiledJob, options: &WelchOptions) -> Result<()> {
    let ndim = compiled.array.shape().len();
    let [axis] = resolve_axes(Some(options.axes.as_deref().unwrap_or(&[-1])), None, ndim)?[..] else {
        return Err(Error::invalid("welch works along one axis")
            .with_help("name the axis of time; for a spectrum over several axes, use power"));
    };
    compiled.require_field(axis, "welch")?;
    let samples = compiled.grid(axis, Unit::AsGiven)?;
    let welch = Segments::of_welch(options, compiled.recording(), axis, samples.step)?;
    compiled.derive(welch, None);

    let (known, length) = (compiled.metadata.axis(axis).clone(), welch.frequencies.length);
    if options.keep_segments {
        // As in SciPy, time begins with the first sample, unless the input says when that was.
        let begins = if known.grid.is_some() && !compiled.has_spacing { samples.start } else { 0.0 };
        let (start, step) = (begins + length as f64 / 2.0 * samples.step, welch.hop as f64 * samples.step);
        let (name, grid) = (known.name.clone().or(Some("time".to_owned())), Grid { start, step, ..samples.clone() });
        *compiled.metadata.axis_mut(ndim) = Axis { name, grid: Some(grid), ..Axis::default() };
    }
    let (family, step) =
        if welch.frequencies.is_half { (Family::Real, samples.step.abs()) } else { (Family::Complex, samples.step) };
    let spectrum = Spectrum { family, length, norm: None, order: Order::default(), origin: Origin::Job(0), place: 0 };
    let grid = Some(Grid { start: 0.0, step, ..samples });
    *compiled.metadata.axis_mut(axis) = Axis { name: known.name, grid, spectra: vec![spectrum], ..Axis::default() };
    compiled.metadata.record = None;
    Ok(())
}
