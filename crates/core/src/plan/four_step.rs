//! One huge line, transformed as a matrix: the four-step method, inside Bluestein's where the length does not factor.
//!
//! Every core is a part of y[k] = Σ x[j] exp(∓2πi (j + a)(k + b) / P), where P is its period and a and b are 0, ½ or
//! 1, so one method serves them all. With M = rows × columns and ω = exp(∓2πi / M):
//!
//! ```text
//! 1. Take x[j]·before(j) as a matrix of width `columns`. Transform each column c, multiply its entry r by ω^(r·c),
//!    and keep the result as row c of the work matrix, whose width is `rows`.
//! 2. Transform each column of the work matrix. Read with width `rows`, that is the DFT of length M.
//!    Direct:  M = P, and y[k] is its entry k times after(k).
//!    Chirp:   multiply it by the DFT of the filter, transform the columns back, and undo step 1;
//!             y[k] is entry k of that times after(k).
//! ```

use std::ops::Range;

use crate::geometry::Domain;
use crate::kernel::next_fast_length;
use crate::program::{Core, LineOp, Run, Side};

/// Every period up to 2³² is factored in full, and a larger one in a bounded time.
const LARGEST_FACTOR_SOUGHT: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Direct,
    Chirp,
    /// Nothing is transformed: the values only pass through the work matrix.
    Copy,
}

impl Method {
    /// The DFTs of the whole matrix that one line takes.
    pub fn dfts(self) -> usize {
        match self {
            Self::Copy => 0,
            Self::Direct => 1,
            Self::Chirp => 2,
        }
    }
}

/// Where one side is real, entry M − k of the other is the conjugate of entry k. So column `width` − c of that side's
/// matrix is the *mirror image* of column c, and only half the columns are transformed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symmetry {
    None,
    RealInput,
    RealOutput,
}

/// The factor exp(∓2πi (quadratic·j² + linear·j + constant) / denominator) of index j.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Phase {
    pub quadratic: usize,
    pub linear: usize,
    pub constant: usize,
    pub denominator: usize,
}

impl Phase {
    pub fn is_one(&self) -> bool {
        (self.quadratic, self.linear, self.constant) == (0, 0, 0)
    }

    /// The numerators, below `denominator`, of the indices from `first` on. They are exact: j² is reduced in 128 bits.
    pub fn from(&self, first: usize) -> impl Iterator<Item = usize> + use<> {
        let [quadratic, linear, constant, j] = [self.quadratic, self.linear, self.constant, first].map(|n| n as u128);
        let denominator = self.denominator;
        let reduce = |n: u128| (n % denominator as u128) as usize;
        let add = move |x: usize, y: usize| if x + y >= denominator { x + y - denominator } else { x + y };
        let start = (reduce(quadratic * j * j + linear * j + constant), reduce(quadratic * (2 * j + 1) + linear));
        let bend = reduce(2 * quadratic);
        std::iter::successors(Some(start), move |&(phase, step)| Some((add(phase, step), add(step, bend))))
            .map(|state| state.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct FourStep {
    pub method: Method,
    pub rows: usize,
    pub columns: usize,
    /// The sign of every exponent: `Forward` or `Backward`. `Copy` for that method.
    pub sign: Core,
    /// The op's sides, with all weights and scales in their runs.
    pub input: Side,
    pub output: Side,
    pub before: Phase,
    pub after: Phase,
    /// Whether the imaginary parts of the input count, and whether those of the result are kept.
    pub reads_imaginary: bool,
    pub keeps_imaginary: bool,
    /// A DCT or DST of complex values: the method runs on the real parts, and again on the imaginary ones.
    pub by_parts: bool,
    /// The logical outputs, which is how far the filter reaches to the right.
    outputs: usize,
}

impl FourStep {
    pub fn new(op: &LineOp) -> Self {
        let (n, core) = (op.length, op.core);
        let (period, (inputs, outputs)) = (core.period(n), core.logical_lengths(n));
        let root = period.isqrt();
        let divisor = divisors(period).into_iter().filter(|rows| (root.div_ceil(8)..=root).contains(rows)).max();
        let sides = match divisor {
            _ if core == Core::Copy => [n.isqrt(), n.div_ceil(n.isqrt())],
            Some(rows) => [rows, period / rows],
            None => {
                let least = inputs + outputs - 1;
                let rows = next_fast_length(least.isqrt());
                [rows, next_fast_length(least.div_ceil(rows))]
            }
        };
        Self::with_sides(op, sides)
    }

    /// The matrix has as many entries as the op's period, or enough for Bluestein's method.
    pub fn with_sides(op: &LineOp, [rows, columns]: [usize; 2]) -> Self {
        let (n, core) = (op.length, op.core);
        let (period, outputs) = (core.period(n), core.logical_lengths(n).1);
        let method = match core {
            Core::Copy => Method::Copy,
            _ if rows * columns == period => Method::Direct,
            _ => Method::Chirp,
        };
        // Twice a and twice b; and the quarter turns that make a sine the real part of an exponential.
        let (a, b, quarters) = match core {
            Core::Cosine(kind) => (usize::from(kind % 2 == 0), usize::from(kind > 2), 0),
            Core::Sine(kind) => (2 - usize::from(kind % 2 == 0), 2 - usize::from(kind > 2), 3),
            _ => (0, 0, 0),
        };
        let (quadratic, denominator) = (if method == Method::Chirp { 2 } else { 0 }, 4 * period);
        let is_trigonometric = matches!(core, Core::Cosine(_) | Core::Sine(_));
        let chirp_gain = if method == Method::Chirp { (rows * columns) as f64 } else { 1.0 };
        Self {
            method,
            rows,
            columns,
            sign: match core {
                Core::Copy => Core::Copy,
                Core::Backward | Core::HalfToReal => Core::Backward,
                _ => Core::Forward,
            },
            input: op.input.clone().weighted(core.doubled_inputs(n), 2.0),
            output: op.output.clone().weighted(0..outputs, op.scale / chirp_gain),
            before: Phase { quadratic, linear: 2 * b, constant: 0, denominator },
            after: Phase { quadratic, linear: 2 * a, constant: a * b + quarters * period, denominator },
            reads_imaginary: op.input.domain.width() == 2 && !is_trigonometric && core != Core::RealToHalf,
            keeps_imaginary: op.output.domain.width() == 2 && !is_trigonometric && core != Core::HalfToReal,
            by_parts: is_trigonometric && op.input.domain.width() + op.output.domain.width() == 4,
            outputs,
        }
    }

    /// M, the number of entries in the matrix.
    pub fn entries(&self) -> usize {
        self.rows * self.columns
    }

    /// The numerator, over `before.denominator`, of the filter's entry `index`: the conjugate chirp, wrapped around M.
    pub fn filter_phase(&self, index: usize) -> usize {
        let distance = if index < self.outputs { index } else { self.entries() - index } as u128;
        let denominator = self.before.denominator as u128;
        ((denominator - 2 * distance * distance % denominator) % denominator) as usize
    }

    pub fn symmetry(&self) -> Symmetry {
        match (self.method, self.sign) {
            (Method::Direct, Core::Forward) if !self.reads_imaginary && self.before.is_one() => Symmetry::RealInput,
            (Method::Direct, Core::Backward) if !self.keeps_imaginary => Symmetry::RealOutput,
            _ => Symmetry::None,
        }
    }

    /// The transforms of the columns in step 1 and in step 2, and then Bluestein's ways back.
    pub fn column_ops(&self) -> Vec<LineOp> {
        let cores = match self.symmetry() {
            Symmetry::None => [self.sign; 2],
            Symmetry::RealInput => [Core::RealToHalf, self.sign],
            Symmetry::RealOutput => [self.sign, Core::HalfToReal],
        };
        let ways = [cores, cores.map(Core::partner)].into_iter().take(self.method.dfts());
        let op = |(core, length)| LineOp::plain(core, length, Domain::Complex);
        ways.flat_map(|cores| cores.into_iter().zip([self.rows, self.columns]).map(op)).collect()
    }

    /// Whether each entry of the matrix comes from exactly one stored value.
    pub fn fills_matrix(&self) -> bool {
        covers_once(&self.input.runs, |run| run.logical, self.entries())
    }

    /// Whether each value of the result comes from exactly one entry.
    pub fn fills_output(&self) -> bool {
        covers_once(&self.output.runs, |run| run.stored, self.output.len)
    }
}

fn covers_once(runs: &[Run], start: fn(&Run) -> usize, len: usize) -> bool {
    let goes_on = |at: usize| at == len || runs.iter().any(|run| start(run) == at);
    runs.iter().map(|run| run.len).sum::<usize>() == len
        && goes_on(0)
        && runs.iter().all(|run| goes_on(start(run) + run.len))
}

/// The divisors of `n`, in no order. What is left of it beyond [`LARGEST_FACTOR_SOUGHT`] counts as one prime.
fn divisors(mut n: usize) -> Vec<usize> {
    let (mut divisors, mut factor) = (vec![1], 2);
    while n > 1 {
        if factor * factor > n || factor > LARGEST_FACTOR_SOUGHT {
            factor = n;
        }
        let known = divisors.len();
        while n.is_multiple_of(factor) {
            n /= factor;
            for place in divisors.len() - known..divisors.len() {
                divisors.push(divisors[place] * factor);
            }
        }
        factor += 1 + factor % 2;
    }
    divisors
}

/// Values that are neighbours both where they are stored and in one row of a strip of columns.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub stored: usize,
    pub row: usize,
    /// Counted from the strip's first column.
    pub column: usize,
    pub len: usize,
}

/// What a run has of the stored range `held` in the `strip` of a matrix of `width` columns, row by row.
pub fn segments(
    run: &Run,
    held: Range<usize>,
    width: usize,
    strip: Range<usize>,
) -> impl Iterator<Item = Segment> + use<> {
    let Run { stored, logical, len, .. } = *run;
    let to_logical = |index: usize| index.clamp(stored, stored + len) - stored + logical;
    let (start, end) = (to_logical(held.start), to_logical(held.end));
    (start / width..end.div_ceil(width)).filter_map(move |row| {
        let (from, to) = (start.max(row * width + strip.start), end.min(row * width + strip.end));
        (from < to).then(|| Segment {
            stored: from - logical + stored,
            row,
            column: from - row * width - strip.start,
            len: to - from,
        })
    })
}
