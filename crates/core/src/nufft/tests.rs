use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use num_complex::{Complex, Complex64};

use super::check::Verdict;
use super::*;
use crate::comm::{Comm, on_threads};
use crate::geometry::{Dims, Region, Tiling, part};
use crate::kernel::spread::turn_of;
use crate::memory::{Pool, Real};

/// A stack of transforms with both types' inputs, and their direct sums.
struct Case {
    modes: Dims,
    points: Vec<[f64; 3]>,
    sign: Sign,
    transforms: usize,
    /// The inputs of types 1 and 2, and their results.
    given: [Vec<Complex64>; 2],
    truth: [Vec<Complex64>; 2],
}

impl Case {
    fn new(modes: &[usize], points: Vec<[f64; 3]>, sign: Sign, transforms: usize) -> Self {
        let (modes, count, mut random) = (Dims::new(modes), points.len(), fastrand::Rng::with_seed(7));
        let mut noise = |len: usize| -> Vec<_> {
            (0..transforms * len).map(|_| Complex::new((random.f32() - 0.5).into(), random.f32().into())).collect()
        };
        let given = [noise(count), noise(modes.product())];
        let mut truth = [vec![Complex::ZERO; given[1].len()], vec![Complex::ZERO; given[0].len()]];
        for (k, mode) in Tiling::of_size(&Region::whole(&modes), 1).tiles().enumerate() {
            for (j, x) in points.iter().enumerate() {
                let number = |axis: usize| mode.start[axis] as f64 - (modes[axis] / 2) as f64;
                let angle: f64 = (0..modes.len()).map(|axis| number(axis) * x[axis].sin().atan2(x[axis].cos())).sum();
                let phasor = Complex64::cis(if sign == Sign::Plus { angle } else { -angle });
                for (k, j) in (0..transforms).map(|t| (t * modes.product() + k, t * count + j)) {
                    truth[0][k] += phasor * given[0][j];
                    truth[1][j] += phasor * given[1][k];
                }
            }
        }
        Self { modes, points, sign, transforms, given, truth }
    }

    /// A rank's part of each plane of an array of values or of modes.
    fn share<T: Real>(&self, comm: &Comm, whole: &[Complex64], of_modes: bool) -> Vec<Complex<T>> {
        let rows = if of_modes { self.modes[0] } else { self.points.len() };
        let (mine, row) = (part(rows, comm.size(), comm.rank()), whole.len() / self.transforms / rows);
        let planes = whole.chunks(rows * row).flat_map(|plane| &plane[mine.start * row..mine.end * row]);
        planes.map(|value| Complex::new(T::nearest(value.re), T::nearest(value.im))).collect()
    }

    /// The relative errors of types 1 and 2, and the check's verdicts on results that `spoil` has seen first.
    fn run<T: Real>(&self, eps: f64, ranks: usize, capacity: usize, spoil: Spoil<T>) -> [(f64, Vec<Verdict>); 2] {
        let (tolerance, &Self { sign, transforms, .. }) =
            (Tolerance::new(Some(eps), self.modes.len(), T::PRECISION).unwrap(), self);
        let lanes = if transforms > 1 { tolerance.lanes_for(usize::MAX) } else { 1 };
        let design = Design::new(&self.modes, &tolerance, lanes, crate::machine::Machine::new(ranks, 2)).unwrap();
        let outcomes = on_threads(ranks, None, |comm| {
            let (pool, mine) = (Arc::new(Pool::new(2).unwrap()), part(self.points.len(), ranks, comm.rank()));
            let turns = |index: usize| self.points[mine.start + index].map(turn_of);
            let mut executor = NufftExecutor::<T>::new(&comm, &pool, &design).unwrap();
            executor.set_points(mine.len(), &turns, capacity).unwrap();
            [NufftDirection::ToModes, NufftDirection::ToPoints].map(|direction| {
                let (kind, to_modes) = (direction as usize, direction == NufftDirection::ToModes);
                let given = self.share::<T>(&comm, &self.given[kind], !to_modes);
                let truth = self.share::<f64>(&comm, &self.truth[kind], to_modes);
                let mut found = vec![Complex::default(); truth.len()];
                executor.run(direction, sign, transforms, &given, &mut found).unwrap();
                spoil(&mut found);
                let mut squares = [0.0; 2];
                for (found, truth) in found.iter().zip(&truth) {
                    squares[0] += (Complex::new(found.re.into(), found.im.into()) - truth).norm_sqr();
                    squares[1] += truth.norm_sqr();
                }
                comm.sum(&mut squares);

                let sampled = NufftCheck::<T>::sampled(self.points.len()).into_iter();
                let samples = sampled.map(|index| (index, self.points[index].map(turn_of))).collect();
                let mut check = NufftCheck::new(&pool, direction, sign, tolerance.met, &self.modes, samples).unwrap();
                check.see_points(mine.len(), &turns).unwrap();
                check.begin(transforms);
                check.see_values(mine.clone(), if to_modes { &given } else { &found });
                check.see_modes(&design.region(comm.rank()), if to_modes { &found } else { &given });
                ((squares[0] / squares[1]).sqrt(), check.conclude(&comm))
            })
        });
        outcomes.into_iter().next().unwrap()
    }

    fn is_met<T: Real>(&self, eps: f64, ranks: usize, capacity: usize) {
        for (error, verdicts) in self.run::<T>(eps, ranks, capacity, |_| ()) {
            let what = format!("{} modes, {:?}, eps {eps:e}, {ranks} ranks", self.modes, T::PRECISION);
            assert!(error <= 5.0 * eps, "{what}: {error:e}");
            assert!(verdicts.iter().all(|verdict| verdict.error <= verdict.expected), "{what}: {verdicts:?}");
        }
    }
}

type Spoil<T> = fn(&mut [Complex<T>]);

fn around(centre: f64, reach: f64, count: usize) -> Vec<[f64; 3]> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| [0; 3].map(|_| centre + reach * (2.0 * random.f64() - 1.0))).collect()
}

fn at_the_edges() -> Vec<[f64; 3]> {
    let edges = [PI, -PI, PI.next_down(), (-PI).next_down(), 0.0, -1e-300, TAU, -3.0 * PI, 1e6, -4.5e17, 1e300];
    (0..60).map(|index| [index, index / 2, index / 5].map(|at| edges[at % edges.len()])).collect()
}

#[test]
fn every_tolerance_is_met_on_any_ranks_and_points() {
    let mut number = 0;
    for modes in [&[1][..], &[64], &[37], &[20, 17], &[1, 18], &[17, 16, 19]] {
        for points in [around(0.0, PI, 150), around(2.0, 1e-3, 140), at_the_edges()] {
            number += 1;
            let case = Case::new(modes, points, [Sign::Plus, Sign::Minus][number % 2], [1, 3, 1, 4][number % 4]);
            for digits in 2..=13 {
                let (eps, ranks) = (10f64.powi(-digits), [1, 2, 5][(number / 3 + digits as usize) % 3]);
                case.is_met::<f64>(eps, ranks, usize::MAX);
                (digits <= 6).then(|| case.is_met::<f32>(eps, ranks, usize::MAX));
            }
        }
    }
}

#[test]
fn a_crowd_reaches_its_rank_in_waves() {
    for (modes, transforms) in [(&[30][..], 1), (&[12, 9], 8)] {
        Case::new(modes, around(-1.0, 0.3, 200), Sign::Plus, transforms).is_met::<f32>(1e-5, 3, 17);
    }
}

#[test]
fn more_ranks_than_rows_or_points_stay_idle() {
    Case::new(&[3, 5], around(0.0, PI, 7), Sign::Minus, 2).is_met::<f64>(1e-3, 11, usize::MAX);
    Case::new(&[5], around(0.0, PI, 7), Sign::Minus, 1).is_met::<f64>(1e-7, 7, usize::MAX);
}

#[test]
fn a_long_axis_is_transformed_across_the_ranks() {
    for (ranks, transforms) in [(1, 3), (3, 1), (2, 3)] {
        Case::new(&[150_001], around(0.0, PI, 8), Sign::Plus, transforms).is_met::<f64>(1e-9, ranks, usize::MAX);
    }
}

#[test]
fn a_million_points_in_one_cell_keep_single_precision() {
    Case::new(&[4], around(1.0, 1e-4, 1 << 20), Sign::Plus, 1).is_met::<f32>(1e-6, 1, usize::MAX);
}

#[test]
fn the_check_fails_a_wrong_result() {
    let spoilers: [Spoil<f32>; 4] = [
        |found| found.iter_mut().for_each(|value| *value = value.conj()),
        |found| found.iter_mut().for_each(|value| *value *= 1.02),
        |found| found.rotate_left(found.len() / 3),
        |found| found[5].re = f32::INFINITY,
    ];
    let case = Case::new(&[12, 11], around(0.0, PI, 200), Sign::Plus, 1);
    for (number, spoil) in spoilers.into_iter().enumerate() {
        for (_, verdicts) in case.run(1e-5, 2, usize::MAX, spoil) {
            assert!(verdicts[0].error > verdicts[0].limit, "spoiler {number}: {verdicts:?}");
        }
    }
    let [(_, verdicts), _] = case.run::<f32>(1e-5, 1, usize::MAX, |found| found.swap(40, 77));
    assert!(verdicts[0].error > verdicts[0].limit, "{verdicts:?}");
}
