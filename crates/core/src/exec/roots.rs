//! All the roots of unity of a huge order, from two tables of about its square root.

use num_complex::Complex64;

use crate::kernel::root_of_unity;

pub struct Roots {
    coarse: Vec<Complex64>,
    /// Each less 1, so that the product below is rounded only once where it matters.
    fine: Vec<Complex64>,
    bits: u32,
}

impl Roots {
    /// For exp(−2πi k/n), or for its conjugate.
    pub fn new(n: usize, conjugate: bool) -> Self {
        let bits = n.isqrt().next_power_of_two().ilog2();
        let root = |k: usize| if conjugate { root_of_unity(k, n).conj() } else { root_of_unity(k, n) };
        let less_one = |k: usize| Complex64::new(-2.0 * root_of_unity(k, 2 * n).im.powi(2), root(k).im);
        Self {
            coarse: (0..n).step_by(1 << bits).map(root).collect(),
            fine: (0..1 << bits).map(less_one).collect(),
            bits,
        }
    }

    /// Root `k`, which is below the order.
    #[inline]
    pub fn get(&self, k: usize) -> Complex64 {
        let coarse = self.coarse[k >> self.bits];
        coarse + coarse * self.fine[k & ((1 << self.bits) - 1)]
    }
}
