//! The check's weights along one axis: w after an op, and Fᵀw before it.
//!
//! A short axis gets random weights and an FFT; a long one gets a closed form.

use num_complex::Complex64;

use super::matrix::CoreMatrix;
use super::waves::{BLOCK, SPIKES, Sum, WeightFormula};
use crate::kernel::next_fast_length;
use crate::program::{Core, LineOp, Run};

/// Longer vectors of weights are computed as they are needed.
pub const LONGEST_TABLE: usize = if cfg!(test) { 600 } else { 1 << 17 };
/// Sums of more terms than this are not left to plain addition.
const LONGEST_PIECE: usize = 1024;
const VALUE_BYTES: usize = size_of::<Complex64>();

pub enum AxisWeights {
    Table(Vec<Complex64>),
    Formula(WeightFormula),
}

/// The block of a formula that a thread computed last.
pub struct Recent {
    number: usize,
    values: Vec<Complex64>,
}

impl AxisWeights {
    fn new(formula: WeightFormula, len: usize) -> Self {
        if len > LONGEST_TABLE { Self::Formula(formula) } else { Self::Table(formula.table(len)) }
    }

    pub fn recent(&self) -> Recent {
        let len = if matches!(self, Self::Formula(_)) { BLOCK } else { 0 };
        Recent { number: usize::MAX, values: vec![Complex64::ZERO; len] }
    }

    /// Some of the weights from `index` on: at least one.
    #[inline]
    pub fn from<'a>(&'a self, index: usize, recent: &'a mut Recent) -> &'a [Complex64] {
        match self {
            Self::Table(table) => &table[index..table.len().min(index + LONGEST_PIECE)],
            Self::Formula(formula) => {
                if std::mem::replace(&mut recent.number, index / BLOCK) != index / BLOCK {
                    formula.fill(index / BLOCK * BLOCK, &mut recent.values);
                }
                &recent.values[index % BLOCK..]
            }
        }
    }
}

/// The values that an FFT of the op's period works on, if it is short enough for one.
fn fft_values(line: &LineOp) -> Option<usize> {
    let period = line.core.period(line.length);
    let longest = period.max(line.length).max(line.input.len).max(line.output.len);
    let padded = || if next_fast_length(period) == period { longest } else { longest.max(4 * period) };
    (longest <= LONGEST_TABLE).then(padded).filter(|&values| values <= LONGEST_TABLE)
}

/// What [`pair`] keeps, and what it takes beside that for a moment.
pub fn bytes(len: usize, line: Option<&LineOp>, threads: usize) -> (usize, usize) {
    let runs = line.map_or(0, |line| if line.core == Core::Copy { 1 } else { line.output.runs.len() });
    // A formula has up to four terms of three waves for each run, and two waves for each spike.
    let side =
        |len: usize| if len > LONGEST_TABLE { (threads + 12 * (runs + 1) + 2 * SPIKES) * BLOCK } else { len + BLOCK };
    let kept = side(len) + side(line.map_or(len, |line| line.output.len));
    (kept * VALUE_BYTES, 7 * VALUE_BYTES * line.and_then(fft_values).unwrap_or(0))
}

/// The weights before and after the op on an axis of `len` values. Those after are real if `is_real`.
pub fn pair(len: usize, line: Option<&LineOp>, is_real: bool, seed: u64) -> (AxisWeights, AxisWeights) {
    let random = || WeightFormula::random(seed, is_real);
    let Some(line) = line else { return (AxisWeights::new(random(), len), AxisWeights::new(random(), len)) };
    let input = line.input.clone().weighted(line.core.doubled_inputs(line.length), 2.0);
    let input = input.weighted(0..line.length, line.scale).runs;
    let matrix = CoreMatrix::of(line);
    if fft_values(line).is_none() {
        let (before, after) = match line.core {
            Core::Copy => (WeightFormula::gathered(random(), &mirrored(&line.output.runs)), random()),
            _ => Sum::pair(&matrix, &line.output, is_real, seed),
        };
        return (
            AxisWeights::new(WeightFormula::gathered(before, &input), len),
            AxisWeights::new(after, line.output.len),
        );
    }
    let (inputs, outputs) = line.core.logical_lengths(line.length);
    let after = random().table(line.output.len);
    let mut logical = gathered(&after, &mirrored(&line.output.runs), outputs);
    if line.core != Core::Copy {
        logical = matrix.transposed(&logical, inputs);
    }
    (AxisWeights::Table(gathered(&logical, &input, len)), AxisWeights::Table(after))
}

/// The same runs with their two ends exchanged.
fn mirrored(runs: &[Run]) -> Vec<Run> {
    runs.iter().map(|run| Run { stored: run.logical, logical: run.stored, ..*run }).collect()
}

/// `len` stored values, each the weighted sum of the logical ones whose runs reach it.
fn gathered(logical: &[Complex64], runs: &[Run], len: usize) -> Vec<Complex64> {
    let mut stored = vec![Complex64::ZERO; len];
    for run in runs {
        let pairs = stored[run.stored..][..run.len].iter_mut().zip(&logical[run.logical..]);
        pairs.for_each(|(sum, value)| *sum += value * run.weight);
    }
    stored
}
