//! A line op by its definition, in O(n²): the truth that tests compare with.

use std::f64::consts::FRAC_PI_2;

use num_complex::Complex64;

use super::{Core, LineOp};
use crate::geometry::Domain;

/// The stored output for a stored input, both in index order: an interleave is ignored.
pub fn apply(op: &LineOp, stored: &[Complex64]) -> Vec<Complex64> {
    assert_eq!(stored.len(), op.input.len);
    let within = |domain: Domain, x: Complex64| if domain == Domain::Real { x.re.into() } else { x };
    let mut input = vec![Complex64::ZERO; op.core.logical_lengths(op.length).0];
    for run in &op.input.runs {
        (0..run.len)
            .for_each(|i| input[run.logical + i] += within(op.input.domain, stored[run.stored + i]) * run.weight);
    }
    let output = core(op.core, op.length, &input);
    let mut result = vec![Complex64::ZERO; op.output.len];
    for run in &op.output.runs {
        (0..run.len).for_each(|i| result[run.stored + i] += output[run.logical + i] * (run.weight * op.scale));
    }
    result.into_iter().map(|x| within(op.output.domain, x)).collect()
}

fn core(core: Core, n: usize, x: &[Complex64]) -> Vec<Complex64> {
    let period = match core {
        Core::Copy => return x.to_vec(),
        Core::Cosine(1) => 2 * (n - 1),
        Core::Sine(1) => 2 * (n + 1),
        Core::Cosine(_) | Core::Sine(_) => 8 * n,
        _ => n,
    };
    let circle: Vec<_> = (0..period).map(|k| turn(k, period)).collect();
    let cis = |k: usize| circle[k % period];
    let twice = |unless: bool| if unless { 1.0 } else { 2.0 };
    let term = |j: usize, k: usize| match core {
        Core::Forward => x[j] * cis(j * k).conj(),
        Core::Backward => x[j] * cis(j * k),
        Core::RealToHalf => x[j].re * cis(j * k).conj(),
        Core::HalfToReal if j == 0 || 2 * j == n => (x[j].re * cis(j * k).re).into(),
        Core::HalfToReal => (2.0 * (x[j] * cis(j * k)).re).into(),
        Core::Cosine(1) => x[j] * twice(j == 0 || j == n - 1) * cis(j * k).re,
        Core::Cosine(2) => x[j] * 2.0 * cis(2 * k * (2 * j + 1)).re,
        Core::Cosine(3) => x[j] * twice(j == 0) * cis(2 * j * (2 * k + 1)).re,
        Core::Cosine(_) => x[j] * 2.0 * cis((2 * j + 1) * (2 * k + 1)).re,
        Core::Sine(1) => x[j] * 2.0 * cis((j + 1) * (k + 1)).im,
        Core::Sine(2) => x[j] * 2.0 * cis(2 * (k + 1) * (2 * j + 1)).im,
        Core::Sine(3) => x[j] * twice(j == n - 1) * cis(2 * (j + 1) * (2 * k + 1)).im,
        Core::Sine(_) => x[j] * 2.0 * cis((2 * j + 1) * (2 * k + 1)).im,
        Core::Copy => unreachable!(),
    };
    (0..core.logical_lengths(n).1).map(|k| compensated_sum((0..x.len()).map(|j| term(j, k)))).collect()
}

/// exp(2πi k/n), from the nearest quarter turn. It shares no code with the kernel's roots.
fn turn(k: usize, n: usize) -> Complex64 {
    let quarters = (4 * k + n / 2) / n;
    let rest = (4 * k) as f64 - (quarters * n) as f64;
    Complex64::cis(FRAC_PI_2 * (rest / n as f64)) * Complex64::I.powu(quarters as u32)
}

fn compensated_sum(terms: impl Iterator<Item = Complex64>) -> Complex64 {
    let (mut sum, mut lost) = (Complex64::ZERO, Complex64::ZERO);
    for term in terms {
        let next = sum + term;
        let taken = next - sum;
        lost += (sum - (next - taken)) + (term - taken);
        sum = next;
    }
    sum + lost
}
