//! Whether a job's result may be published, from the sums of the whole job.

use super::callbacks::JobSums;
use super::finish::out_of_range;
use crate::check;
use crate::check::rounding::{MOST_ROUNDING, Signal, epsilon, noise_gain, smallest};
use crate::error::Result;
use crate::geometry::{Domain, Precision};
use crate::job::Emit;
use crate::job::compile::CompiledJob;
use crate::nufft::Tolerance;
use crate::program::Op;
use crate::store::Dtype;

/// The share of a summary's weakest entry that may be rounding. Summaries are read on a logarithmic scale.
const MOST_ROUNDING_IN_AN_ENTRY: f64 = 1e-2;

pub enum Soundness {
    /// With the estimate of its relative error.
    Sound(f64),
    /// Too much of it is rounding, so the work must be done again in double precision.
    NeedsDouble,
    /// Integers were converted by way of doubles, which may have rounded some.
    NeedsBits,
    /// A non-uniform transform has missed its tolerance, since its input mostly cancels. It will keep to it with this.
    NeedsFiner(Tolerance),
}

/// Whether a conversion has met integers that doubles may not hold.
pub fn may_have_rounded(compiled: &CompiledJob, sums: &JobSums<'_>) -> bool {
    let is_wide = compiled.contents().is_some_and(|contents| matches!(contents.dtype, Dtype::Int64 | Dtype::Uint64));
    is_wide && sums.inputs[0].norm() >= (1u64 << (f64::MANTISSA_DIGITS - 1)) as f64
}

pub fn judge(compiled: &CompiledJob, sums: &JobSums<'_>) -> Result<Soundness> {
    let (precision, program, finish) = (compiled.precision(), &compiled.array.program, sums.finish);
    if !sums.are_finite {
        return Err(out_of_range("the result", "overflows", precision));
    }
    let measured = sums.checks.iter().map(|findings| findings.error).fold(0.0, f64::max);
    check::judge(measured, precision)?;

    let mut signals = Vec::new();
    for sequence in 0..=compiled.operands.len() {
        signals.push(signal(compiled, sequence, sums, &signals));
    }
    let signal = signals.pop().flatten();
    let checked = sums.checks.last().and_then(|findings| findings.level_at(program.ops.len()));
    let (shown, weakest) = match &compiled.summary {
        Some(summary) => (summary.levels)(sums.hooks.last().copied().unwrap_or_default()).into(),
        None if compiled.only_converts() => (sums.inputs[0].magnitude(), None),
        None => (finish.shown(&sums.result).or(checked), None),
    };
    // A product's own rounding shows in a part that is much the smaller.
    let is_copy = program.ops.is_empty() && !compiled.is_derived();
    let own = if is_copy { 0.0 } else { epsilon(precision) * sums.result.magnitude().unwrap_or(0.0) };
    let is_zero_anyway = finish.emit == Some(Emit::Imag) && finish.domain == Domain::Real;
    let noise = if is_zero_anyway { 0.0 } else { signal.map_or(0.0, |signal| signal.noise).max(own) };

    let exceeds = |level: Option<f64>, share: f64| level.is_some_and(|level| noise > share * level);
    if precision == Precision::Single && (exceeds(shown, MOST_ROUNDING) || exceeds(weakest, MOST_ROUNDING_IN_AN_ENTRY))
    {
        return Ok(Soundness::NeedsDouble);
    }
    // What cancels to the last bit of a double is zero.
    let rounding = shown.filter(|&level| level > 0.0).map_or(0.0, |level| (noise / level).min(1.0));
    finish.judge(shown, rounding.max(measured), &sums.written).map(Soundness::Sound)
}

/// A sequence's result, given those of the ones before it. None if an input's level is not known.
fn signal(compiled: &CompiledJob, number: usize, sums: &JobSums<'_>, operands: &[Option<Signal>]) -> Option<Signal> {
    let (sequence, precision) = (compiled.sequence(number), compiled.precision());
    let checked = |place: usize| sums.checks.get(number).and_then(|findings| findings.level_at(place));
    let mut signal = Signal::exact(checked(0).or(sums.inputs[number].magnitude())?);
    if sequence.source.dtype().precision().bytes() > precision.bytes() {
        // Doubles that were read as zeros may have been anything smaller than a single.
        signal = Signal { level: signal.level.max(smallest(precision)), noise: smallest(precision) };
    }
    let ops = &sequence.program.ops;
    for (place, op) in ops.iter().enumerate() {
        if place > 0
            && let Some(level) = checked(place)
        {
            signal.level = level;
        }
        signal = match op {
            // Transforms of several axes round about as much as one of all their values.
            Op::Line(_, line) if place > 0 && ops[place - 1].as_line().is_some() && checked(place).is_none() => {
                signal.times(Signal::exact(noise_gain(line)), precision)
            }
            Op::Line(_, line) => signal.rounded(precision).times(Signal::exact(noise_gain(line)), precision),
            Op::Hook(hook) => {
                let step = &compiled.hooks[*hook];
                let factor = step.operand.map_or(Some(Signal::exact(1.0)), |operand| operands[operand])?;
                // Measured factors are doubles, which may be rounded to subnormal numbers.
                let rounded = |level: f64| Signal { level, noise: smallest(precision).min(level) };
                let gain = step.hook.measured_gain(sums.hooks[*hook]).map_or(Signal::exact(step.gain), rounded);
                signal.times(factor, precision).times(gain, precision)
            }
        };
    }
    Some(signal)
}
