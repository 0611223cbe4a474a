//! A forward DFT down the columns of a tile, by decimation in time.
//!
//! The first stage reads its rows through a table, which holds the digit reversal, and the results stand in natural
//! order. The backward DFT is the same with the table's indices negated. Stages go depth first, so all but the last
//! few work in the nearest cache.

use num_complex::Complex;

use super::prefetcher::Prefetcher;
use super::roots::{root_of_unity, rounded};
use super::stages::{self, LARGEST_PRIME, Rows, StagePart};
use crate::memory::Real;
use crate::simd::{Pair, Vector};

/// The radices that have butterflies, each with the rough cost of its stage for one value.
const RADICES: [(usize, usize); 8] = [(10, 43), (8, 36), (7, 40), (6, 34), (5, 33), (4, 28), (3, 28), (2, 25)];

/// A part of a tile no larger than this goes through its stages one after another.
const NEAR_BYTES: usize = 16 << 10;

/// Evaluates `$call` with the constant `$name` set to one of [`RADICES`], or else `$other`.
macro_rules! with_radix {
    ($radix:expr, $name:ident => $call:expr, _ => $other:expr) => {
        with_radix!(@each $radix, $name, $call, $other, 2 3 4 5 6 7 8 10)
    };
    (@each $radix:expr, $name:ident, $call:expr, $other:expr, $($value:literal)*) => {
        match $radix {
            $($value => {
                const $name: usize = $value;
                $call
            })*
            _ => $other,
        }
    };
}

/// The radices from the first stage to the last, unless `len` has too large a prime factor.
pub fn factors(len: usize) -> Option<Vec<usize>> {
    let (mut smooth, mut primes) = (len, Vec::new());
    for prime in (11..=LARGEST_PRIME).filter(|odd| [2, 3, 5, 7].iter().all(|small| odd % small != 0)) {
        while smooth.is_multiple_of(prime) {
            primes.push(prime);
            smooth /= prime;
        }
    }
    let mut radices = cheapest(smooth, &RADICES)?.1;
    // The first stage has no twiddles, which spares the largest radix the most.
    primes.insert(0, radices.pop().unwrap_or(1));
    primes.extend(radices);
    Some(primes)
}

/// The cost and the ascending radices of the best way to factor `len`.
fn cheapest(len: usize, radices: &[(usize, usize)]) -> Option<(usize, Vec<usize>)> {
    if len == 1 {
        return Some((0, Vec::new()));
    }
    let ways = radices.iter().enumerate().filter(|(_, radix)| len.is_multiple_of(radix.0));
    ways.filter_map(|(index, &(radix, cost))| {
        let (rest, mut chosen) = cheapest(len / radix, &radices[index..])?;
        chosen.push(radix);
        Some((rest + cost, chosen))
    })
    .min()
}

struct RadixStage<T> {
    radix: usize,
    /// The length of the transforms that it joins.
    span: usize,
    twiddles: Vec<Complex<T>>,
    /// The radix's roots of unity, if it has no butterfly.
    circle: Vec<Complex<T>>,
}

pub struct Dft<T> {
    len: usize,
    stages: Vec<RadixStage<T>>,
}

/// Rows of complex values as an array holds them, or of pairs as a tile does.
#[derive(Clone, Copy)]
pub enum DftInput<T> {
    Array(Rows<T>),
    Tile(Rows<T>),
}

impl<T: Real> Dft<T> {
    /// Panics unless `len` has [`factors`].
    pub fn new(len: usize) -> Self {
        Self::of_radices(len, factors(len).expect("the length factors"))
    }

    /// For a source that is a dense array, whose first stage may have radix 16 if that spares a stage.
    pub fn for_dense_source(len: usize) -> Self {
        let usual = factors(len).expect("the length factors");
        let rest = (len > 16 && len.is_multiple_of(16)).then(|| cheapest(len / 16, &RADICES)).flatten();
        match rest {
            Some((_, rest)) if rest.len() + 1 < usual.len() => Self::of_radices(len, [vec![16], rest].concat()),
            _ => Self::of_radices(len, usual),
        }
    }

    fn of_radices(len: usize, radices: Vec<usize>) -> Self {
        let mut span = 1;
        let stage = |radix: usize| {
            let twiddle = |at: usize| root_of_unity(at / (radix - 1) * (at % (radix - 1) + 1), span * radix);
            let twiddles = (0..span * (radix - 1)).map(twiddle).map(rounded).collect();
            let roots = if RADICES.iter().any(|known| known.0 == radix) { 0 } else { radix };
            let circle = (0..roots).map(|k| rounded(root_of_unity(k, radix))).collect();
            span *= radix;
            RadixStage { radix, span: span / radix, twiddles, circle }
        };
        Self { len, stages: radices.into_iter().map(stage).collect() }
    }

    /// An upper bound on the bytes that one of length `len` holds.
    pub fn bytes(len: usize) -> usize {
        (len + 4 * LARGEST_PRIME) * size_of::<Complex<T>>() + 2048
    }

    /// The index of the input that each row of the tile starts from.
    pub fn order(&self, backward: bool) -> Vec<u32> {
        let mut order = vec![0; self.len];
        for &RadixStage { radix, span, .. } in &self.stages {
            for row in (0..span * radix).rev() {
                order[row] = order[row % span] * radix as u32 + (row / span) as u32;
            }
        }
        if backward {
            order.iter_mut().skip(1).for_each(|index| *index = self.len as u32 - *index);
        }
        order
    }

    /// What one column adds to the work that paces an [`Prefetcher`].
    pub fn work(&self) -> usize {
        self.len * self.stages.len()
    }

    /// Whether [`run`](Self::run) can take a target.
    pub fn can_write_rows(&self) -> bool {
        self.stages[1..].last().is_some_and(|stage| stage.circle.is_empty())
    }

    /// Transforms `1 << shift` columns. The results, times a scale, go to the target, or else stay in the tile.
    ///
    /// # Safety
    /// The processor has `V`. The tile and the rows cover those columns, and the tile overlaps no row.
    pub unsafe fn run<V: Vector<Scalar = T>>(
        &self,
        source: &DftInput<T>,
        (tile, shift): (*mut Pair<V>, u32),
        target: Option<(Rows<T>, T)>,
        prefetcher: &mut Prefetcher,
    ) {
        let inner = self.stages.len() - usize::from(target.is_some());
        // SAFETY: the caller's promise.
        unsafe {
            self.fill(inner, 0..self.len, source, (tile, shift), prefetcher);
            if let Some(target) = target {
                let stage = &self.stages[inner];
                let part = StagePart { tile, shift, span: stage.span, groups: 1 };
                with_radix!(stage.radix,
                    R => stages::last::<V, R>(part, stage.twiddles.as_ptr(), target, prefetcher),
                    _ => unreachable!("the last stage has a butterfly"));
            }
        }
    }

    /// Takes some rows, which are whole groups of each, through the first `count` stages.
    unsafe fn fill<V: Vector<Scalar = T>>(
        &self,
        count: usize,
        rows: std::ops::Range<usize>,
        source: &DftInput<T>,
        (tile, shift): (*mut Pair<V>, u32),
        prefetcher: &mut Prefetcher,
    ) {
        let stage = &self.stages[count - 1];
        let (group, near) = (stage.span * stage.radix, (NEAR_BYTES / size_of::<Pair<V>>()) >> shift);
        let groups = (near as u32 / group as u32).max(1) as usize;
        let mut start = rows.start;
        while start < rows.end {
            let end = rows.end.min(start + groups * group);
            let groups = ((end - start) as u32 / group as u32) as usize;
            // SAFETY: these rows are within the caller's.
            unsafe {
                let part = StagePart { tile: tile.add(start << shift), shift, span: stage.span, groups };
                let from = |rows: &Rows<T>| Rows {
                    slots: rows.slots.add(start),
                    leading: rows.leading.saturating_sub(start),
                    ..*rows
                };
                match source {
                    _ if count > 1 => {
                        self.fill(count - 1, start..end, source, (tile, shift), prefetcher);
                        with_radix!(stage.radix,
                            R => stages::middle::<V, R>(part, stage.twiddles.as_ptr(), prefetcher),
                            _ => stages::prime(part, stage.twiddles.as_ptr(), &stage.circle, prefetcher));
                    }
                    DftInput::Array(rows) if stage.radix == 16 => {
                        stages::first::<V, 16, false>(part, from(rows), prefetcher)
                    }
                    DftInput::Array(rows) => with_radix!(stage.radix,
                        R => stages::first::<V, R, false>(part, from(rows), prefetcher),
                        _ => stages::first::<V, 1, false>(part, from(rows), prefetcher)),
                    DftInput::Tile(rows) => with_radix!(stage.radix,
                        R => stages::first::<V, R, true>(part, from(rows), prefetcher),
                        _ => stages::first::<V, 1, true>(part, from(rows), prefetcher)),
                }
            }
            start = end;
        }
    }
}
