//! The innermost loops: sorted points onto a tile's buffer, and back.
//!
//! A window is a list of rows along the last axis. The loops take a strip of a few vectors of every row in turn,
//! so that the last axis's weights stay in registers and each row costs one more weight. `N` is a narrow vector of
//! 32 bytes; `C` is a stack's cell of 64.

use std::any::Any;

use super::Stencil;
use super::sort::Point;
use super::tiles::Tiles;
use super::weights::{BLOCK, RowWeights, Tables, Weights};
use crate::error::Result;
use crate::geometry::Precision;
use crate::memory::Real;
use crate::simd::{Isa, Portable, Twice, Vector, prefetch};

/// From the values to the tile, or from the tile to the values.
type Loop<T> = unsafe fn(&Tables<T>, &[Point<T>], *const T, *mut T);

pub(super) struct Loops<T> {
    tables: Tables<T>,
    spread: Loop<T>,
    interpolate: Loop<T>,
}

impl<T: Real> Loops<T> {
    pub fn new(stencil: &Stencil, tiles: &Tiles, isa: Isa) -> Result<Self> {
        assert!(Isa::available().any(|available| available == isa));
        let pair = compiled(T::PRECISION, isa, stencil.lanes > 1).downcast::<[Loop<T>; 2]>();
        let [spread, interpolate] = *pair.expect("the loops have the precision asked for");
        Ok(Self { tables: Tables::new(stencil, tiles)?, spread, interpolate })
    }

    /// # Safety
    /// The points' places are in buffers like `tile`, and `values` has a cell at each of their indices.
    pub unsafe fn spread(&self, points: &[Point<T>], values: &[T], tile: &mut [T]) {
        // SAFETY: the caller's promise, and `new` chose instructions that the processor has.
        unsafe { (self.spread)(&self.tables, points, values.as_ptr(), tile.as_mut_ptr()) }
    }

    /// # Safety
    /// As [`spread`](Self::spread), and nothing else uses those cells meanwhile.
    pub unsafe fn interpolate(&self, points: &[Point<T>], tile: &[T], values: *mut T) {
        // SAFETY: as in `spread`.
        unsafe { (self.interpolate)(&self.tables, points, tile.as_ptr(), values) }
    }
}

/// Not generic, so the loops are compiled once, here, and not again in each program that uses a plan.
#[inline(never)]
fn compiled(precision: Precision, isa: Isa, stacked: bool) -> Box<dyn Any> {
    macro_rules! compiled {
        ($widest:ty, $($body:expr),*) => {
            // SAFETY: the promises of `Loops`' callers.
            Box::new([$((|tables, points, from, to| unsafe {
                <$widest>::compiled(#[inline(always)] || $body(tables, points, from, to))
            }) as Loop<<$widest as Vector>::Scalar>),*])
        };
    }
    fn single<N: Vector>() -> Box<dyn Any> {
        compiled!(N, spread_one::<_, N>, interpolate_one::<_, N>)
    }
    fn stack<N: Vector, C: Vector<Scalar = N::Scalar>>() -> Box<dyn Any> {
        compiled!(C, spread_stack::<_, N, C>, interpolate_stack::<_, N, C>)
    }
    #[cfg(target_arch = "aarch64")]
    use crate::simd::neon::*;
    #[cfg(target_arch = "x86_64")]
    use crate::simd::x86::*;
    // One transform's rows start anywhere, so nearly every vector wider than `N` would straddle two cache lines.
    macro_rules! of {
        ($single:ty, $single_cell:ty; $double:ty, $double_cell:ty) => {
            match (precision, stacked) {
                (Precision::Single, false) => single::<$single>(),
                (Precision::Single, true) => stack::<$single, $single_cell>(),
                (Precision::Double, false) => single::<$double>(),
                (Precision::Double, true) => stack::<$double, $double_cell>(),
            }
        };
        ($single:ty; $double:ty) => { of!($single, Twice<$single>; $double, Twice<$double>) };
    }
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 => of!(Avx2Single, Avx512Single; Avx2Double, Avx512Double),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 => of!(Avx2Single; Avx2Double),
        #[cfg(target_arch = "aarch64")]
        Isa::Neon => of!(Twice<NeonSingle>; Twice<NeonDouble>),
        _ => of!(Portable<f32, 8>; Portable<f64, 4>),
    }
}

/// Runs the body for each strip of `$len` vectors, with `$at` its first and the constant `$k` its length, at most
/// `$most`. The strips are as even as can be.
macro_rules! for_each_strip {
    ($len:expr, $most:expr, |$at:ident, $k:ident| $body:block) => {{
        let (len, mut $at): (usize, usize) = ($len, 0);
        while $at < len {
            let left = len - $at;
            let strip = if left <= $most { left } else { left.div_ceil(2).min($most) };
            for_each_strip!(@ strip, $most, $k, $body, 1 2 3 4 5 6 7 8);
            $at += strip;
        }
    }};
    (@ $strip:ident, $most:expr, $k:ident, $body:block, $($value:literal)*) => {$(
        if const { $value <= $most } && $strip == $value {
            const $k: usize = $value;
            $body
        }
    )*};
}

/// Runs the body for each group of points that share a cell, with the constant `$g` their number, and `$weights`
/// theirs. A group passes over its window once.
macro_rules! for_each_group {
    ($tables:ident, $points:ident, $values:ident, |$weights:ident, $g:ident| $body:block) => {{
        let mut block = scratch().0;
        while !$points.is_empty() {
            $tables.weigh::<N>($points, &mut block);
            let mut done = 0;
            while done + LARGEST_GROUP <= BLOCK && !$points.is_empty() {
                let $weights = block.0.as_ptr().add(done * $tables.pitch);
                let shares = |at: usize| $points.get(at).is_some_and(|point| point.place() == $points[0].place());
                let count = 1 + usize::from(shares(1)) + usize::from(C::REGISTERS >= 32 && shares(2));
                (0..count).for_each(|at| fetch_ahead($points, at, $values, C::LANES));
                for_each_strip!(@ count, if C::REGISTERS >= 32 { LARGEST_GROUP } else { 2 }, $g, $body, 1 2 3);
                ($points, done) = (&$points[count..], done + count);
            }
        }
    }};
}

const LARGEST_GROUP: usize = 3;

/// The longest strip of which a group's sums, or products, stay in registers.
const fn longest_strip(registers: usize, group: usize) -> usize {
    let strip = (registers - group - 1) / group;
    if strip < 8 { strip } else { 8 }
}

/// Adds to each row, from `first` on, the strips of `G` points times their weights for that row.
#[inline(always)]
unsafe fn add_to_rows<T: Real, V: Vector<Scalar = T>, const K: usize, const G: usize>(
    first: *mut T,
    rows: &[usize],
    weights: [*const T; G],
    strips: [[V; K]; G],
) {
    // SAFETY: the caller has a weight for each row, and the strip lies in the tile's buffer or its slack.
    unsafe {
        for (row, &start) in rows.iter().enumerate() {
            let mut factors = [strips[0][0]; G];
            for point in 0..G {
                factors[point] = V::splat(*weights[point].add(row));
            }
            for vector in 0..K {
                let place = first.add(start + vector * V::LANES);
                let mut sum = V::load(place);
                for (strip, &factor) in strips.iter().zip(&factors) {
                    sum = sum.add_product(strip[vector], factor);
                }
                sum.store(place);
            }
        }
    }
}

/// The weighted sum of the rows' strips from `first` on.
#[inline(always)]
unsafe fn sum_of_rows<T: Real, V: Vector<Scalar = T>, const K: usize>(
    first: *const T,
    rows: &[usize],
    weights: *const T,
) -> [V; K] {
    // A short strip is summed in several chains, to hide the latency.
    let chains = (256 / (K * size_of::<V>())).clamp(1, 4);
    // SAFETY: as in `add_to_rows`.
    unsafe {
        let mut sums = [[V::splat(T::zero()); K]; 4];
        macro_rules! add {
            ($chain:expr, $row:expr) => {
                let (start, factor) = (first.add(*rows.get_unchecked($row)), V::splat(*weights.add($row)));
                for vector in 0..K {
                    sums[$chain][vector] =
                        sums[$chain][vector].add_product(V::load(start.add(vector * V::LANES)), factor);
                }
            };
        }
        let mut row = 0;
        while row + chains <= rows.len() {
            for chain in 0..chains {
                add!(chain, row + chain);
            }
            row += chains;
        }
        for chain in 0..chains - 1 {
            if row + chain < rows.len() {
                add!(chain, row + chain);
            }
        }
        for chain in 1..chains {
            for vector in 0..K {
                sums[0][vector] = sums[0][vector].add(sums[chain][vector]);
            }
        }
        sums[0]
    }
}

/// Sorting has scattered the points' values, so each is fetched a block ahead.
#[inline(always)]
fn fetch_ahead<T>(points: &[Point<T>], at: usize, values: *const T, cell_len: usize) {
    if let Some(point) = points.get(at + BLOCK) {
        prefetch::<1>(values.wrapping_add(point.index() * cell_len));
    }
}

#[inline(always)]
fn scratch<T: Real>() -> (Weights<T>, [RowWeights<T>; LARGEST_GROUP]) {
    (Weights([T::zeroed(); _]), std::array::from_fn(|_| RowWeights([T::zeroed(); _])))
}

#[inline(always)]
unsafe fn spread_one<T: Real, N: Vector<Scalar = T>>(
    tables: &Tables<T>,
    points: &[Point<T>],
    values: *const T,
    tile: *mut T,
) {
    let ((mut block, [mut products, ..]), vectors) = (scratch(), tables.last_vectors());
    let alternating: [T; 9] = std::array::from_fn(|place| T::nearest((1 - place % 2) as f64));
    // SAFETY: the promises of `Loops::spread`. A row's last vector may pass its end, and adds zeros there.
    unsafe {
        let (evens, odds) = (N::load(alternating.as_ptr()), N::load(alternating.as_ptr().add(1)));
        for (number, point) in points.iter().enumerate() {
            if number % BLOCK == 0 {
                tables.weigh::<N>(&points[number..], &mut block);
            }
            fetch_ahead(points, number, values, 2);
            let weights = block.0.as_ptr().add(number % BLOCK * tables.pitch);
            let (rows, value) = (tables.row_weights::<N>(weights, &mut products), values.add(2 * point.index()));
            let value = N::splat(*value.add(1)).mul(odds).add_product(N::splat(*value), evens);
            for_each_strip!(vectors, 4, |at, K| {
                let mut strip = [value; K];
                for (vector, product) in strip.iter_mut().enumerate() {
                    *product = value.mul(N::load(weights.add(tables.last + (at + vector) * N::LANES)));
                }
                add_to_rows(tile.add(2 * point.place() + at * N::LANES), &tables.rows, [rows], [strip]);
            });
        }
    }
}

#[inline(always)]
unsafe fn interpolate_one<T: Real, N: Vector<Scalar = T>>(
    tables: &Tables<T>,
    points: &[Point<T>],
    tile: *const T,
    values: *mut T,
) {
    let ((mut block, [mut products, ..]), vectors) = (scratch(), tables.last_vectors());
    // SAFETY: the promises of `Loops::interpolate`. What a row's last vector reads past its end has weight zero.
    unsafe {
        for (number, point) in points.iter().enumerate() {
            if number % BLOCK == 0 {
                tables.weigh::<N>(&points[number..], &mut block);
            }
            fetch_ahead(points, number, values, 2);
            let weights = block.0.as_ptr().add(number % BLOCK * tables.pitch);
            let (rows, mut total) = (tables.row_weights::<N>(weights, &mut products), N::splat(T::zero()));
            for_each_strip!(vectors, 4, |at, K| {
                let sums = sum_of_rows::<T, N, K>(tile.add(2 * point.place() + at * N::LANES), &tables.rows, rows);
                for (vector, sum) in sums.iter().enumerate() {
                    total = total.add_product(*sum, N::load(weights.add(tables.last + (at + vector) * N::LANES)));
                }
            });
            let (mut parts, mut len) = ([T::zero(); 8], N::LANES);
            total.store(parts.as_mut_ptr());
            while len > 2 {
                len /= 2;
                for place in 0..len {
                    parts[place] += parts[place + len];
                }
            }
            values.add(2 * point.index()).cast::<[T; 2]>().write([parts[0], parts[1]]);
        }
    }
}

/// The weights of the rows of each of `G` points, whose own `weights` follow one another.
#[inline(always)]
unsafe fn weights_of_rows<T: Real, N: Vector<Scalar = T>, const G: usize>(
    tables: &Tables<T>,
    weights: *const T,
    products: &mut [RowWeights<T>; LARGEST_GROUP],
) -> [*const T; G] {
    let mut rows = [weights; G];
    for point in 0..G {
        // SAFETY: the caller has `N`, and the weights of `G` points.
        rows[point] = unsafe { tables.row_weights::<N>(weights.add(point * tables.pitch), &mut products[point]) };
    }
    rows
}

#[inline(always)]
unsafe fn spread_stack<T: Real, N: Vector<Scalar = T>, C: Vector<Scalar = T>>(
    tables: &Tables<T>,
    mut points: &[Point<T>],
    values: *const T,
    tile: *mut T,
) {
    let mut products = scratch().1;
    // SAFETY: the promises of `Loops::spread`.
    unsafe {
        for_each_group!(tables, points, values, |weights, G| {
            let rows = weights_of_rows::<T, N, G>(tables, weights, &mut products);
            for_each_strip!(tables.width, longest_strip(C::REGISTERS, G), |at, K| {
                let mut strips = [[C::splat(T::zero()); K]; G];
                for point in 0..G {
                    let value = C::load(values.add(points[point].index() * C::LANES));
                    let along = weights.add(point * tables.pitch + tables.last + at);
                    for cell in 0..K {
                        strips[point][cell] = value.mul(C::splat(*along.add(cell)));
                    }
                }
                add_to_rows(tile.add((points[0].place() + at) * C::LANES), &tables.rows, rows, strips);
            });
        });
    }
}

#[inline(always)]
unsafe fn interpolate_stack<T: Real, N: Vector<Scalar = T>, C: Vector<Scalar = T>>(
    tables: &Tables<T>,
    mut points: &[Point<T>],
    tile: *const T,
    values: *mut T,
) {
    let mut products = scratch().1;
    // SAFETY: the promises of `Loops::interpolate`.
    unsafe {
        for_each_group!(tables, points, values, |weights, G| {
            let rows = weights_of_rows::<T, N, G>(tables, weights, &mut products);
            let mut totals = [C::splat(T::zero()); G];
            for_each_strip!(tables.width, longest_strip(C::REGISTERS, G), |at, K| {
                let (first, mut sums) = (tile.add((points[0].place() + at) * C::LANES), [[C::splat(T::zero()); K]; G]);
                for (row, &start) in tables.rows.iter().enumerate() {
                    for cell in 0..K {
                        let stored = C::load(first.add(start + cell * C::LANES));
                        for point in 0..G {
                            sums[point][cell] = sums[point][cell].add_product(stored, C::splat(*rows[point].add(row)));
                        }
                    }
                }
                for point in 0..G {
                    let along = weights.add(point * tables.pitch + tables.last + at);
                    for cell in 0..K {
                        totals[point] = totals[point].add_product(sums[point][cell], C::splat(*along.add(cell)));
                    }
                }
            });
            for point in 0..G {
                totals[point].store(values.add(points[point].index() * C::LANES));
            }
        });
    }
}
