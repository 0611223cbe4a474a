//! Finding and filling the cells that have no finite value.

use crate::geometry::Dims;
use crate::memory::{Block, Real};

/// A cell that cannot be computed with. Flaws order as their cells do in C order.
#[derive(Clone, Copy, Debug)]
pub struct Flaw {
    pub index: Dims,
    /// Its stored value is finite, but not in single precision.
    pub too_large: bool,
}

impl Flaw {
    pub fn earlier(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        one.into_iter().chain(other).min_by(|a, b| a.index.cmp(&b.index))
    }
}

#[inline(always)]
fn sums_to_zero<T: Real>(reals: &[T]) -> bool {
    // Zero times a number is zero, and times anything else NaN. Separate sums let the compiler use vectors.
    let mut sums = [T::zero(); 64];
    let (groups, rest) = reals.as_chunks::<64>();
    for group in groups {
        sums.iter_mut().zip(group).for_each(|(sum, &real)| *sum += real * T::zero());
    }
    rest.iter().all(|real| real.is_finite())
        && (groups.is_empty() || sums.iter().fold(true, |all, sum| all & sum.is_zero()))
}

fn all_finite<T: Real>(reals: &[T]) -> bool {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide<T: Real>(reals: &[T]) -> bool {
            sums_to_zero(reals)
        }
        // SAFETY: the processor has AVX2.
        return unsafe { wide(reals) };
    }
    sums_to_zero(reals)
}

/// Gives `fill` to the cells that are not finite, and returns the first that is left so. If the values were
/// `narrowed`, an infinity stands for a finite value, and is never filled.
pub fn mend<T: Real>(block: &mut Block<'_, T>, fill: Option<f64>, narrowed: bool) -> Option<Flaw> {
    if block.as_packed().is_some_and(all_finite) {
        return None;
    }
    let (axis, width, mut first) = (block.view().dense_axis(), block.view().domain.width(), None);
    block.for_each_row_mut(|global, row| {
        if all_finite(row) {
            return;
        }
        for (at, cell) in row.chunks_exact_mut(width).enumerate() {
            if cell.iter().all(|real| real.is_finite()) {
                continue;
            }
            let too_large = narrowed && !cell.iter().any(|real| real.is_nan());
            let (Some(fill), false) = (fill, too_large) else {
                first = Flaw::earlier(first, Some(Flaw { index: global.with(axis, global[axis] + at), too_large }));
                return;
            };
            cell.fill(T::zero());
            cell[0] = T::nearest(fill);
        }
    });
    first
}
