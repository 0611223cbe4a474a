//! Every core as one complex DFT between two cheap maps.
//!
//! The cosine transforms of types 2 to 4 put the even samples first and the odd ones last, reversed, which turns
//! their cosines into the real parts of a DFT of the same length. A sine transform is the cosine transform of its
//! type with one side reversed and the other's signs alternating.
//!
//! A real transform of even length takes its samples in twos as complex values, and unfolds their DFT. Two lines
//! never share a DFT, so neither's size or NaN can spoil the other.

use num_complex::{Complex, Complex64};

use super::roots::{root_of_unity, rounded};
use crate::geometry::Domain;
use crate::memory::Real;
use crate::program::Core;
use crate::simd::{Pair, Vector};

/// The length of the complex DFT.
pub fn dft_length(core: Core, n: usize) -> usize {
    match core {
        Core::Copy | Core::Cosine(1) | Core::Sine(1) => core.period(n),
        Core::RealToHalf | Core::HalfToReal if n.is_multiple_of(2) => n / 2,
        _ => n,
    }
}

pub fn is_backward(core: Core) -> bool {
    matches!(core, Core::Backward | Core::HalfToReal)
}

/// Whether the core needs maps around its DFT.
#[inline]
pub fn has_maps(core: Core) -> bool {
    !matches!(core, Core::Copy | Core::Forward | Core::Backward)
}

pub fn twiddle_count(core: Core, n: usize) -> usize {
    match core {
        Core::RealToHalf | Core::HalfToReal if n.is_multiple_of(2) => n / 4 + 1,
        Core::Cosine(2 | 3) | Core::Sine(2 | 3) => n,
        Core::Cosine(4) | Core::Sine(4) => 2 * n,
        _ => 0,
    }
}

/// The domains of the logical input and output of an FFT.
#[inline]
pub fn logical_domains(core: Core) -> (Domain, Domain) {
    let real_for = |real: Core| if core == real { Domain::Real } else { Domain::Complex };
    (real_for(Core::RealToHalf), real_for(Core::HalfToReal))
}

/// What the maps leave to be multiplied by, along with the op's scale.
pub fn gain(core: Core, n: usize) -> f64 {
    if core == Core::HalfToReal && n.is_multiple_of(2) { 2.0 } else { 1.0 }
}

/// What [`unfold`] takes for frequency `k` of a real transform of length `n`.
pub fn unfolding_twiddle(core: Core, k: usize, n: usize) -> Complex64 {
    let twiddle = 0.5 * (1.0 - Complex64::I * root_of_unity(k, n));
    if is_backward(core) { twiddle.conj() } else { twiddle }
}

/// From values k and n/2 − k of the packed samples' DFT to those of the real transform, and the other way.
#[inline(always)]
pub fn unfold<V: Vector>(low: Pair<V>, high: Pair<V>, twiddle: Pair<V>) -> (Pair<V>, Pair<V>) {
    let turned = Pair { re: low.re.sub(high.re), im: low.im.add(high.im) } * twiddle;
    (
        Pair { re: turned.re.add(high.re), im: turned.im.sub(high.im) },
        Pair { re: low.re.sub(turned.re), im: turned.im.sub(low.im) },
    )
}

pub struct Embedding<T> {
    core: Core,
    n: usize,
    twiddles: Vec<Complex<T>>,
}

impl<T: Real> Embedding<T> {
    pub fn new(core: Core, n: usize) -> Self {
        let twiddle = |k: usize| match core {
            Core::RealToHalf | Core::HalfToReal => unfolding_twiddle(core, k, n),
            Core::Cosine(4) | Core::Sine(4) if k < n => root_of_unity(2 * k + 1, 8 * n),
            Core::Cosine(4) | Core::Sine(4) => root_of_unity(k - n, 2 * n),
            _ => root_of_unity(k, 4 * n),
        };
        Self { core, n, twiddles: (0..twiddle_count(core, n)).map(|k| rounded(twiddle(k))).collect() }
    }

    /// From the logical input `x` to the DFT's input `y`.
    #[inline(always)]
    pub fn before<V: Vector<Scalar = T>>(&self, x: &[Pair<V>], y: &mut [Pair<V>]) {
        let (n, half, w) = (self.n, self.n / 2, &self.twiddles[..]);
        let is_sine = matches!(self.core, Core::Sine(_));
        match self.core {
            Core::RealToHalf if n % 2 == 0 => {
                for j in 0..half {
                    y[j] = Pair { re: x[2 * j].re, im: x[2 * j + 1].re };
                }
            }
            Core::RealToHalf => {
                for j in 0..n {
                    y[j] = Pair::real(x[j].re);
                }
            }
            Core::HalfToReal if n % 2 == 0 => {
                y[0] = Pair { re: x[0].re.add(x[half].re), im: x[0].re.sub(x[half].re) }.scaled(x[0].constant(0.5));
                for k in 1..w.len() {
                    (y[k], y[half - k]) = unfold(x[k], x[half - k], x[k].filled(w[k]));
                }
            }
            Core::HalfToReal => {
                y[0] = Pair::real(x[0].re);
                for k in 1..half + 1 {
                    (y[k], y[n - k]) = (x[k], x[k].conj());
                }
            }
            Core::Cosine(1) => {
                (y[0], y[n - 1]) = (x[0], x[n - 1]);
                for j in 1..n - 1 {
                    (y[j], y[2 * (n - 1) - j]) = (x[j], x[j]);
                }
            }
            Core::Sine(1) => {
                y[0] = x[0].filled(Complex::default());
                y[n + 1] = y[0];
                for j in 0..n {
                    (y[j + 1], y[2 * n + 1 - j]) = (x[j], -x[j]);
                }
            }
            Core::Cosine(2) | Core::Sine(2) => {
                for j in 0..n {
                    y[folded(j, n)] = negated(is_sine && j % 2 == 1, x[j]);
                }
            }
            Core::Cosine(3) | Core::Sine(3) => {
                y[0] = x[mirrored(is_sine, 0, n)];
                for k in 1..n {
                    y[k] =
                        x[mirrored(is_sine, k, n)].times(w[k]) + x[mirrored(is_sine, n - k, n)].times(w[n - k].conj());
                }
            }
            Core::Cosine(_) | Core::Sine(_) => {
                for j in 0..n {
                    y[folded(j, n)] = negated(j % 2 == 1, x[mirrored(is_sine, j, n)]).times(w[n + folded(j, n)]);
                }
            }
            Core::Copy | Core::Forward | Core::Backward => unreachable!("it has no maps"),
        }
    }

    /// From the DFT's output `y` to the logical output `x`.
    #[inline(always)]
    pub fn after<V: Vector<Scalar = T>>(&self, y: &[Pair<V>], x: &mut [Pair<V>]) {
        let (n, half, w) = (self.n, self.n / 2, &self.twiddles[..]);
        let is_sine = matches!(self.core, Core::Sine(_));
        match self.core {
            Core::RealToHalf if n % 2 == 0 => {
                (x[0], x[half]) = (Pair::real(y[0].re.add(y[0].im)), Pair::real(y[0].re.sub(y[0].im)));
                for k in 1..w.len() {
                    (x[k], x[half - k]) = unfold(y[k], y[half - k], y[k].filled(w[k]));
                }
            }
            Core::RealToHalf => {
                x[0] = Pair::real(y[0].re);
                x[1..=half].copy_from_slice(&y[1..=half]);
            }
            Core::HalfToReal if n % 2 == 0 => {
                for j in 0..half {
                    (x[2 * j], x[2 * j + 1]) = (Pair::real(y[j].re), Pair::real(y[j].im));
                }
            }
            Core::HalfToReal => {
                for j in 0..n {
                    x[j] = Pair::real(y[j].re);
                }
            }
            Core::Cosine(1) => x[..n].copy_from_slice(&y[..n]),
            Core::Sine(1) => {
                for k in 0..n {
                    x[k] = y[0].filled(Complex::default()).add_turned(y[k + 1]);
                }
            }
            Core::Cosine(2) | Core::Sine(2) => {
                x[mirrored(is_sine, 0, n)] = y[0] + y[0];
                for k in 1..n {
                    x[mirrored(is_sine, k, n)] = y[k].times(w[k]) + y[n - k].times(w[k].conj());
                }
            }
            Core::Cosine(3) | Core::Sine(3) => {
                for j in 0..n {
                    x[j] = negated(is_sine && j % 2 == 1, y[folded(j, n)]);
                }
            }
            Core::Cosine(_) | Core::Sine(_) => {
                for k in 0..n {
                    x[k] = negated(is_sine && k % 2 == 1, y[k].times(w[k]) + y[n - 1 - k].times(w[k].conj()));
                }
            }
            Core::Copy | Core::Forward | Core::Backward => unreachable!("it has no maps"),
        }
    }
}

/// Even samples first, then the odd ones reversed.
#[inline(always)]
fn folded(j: usize, n: usize) -> usize {
    if j.is_multiple_of(2) { j / 2 } else { n - 1 - j / 2 }
}

#[inline(always)]
fn mirrored(is_mirrored: bool, j: usize, n: usize) -> usize {
    if is_mirrored { n - 1 - j } else { j }
}

#[inline(always)]
fn negated<V: Vector>(is_negated: bool, value: Pair<V>) -> Pair<V> {
    if is_negated { -value } else { value }
}
