//! The built-in check. With ⟨a, b⟩ = Σ a·b, any weights w satisfy ⟨w, Fx⟩ = ⟨Fᵀw, x⟩.
//!
//! The weights are a product of one vector for each axis, so Fᵀw takes one short transform per axis, made in double
//! precision by other code than the job's. Both sides are summed block by block wherever the values happen to be.
//! A program is checked in *chains*: transforms in a row that no hook interrupts. A *place* is a number of ops done.

mod level;
mod matrix;
pub mod rounding;
#[cfg(test)]
mod tests;
mod waves;
mod weights;

use std::ops::Range;

use num_complex::Complex64;

use crate::comm::Comm;
use crate::error::{Cause, Error, Result};
use crate::geometry::{Dims, Domain, Precision, Tiling};
use crate::kernel::weighted_sum;
use crate::memory::{Block, PerThread, Pool, Real};
use crate::program::{Core, LineOp, Op, Program};
pub use level::LevelSums;
use level::{add_squares, root_mean_square};
use weights::{AxisWeights, Recent};

/// A probe's sums: the real and imaginary part of ⟨w, x⟩, what rounding has lost of each, and ‖x‖² in three ranges.
const SUMS: usize = 7;
/// The values in one thread's task.
const TASK_VALUES: usize = 1 << 15;

/// Whether an op keeps only real parts, which makes it linear over the reals alone.
fn takes_real_part(line: &LineOp) -> bool {
    let makes_complex = line.input.domain == Domain::Complex || matches!(line.core, Core::Forward | Core::Backward);
    line.core == Core::HalfToReal || (makes_complex && line.output.domain == Domain::Real)
}

/// Whether the op at a place only makes the copies of a padded spectrum that hooks then multiply, each by its own
/// factor. It counts as a part of that product, so the spectrum is summed once and not for each copy.
fn begins_a_product(program: &Program, place: usize) -> bool {
    let [Op::Line(_, line), Op::Hook(_), later @ ..] = &program.ops[place..] else { return false };
    let crops = |(_, next): (usize, &LineOp)| next.core == Core::Backward && next.output.len < next.length;
    line.is_repeat() && later.iter().find_map(Op::as_line).is_some_and(crops)
}

/// A chain has at most one op along each axis, and only its last may take real parts.
fn chains(program: &Program) -> Vec<Range<usize>> {
    let mut chains: Vec<Range<usize>> = Vec::new();
    for (place, (axis, _)) in program.ops.iter().enumerate().filter_map(|(place, op)| Some((place, op.as_line()?))) {
        if begins_a_product(program, place) {
            continue;
        }
        let is_open = |chain: &&mut Range<usize>| {
            let mut lines = program.ops[(*chain).clone()].iter().filter_map(|op| op.as_line());
            chain.end == place && lines.all(|(other, line)| other != axis && !takes_real_part(line))
        };
        match chains.last_mut().filter(is_open) {
            Some(chain) => chain.end += 1,
            None => chains.push(place..place + 1),
        }
    }
    chains
}

/// The length of each axis of `shape`, where the chain starts, and its op.
fn axes<'a>(program: &'a Program, chain: &Range<usize>, shape: &Dims) -> Vec<(usize, Option<&'a LineOp>)> {
    let along =
        |axis: usize| program.ops[chain.clone()].iter().filter_map(|op| op.as_line()).find(|line| line.0 == axis);
    shape.iter().enumerate().map(|(axis, &len)| (len, along(axis).map(|line| line.1))).collect()
}

/// The array's shape at each place.
fn shapes(program: &Program) -> Vec<Dims> {
    program.states().map(|state| state.0).collect()
}

/// The places at which the check must be shown every value once, in rising order.
pub fn places(program: &Program) -> Vec<usize> {
    let mut places: Vec<usize> = chains(program).iter().flat_map(|chain| [chain.start, chain.end]).collect();
    places.dedup();
    places
}

/// The number of sums that a program's [`Check`] keeps.
pub fn sums(program: &Program) -> usize {
    2 * SUMS * chains(program).len()
}

/// The memory that a [`Check`] keeps, and what it takes beside that while it is made.
pub fn bytes(program: &Program, threads: usize) -> (usize, usize) {
    let shapes = shapes(program);
    let axes = chains(program).into_iter().flat_map(|chain| axes(program, &chain, &shapes[chain.start]));
    let each = axes.map(|(len, line)| weights::bytes(len, line, threads));
    each.fold((0, 0), |all, one| (all.0 + one.0, all.1.max(one.1)))
}

/// Fails unless the estimate is one that sound memory and disks can give.
pub fn judge(estimate: f64, precision: Precision) -> Result<f64> {
    let tolerance = match precision {
        Precision::Single => 1e-4,
        Precision::Double => 1e-11,
    };
    if estimate <= tolerance { Ok(estimate) } else { Err(failure(estimate, tolerance)) }
}

pub fn failure(estimate: f64, tolerance: f64) -> Error {
    Error::failed(format!("the built-in check failed: the estimated error is {estimate:.1e}, over {tolerance:.0e}"))
        .with_cause(Cause::Inexact)
        .with_help("run it again; if it fails again on sound memory and disks, please report it as a bug")
}

/// What the check has found in a whole program.
pub struct Findings {
    /// The worst chain's error, relative to its result if nothing had cancelled. Infinite if a value was not finite.
    pub error: f64,
    /// Each probe's place, in rising order, and the root mean square of the values there.
    levels: Vec<(usize, f64)>,
}

impl Findings {
    pub fn level_at(&self, place: usize) -> Option<f64> {
        let level = self.levels.get(self.levels.partition_point(|level| level.0 < place))?;
        (level.0 == place).then_some(level.1)
    }
}

/// One side of a chain.
struct Probe {
    place: usize,
    /// The values of the array there.
    count: f64,
    weights: Vec<AxisWeights>,
    threads: PerThread<Tally>,
}

struct Tally {
    sums: [f64; SUMS],
    recent: Vec<Recent>,
}

struct CheckedChain {
    probes: [Probe; 2],
    /// Only the real parts of the two sums agree.
    is_real: bool,
    /// The most that the chain can lengthen an array, roughly.
    gain: f64,
    /// The norm below which the values are too small for their precision to hold.
    floor: f64,
}

pub struct Check {
    chains: Vec<CheckedChain>,
}

impl Check {
    /// Local. Every rank and every run makes the same weights.
    pub fn new(program: &Program, threads: usize) -> Result<Self> {
        let shapes = shapes(program);
        let chain = |chain: Range<usize>| {
            let axes = axes(program, &chain, &shapes[chain.start]);
            let lines = || axes.iter().filter_map(|axis| axis.1);
            let is_real = lines().any(takes_real_part);
            let pairs = axes.iter().zip(1..).map(|(&(len, line), seed)| weights::pair(len, line, is_real, seed));
            let (before, after): (Vec<_>, Vec<_>) = pairs.unzip();
            let probe = |place: usize, weights: Vec<AxisWeights>| -> Result<Probe> {
                let tally =
                    || Ok(Tally { sums: [0.0; SUMS], recent: weights.iter().map(AxisWeights::recent).collect() });
                let count = shapes[place].product() as f64;
                Ok(Probe { place, count, threads: PerThread::new(threads, tally)?, weights })
            };
            let gain: f64 =
                lines().map(|line| line.scale.abs() * (line.core.period(line.length) as f64).sqrt()).product();
            let probes = [probe(chain.start, before)?, probe(chain.end, after)?];
            let smallest_normal = rounding::smallest(program.precision) / rounding::epsilon(program.precision);
            let floor = smallest_normal * probes[0].count.max(probes[1].count).sqrt() * gain.max(1.0);
            Ok(CheckedChain { probes, is_real, gain, floor })
        };
        Ok(Self { chains: chains(program).into_iter().map(chain).collect::<Result<_>>()? })
    }

    fn probes(&self) -> impl Iterator<Item = &Probe> {
        self.chains.iter().flat_map(|chain| &chain.probes)
    }

    fn probes_at(&self, place: usize) -> impl Iterator<Item = &Probe> {
        let first = self.chains.partition_point(|chain| chain.probes[1].place < place);
        self.chains[first..].iter().take(2).flat_map(|chain| &chain.probes).filter(move |probe| probe.place == place)
    }

    /// Whether it looks at the array as it is at a place.
    pub fn looks_at(&self, place: usize) -> bool {
        self.probes_at(place).next().is_some()
    }

    /// Takes in a block of the array as it is at a place.
    pub fn look<T: Real>(&self, place: usize, thread: usize, block: &Block<'_, T>) {
        self.probes_at(place).for_each(|probe| probe.look(thread, block));
    }

    /// Takes in a block of the input if its sums are finite, which proves that its values are. Says whether it did.
    pub fn look_if_finite<T: Real>(&self, thread: usize, block: &Block<'_, T>) -> bool {
        let Some(probe) = self.probes().next().filter(|probe| probe.place == 0) else { return false };
        let earlier = probe.threads.get(thread).sums;
        probe.look(thread, block);
        let sums = &mut probe.threads.get(thread).sums;
        let is_finite = sums.iter().all(|sum| sum.is_finite());
        if !is_finite {
            *sums = earlier;
        }
        is_finite
    }

    /// As [`look`](Self::look), on all threads.
    pub fn sweep<T: Real>(&self, place: usize, block: &mut Block<'_, T>, pool: &Pool) {
        let tiling = Tiling::in_order(block.region(), &block.view().order, TASK_VALUES);
        block.for_each_tile(&tiling, pool, &|thread, tile| self.look(place, thread, tile));
    }

    /// The number of sums.
    pub fn sums(&self) -> usize {
        2 * SUMS * self.chains.len()
    }

    /// The sums of what this rank has looked at since the last call.
    pub fn drain(&self, threads: usize) -> Vec<f64> {
        let mut sums = vec![0.0; self.sums()];
        for (probe, sums) in self.probes().zip(sums.chunks_exact_mut(SUMS)) {
            for thread in 0..threads {
                let part = std::mem::take(&mut probe.threads.get(thread).sums);
                sums.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
            }
        }
        sums
    }

    /// From the sums of all ranks.
    pub fn findings(&self, sums: &[f64]) -> Findings {
        let product = |sums: &[f64]| Complex64::new(sums[0] + sums[2], sums[1] + sums[3]);
        let norm = |sums: &[f64]| root_mean_square(&sums[4..], 1.0);
        let errors = self.chains.iter().zip(sums.chunks_exact(2 * SUMS)).map(|(chain, sums)| {
            let (before, after) = sums.split_at(SUMS);
            let difference = product(after) - product(before);
            let difference = if chain.is_real { difference.re.abs() } else { difference.norm() };
            let error = difference / norm(after).max(chain.gain * norm(before)).max(chain.floor);
            if error.is_nan() { f64::INFINITY } else { error }
        });
        let level = |(probe, sums): (&Probe, &[f64])| (probe.place, root_mean_square(&sums[4..], probe.count));
        Findings {
            error: errors.fold(0.0, f64::max),
            levels: self.probes().zip(sums.chunks_exact(SUMS)).map(level).collect(),
        }
    }

    /// Collective: the estimate, once every place has been shown all its values.
    pub fn estimated_error(&self, comm: &Comm, threads: usize) -> f64 {
        let mut sums = self.drain(threads);
        comm.sum(&mut sums);
        self.findings(&sums).error
    }
}

impl Probe {
    fn look<T: Real>(&self, thread: usize, block: &Block<'_, T>) {
        let Tally { sums, recent } = &mut *self.threads.get(thread);
        let (along, domain) = (block.stretch_axis(), block.view().domain);
        block.for_each_stretch(|global: &Dims, mut row| {
            let outer = (0..global.len()).filter(|&axis| axis != along);
            let factor: Complex64 =
                outer.map(|axis| self.weights[axis].from(global[axis], &mut recent[axis])[0]).product();
            let mut at = global[along];
            while !row.is_empty() {
                let weights = self.weights[along].from(at, &mut recent[along]);
                let count = weights.len().min(row.len() / domain.width());
                let piece;
                (piece, row) = row.split_at(count * domain.width());
                let (sum, squares) = weighted_sum(piece, domain, &weights[..count]);
                add(sums, factor * sum, squares, piece);
                at += count;
            }
        });
    }
}

#[inline]
fn add<T: Real>(sums: &mut [f64; SUMS], term: Complex64, squares: f64, piece: &[T]) {
    for (part, term) in [term.re, term.im].into_iter().enumerate() {
        // Knuth's two-sum: over millions of rows, plain sums would lose more than a transform does.
        let total = sums[part] + term;
        let taken = total - sums[part];
        sums[part + 2] += (sums[part] - (total - taken)) + (term - taken);
        sums[part] = total;
    }
    if squares != 0.0 || term != Complex64::ZERO {
        add_squares(&mut sums[4..], squares, piece.iter());
    }
}
