//! Where a job's hooks and the check's probes stand in its programs, and what they need.
//!
//! In a [`wired`] program a step's hook keeps its number, and the probe at place p has the number `hooks + p`.

use crate::check::{self, LevelSums};
use crate::geometry::{Dims, Region};
use crate::job::compile::{CompiledJob, StepSequence};
use crate::program::{Op, Program};

/// A sequence's program with the probes that neither the reading nor the writing of the array can serve.
pub fn wired(compiled: &CompiledJob, sequence: &StepSequence) -> Program {
    let ops = &sequence.program.ops;
    let is_written = std::ptr::eq(sequence, &compiled.array) && compiled.writes_array();
    let places = if compiled.is_checked { check::places(&sequence.program) } else { Vec::new() };
    let mut wired = Vec::from_iter(sequence.derived.is_some().then_some(Op::Hook(compiled.hooks.len())));
    for (op, place) in ops.iter().zip(1..) {
        wired.push(op.clone());
        if places.binary_search(&place).is_ok() && (place < ops.len() || !is_written) {
            wired.push(Op::Hook(compiled.hooks.len() + place));
        }
    }
    Program { ops: wired, ..sequence.program }
}

/// The memory that the hooks and probes keep, and what they take beside that while they are made.
pub fn bytes(compiled: &CompiledJob, threads: usize) -> (usize, usize) {
    // Sums are kept by each thread, by the job, for a checkpoint, and on their way through MPI and to the journal.
    let sums = |count: usize| (threads + 5) * count * size_of::<f64>();
    let hooks =
        compiled.hooks.iter().map(|step| step.hook.bytes(compiled.precision(), threads) + sums(step.hook.sums()));
    let checks = compiled.checked_sequences().map(|sequence| check::bytes(&sequence.program, threads));
    checks.fold((hooks.sum(), 0), |all, one| (all.0 + one.0, all.1.max(one.1)))
}

/// The number of a job's sums.
pub fn sums(compiled: &CompiledJob) -> usize {
    let checks = compiled.checked_sequences().map(|sequence| check::sums(&sequence.program));
    checks.chain(compiled.hooks.iter().map(|step| step.hook.sums())).sum::<usize>() + levels(compiled) * LevelSums::SUMS
}

/// The sums of the job's last hook, out of all its sums.
pub fn last_hook_sums<'a>(compiled: &CompiledJob, sums: &'a [f64]) -> &'a [f64] {
    let end = sums.len() - levels(compiled) * LevelSums::SUMS;
    &sums[end - compiled.hooks.last().map_or(0, |step| step.hook.sums())..end]
}

/// The levels that a job measures: of each input, of the result and of the output.
pub fn levels(compiled: &CompiledJob) -> usize {
    compiled.sequences().count() + 2
}

/// The part of an operand of `shape` that a hook needs for `region` of an array of `array_shape`.
pub fn needed(shape: &Dims, array_shape: &Dims, region: &Region) -> Region {
    let whole = Region::whole(shape);
    if region.is_empty() {
        return whole.with(0, 0..0);
    }
    let shared = (0..shape.len()).filter(|&axis| shape[axis] == array_shape[axis]);
    shared.fold(whole, |part, axis| part.with(axis, region.range(axis)))
}
