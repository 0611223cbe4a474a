//! The window's values around a few points at a time, from its polynomials.

use super::sort::Point;
use super::tiles::Tiles;
use super::{MAX_WIDTH, Stencil, window};
use crate::error::Result;
use crate::memory::{Buffer, Real};
use crate::simd::Vector;

/// The points whose weights are computed before any of them is used.
pub(super) const BLOCK: usize = 16;
/// Independent chains of Horner's rule, to hide its latency.
const CHAINS: usize = 8;
const NARROW_BYTES: usize = 32;
/// The reals that one point's weights take at most: two axes, and the last with each weight twice.
const LONGEST: usize = 4 * MAX_WIDTH;

/// The weights of a block's points, `pitch` reals apart.
#[repr(align(64))]
pub(super) struct Weights<T>(pub [T; BLOCK * LONGEST]);

/// The products of a point's weights on all axes but the last: one for each row of its window.
#[repr(align(64))]
pub(super) struct RowWeights<T>(pub [T; MAX_WIDTH * MAX_WIDTH + MAX_WIDTH]);

/// What the loops need to know of the window and of a tile's buffer.
///
/// A point's weights are those of each axis in turn, each padded with zeros to whole narrow vectors. For a single
/// transform the last axis has each weight twice, for the two parts of a value.
pub(super) struct Tables<T> {
    pub width: usize,
    /// Where each row of a window starts in a buffer, in reals from the window's first cell.
    pub rows: Vec<usize>,
    /// The reals of one point's weights, and where those of the last axis begin.
    pub pitch: usize,
    pub last: usize,
    ndim: usize,
    /// For each narrow vector of weights: the entry of a point's offsets that it depends on.
    offsets: Vec<usize>,
    /// For each of them `terms` vectors, the highest power first.
    coefficients: Buffer<T>,
    terms: usize,
}

impl<T: Real> Tables<T> {
    pub fn new(stencil: &Stencil, tiles: &Tiles) -> Result<Self> {
        let (Stencil { width, lanes, .. }, ndim, len) = (*stencil, stencil.shape.len(), NARROW_BYTES / size_of::<T>());
        let polynomials: Vec<_> = (0..width).map(|cell| window::polynomial(width, stencil.fineness, cell)).collect();
        let (terms, mut offsets, mut listed) = (polynomials[0].len(), Vec::new(), Vec::new());
        for entry in 3 - ndim..3 {
            let repeats = if entry == 2 && lanes == 1 { 2 } else { 1 };
            for first in (0..width * repeats).step_by(len) {
                offsets.push(entry);
                for power in (0..terms).rev() {
                    let of = |place: usize| polynomials.get(place / repeats).map_or(0.0, |cell| cell[power]);
                    listed.extend((first..first + len).map(|place| T::nearest(of(place))));
                }
            }
        }
        let mut coefficients = Buffer::zeroed(listed.len())?;
        coefficients.copy_from_slice(&listed);
        let (pitch, last) = (offsets.len() * len, (ndim - 1) * width.next_multiple_of(len));
        assert!(width <= MAX_WIDTH && pitch <= LONGEST);
        Ok(Self { width, rows: tiles.window_rows().collect(), pitch, last, ndim, offsets, coefficients, terms })
    }

    /// The narrow vectors that the last axis's weights fill.
    pub fn last_vectors(&self) -> usize {
        (self.pitch - self.last) * size_of::<T>() / NARROW_BYTES
    }

    /// Computes the weights of the first [`BLOCK`] points, or of all if there are fewer.
    ///
    /// # Safety
    /// `N` is a narrow vector that the processor has.
    #[inline(always)]
    pub unsafe fn weigh<N: Vector<Scalar = T>>(&self, points: &[Point<T>], weights: &mut Weights<T>) {
        for first in (0..points.len().min(BLOCK)).step_by(CHAINS) {
            for (column, &entry) in self.offsets.iter().enumerate() {
                // SAFETY: each column has `terms` vectors, `entry` is below 3, and a block of weights has room for
                // `pitch` reals a point, which is a vector for each column.
                unsafe {
                    let coefficients = self.coefficients.as_ptr().add(column * self.terms * N::LANES);
                    let (mut sums, mut offsets) = ([N::load(coefficients); CHAINS], [N::load(coefficients); CHAINS]);
                    for (chain, offset) in offsets.iter_mut().enumerate() {
                        let point = points.get_unchecked((first + chain).min(points.len() - 1));
                        *offset = N::splat((&raw const point.offsets).cast::<T>().add(entry).read_unaligned());
                    }
                    for term in 1..self.terms {
                        let coefficient = N::load(coefficients.add(term * N::LANES));
                        for chain in 0..CHAINS {
                            sums[chain] = coefficient.add_product(sums[chain], offsets[chain]);
                        }
                    }
                    for (chain, sum) in sums.iter().enumerate() {
                        sum.store(weights.0.as_mut_ptr().add((first + chain) * self.pitch + column * N::LANES));
                    }
                }
            }
        }
    }

    /// One weight for each of `rows`, given a point's weights. `products` may be used to hold them.
    ///
    /// # Safety
    /// As [`weigh`](Self::weigh), and `weights` are one point's.
    #[inline(always)]
    pub unsafe fn row_weights<N: Vector<Scalar = T>>(
        &self,
        weights: *const T,
        products: &mut RowWeights<T>,
    ) -> *const T {
        match self.ndim {
            1 => products.0[0] = T::one(),
            2 => return weights,
            // SAFETY: both axes have whole vectors of weights. What a store puts past its row's end is replaced by
            // the next row, or falls in the spare room after the last.
            _ => unsafe {
                for x in 0..self.width {
                    let (weight, mut y) = (N::splat(*weights.add(x)), 0);
                    while y < self.width {
                        let product = weight.mul(N::load(weights.add(self.last / 2 + y)));
                        product.store(products.0.as_mut_ptr().add(x * self.width + y));
                        y += N::LANES;
                    }
                }
            },
        }
        products.0.as_ptr()
    }
}
