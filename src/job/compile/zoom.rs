//! The step `zoom`.

use super::hook::{Apply, Hook};
use super::operations::Product;
use super::{CompiledJob, StepSequence};
use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision};
use crate::memory::Real;
use crate::ops::{Band, Profile, Segments, Unit, Zoom, ZoomOptions};
use crate::store::{Axis, Grid, Source, label};

pub fn add(compiled: &mut CompiledJob, options: &ZoomOptions) -> Result<()> {
    for band in options.bands(compiled.array.shape().len())? {
        let axis = band.axis;
        compiled.require_field(axis, "zoom")?;
        let samples = compiled.grid(axis, Unit::AsGiven)?;
        compiled.array.make_complex();
        match Segments::of_zoom(band, compiled.recording(), samples.step)? {
            Some(segments) if compiled.is_as_read() => {
                // The segments' parts may be far larger than their sum.
                compiled.needs_double = true;
                compiled.derive(segments, None);
            }
            _ => add_whole_lines(compiled, band, samples.step)?,
        }

        let name = Some(label(compiled.metadata.axis(axis).name.as_deref(), true, axis));
        let grid = Grid { start: band.low, step: (band.high - band.low) / band.count as f64, ..samples.reciprocal(1) };
        compiled.metadata.regrid(axis, |_| ());
        *compiled.metadata.axis_mut(axis) = Axis { name, grid: Some(grid), ..Axis::default() };
    }
    Ok(())
}

fn add_whole_lines(compiled: &mut CompiledJob, band: Band, spacing: f64) -> Result<()> {
    let (axis, shape) = (band.axis, compiled.array.shape());
    let zoom = Zoom::new(band, shape[axis], spacing)?;
    let (frequencies, reach) = (zoom.frequencies(), Dims::filled(shape.len(), 1).with(axis, zoom.kept().end));
    let source = Source::computed("the chirp", reach, Box::new(move |index| zoom.kernel(index[axis])));
    let mut kernel = StepSequence::of(source);
    kernel.line(axis, frequencies.forward(reach[axis], Domain::Complex))?;

    compiled.hook(zoom.before().along(axis, shape[axis]), None)?;
    compiled.array.line(axis, frequencies.forward(shape[axis], Domain::Complex))?;
    compiled.hook(Product::by("the spectrum of the chirp"), Some(kernel))?;
    compiled.array.line(axis, frequencies.backward(zoom.kept()))?;
    compiled.hook(zoom.after(0).along(axis, band.count), None)
}

impl Hook for Profile {
    fn describe(&self) -> String {
        format!("multiply by {} along axis {}", self.name, self.axis)
    }

    fn bytes(&self, precision: Precision, _: usize) -> usize {
        Profile::bytes(self, precision)
    }

    fn prepare<T: Real>(&self, _: usize) -> Result<Apply<T>> {
        let multiply = self.multiplication();
        Ok(Box::new(move |visit| multiply(visit.block)))
    }
}
