//! Choosing the cuts: the shortest path from the input to the output, where each pass costs about 1.
//!
//! The fewest passes win, then the least scratch and the longest runs in the input and the output. Only runs of a
//! few values, or chunks that would be decoded many times over, are worth another pass.

use super::candidate::{Cut, Cutter, End, PassCandidate};
use super::feed::Map;
use super::unit::{Room, Unit};
use crate::geometry::{Dims, Domain};
use crate::job::compile::CompiledJob;
use crate::program::Program;

/// What it costs to pass as many bytes through scratch as the input or the output has.
const SCRATCH_COST: f64 = 0.5;
/// A fold's twiddles, which is also the price of a plan that is harder to read.
const FOLD_COST: f64 = 0.03;
/// The most that short runs cost in writing, and the run at which they cost half of that.
const SHORT_RUN_COST: f64 = 0.3;
const SHORT_RUN_BYTES: f64 = (64 << 10) as f64;
/// Runs below this cost a pass or more.
const TINY_RUN_BYTES: f64 = 256.0;
const DECODING_COST: f64 = 0.5;

type Route = Vec<(PassCandidate, Unit)>;

/// The passes for a track's wired program.
pub fn best(compiled: &CompiledJob, sequence: usize, program: &Program, room: &Room) -> Option<Route> {
    let cutter = Cutter::new(compiled, sequence, program, room.miniature.is_some());
    let (cuts, judge) = (cutter.cuts(), Judge { compiled, sequence, program, room });
    let leg = |from: Cut, to: Cut| {
        let mut candidates = cutter.between(from, to)?.into_iter();
        candidates.try_fold((0.0, Route::new()), |(cost, mut route), candidate| {
            let (more, unit) = judge.weigh(&candidate, from == Cut::Before(0))?;
            route.push((candidate, unit));
            Some((cost + more, route))
        })
    };
    if let Some((_, streamed)) = leg(Cut::Before(0), Cut::End).filter(|leg| leg.0 < 2.0) {
        return Some(streamed);
    }
    let mut best: Vec<Option<(f64, Route)>> = vec![None; cuts.len()];
    best[0] = Some((0.0, Route::new()));
    for from in 0..cuts.len() - 1 {
        let Some((so_far, route)) = best[from].take() else { continue };
        for to in from + 1..cuts.len() {
            if best[to].as_ref().is_some_and(|known| known.0 <= so_far + 1.0) {
                continue;
            }
            match leg(cuts[from], cuts[to]) {
                Some((cost, more)) if best[to].as_ref().is_none_or(|known| so_far + cost < known.0) => {
                    best[to] = Some((so_far + cost, [route.clone(), more].concat()));
                }
                // More ops would not fit either.
                None if matches!(cuts[to], Cut::Before(_)) => break,
                _ => {}
            }
        }
    }
    best.pop()?.map(|best| best.1)
}

struct Judge<'a> {
    compiled: &'a CompiledJob,
    sequence: usize,
    program: &'a Program,
    room: &'a Room,
}

impl Judge<'_> {
    /// A pass's cost and unit, if any unit fits.
    fn weigh(&self, candidate: &PassCandidate, reads_input: bool) -> Option<(f64, Unit)> {
        let source = &self.compiled.sequence(self.sequence).source;
        let chunk_shape = (reads_input && candidate.maps.is_empty()).then(|| source.chunk_shape());
        let mut unit = Unit::largest(candidate, chunk_shape, self.room)?;
        let bytes = |(shape, domain): (Dims, Domain)| {
            (shape.product() * domain.width() * self.program.precision.bytes()) as f64
        };
        let (input, output) = (unit.schedule.input().shape, unit.schedule.output().shape);
        let mut cost = 1.0 + if candidate.factors.is_empty() { 0.0 } else { FOLD_COST };

        if reads_input {
            let piece = candidate.maps.iter().rev().fold(input, |piece, map| match *map {
                Map::Fold { axis, .. } => piece.without(axis),
                Map::Split => piece.without(0),
                _ => piece,
            });
            let chunk_shape = source.chunk_shape();
            let run = run_len(source.shape(), &source.order(), &piece);
            // A piece that starts anywhere meets this many more values in whole chunks.
            let decoded = |axis: usize| match piece[axis] {
                len if len >= source.shape()[axis]
                    || (candidate.maps.is_empty() && len.is_multiple_of(chunk_shape[axis])) =>
                {
                    1.0
                }
                len => (len + chunk_shape[axis] - 1) as f64 / len as f64,
            };
            cost += DECODING_COST * ((0..piece.len()).map(decoded).product::<f64>() - 1.0);
            cost += 0.5 * self.short_runs(run * source.dtype().bytes());
            unit.runs += input.product() / run;
        }
        match &candidate.end {
            End::Scratch { domain, .. } => {
                let reference = bytes(self.program.state_after(0)).max(bytes(self.program.output()));
                cost += SCRATCH_COST * bytes((candidate.program.output().0, *domain)) / reference;
            }
            End::Output(unfolding) => {
                let (shape, domain) = self.program.output();
                let piece = unfolding.as_ref().map_or(output, |unfolding| output.without(unfolding.axis));
                let run = run_len(&shape, &(0..shape.len()).collect(), &piece);
                cost += self.short_runs(run * domain.width() * self.program.precision.bytes());
                unit.runs += output.product() / run;
            }
            End::Nowhere => {}
        }
        Some((cost, unit))
    }

    fn short_runs(&self, bytes: usize) -> f64 {
        let tiny = if self.room.miniature.is_some() { 0.0 } else { (TINY_RUN_BYTES / bytes as f64).powi(2) };
        SHORT_RUN_COST * SHORT_RUN_BYTES / (SHORT_RUN_BYTES + bytes as f64) + tiny
    }
}

/// The values in each unbroken run that a box of shape `piece` has in a file.
fn run_len(shape: &Dims, order: &Dims, piece: &Dims) -> usize {
    let outermost = order.iter().rposition(|&axis| piece[axis] < shape[axis]).unwrap_or(0);
    order[outermost..].iter().map(|&axis| piece[axis].min(shape[axis])).product()
}
