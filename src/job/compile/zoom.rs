//! The step `zoom`.

use super::hook::{Apply, Hook};
use super::operations::Product;
use super::{CompiledJob, StepSequence};
use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision};
use crate::memory::Real;
use crate::ops::{Profile, Unit, Zoom, ZoomOptions};
use crate::program::Program;
use crate::store::{Axis, Grid, Source, label};

pub fn add(compiled: &mut CompiledJob, options: &ZoomOptions) -> Result<()> {
    for band in options.bands(compiled.array.shape().len())? {
        let (axis, shape) = (band.axis, compiled.array.shape());
        compiled.require_field(axis, "zoom")?;
        let samples = compiled.grid(axis, Unit::AsGiven)?;
        let zoom = Zoom::new(band, shape[axis], samples.step)?;
        let kernel = kernel(&zoom, axis, shape.len(), compiled.precision())?;

        compiled.array.make_complex();
        compiled.hook(zoom.before, None)?;
        compiled.array.line(axis, zoom.frequencies.forward(shape[axis], Domain::Complex))?;
        compiled.hook(Product::by("the spectrum of the chirp"), Some(kernel))?;
        compiled.array.line(axis, zoom.frequencies.backward(zoom.kept))?;
        compiled.hook(zoom.after, None)?;

        let name = Some(label(compiled.metadata.axis(axis).name.as_deref(), true, axis));
        let grid = Grid { start: band.low, step: (band.high - band.low) / band.count as f64, ..samples.reciprocal(1) };
        compiled.metadata.regrid(axis, |_| ());
        *compiled.metadata.axis_mut(axis) = Axis { name, grid: Some(grid), ..Axis::default() };
    }
    Ok(())
}

fn kernel(zoom: &Zoom, axis: usize, ndim: usize, precision: Precision) -> Result<StepSequence> {
    let (shape, value) = (Dims::filled(ndim, 1).with(axis, zoom.kept.end), zoom.kernel());
    let source = Source::computed("the chirp", shape, Box::new(move |index| value(index[axis])));
    let mut kernel = StepSequence::new(source, Program::new(shape, Domain::Complex, precision));
    kernel.line(axis, zoom.frequencies.forward(shape[axis], Domain::Complex))?;
    Ok(kernel)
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
