//! Weighted sums in double precision, for the built-in check.

use num_complex::Complex64;

use crate::geometry::Domain;
use crate::memory::Real;
use crate::simd::{self, Isa, MAX_LANES, Pair, Vector};

/// Σ weight × value, with no conjugate, and Σ |value|². There is a weight for each value.
#[inline]
pub fn weighted_sum<T: Real>(reals: &[T], domain: Domain, weights: &[Complex64]) -> (Complex64, f64) {
    assert_eq!(reals.len(), weights.len() * domain.width());
    match domain {
        Domain::Real => of_width::<T, 1>(reals, weights),
        Domain::Complex => of_width::<T, 2>(reals, weights),
    }
}

fn of_width<T: Real, const WIDTH: usize>(reals: &[T], weights: &[Complex64]) -> (Complex64, f64) {
    // SAFETY: the processor has the instructions that were chosen.
    unsafe {
        match Isa::chosen() {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => in_vectors::<T, simd::x86::Avx512Double, WIDTH>(reals, weights),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => in_vectors::<T, simd::x86::Avx2Double, WIDTH>(reals, weights),
            _ => in_vectors::<T, simd::Portable<f64, 2>, WIDTH>(reals, weights),
        }
    }
}

/// # Safety
/// The processor has `V`'s instructions.
unsafe fn in_vectors<T: Real, V: Vector<Scalar = f64>, const WIDTH: usize>(
    reals: &[T],
    weights: &[Complex64],
) -> (Complex64, f64) {
    let (bulk, mut lanes) = (weights.len() / V::LANES * V::LANES, [[0.0; MAX_LANES / 2]; 3]);
    // SAFETY: the caller's promise. Each load is of a chunk of `LANES` values, and `lanes` has room for a vector.
    unsafe {
        V::compiled(
            #[inline(always)]
            || {
                // Each product has a sum of its own, so that none waits for another.
                let [mut by_re, mut by_im, mut squares] = [Pair::<V>::zero(); 3];
                let mut wide = [0.0; MAX_LANES];
                for first in 0..bulk / V::LANES {
                    let chunk = &reals[first * V::LANES * WIDTH..][..V::LANES * WIDTH];
                    for at in 0..V::LANES * WIDTH {
                        wide[at] = chunk[at].into();
                    }
                    let weight = Pair::<V>::load(weights.as_ptr().add(first * V::LANES).cast());
                    let x = if WIDTH == 2 {
                        Pair::load(wide.as_ptr())
                    } else {
                        Pair::real(V::load(wide.as_ptr()).placed())
                    };
                    by_re =
                        Pair { re: by_re.re.add_product(weight.re, x.re), im: by_re.im.add_product(weight.im, x.re) };
                    squares.re = squares.re.add_product(x.re, x.re);
                    if WIDTH == 2 {
                        by_im.re = by_im.re.sub_product(weight.im, x.im);
                        by_im.im = by_im.im.add_product(weight.re, x.im);
                        squares.im = squares.im.add_product(x.im, x.im);
                    }
                }
                by_re.re.add(by_im.re).store(lanes[0].as_mut_ptr());
                by_re.im.add(by_im.im).store(lanes[1].as_mut_ptr());
                squares.re.add(squares.im).store(lanes[2].as_mut_ptr());
            },
        );
    }
    let [re, im, mut squares] = lanes.map(|lanes| lanes[..V::LANES].iter().sum());
    let mut sum = Complex64::new(re, im);
    for (value, weight) in reals[bulk * WIDTH..].chunks_exact(WIDTH).zip(&weights[bulk..]) {
        let value = Complex64::new(value[0].into(), value.get(1).map_or(0.0, |&part| part.into()));
        sum += weight * value;
        squares += value.norm_sqr();
    }
    (sum, squares)
}
