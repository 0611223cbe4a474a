//! Every core as one complex DFT between two cheap maps, on a line of complex values.
//!
//! The cosine transforms of types 2 to 4 put the even samples first and the odd ones last, reversed, which turns
//! their cosines into the real parts of a DFT of the same length. A sine transform is the cosine transform of its
//! type with one side reversed and the other's signs alternating.

use num_complex::Complex;

use super::Core;
use super::roots::{root_of_unity, rounded};
use crate::memory::Real;

/// The length of the complex DFT.
pub fn dft_length(core: Core, n: usize) -> usize {
    match core {
        Core::Copy | Core::Cosine(1) | Core::Sine(1) => core.period(n),
        _ => n,
    }
}

pub fn twiddle_count(core: Core, n: usize) -> usize {
    match core {
        Core::Cosine(2 | 3) | Core::Sine(2 | 3) => n,
        Core::Cosine(4) | Core::Sine(4) => 2 * n,
        _ => 0,
    }
}

pub struct Embedding<T> {
    core: Core,
    n: usize,
    twiddles: Vec<Complex<T>>,
}

impl<T: Real> Embedding<T> {
    pub fn new(core: Core, n: usize) -> Self {
        let twiddle = |k: usize| match core {
            Core::Cosine(4) | Core::Sine(4) if k < n => root_of_unity(2 * k + 1, 8 * n),
            Core::Cosine(4) | Core::Sine(4) => root_of_unity(k - n, 2 * n),
            _ => root_of_unity(k, 4 * n),
        };
        Self { core, n, twiddles: (0..twiddle_count(core, n)).map(|k| rounded(twiddle(k))).collect() }
    }

    /// Replaces the logical input at the start of `line` by the logical output. `dft` is the forward transform, or
    /// the backward one for the two cores that are.
    pub fn apply(&self, line: &mut [Complex<T>], work: &mut [Complex<T>], mut dft: impl FnMut(&mut [Complex<T>])) {
        let (n, zero) = (self.n, T::zero());
        let alternate = |line: &mut [Complex<T>]| line.iter_mut().skip(1).step_by(2).for_each(|x| *x = -*x);
        let line = &mut line[..n];
        match self.core {
            Core::Copy => {}
            Core::Forward | Core::Backward => dft(line),
            Core::RealToHalf => {
                line.iter_mut().for_each(|x| x.im = zero);
                dft(line);
                self.clear_real_frequencies(line);
            }
            Core::HalfToReal => {
                self.clear_real_frequencies(line);
                (1..n.div_ceil(2)).for_each(|k| line[n - k] = line[k].conj());
                dft(line);
                line.iter_mut().for_each(|x| x.im = zero);
            }
            Core::Cosine(1) => {
                work[..n].copy_from_slice(line);
                (1..n - 1).for_each(|j| work[2 * (n - 1) - j] = line[j]);
                dft(work);
                line.copy_from_slice(&work[..n]);
            }
            Core::Sine(1) => {
                (work[0], work[n + 1]) = Default::default();
                (0..n).for_each(|j| (work[j + 1], work[2 * n + 1 - j]) = (line[j], -line[j]));
                dft(work);
                (0..n).for_each(|k| line[k] = Complex::new(-work[k + 1].im, work[k + 1].re));
            }
            Core::Cosine(kind) => self.cosine(kind, line, work, dft),
            Core::Sine(2) => {
                alternate(line);
                self.cosine(2, line, work, dft);
                line.reverse();
            }
            Core::Sine(kind) => {
                line.reverse();
                self.cosine(kind, line, work, dft);
                alternate(line);
            }
        }
    }

    fn clear_real_frequencies(&self, line: &mut [Complex<T>]) {
        line[0].im = T::zero();
        if self.n.is_multiple_of(2) {
            line[self.n / 2].im = T::zero();
        }
    }

    fn cosine(
        &self,
        kind: u8,
        line: &mut [Complex<T>],
        work: &mut [Complex<T>],
        mut dft: impl FnMut(&mut [Complex<T>]),
    ) {
        let (n, w) = (self.n, &self.twiddles);
        let folded = |j: usize| if j.is_multiple_of(2) { j / 2 } else { n - 1 - j / 2 };
        match kind {
            2 => {
                (0..n).for_each(|j| work[folded(j)] = line[j]);
                dft(work);
                line[0] = work[0] + work[0];
                (1..n).for_each(|k| line[k] = w[k] * work[k] + w[k].conj() * work[n - k]);
            }
            3 => {
                work[0] = line[0];
                (1..n).for_each(|k| work[k] = w[k] * line[k] + w[n - k].conj() * line[n - k]);
                dft(work);
                (0..n).for_each(|j| line[j] = work[folded(j)]);
            }
            _ => {
                (0..n).for_each(|j| work[folded(j)] = w[n + folded(j)] * if j % 2 == 0 { line[j] } else { -line[j] });
                dft(work);
                (0..n).for_each(|k| line[k] = w[k] * work[k] + w[k].conj() * work[n - 1 - k]);
            }
        }
    }
}
