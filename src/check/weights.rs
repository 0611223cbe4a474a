//! The check's weights along one axis: w after an op, and Fᵀw before it.
//!
//! Every core is y[k] = Σ d[j] x[j] K(j, k), where d is 1 or 2 and K is a sum of one or two terms
//! c·exp(±2πi (j + a)(k + b) / P). A short axis gets random weights and an FFT; a long one gets a closed form.

use num_complex::Complex64;

use super::waves::{BLOCK, Formula, SPIKES, Sum};
use crate::kernel::{next_fast_length, reference_dft, root_of_unity};
use crate::program::{Core, LineOp, Run};

/// Longer vectors of weights are computed as they are needed.
pub const LONGEST_TABLE: usize = if cfg!(test) { 600 } else { 1 << 17 };
/// Sums of more terms than this are not left to plain addition.
const LONGEST_PIECE: usize = 1024;
const VALUE_BYTES: usize = size_of::<Complex64>();

pub enum Weights {
    Table(Vec<Complex64>),
    Formula(Formula),
}

/// The block of a formula that a thread computed last.
pub struct Recent {
    number: usize,
    values: Vec<Complex64>,
}

impl Weights {
    fn new(formula: Formula, len: usize) -> Self {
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

/// A core's matrix: the sum over `terms` of c·exp(sign·2πi (2j + a)(2k + b) / 4P).
pub struct Matrix {
    pub period: usize,
    pub a: usize,
    pub b: usize,
    pub terms: Vec<(i128, Complex64)>,
}

impl Matrix {
    fn of(line: &LineOp) -> Self {
        let (half, half_i) = (Complex64::new(0.5, 0.0), Complex64::new(0.0, 0.5));
        let (a, b, terms) = match line.core {
            Core::Forward | Core::RealToHalf => (0, 0, vec![(-1, Complex64::ONE)]),
            Core::Backward | Core::HalfToReal | Core::Copy => (0, 0, vec![(1, Complex64::ONE)]),
            Core::Cosine(kind) => (usize::from(kind % 2 == 0), usize::from(kind > 2), vec![(1, half), (-1, half)]),
            Core::Sine(kind) => {
                (1 + usize::from(kind % 2), 1 + usize::from(kind < 3), vec![(1, -half_i), (-1, half_i)])
            }
        };
        Self { period: line.core.period(line.length), a, b, terms }
    }

    /// Σ K(j, k)·after[k] for each j below `inputs`.
    fn transposed(&self, after: &[Complex64], inputs: usize) -> Vec<Complex64> {
        let Self { period, a, b, .. } = *self;
        let mut before = vec![Complex64::ZERO; inputs];
        for &(sign, factor) in &self.terms {
            let turn = |quarters: usize| match quarters {
                0 => Complex64::ONE,
                _ if sign < 0 => root_of_unity(quarters, 4 * period),
                _ => root_of_unity(quarters, 4 * period).conj(),
            };
            let mut line = vec![Complex64::ZERO; period];
            line.iter_mut().zip(after).enumerate().for_each(|(k, (entry, weight))| *entry = weight * turn(2 * a * k));
            reference_dft(&mut line, sign as i32);
            for (j, (weight, entry)) in before.iter_mut().zip(line).enumerate() {
                *weight += factor * entry * turn(2 * b * j + a * b);
            }
        }
        before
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
    let runs = line.map_or(0, |line| line.output.runs.len());
    // A formula has up to four terms of three waves for each run, and two waves for each spike.
    let side =
        |len: usize| if len > LONGEST_TABLE { (threads + 12 * (runs + 1) + 2 * SPIKES) * BLOCK } else { len + BLOCK };
    let kept = side(len) + side(line.map_or(len, |line| line.output.len));
    (kept * VALUE_BYTES, 7 * VALUE_BYTES * line.and_then(fft_values).unwrap_or(0))
}

/// The weights before and after the op on an axis of `len` values. Those after are real if `is_real`.
pub fn pair(len: usize, line: Option<&LineOp>, is_real: bool, seed: u64) -> (Weights, Weights) {
    let random = || Formula::random(seed, is_real);
    let Some(line) = line else { return (Weights::new(random(), len), Weights::new(random(), len)) };
    let input = line.input.clone().weighted(line.core.doubled_inputs(line.length), 2.0);
    let input = input.weighted(0..line.length, line.scale).runs;
    let matrix = Matrix::of(line);
    if fft_values(line).is_none() {
        let (before, after) = match line.core {
            Core::Copy => (Formula::gathered(random(), &mirrored(&line.output.runs)), random()),
            _ => Sum::pair(&matrix, &line.output, is_real, seed),
        };
        return (Weights::new(Formula::gathered(before, &input), len), Weights::new(after, line.output.len));
    }
    let (inputs, outputs) = line.core.logical_lengths(line.length);
    let after = random().table(line.output.len);
    let mut logical = gathered(&after, &mirrored(&line.output.runs), outputs);
    if line.core != Core::Copy {
        logical = matrix.transposed(&logical, inputs);
    }
    (Weights::Table(gathered(&logical, &input, len)), Weights::Table(after))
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
