//! Every core is y[k] = Σ d[j] x[j] K(j, k), where d is 1 or 2 and K is a sum of one or two terms
//! c·exp(±2πi (j + a)(k + b) / P).

use num_complex::Complex64;

use crate::kernel::{reference_dft, root_of_unity};
use crate::program::{Core, LineOp};

/// A core's matrix: the sum over `terms` of c·exp(sign·2πi (2j + a)(2k + b) / 4P).
pub struct CoreMatrix {
    pub period: usize,
    pub a: usize,
    pub b: usize,
    pub terms: Vec<(i128, Complex64)>,
}

impl CoreMatrix {
    pub fn of(line: &LineOp) -> Self {
        let (half, half_i) = (Complex64::new(0.5, 0.0), Complex64::new(0.0, 0.5));
        let (a, b, terms) = match line.core {
            Core::Forward | Core::RealToHalf => (0, 0, vec![(-1, Complex64::ONE)]),
            Core::Backward | Core::HalfToReal | Core::Copy => (0, 0, vec![(1, Complex64::ONE)]),
            Core::Cosine(kind) => (usize::from(kind % 2 == 0), usize::from(kind > 2), vec![(1, half), (-1, half)]),
            Core::Sine(kind) => {
                (1 + usize::from(kind % 2), 1 + usize::from(kind < 3), vec![(1, -half_i), (-1, half_i)])
            }
        };
        Self { period: line.core.period(line.length), a, b, terms }
    }

    /// Σ K(j, k)·after[k] for each j below `inputs`.
    pub fn transposed(&self, after: &[Complex64], inputs: usize) -> Vec<Complex64> {
        let Self { period, a, b, .. } = *self;
        let mut before = vec![Complex64::ZERO; inputs];
        for &(sign, factor) in &self.terms {
            let turn = |quarters: usize| match quarters {
                0 => Complex64::ONE,
                _ if sign < 0 => root_of_unity(quarters, 4 * period),
                _ => root_of_unity(quarters, 4 * period).conj(),
            };
            let mut line = vec![Complex64::ZERO; period];
            line.iter_mut().zip(after).enumerate().for_each(|(k, (entry, weight))| *entry = weight * turn(2 * a * k));
            reference_dft(&mut line, sign as i32);
            for (j, (weight, entry)) in before.iter_mut().zip(line).enumerate() {
                *weight += factor * entry * turn(2 * b * j + a * b);
            }
        }
        before
    }
}
