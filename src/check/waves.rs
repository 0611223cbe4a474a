//! Weights in closed form, for axes too long for a table.
//!
//! A whole DFT takes a Zadoff–Chu chirp, whose transform is another chirp. Any other op takes a tone and
//! spikes: the tone meets every output, and the spikes' transforms every input. The tone's own transform is a
//! geometric sum over each run of outputs that is kept.

use num_complex::Complex64;

use super::matrix::CoreMatrix;
use crate::kernel::root_of_unity;
use crate::program::{Run, Side};

/// Weights are computed this many at a time, each block from exact phases.
pub const BLOCK: usize = 256;
/// One spike's transform is periodic, and blind to inputs that have moved by a period.
pub const SPIKES: usize = 3;

/// SplitMix64's output for a counter.
fn scrambled(counter: u64) -> u64 {
    let state = counter.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}

/// exp(2πi (quadratic·j² + linear·j + constant) / turn), as a function of j.
struct QuadraticWave {
    quadratic: i128,
    linear: i128,
    constant: i128,
    turn: i128,
    /// Its first block, without the constant.
    start: Vec<Complex64>,
}

impl QuadraticWave {
    fn new(quadratic: i128, linear: i128, constant: i128, turn: i128) -> Self {
        let mut wave = Self { quadratic, linear: linear % turn, constant: 0, turn, start: Vec::new() };
        wave.start = (0..BLOCK).map(|index| wave.at(index)).collect();
        Self { constant, ..wave }
    }

    fn root(&self, numerator: i128) -> Complex64 {
        root_of_unity(numerator.rem_euclid(self.turn) as usize, self.turn as usize).conj()
    }

    fn at(&self, index: usize) -> Complex64 {
        let j = index as i128;
        self.root((self.quadratic * j + self.linear) * j + self.constant)
    }

    fn block(&self, first: usize, factor: Complex64) -> [Complex64; BLOCK] {
        let mut values = [factor * self.at(first); BLOCK];
        if self.quadratic != 0 {
            // (first + t)² leaves a term in first·t, whose powers are made by doubling.
            for done in (0..BLOCK.ilog2()).map(|level| 1 << level) {
                let step = self.root(2 * self.quadratic * (first * done) as i128);
                let (known, next) = values.split_at_mut(done);
                next.iter_mut().zip(known).for_each(|(next, known)| *next = *known * step);
            }
        }
        values.iter_mut().zip(&self.start).for_each(|(value, start)| *value *= start);
        values
    }

    /// The imaginary parts, accurate also where they are tiny.
    fn sines(&self, first: usize) -> [f64; BLOCK] {
        let sines = self.block(first, Complex64::ONE).map(|value| value.im);
        // Near a zero, the product of two roots is the difference of much larger numbers.
        let (start, end) = (sines[0], sines[BLOCK - 1]);
        let is_steady = (0.5..2.0).contains(&(start / end));
        if is_steady { sines } else { std::array::from_fn(|t| self.at(first + t).im) }
    }
}

/// factor × Σ ± waves, over a sine if there is one.
struct Term {
    factor: Complex64,
    waves: Vec<QuadraticWave>,
    divisor: Option<QuadraticWave>,
}

impl Term {
    fn of(factor: Complex64, wave: QuadraticWave) -> Self {
        Self { factor, waves: vec![wave], divisor: None }
    }
}

#[derive(Default)]
pub struct Sum {
    terms: Vec<Term>,
    spikes: Vec<(usize, f64)>,
}

impl Sum {
    /// Weights for the logical inputs, less their doubling and the scale, and for the stored outputs.
    pub fn pair(matrix: &CoreMatrix, output: &Side, is_real: bool, seed: u64) -> (WeightFormula, WeightFormula) {
        let mut logical: Vec<_> = output.runs.iter().map(|run| (run.logical, run.len, run.weight)).collect();
        logical.sort_by_key(|run| run.0);
        let end = logical.iter().try_fold(0, |end, run| (run.0 == end && run.2 == 1.0).then_some(end + run.1));
        let mut stored: Vec<_> = output.runs.iter().map(|run| (run.stored, run.len)).collect();
        stored.sort_unstable();
        let is_whole = end == Some(matrix.period) && stored.windows(2).all(|runs| runs[0].0 + runs[0].1 <= runs[1].0);
        if is_whole && matrix.terms.len() == 1 && !is_real {
            let (before, after) = Self::chirps(matrix, seed);
            return (WeightFormula::Sum(before), WeightFormula::gathered(WeightFormula::Sum(after), &output.runs));
        }
        let (before, after) = Self::tone_and_spikes(matrix, output, is_real, seed);
        (WeightFormula::Sum(before), WeightFormula::Sum(after))
    }

    /// With m ≡ P (mod 2), Σ exp(πi (k² + mk) / P) over a period is √P·exp(πi (P − m²) / 4P).
    fn chirps(matrix: &CoreMatrix, seed: u64) -> (Self, Self) {
        let (period, sign) = (matrix.period as i128, matrix.terms[0].0);
        let m = period % 2 + 2 * (i128::from(scrambled(seed)) % period);
        let after = Term::of(Complex64::ONE, QuadraticWave::new(1, m, 0, 2 * period));
        let before = QuadraticWave::new(-4, -4 * sign * m, period - m * m, 8 * period);
        let only = |term| Self { terms: vec![term], spikes: Vec::new() };
        (only(Term::of((period as f64).sqrt().into(), before)), only(after))
    }

    /// Phases count in 1/8P of a turn. The tone advances by twice an odd number of these for each stored value, so
    /// no input's frequency equals it.
    fn tone_and_spikes(matrix: &CoreMatrix, output: &Side, is_real: bool, seed: u64) -> (Self, Self) {
        let (a, b, turn) = (matrix.a as i128, matrix.b as i128, 8 * matrix.period as i128);
        let pitch = 4 * (i128::from(scrambled(seed)) % matrix.period as i128) + 1;
        let tones: &[i128] = if is_real { &[pitch, -pitch] } else { &[pitch] };
        let amplitude = (0.5 / tones.len() as f64).sqrt();
        let height = (0.5 * output.len as f64 / SPIKES as f64).sqrt();
        let spikes: [_; SPIKES] = std::array::from_fn(|at| scrambled(!seed ^ (at as u64) << 32) as usize % output.len);

        let tone = |&pitch: &i128| Term::of(amplitude.into(), QuadraticWave::new(0, 2 * pitch, 0, turn));
        let after = Self { terms: tones.iter().map(tone).collect(), spikes: spikes.map(|at| (at, height)).to_vec() };
        let mut before = Self::default();
        for (run, &(sign, factor)) in
            output.runs.iter().flat_map(|run| matrix.terms.iter().map(move |term| (run, term)))
        {
            // The matrix at logical output `twice`/2, times a constant phase, as a function of the input.
            let row = |twice: i128, constant: i128| {
                QuadraticWave::new(0, 4 * sign * (twice + b), 2 * sign * a * (twice + b) + constant, turn)
            };
            let (stored, logical, len) = (run.stored as i128, run.logical as i128, run.len as i128);
            for &pitch in tones {
                // Σ exp(iφt) for t below n is (exp(iφ(n − ½)) − exp(−iφ/2)) / (2i sin(φ/2)).
                let edge = |t: i128, flip: i128| row(2 * (logical + t) - 1, pitch * (2 * (stored + t) - 1) + flip);
                before.terms.push(Term {
                    factor: factor * run.weight * amplitude / Complex64::new(0.0, 2.0),
                    waves: vec![edge(len, 0), edge(0, turn / 2)],
                    divisor: Some(QuadraticWave::new(0, 4 * sign, 2 * sign * a + pitch, turn)),
                });
            }
            for spike in spikes.into_iter().filter(|spike| (run.stored..run.stored + run.len).contains(spike)) {
                let at = logical + spike as i128 - stored;
                before.terms.push(Term::of(factor * run.weight * height, row(2 * at, 0)));
            }
        }
        (before, after)
    }

    fn add_to(&self, first: usize, scale: f64, sums: &mut [Complex64]) {
        for term in &self.terms {
            let divided = term.divisor.as_ref().map(|divisor| divisor.sines(first).map(f64::recip));
            for wave in &term.waves {
                let pairs = sums.iter_mut().zip(wave.block(first, term.factor * scale));
                match &divided {
                    Some(divided) => pairs.zip(divided).for_each(|((sum, value), by)| *sum += value * by),
                    None => pairs.for_each(|(sum, value)| *sum += value),
                }
            }
        }
        for &(at, height) in &self.spikes {
            at.checked_sub(first).and_then(|at| sums.get_mut(at)).into_iter().for_each(|sum| *sum += height * scale);
        }
    }
}

pub enum WeightFormula {
    /// Each weight is drawn from the choices, by its index and the seed.
    Random {
        seed: u64,
        choices: Vec<Complex64>,
    },
    Sum(Sum),
    /// Each stored weight is the sum of the logical ones whose runs reach it.
    Gathered(Box<WeightFormula>, Vec<Run>),
}

impl WeightFormula {
    /// Of modulus 1; or real, of either sign, and with squares of about 1.
    pub fn random(seed: u64, is_real: bool) -> Self {
        let real = |at: usize| (0.5 + 0.9 * at as f64 / BLOCK as f64) * if at.is_multiple_of(2) { 1.0 } else { -1.0 };
        let choice = |at| if is_real { real(at).into() } else { root_of_unity(at, BLOCK) };
        Self::Random { seed: scrambled(seed), choices: (0..BLOCK).map(choice).collect() }
    }

    pub fn gathered(logical: Self, runs: &[Run]) -> Self {
        Self::Gathered(Box::new(logical), runs.to_vec())
    }

    pub fn table(&self, len: usize) -> Vec<Complex64> {
        let mut table = vec![Complex64::ZERO; len];
        table.chunks_mut(BLOCK).enumerate().for_each(|(number, block)| self.add_to(number * BLOCK, 1.0, block));
        table
    }

    /// The weights from `first` on: a block at most.
    pub fn fill(&self, first: usize, weights: &mut [Complex64]) {
        weights.fill(Complex64::ZERO);
        self.add_to(first, 1.0, weights);
    }

    fn add_to(&self, first: usize, scale: f64, sums: &mut [Complex64]) {
        match self {
            Self::Random { seed, choices } => {
                for (sum, index) in sums.iter_mut().zip(first as u64..) {
                    *sum += choices[scrambled(seed.wrapping_add(index)) as usize % BLOCK] * scale;
                }
            }
            Self::Sum(sum) => sum.add_to(first, scale, sums),
            Self::Gathered(logical, runs) => {
                for run in runs {
                    let (from, to) = (first.max(run.stored), (first + sums.len()).min(run.stored + run.len));
                    if from < to {
                        let sums = &mut sums[from - first..to - first];
                        logical.add_to(from - run.stored + run.logical, scale * run.weight, sums);
                    }
                }
            }
        }
    }
}
