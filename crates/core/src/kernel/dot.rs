//! Weighted sums in double precision, for the built-in check.

use num_complex::Complex64;

use crate::geometry::Domain;
use crate::memory::Real;

/// Σ weight × value, with no conjugate, and Σ |value|². There is a weight for each value.
#[inline]
pub fn weighted_sum<T: Real>(reals: &[T], domain: Domain, weights: &[Complex64]) -> (Complex64, f64) {
    assert_eq!(reals.len(), weights.len() * domain.width());
    #[cfg(target_arch = "x86_64")]
    if weights.len() >= avx2::STEP && super::isa::Isa::chosen() >= super::isa::Isa::Avx2 {
        let (bulk, rest) = weights.split_at(weights.len() / avx2::STEP * avx2::STEP);
        let (first, last) = reals.split_at(bulk.len() * domain.width());
        // SAFETY: the processor has AVX2 and FMA, and `first` holds a value for each weight of `bulk`.
        let (sum, squares) = unsafe { avx2::weighted_sum(first, domain, bulk) };
        let rest = portable(last, domain, rest);
        return (sum + rest.0, squares + rest.1);
    }
    portable(reals, domain, weights)
}

/// Several sums side by side, which a compiler may keep in vectors.
fn portable<T: Real>(reals: &[T], domain: Domain, weights: &[Complex64]) -> (Complex64, f64) {
    const WAYS: usize = 4;
    let (mut sums, mut squares) = ([Complex64::ZERO; WAYS], [0.0; WAYS]);
    for (reals, weights) in reals.chunks(WAYS * domain.width()).zip(weights.chunks(WAYS)) {
        for (way, (value, weight)) in reals.chunks_exact(domain.width()).zip(weights).enumerate() {
            let value = Complex64::new(value[0].into(), value.get(1).map_or(0.0, |&part| part.into()));
            sums[way] += weight * value;
            squares[way] += value.norm_sqr();
        }
    }
    (sums.iter().sum(), squares.iter().sum())
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{Complex64, Domain, Real};

    /// Values in one turn of the loop: four vectors of weights.
    pub const STEP: usize = 8;

    /// # Safety
    /// The processor has AVX2 and FMA. The weights are a multiple of [`STEP`], and each has its value.
    #[target_feature(enable = "avx2,fma")]
    pub unsafe fn weighted_sum<T: Real>(reals: &[T], domain: Domain, weights: &[Complex64]) -> (Complex64, f64) {
        let (values, factors) = (reals.as_ptr(), weights.as_ptr().cast::<f64>());
        // SAFETY: the loops below ask only for four reals that lie in `reals`, whose type is `f32` or `f64`.
        let value = |at: usize| unsafe {
            match size_of::<T>() {
                4 => _mm256_cvtps_pd(_mm_loadu_ps(values.add(at).cast())),
                _ => _mm256_loadu_pd(values.add(at).cast()),
            }
        };
        // SAFETY: likewise, for two weights.
        let weight = |at: usize| unsafe { _mm256_loadu_pd(factors.add(2 * at)) };
        // The weights times the values' real parts, and times their imaginary parts.
        let [mut by_re, mut by_im, mut squares] = [[_mm256_setzero_pd(); 4]; 3];
        if domain == Domain::Complex {
            for first in (0..weights.len()).step_by(STEP) {
                for way in 0..4 {
                    let (x, w) = (value(2 * first + 4 * way), weight(first + 2 * way));
                    by_re[way] = _mm256_fmadd_pd(_mm256_movedup_pd(x), w, by_re[way]);
                    by_im[way] = _mm256_fmadd_pd(_mm256_permute_pd::<0b1111>(x), w, by_im[way]);
                    squares[way] = _mm256_fmadd_pd(x, x, squares[way]);
                }
            }
        } else {
            for first in (0..weights.len()).step_by(STEP) {
                for way in [0, 2] {
                    let (x, at) = (value(first + 2 * way), first + 2 * way);
                    by_re[way] = _mm256_fmadd_pd(_mm256_permute4x64_pd::<0b0101_0000>(x), weight(at), by_re[way]);
                    let upper = _mm256_permute4x64_pd::<0b1111_1010>(x);
                    by_re[way + 1] = _mm256_fmadd_pd(upper, weight(at + 2), by_re[way + 1]);
                    squares[way] = _mm256_fmadd_pd(x, x, squares[way]);
                }
            }
        }
        let total = |[a, b, c, d]: [__m256d; 4]| {
            let lanes: [f64; 4] = bytemuck::cast(_mm256_add_pd(_mm256_add_pd(a, b), _mm256_add_pd(c, d)));
            Complex64::new(lanes[0] + lanes[2], lanes[1] + lanes[3])
        };
        let (by_re, by_im, squares) = (total(by_re), total(by_im), total(squares));
        (Complex64::new(by_re.re - by_im.im, by_re.im + by_im.re), squares.re + squares.im)
    }
}
