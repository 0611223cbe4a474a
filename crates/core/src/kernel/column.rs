//! A tile of one column, and the transposition of dense lines into it and back.

use crate::geometry::Domain;
use crate::program::Run;
use crate::simd::{ColumnStrip, MAX_LANES, Pair, Vector, load_columns, unrolled};

/// Where the line of each lane starts, and the reals in each of its values.
type DenseLines<T> = ([*mut T; MAX_LANES], usize);

/// It has a pair for each logical value or, where the lines hold reals, perhaps just a vector.
#[derive(Clone, Copy)]
pub struct Column<V> {
    pub first: *mut V,
    pub domain: Domain,
}

impl<V: Vector> Column<V> {
    #[inline(always)]
    pub fn row(&self, index: usize) -> *mut V {
        self.first.wrapping_add(index * self.domain.width())
    }

    /// # Safety
    /// It has these rows.
    pub unsafe fn clear(&self, start: usize, len: usize) {
        // SAFETY: the caller's promise; zero bytes are zeros.
        unsafe { self.row(start).write_bytes(0, len * self.domain.width()) }
    }

    /// # Safety
    /// It has this row.
    #[inline(always)]
    pub unsafe fn set_real(&self, index: usize, value: V) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.domain == Domain::Real {
                *self.row(index) = value
            } else {
                *self.row(index).cast() = Pair::real(value)
            }
        }
    }
}

#[inline(always)]
fn weighted<V: Vector>(mut strip: ColumnStrip<V>, weight: f64) -> ColumnStrip<V> {
    if weight != 1.0 {
        // SAFETY: a vector exists.
        let weight = unsafe { V::constant(weight) };
        unrolled!(i in 0..V::STRIP, { strip[i] = strip[i].mul(weight) });
    }
    strip
}

/// The last strip of a run overlaps the one before it.
///
/// # Safety
/// Here and below: the processor has `V`, and both the lines and the tile hold the run.
pub unsafe fn gather_dense<V: Vector>(lines: &DenseLines<V::Scalar>, run: &Run, tile: Column<V>) {
    // SAFETY: the caller's promise, and the run holds at least one strip.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let ((starts, width), weight) = (*lines, run.weight);
                let (first, reals, is_packed) = (run.stored * width, run.len * width, width == tile.domain.width());
                let rows = tile.row(run.logical);
                for strip in 0..reals.div_ceil(V::STRIP) {
                    let at = (strip * V::STRIP).min(reals - V::STRIP);
                    let columns = load_columns::<V>(
                        #[inline(always)]
                        |lane| starts[lane].add(first + at),
                    );
                    let columns = weighted(columns, weight);
                    if is_packed {
                        unrolled!(i in 0..V::STRIP, { *rows.add(at + i) = columns[i] });
                    } else {
                        unrolled!(i in 0..V::STRIP, { *rows.cast::<Pair<V>>().add(at + i) = Pair::real(columns[i]) });
                    }
                }
            },
        )
    }
}

/// The last square of a run overlaps the one before it.
pub unsafe fn scatter_dense<V: Vector>(lines: &DenseLines<V::Scalar>, run: &Run, tile: Column<V>) {
    // SAFETY: the caller's promise, and the run holds at least one square.
    unsafe {
        if lines.1 == tile.domain.width() {
            scatter_squares::<V, 1>(lines, run, tile.row(run.logical))
        } else {
            scatter_squares::<V, 2>(lines, run, tile.row(run.logical))
        }
    }
}

/// The stored reals are `STEP` vectors apart in the tile.
unsafe fn scatter_squares<V: Vector, const STEP: usize>(lines: &DenseLines<V::Scalar>, run: &Run, rows: *const V) {
    // SAFETY: the caller's promise.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let ((starts, width), weight) = (*lines, run.weight);
                let (first, reals) = (run.stored * width, run.len * width);
                for square in 0..reals.div_ceil(V::LANES) {
                    let at = (square * V::LANES).min(reals - V::LANES);
                    unrolled!(strip in 0..V::LANES / V::STRIP, {
                        let lane = V::LANES - (strip + 1) * V::STRIP;
                        let lines = load_columns::<V>(
                            #[inline(always)]
                            |i| rows.add((at + i) * STEP).cast::<V::Scalar>().add(lane),
                        );
                        let lines = weighted(lines, weight);
                        for i in (0..V::STRIP).rev() {
                            lines[i].store(starts[lane + i].add(first + at));
                        }
                    });
                }
            },
        )
    }
}
