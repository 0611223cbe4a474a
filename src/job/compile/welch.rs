//! The step `welch`.

use super::sequence::Derived;
use super::{CompiledJob, StepSequence};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain};
use crate::ops::{Derivation, Recording, Unit, Welch, WelchOptions};
use crate::program::{Family, Op, Program, resolve_axes};
use crate::store::{Axis, Grid, Order, Origin, Spectrum};

pub fn add(compiled: &mut CompiledJob, options: &WelchOptions) -> Result<()> {
    let ndim = compiled.array.shape().len();
    let [axis] = resolve_axes(Some(options.axes.as_deref().unwrap_or(&[-1])), None, ndim)?[..] else {
        return Err(Error::invalid("welch works along one axis")
            .with_help("name the axis of time; for a spectrum over several axes, use power"));
    };
    compiled.require_field(axis, "welch")?;
    let samples = compiled.grid(axis, Unit::AsGiven)?;
    let welch = Welch::new(options, compiled.recording(), axis, samples.step)?;
    welch.derivations().into_iter().for_each(|derivation| compiled.derive(derivation));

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

impl CompiledJob {
    /// The ops so far, if all are hooks that need no operand, and so can work on any box as it is read.
    fn hooks_alone(&self) -> Option<Vec<usize>> {
        let alone = |op: &Op| match *op {
            Op::Hook(hook) if self.hooks[hook].operand.is_none() => Some(hook),
            _ => None,
        };
        self.array.program.ops.iter().map(alone).collect()
    }

    /// The array so far. Unless it is read from the input, it will lie in scratch.
    fn recording(&self) -> Recording {
        let (shape, domain, source) = (self.array.shape(), self.array.domain(), &self.array.source);
        if self.hooks_alone().is_some() && self.array.derived.is_none() && self.array.hidden_axes().is_empty() {
            return Recording { shape, domain, chunk_shape: source.chunk_shape(), order: source.order() };
        }
        Recording { shape, domain, chunk_shape: Dims::filled(shape.len(), 1), order: (0..shape.len()).collect() }
    }

    /// Ends the array's sequence, and goes on with an array that is computed from its result.
    fn derive(&mut self, derivation: Derivation) {
        let hooks = self.hooks_alone().inspect(|_| self.array.program.ops.clear()).unwrap_or_default();
        // The rounding of a transform in single precision would show in the weak frequencies.
        self.needs_double |= self.array.program.lines().next().is_some();
        let (shape, from) = (derivation.shape(), self.operands.len());
        let source = self.array.source.stand_in(shape, derivation.chunk_shape());
        let mut next = StepSequence::new(source, Program::new(shape, Domain::Real, self.precision()));
        next.derived = Some(Derived { from, hooks, derivation });
        self.operands.push(std::mem::replace(&mut self.array, next));
        self.uses.push(None);
    }
}
