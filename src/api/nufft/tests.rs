use ndarray::{Array, Array1, Array2, Array3, ArrayD, Axis, s};
use num_complex::Complex64;

use super::*;
use crate::comm::on_threads;
use crate::geometry::part;

fn on_ranks(ranks: usize, work: impl Fn(Context) + Sync) {
    on_threads(ranks, Some(1000), |comm| work(Context::from_comm(comm, Some(2)).unwrap()));
}

fn noise<T: Real>(shape: &[usize], seed: usize) -> ArrayD<Complex<T>> {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let mut part = || T::nearest(random.f64() - 0.5);
    ArrayD::from_shape_simple_fn(shape, || Complex::new(part(), part()))
}

#[test]
fn a_stack_of_any_height_matches_the_direct_sum() {
    let (points, all) = (noise::<f64>(&[50, 2], 1).mapv(|value| 9.0 * value.re), noise::<f64>(&[11, 50], 2));
    let truth = Array3::from_shape_fn((11, 7, 10), |(set, k, l)| {
        let angle = |j: usize| (k as f64 - 3.0) * points[[j, 0]] + (l as f64 - 5.0) * points[[j, 1]];
        (0..50).map(|j| all[[set, j]] * Complex64::cis(-angle(j))).sum::<Complex64>()
    });
    for (ranks, stack) in [(1, 1), (1, 11), (3, 11)] {
        on_ranks(ranks, |context| {
            // The last of several ranks has no points.
            let mine = part(50, ranks.max(2) - 1, context.rank());
            let mut plan = context.plan_nufft::<f64>(&NufftSpec::new(&[7, 10]).stack(stack)).unwrap();
            plan.set_points(&Array2::<f32>::ones((80, 2))).unwrap();
            plan.set_points(&points.slice(s![mine.clone(), ..])).unwrap();
            let (values, mut modes) = (all.slice(s![.., mine]), Array::zeros((11, plan.rows().len(), 10)));
            plan.type1(Sign::Minus, &values.as_standard_layout(), &mut modes).unwrap();
            assert!((modes - truth.slice(s![.., plan.rows(), ..])).iter().all(|error| error.norm() < 3e-8));
        });
    }
}

fn adjointness<T: Real>(context: &Context, modes: &[usize], stack: usize, signs: [Sign; 2]) -> f64 {
    let mut plan = context.plan_nufft::<T>(&NufftSpec::new(modes).eps(1e-2).stack(stack)).unwrap();
    let (seed, shape) = (10 * context.rank(), [&[stack, plan.rows().len()], &modes[1..]].concat());
    let points = noise::<f64>(&[300, modes.len()], seed).mapv(|value| 9.0 * value.re);
    plan.set_points(&points.into_dimensionality().unwrap()).unwrap();
    let (values, modes) = (noise::<T>(&[stack, 300], seed + 1), noise::<T>(&shape, seed + 2));
    let (mut from_values, mut from_modes) = (modes.clone(), values.clone());
    plan.type1(signs[0], &values, &mut from_values).unwrap();
    plan.type2(signs[1], &modes, &mut from_modes).unwrap();
    let dot = |first: &ArrayD<Complex<T>>, second: &ArrayD<Complex<T>>| {
        let wide = |value: &Complex<T>| Complex64::new(value.re.into(), value.im.into());
        let sum: Complex64 = first.iter().zip(second).map(|(first, second)| wide(first).conj() * wide(second)).sum();
        Complex64::new(context.sum(sum.re).unwrap(), context.sum(sum.im).unwrap())
    };
    // A product of unrelated vectors is about the norm of one times a typical entry of the other.
    (dot(&modes, &from_values) - dot(&from_modes, &values)).norm() / (dot(&from_values, &from_values).re / 6.0).sqrt()
}

#[test]
fn the_two_types_are_adjoint_to_rounding_at_a_coarse_tolerance() {
    for ranks in [1, 2, 5] {
        on_ranks(ranks, |context| {
            for modes in [&[41][..], &[12, 9], &[7, 8, 9]] {
                for (stack, signs) in [(1, [Sign::Plus, Sign::Minus]), (9, [Sign::Minus, Sign::Plus])] {
                    let single = adjointness::<f32>(&context, modes, stack, signs);
                    let double = adjointness::<f64>(&context, modes, stack, signs);
                    assert!(single < 1e-6 && double < 1e-14, "{modes:?} on {ranks} ranks: {single:e}, {double:e}");
                }
            }
        });
    }
}

#[test]
fn a_mistake_on_one_rank_is_an_error_on_all() {
    on_ranks(2, |context| {
        let refusal = |spec: NufftSpec| context.plan_nufft::<f32>(&spec).unwrap_err().to_string();
        assert!(refusal(NufftSpec::new(&[4; 4])).contains("1 to 3 axes"));
        assert!(refusal(NufftSpec::new(&[4, 0])).contains("is empty"));
        assert!(refusal(NufftSpec::new(&[1 << 28; 2])).contains("finer grid"));
        assert!(refusal(NufftSpec::new(&[4]).eps(f64::NAN)).contains("between 0 and 1"));
        assert!(refusal(NufftSpec::new(&[4 + context.rank()])).contains("different arguments"));

        let mut plan = context.plan_nufft::<f32>(&NufftSpec::new(&[6]).eps(1e-12)).unwrap();
        assert_eq!(plan.eps(), 5e-7);
        let (values, mut modes) = (Array1::<Complex<f32>>::ones(8), Array1::zeros(3));
        assert!(plan.type1(Sign::Plus, &values, &mut modes).unwrap_err().message().contains("no points"));
        let mut points = Array2::<f64>::zeros((4, 1));
        plan.set_points(&points).unwrap();
        points[[2, 0]] = [0.0, f64::NAN][context.rank()];
        assert!(plan.set_points(&points).unwrap_err().message().contains("point 2 of rank 1 is not finite"));
        assert!(plan.set_points(&Array2::<f32>::zeros((4, 2))).unwrap_err().message().contains("4x2"));

        let mut refusal = |values: &ArrayRef<_, _>| plan.type1(Sign::Plus, values, &mut modes).unwrap_err().to_string();
        assert!(refusal(&values.slice(s![..4 + context.rank()]).into_dyn()).contains("rank 1 gave"));
        assert!(refusal(&values.slice(s![..4]).insert_axis(Axis(0)).into_dyn()).contains("for a stack"));
        assert!(refusal(&values.slice(s![..;2]).into_dyn()).contains("C order"));

        // The plan has kept its points.
        plan.type1(Sign::Plus, &values.slice(s![..4]), &mut modes).unwrap();
        assert!(modes.iter().all(|mode| (mode - 8.0).norm() < 1e-5));
        plan.type2(Sign::Plus, &Array2::zeros((0, 3)), &mut Array2::zeros((0, 4))).unwrap();
    });
}
