//! A forward DFT down the columns of a tile, by decimation in time.
//!
//! The first stage reads its rows through a table, which holds the digit reversal, and the results stand in natural
//! order. The backward DFT is the same with the table's indices negated. Stages go depth first, so all but the last
//! few work in the nearest cache.

use num_complex::Complex;

use super::prefetcher::Prefetcher;
use super::radices::{can_end, radices};
use super::roots::{root_of_unity, rounded};
use super::stages::{self, LARGEST_PRIME, Rows, StagePart};
use crate::caches::Caches;
use crate::memory::Real;
use crate::simd::{Pair, Vector};

const LARGEST_BUTTERFLY: usize = 16;
/// Fewer pairs than this do not repay the call of a stage.
const FEWEST_PAIRS: usize = 32;

/// Evaluates `$call` with the constant `$name` set to the radix, if that is listed, or else `$other`.
macro_rules! with_radix {
    ($radix:expr, $name:ident in [$($value:literal)*] => $call:expr, _ => $other:expr) => {
        match $radix {
            $($value => {
                const $name: usize = $value;
                $call
            })*
            _ => $other,
        }
    };
    ($radix:expr, $name:ident in [ends $($more:literal)*] => $call:expr) => {
        with_radix!($radix, $name in [1 2 3 4 5 6 7 8 9 10 12 $($more)*] => $call, _ => unreachable!("it has a butterfly"))
    };
}

struct RadixStage<T> {
    radix: usize,
    /// The length of the transforms that it joins.
    span: usize,
    twiddles: Vec<Complex<T>>,
    /// The radix's roots of unity, if it is a large prime.
    circle: Vec<Complex<T>>,
}

impl<T: Real> RadixStage<T> {
    fn new(radix: usize, span: usize, scale: f64) -> Self {
        let twiddle = |at: usize| scale * root_of_unity(at / (radix - 1) * (at % (radix - 1) + 1), span * radix);
        let twiddles = (0..span * (radix - 1)).map(twiddle).map(rounded).collect();
        let roots = if radix > LARGEST_BUTTERFLY { radix } else { 0 };
        Self { radix, span, twiddles, circle: (0..roots).map(|k| rounded(root_of_unity(k, radix))).collect() }
    }
}

pub struct Dft<T> {
    len: usize,
    /// Those that write the tile.
    stages: Vec<RadixStage<T>>,
    /// The one that writes an array, if any, and its scale.
    exit: Option<(RadixStage<T>, T)>,
    /// A part of a tile no larger than this goes through its stages one after another.
    near_bytes: usize,
}

/// Rows of complex values as an array holds them, or of pairs as a tile does.
#[derive(Clone, Copy)]
pub enum DftInput {
    Array(Rows),
    Tile(Rows),
}

/// The first pair of a tile, and its number of columns.
pub type Tile<V> = (*mut Pair<V>, usize);

impl<T: Real> Dft<T> {
    /// One whose results stay in the tile. The length [has stages](super::radices::has_stages).
    pub fn new(len: usize) -> Self {
        Self::of_radices(len, &radices(len), None)
    }

    /// One whose results, times `scale`, [go to an array](Self::write).
    pub fn with_exit(len: usize, scale: f64) -> Self {
        let mut radices = radices(len);
        let last = if radices[1..].last().is_some_and(|&last| can_end(last)) { radices.pop() } else { None };
        let last = last.unwrap_or(1);
        Self::of_radices(len, &radices, Some((RadixStage::new(last, len / last, scale), T::nearest(scale))))
    }

    fn of_radices(len: usize, radices: &[usize], exit: Option<(RadixStage<T>, T)>) -> Self {
        let stage = |index: usize| RadixStage::new(radices[index], radices[..index].iter().product(), 1.0);
        let near_bytes = Caches::here().nearest / 2;
        Self { len, stages: (0..radices.len()).map(stage).collect(), exit, near_bytes }
    }

    /// An upper bound on the bytes that one of length `len` holds.
    pub fn bytes(len: usize) -> usize {
        (len + 4 * LARGEST_PRIME) * size_of::<Complex<T>>() + 2048
    }

    fn all_stages(&self) -> impl Iterator<Item = &RadixStage<T>> {
        self.stages.iter().chain(self.exit.as_ref().map(|exit| &exit.0))
    }

    /// The indices of the input, in the order in which they are read.
    pub fn read_order(&self, backward: bool) -> Vec<u32> {
        let mut order = vec![0; self.len];
        for &RadixStage { radix, span, .. } in self.all_stages() {
            for row in (0..span * radix).rev() {
                order[row] = order[row % span] * radix as u32 + (row / span) as u32;
            }
        }
        if backward {
            order.iter_mut().skip(1).for_each(|index| *index = self.len as u32 - *index);
        }
        order
    }

    /// The indices of the output, in the order in which they are written to an array.
    pub fn write_order(&self) -> Vec<u32> {
        let &(RadixStage { radix, span, .. }, _) = self.exit.as_ref().expect("it has an exit");
        (0..self.len).map(|row| (row % radix * span + row / radix) as u32).collect()
    }

    /// What one column adds to the work that paces a [`Prefetcher`].
    #[inline]
    pub fn work(&self) -> usize {
        self.len * (self.stages.len() + usize::from(self.exit.is_some()))
    }

    /// Takes the source through all stages but the exit.
    ///
    /// # Safety
    /// Here and below: the processor has `V`. The tile and the rows have its columns, and it overlaps no row.
    #[inline]
    pub unsafe fn read<V: Vector<Scalar = T>>(&self, source: &DftInput, tile: Tile<V>, prefetcher: &mut Prefetcher) {
        let groups = self.exit.as_ref().map_or(1, |exit| exit.0.radix);
        // SAFETY: the caller's promise.
        unsafe { self.fill(self.stages.len() - 1, (0, groups), source, tile, prefetcher) }
    }

    /// Takes what was [read](Self::read) through the exit.
    pub unsafe fn write<V: Vector<Scalar = T>>(&self, tile: Tile<V>, target: Rows, prefetcher: &mut Prefetcher) {
        let (stage, scale) = self.exit.as_ref().expect("it has an exit");
        let part = StagePart { tile: tile.0, columns: tile.1, pitch: self.len, span: stage.span, groups: 1 };
        let twiddles = (stage.twiddles.as_ptr(), *scale);
        // SAFETY: the caller's promise.
        unsafe { with_radix!(stage.radix, R in [ends] => stages::last::<V, R>(part, twiddles, target, prefetcher)) }
    }

    /// Reads rows of pairs and writes them, with a scale of 1. A short transform passes the tile by.
    pub unsafe fn read_and_write<V: Vector<Scalar = T>>(
        &self,
        source: Rows,
        tile: Tile<V>,
        target: Rows,
        prefetcher: &mut Prefetcher,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            with_radix!(self.len, R in [8 10 12 16] => stages::whole::<V, R>(tile.1, source, target, prefetcher), _ => {
                self.read(&DftInput::Tile(source), tile, prefetcher);
                self.write(tile, target, prefetcher);
            })
        }
    }

    /// Takes `groups` groups of a stage, from the row `start` on, through it and all earlier ones.
    unsafe fn fill<V: Vector<Scalar = T>>(
        &self,
        index: usize,
        (start, groups): (usize, usize),
        source: &DftInput,
        (tile, columns): Tile<V>,
        prefetcher: &mut Prefetcher,
    ) {
        let RadixStage { radix, span, ref twiddles, ref circle } = self.stages[index];
        let (rows, pairs) = (span * radix, span * radix * columns);
        let is_far = groups * pairs * size_of::<Pair<V>>() > self.near_bytes;
        // SAFETY: these rows are within the caller's.
        unsafe {
            if groups > 1 && is_far && pairs >= FEWEST_PAIRS && index > 0 {
                for group in 0..groups {
                    self.fill(index, (start + group * rows, 1), source, (tile, columns), prefetcher);
                }
                return;
            }
            let part = StagePart { tile: tile.add(start), columns, pitch: self.len, span, groups };
            let from = |source: &Rows| Rows { rows: source.rows.add(start), ..*source };
            match source {
                _ if index > 0 => {
                    self.fill(index - 1, (start, groups * radix), source, (tile, columns), prefetcher);
                    with_radix!(radix, R in [2 3 4 5 6 7 8 9 10 11 12 13] =>
                        stages::middle::<V, R>(part, twiddles.as_ptr(), prefetcher),
                        _ => stages::prime(part, twiddles.as_ptr(), circle, prefetcher));
                }
                DftInput::Array(rows) => {
                    with_radix!(radix, R in [ends 16] => stages::first::<V, R, false>(part, from(rows), prefetcher))
                }
                DftInput::Tile(rows) => {
                    with_radix!(radix, R in [ends 16] => stages::first::<V, R, true>(part, from(rows), prefetcher))
                }
            }
        }
    }
}
