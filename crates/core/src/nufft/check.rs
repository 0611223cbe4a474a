//! The built-in check: a few exact sums in double precision, taken while the values and the modes stream by.
//!
//! Type 1 has Σ w[k] f[k] = Σ c[j] p(x[j]), where p(x) = Σ w[k] exp(±i k·x). Along each axis w is made of Golay
//! sequences of ±1, so every mode and every point counts, and p takes log N steps. Type 2 has no such identity with
//! a closed form on the side of the points, so it sums all the modes directly at a few of them.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use num_complex::{Complex, Complex64};

use super::lanes::for_each_row;
use super::{NufftDirection, Sign};
use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::{Dims, Region};
use crate::kernel::spread::Turns;
use crate::kernel::{self, vectorised};
use crate::memory::{Buffer, Pool, Real};

const SAMPLES: usize = 8;
const ABREAST: usize = 8;
/// The values that a thread sums at a time.
const CHUNK: usize = 1 << 12;
/// Horner's rule starts afresh after this many modes, before its rounding shows.
const LONGEST_CHAIN: usize = 32;
/// Any bits will do: they keep the sequences apart from each other, and from the codes that users transform.
const FLIPS: [usize; 3] = [0x9e37_79b9_7f4a_7c15, 0xbf58_476d_1ce4_e5b9, 0x94d0_49bb_1331_11eb];
/// The estimate scatters, so only this many times the tolerance is taken to exceed it.
const MARGIN: f64 = 20.0;
/// No input excuses an error past this.
const GROSS_ERROR: f64 = 0.01;
/// Squares under this have lost digits.
const SMALLEST_ENERGY: f64 = 1e-280;

/// The sums of one transform. Energies are sums of squared magnitudes.
#[derive(Clone, Copy, Default)]
struct Sums {
    /// What was found less what is exact, for the probe or for each sample.
    differences: [Complex64; SAMPLES],
    input_energy: f64,
    output_energy: f64,
    /// About the sum of the input's magnitudes.
    input_total: f64,
}

type Summing<'a, T> = dyn Fn(usize, &[Complex<T>], &mut Sums) + Sync + 'a;

impl Sums {
    fn numbers(&mut self) -> impl Iterator<Item = &mut f64> {
        let parts = self.differences.iter_mut().flat_map(|value| [&mut value.re, &mut value.im]);
        parts.chain([&mut self.input_energy, &mut self.output_energy, &mut self.input_total])
    }

    #[inline]
    fn count_input(&mut self, value: Complex64) {
        self.input_energy += value.norm_sqr();
        self.input_total += value.l1_norm();
    }
}

/// What the check says of one transform.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    /// The estimate of the relative error.
    pub error: f64,
    /// The error past which the tolerance is missed.
    pub expected: f64,
    /// The error past which the result is wrong. The method's bound is the tolerance times the sum of the input's
    /// magnitudes, which an input whose terms cancel in the output can approach.
    pub limit: f64,
}

pub struct NufftCheck<T: Real> {
    pool: Arc<Pool>,
    direction: NufftDirection,
    sign: Sign,
    eps: f64,
    modes: Dims,
    /// Type 1: p at each of the points in hand.
    probe: Buffer<Complex<T>>,
    /// Type 2: the points that are summed directly, with their indices.
    samples: Vec<(usize, Turns)>,
    /// For each transform of the batch.
    sums: Vec<Mutex<Sums>>,
}

#[inline]
fn widened<T: Real>(value: Complex<T>) -> Complex64 {
    Complex::new(value.re.into(), value.im.into())
}

/// exp(±i × the angle).
#[inline]
fn phasor(sign: Sign, turn: u64) -> Complex64 {
    let radians = turn as i64 as f64 * (TAU / 2f64.powi(64));
    Complex64::cis(if sign == Sign::Plus { radians } else { -radians })
}

/// Whether w is −1 at an index of an axis. The axis has one sequence for each binary digit of its length.
#[inline]
fn is_negative(axis: usize, len: usize, index: usize) -> bool {
    let within = index & ((1 << (index ^ len).ilog2()) - 1);
    (within & (within >> 1 ^ FLIPS[axis])).count_ones() % 2 == 1
}

/// A complex number for each of a few points, laid out for vector instructions.
#[derive(Clone, Copy)]
struct Abreast {
    re: [f64; ABREAST],
    im: [f64; ABREAST],
}

impl Abreast {
    #[inline(always)]
    fn of(value: impl Fn(usize) -> Complex64) -> Self {
        let mut all = Self { re: [0.0; ABREAST], im: [0.0; ABREAST] };
        for point in 0..ABREAST {
            Complex { re: all.re[point], im: all.im[point] } = value(point);
        }
        all
    }

    #[inline(always)]
    fn at(&self, point: usize) -> Complex64 {
        Complex::new(self.re[point], self.im[point])
    }
}

/// p at a few points. Each squaring doubles a phasor's error, so after `squarings` of them it is computed anew.
#[inline(always)]
fn probe_at(modes: &Dims, sign: Sign, squarings: u32, turns: &[Turns; ABREAST]) -> Abreast {
    let (one, unit) = (Abreast::of(|_| Complex64::ONE), if sign == Sign::Plus { 1.0 } else { -1.0 } / 2f64.powi(64));
    let mut product = one;
    for (axis, &len) in modes.iter().enumerate() {
        // A Golay pair of length 2^digit, and exp(±i x) to that power.
        let [mut first, mut second, mut power] = [one; 3];
        let (mut sum, mut squarings_left) = (Abreast::of(|_| Complex64::ZERO), 0);
        for digit in 0..=len.ilog2() {
            if squarings_left == 0 {
                let angles = turns.map(|turns| (turns[axis] << digit) as i64 as f64 * unit);
                for (point, &angle) in angles.iter().enumerate() {
                    (power.re[point], power.im[point]) = kernel::phasor(angle);
                }
                squarings_left = squarings;
            } else {
                (power, squarings_left) = (Abreast::of(|i| power.at(i) * power.at(i)), squarings_left - 1);
            }
            if len >> digit & 1 == 1 {
                sum = Abreast::of(|i| first.at(i) + power.at(i) * sum.at(i));
            }
            if (len / 2) >> digit & 1 == 1 {
                product = Abreast::of(|i| product.at(i) * power.at(i).conj());
            }
            let flip = if FLIPS[axis] >> digit & 1 == 1 { -1.0 } else { 1.0 };
            let shifted = Abreast::of(|i| second.at(i) * power.at(i) * flip);
            (first, second) =
                (Abreast::of(|i| first.at(i) + shifted.at(i)), Abreast::of(|i| first.at(i) - shifted.at(i)));
        }
        product = Abreast::of(|i| product.at(i) * sum.at(i));
    }
    product
}

/// The sums of type 1's input, kept apart for each of a few values so that they fill vectors.
#[inline(always)]
fn sum_against<T: Real>(values: &[Complex<T>], probe: &[Complex<T>]) -> Sums {
    let (mut straight, mut crossed) = ([0.0; 2 * ABREAST], [0.0; 2 * ABREAST]);
    let (mut energy, mut total) = ([0.0; 2 * ABREAST], [0.0; 2 * ABREAST]);
    let [(groups, rest), (weights, _)] = [values, &probe[..values.len()]]
        .map(|values| bytemuck::cast_slice::<_, T>(values).as_chunks::<{ 2 * ABREAST }>());
    for (group, weights) in groups.iter().zip(weights) {
        for part in 0..2 * ABREAST {
            let value: f64 = group[part].into();
            straight[part] += value * weights[part].into();
            crossed[part] += value * weights[part ^ 1].into();
            energy[part] += value * value;
            total[part] += value.abs();
        }
    }
    let mut sums = Sums { input_energy: energy.iter().sum(), input_total: total.iter().sum(), ..Sums::default() };
    let re = straight.as_chunks().0.iter().map(|[reals, imaginaries]| reals - imaginaries).sum();
    sums.differences[0] = -Complex::new(re, crossed.iter().sum());
    for (&value, &weight) in values.iter().zip(probe).skip(values.len() - rest.len() / 2) {
        sums.differences[0] -= widened(value) * widened(weight);
        sums.count_input(widened(value));
    }
    sums
}

impl<T: Real> NufftCheck<T> {
    /// The points, of `count`, that a check of type 2 needs beforehand: the first, the last and some between.
    pub fn sampled(count: usize) -> Vec<usize> {
        // Uneven steps, since an even stride would keep to one place along the spokes of a trajectory.
        let at = |sample: usize| ((count - 1) as f64 * (sample as f64 / (SAMPLES - 1) as f64).powf(1.1)) as usize;
        let mut indices: Vec<_> = (0..SAMPLES).map(|sample| at(sample).min(count - 1)).collect();
        indices.dedup();
        indices
    }

    pub fn new(
        pool: &Arc<Pool>,
        direction: NufftDirection,
        sign: Sign,
        eps: f64,
        modes: &Dims,
        samples: Vec<(usize, Turns)>,
    ) -> Result<Self> {
        let (pool, probe) = (Arc::clone(pool), Buffer::zeroed(0)?);
        Ok(Self { pool, direction, sign, eps, modes: *modes, probe, samples, sums: Vec::new() })
    }

    /// Takes the points whose values are seen next. For type 1 that costs a complex value for each.
    pub fn see_points(&mut self, count: usize, turns: &(dyn Fn(usize) -> Turns + Sync)) -> Result<()> {
        if self.direction == NufftDirection::ToModes {
            let (modes, sign, squarings) = (&self.modes, self.sign, (self.eps / 1e-15).log2() as u32);
            self.probe.make_room(count)?;
            self.pool.for_each_item(self.probe[..count].chunks_mut(CHUNK).enumerate(), |_, (chunk, probe)| {
                for (values, first) in probe.chunks_mut(ABREAST).zip((chunk * CHUNK..).step_by(ABREAST)) {
                    let turns = std::array::from_fn(|point| turns((first + point).min(count - 1)));
                    let exact = vectorised(
                        #[inline(always)]
                        || probe_at(modes, sign, squarings, &turns),
                    );
                    for (point, value) in values.iter_mut().enumerate() {
                        *value = Complex::new(T::nearest(exact.re[point]), T::nearest(exact.im[point]));
                    }
                }
            });
        }
        Ok(())
    }

    /// Starts on a batch.
    pub fn begin(&mut self, transforms: usize) {
        self.sums = (0..transforms).map(|_| Mutex::default()).collect();
    }

    /// Adds up what `sum(first index, values, sums)` makes of each chunk of each plane.
    fn add_up(&self, planes: &[Complex<T>], sum: &Summing<'_, T>) {
        let (transforms, len) = (self.sums.len(), planes.len() / self.sums.len());
        self.pool.for_each(len.div_ceil(CHUNK) * transforms, &|_, task| {
            let (first, transform, mut part) = (task / transforms * CHUNK, task % transforms, Sums::default());
            sum(first, &planes[transform * len..][first..len.min(first + CHUNK)], &mut part);
            let mut sums = self.sums[transform].lock().unwrap_or_else(PoisonError::into_inner);
            sums.numbers().zip(part.numbers()).for_each(|(sum, part)| *sum += *part);
        });
    }

    /// The values of the points with these indices.
    pub fn see_values(&self, points: Range<usize>, planes: &[Complex<T>]) {
        self.add_up(planes, &|first, values, sums| match self.direction {
            NufftDirection::ToModes => {
                *sums = vectorised(
                    #[inline(always)]
                    || sum_against(values, &self.probe[first..]),
                );
            }
            NufftDirection::ToPoints => {
                for (sample, (index, _)) in self.samples.iter().enumerate() {
                    if let Some(&value) = index.checked_sub(points.start + first).and_then(|at| values.get(at)) {
                        sums.differences[sample] += widened(value);
                        sums.output_energy += widened(value).norm_sqr();
                    }
                }
                // A result that has overflowed is seen wherever it is.
                let parts = bytemuck::cast_slice::<_, T>(values);
                if !vectorised(
                    #[inline(always)]
                    || parts.iter().fold(true, |finite, part| finite & part.is_finite()),
                ) {
                    sums.output_energy = f64::NAN;
                }
            }
        });
    }

    /// The modes of a region.
    pub fn see_modes(&self, region: &Region, planes: &[Complex<T>]) {
        let (modes, last) = (&self.modes, self.modes.len() - 1);
        let steps = self.phasors(|turns| turns[last]);
        self.add_up(planes, &|first, values, sums| {
            for_each_row(&region.shape, first..first + values.len(), |flat, local, len| {
                let (at, row) = (local.with(0, region.start[0] + local[0]), &values[flat - first..][..len]);
                if self.direction == NufftDirection::ToPoints {
                    return self.sum_directly(at, row, &steps, sums);
                }
                let flipped = (0..last).fold(false, |flipped, axis| flipped ^ is_negative(axis, modes[axis], at[axis]));
                for (&value, index) in row.iter().zip(at[last]..) {
                    let weight = 1.0 - 2.0 * f64::from(flipped ^ is_negative(last, modes[last], index));
                    sums.differences[0] += widened(value) * weight;
                    sums.output_energy += widened(value).norm_sqr();
                }
            });
        });
    }

    /// For each sample, the phasor of an angle that depends on it; zero for those that there are not.
    fn phasors(&self, angle: impl Fn(&Turns) -> u64) -> [Complex64; SAMPLES] {
        std::array::from_fn(|at| self.samples.get(at).map_or(Complex::ZERO, |point| phasor(self.sign, angle(&point.1))))
    }

    /// Takes from each sample what a row of modes, from index `at` on, gives it.
    fn sum_directly(&self, mut at: Dims, row: &[Complex<T>], steps: &[Complex64; SAMPLES], sums: &mut Sums) {
        for chain in row.chunks(LONGEST_CHAIN) {
            let mut partial = [Complex64::ZERO; SAMPLES];
            for &value in chain.iter().rev() {
                partial.iter_mut().zip(steps).for_each(|(sum, step)| *sum = *sum * step + widened(value));
                sums.count_input(widened(value));
            }
            let numbers = || at.iter().zip(&*self.modes).map(|(index, len)| index.wrapping_sub(len / 2) as u64);
            let angle =
                |turns: &Turns| numbers().zip(turns).fold(0, |sum, (k, x)| k.wrapping_mul(*x).wrapping_add(sum));
            for ((difference, partial), start) in sums.differences.iter_mut().zip(partial).zip(self.phasors(angle)) {
                *difference -= partial * start;
            }
            at[self.modes.len() - 1] += LONGEST_CHAIN;
        }
    }

    /// Collective over the ranks that have shared the batch. Gives a verdict on each of its transforms.
    pub fn conclude(&mut self, comm: &Comm) -> Vec<Verdict> {
        let unlocked = |sums: Mutex<Sums>| sums.into_inner().unwrap_or_else(PoisonError::into_inner);
        let mut all: Vec<Sums> = self.sums.drain(..).map(unlocked).collect();
        let mut numbers: Vec<f64> = all.iter_mut().flat_map(Sums::numbers).map(|number| *number).collect();
        comm.sum(&mut numbers);
        all.iter_mut().flat_map(Sums::numbers).zip(numbers).for_each(|(number, sum)| *number = sum);
        let (outputs, checked) = match self.direction {
            NufftDirection::ToModes => (self.modes.product() as f64, 1.0),
            NufftDirection::ToPoints => (self.samples.len() as f64, self.samples.len() as f64),
        };
        let verdict = |sums: &Sums| {
            let (energy, expected) = (sums.output_energy.max(outputs * sums.input_energy), MARGIN * self.eps);
            let difference = sums.differences.iter().fold(0.0, |norm: f64, difference| norm.hypot(difference.norm()));
            let error = match difference.is_finite() && !sums.output_energy.is_nan() {
                false => f64::INFINITY,
                true if energy < SMALLEST_ENERGY => 0.0,
                true => difference / energy.sqrt(),
            };
            let bound = expected * sums.input_total * (checked / energy).sqrt();
            Verdict { error, expected, limit: bound.min(GROSS_ERROR).max(expected) }
        };
        all.iter().map(verdict).collect()
    }
}
