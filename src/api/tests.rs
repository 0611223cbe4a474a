//! The library's promises, on thread ranks.

use std::f64::consts::{PI, TAU};

use std::ops::Range;

use fastrand::Rng;
use ndarray::{Array1, ArrayD, Axis};
use num_complex::Complex64;

use super::{Context, Plan};
use crate::comm::on_threads;
use crate::error::{ErrorKind, Result};
use crate::geometry::{Dims, Domain, Precision};
use crate::library::{CheckedPlan, Kind, Layout, Ranks, Spec, Storage};
use crate::machine::Machine;
use crate::plan::Direction;
use crate::program::{Norm, Program, definition};

fn on_ranks<V: Send>(ranks: usize, work: impl Fn(&Context) -> V + Sync) -> Vec<V> {
    on_threads(ranks, None, |comm| work(&Context::from_comm(comm, Some(1)).unwrap()))
}

fn reals(array: &mut Storage) -> Vec<f64> {
    let mut reals = Vec::new();
    array.block::<f64>().for_each_row(|_, row| reals.extend(row));
    reals
}

/// Random values of a signal or a spectrum, and what a direction makes of them.
fn apply(checked: &mut CheckedPlan, direction: Direction, of_spectrum: bool, rng: &mut Rng) -> (Vec<f64>, Vec<f64>) {
    let mut array = checked.allocate(of_spectrum).unwrap();
    array.block::<f64>().for_each_row_mut(|_, row| row.fill_with(|| rng.f64() - 0.5));
    let before = reals(&mut array);
    checked.run(direction, &mut array, None).unwrap();
    (before, reals(&mut array))
}

#[test]
fn adjoints_pass_the_dot_product_test_for_every_kind_and_norm() {
    let kinds = |spec: Spec| {
        let shifted = [spec.clone(), spec.clone().shift(true)];
        shifted.into_iter().chain((1..=4).flat_map(move |kind| [spec.clone().dct(kind), spec.clone().dst(kind)]))
    };
    // Even and odd half axes, padded and cropped; a half axis that is not the last; and one huge line.
    let shapes = [
        Spec::new(&[6, 5, 8]),
        Spec::new(&[5, 7, 6]).lengths(&[8, 4, 9]).transposed(true),
        Spec::new(&[7, 3, 5]).axes(&[2, 0]).lengths(&[11, 10]).grid(&[2, 2]),
        Spec::new(&[50]).lengths(&[67]),
    ];
    let norms = |spec: Spec| [Norm::Backward, Norm::Ortho, Norm::Forward].map(|norm| spec.clone().norm(norm));
    let specs: Vec<_> = shapes.into_iter().flat_map(kinds).flat_map(norms).collect();
    on_ranks(4, |world| {
        let mut rng = Rng::with_seed(world.rank() as u64);
        let dot = |a: &[f64], b: &[f64]| world.sum(a.iter().zip(b).map(|(a, b)| a * b).sum()).unwrap();
        for (spec, domain) in specs.iter().flat_map(|spec| [(spec, Domain::Real), (spec, Domain::Complex)]) {
            let mut checked = world.plan_untyped(spec, domain, Precision::Double).unwrap();
            for (there, back) in
                [(Direction::Forward, Direction::Adjoint), (Direction::InverseAdjoint, Direction::Inverse)]
            {
                let (x, fx) = apply(&mut checked, there, false, &mut rng);
                let (y, gy) = apply(&mut checked, back, true, &mut rng);
                let gap = (dot(&fx, &y) - dot(&x, &gy)).abs() / (dot(&fx, &fx) * dot(&y, &y)).sqrt();
                assert!(gap < 1e-15, "{gap:e} in {there:?} of {domain:?} {spec:?}");
            }
        }
    });
}

fn all_fail_with(results: Vec<Result<()>>, words: &str) {
    let first = results[0].clone().unwrap_err();
    assert!(first.message().contains(words) && first.kind() == ErrorKind::Invalid, "{first}");
    assert!(results.iter().all(|result| *result == results[0]), "{results:?}");
}

#[test]
fn ranks_that_plan_differently_all_get_an_error() {
    let plan = |world: &Context, shape: &[usize]| world.plan::<f32>(&Spec::new(shape)).map(drop);
    all_fail_with(on_ranks(3, |world| plan(world, &[8, 8 + world.rank() / 2])), "different arguments");
    all_fail_with(on_ranks(3, |world| plan(world, &[8, 2 - world.rank()])), "is empty");
    let by_type = |world: &Context| match world.rank() {
        0 => world.plan::<f64>(&Spec::new(&[8, 8])).map(drop),
        _ => plan(world, &[8, 8]),
    };
    all_fail_with(on_ranks(2, by_type), "different arguments");
}

#[test]
fn ranks_that_call_in_another_order_all_get_an_error_and_can_go_on() {
    let results = on_ranks(3, |world| {
        let mut plan = world.plan::<f64>(&Spec::new(&[6, 6]))?;
        let mut other = world.plan::<f64>(&Spec::new(&[6, 6]).norm(Norm::Ortho))?;
        let mut field = plan.allocate()?;
        field.local_mut().fill(Complex64::ONE);
        let is_odd_one = world.rank() == 1;
        let crossed = if is_odd_one { other.forward(&mut field) } else { plan.forward(&mut field) };
        assert!(crossed.unwrap_err().message().contains("different arguments"));
        let result = if is_odd_one { plan.inverse(&mut field) } else { plan.forward(&mut field) };
        plan.forward(&mut field).unwrap();
        assert!((world.sum(field.local().sum().re)? - 36.0).abs() < 1e-12);
        result
    });
    all_fail_with(results, "not making the same call");
}

#[test]
fn a_rank_that_ends_early_fails_the_calls_of_the_others() {
    for (early, words) in
        [(Err(crate::Error::invalid("no such wave")), "no such wave"), (Ok(()), "not making the same call")]
    {
        let results = on_ranks(3, |world| {
            let stubborn = || (0..3).map(|_| world.sum(1.0).map(drop)).fold(Ok(()), Result::and);
            world.comm().finish(if world.rank() == 2 { early.clone() } else { stubborn() })
        });
        all_fail_with(results, words);
    }
}

#[test]
fn an_array_in_the_wrong_state_is_refused() {
    on_ranks(2, |world| {
        let mut plan = world.plan_real::<f32>(&Spec::new(&[4, 6])).unwrap();
        let mut field = plan.allocate().unwrap();
        assert!(field.spectrum().is_err() && field.for_each_in_spectrum(|_, _| ()).is_err());
        assert!(plan.inverse(&mut field).unwrap_err().message().contains("holds a signal"));
        field.real_mut().unwrap().fill(1.0);
        plan.forward(&mut field).unwrap();
        assert!(field.real_mut().is_err() && field.layout().shape() == [4, 4]);
        assert!(plan.forward(&mut field).unwrap_err().message().contains("holds a spectrum"));
        plan.reset(&mut field).unwrap();
        assert_eq!(field.real().unwrap().sum(), 0.0);
        let mut larger = world.plan_real::<f32>(&Spec::new(&[4, 60])).unwrap();
        assert!(larger.forward(&mut field).unwrap_err().message().contains("another plan"));
        assert!(larger.reset(&mut field).is_err());
    });
}

#[test]
fn views_and_indices_agree_in_every_layout_and_the_buffer_stays() {
    let specs = [
        Spec::new(&[5, 7, 6]).transposed(true).grid(&[2, 3]),
        Spec::new(&[3, 9, 1]).axes(&[1, 0]).transposed(true),
        Spec::new(&[2, 3]).lengths(&[4, 7]),
        Spec::new(&[1]),
        // The real rows are odd, and longer than the complex ones.
        Spec::new(&[3, 6, 9]).lengths(&[6, 4]),
        Spec::new(&[9, 4, 3]).axes(&[2, 0]).lengths(&[3, 2]),
    ];
    for spec in specs {
        on_ranks(7, |world| {
            let mut plan = world.plan_real::<f64>(&spec).unwrap();
            let mut field = plan.allocate().unwrap();
            let code = |index: &[usize]| index.iter().fold(0.0, |code, &at| code * 16.0 + at as f64);
            let global = |start: &[usize], local: ndarray::IxDyn| -> Vec<usize> {
                (0..start.len()).map(|axis| start[axis] + local[axis]).collect()
            };
            field.for_each_real(|index, value| *value = code(index)).unwrap();
            let (start, address) = (field.layout().start().to_vec(), field.real_mut().unwrap().as_ptr().addr());
            assert!(field.real().unwrap().indexed_iter().all(|(at, &value)| value == code(&global(&start, at))));
            plan.forward(&mut field).unwrap();
            field.for_each_in_spectrum(|index, value| value.im = code(index)).unwrap();
            let start = field.layout().start().to_vec();
            let spectrum = field.spectrum_mut().unwrap();
            assert!(spectrum.indexed_iter().all(|(at, value)| value.im == code(&global(&start, at))));
            assert_eq!(spectrum.as_ptr().addr(), address);
            let count = world.sum(spectrum.len() as f64).unwrap();
            assert_eq!(count, plan.spectrum_layout().shape().iter().product::<usize>() as f64);
        });
    }
}

#[test]
fn wavenumbers_are_numpy_s_frequencies_in_radians() {
    let world = Context::alone().unwrap();
    let of = |spec: Spec, axis: isize| {
        (world.plan_real::<f64>(&spec).unwrap().wavenumbers(axis, 0.25).unwrap().local() / 4.0).to_vec()
    };
    let same = |found: Vec<f64>, unit: f64, wanted: &[f64]| {
        assert!(
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(k, n)| (k - n * unit).abs() < 1e-14),
            "{found:?}"
        );
    };
    same(of(Spec::new(&[4, 4]), 0), TAU / 4.0, &[0.0, 1.0, -2.0, -1.0]);
    same(of(Spec::new(&[4, 4]), -1), TAU / 4.0, &[0.0, 1.0, 2.0]);
    same(of(Spec::new(&[3, 4]).lengths(&[5, 4]).shift(true), 0), TAU / 5.0, &[-2.0, -1.0, 0.0, 1.0, 2.0]);
    same(of(Spec::new(&[3]).dct(1), 0), PI / 2.0, &[0.0, 1.0, 2.0]);
    same(of(Spec::new(&[3]).dst(1), 0), PI / 4.0, &[1.0, 2.0, 3.0]);
    same(of(Spec::new(&[3]).dct(4), 0), PI / 3.0, &[0.5, 1.5, 2.5]);
    let batch = world.plan::<f32>(&Spec::new(&[4, 4]).axes(&[1])).unwrap();
    assert!(
        batch.wavenumbers(0, 1.0).is_err() && batch.wavenumbers(2, 1.0).is_err() && batch.wavenumbers(1, 0.0).is_err()
    );
}

#[test]
fn a_filter_of_phases_shifts_the_signal() {
    for transposed in [false, true] {
        on_ranks(3, |world| {
            let mut plan = world.plan::<f64>(&Spec::new(&[5, 130]).transposed(transposed)).unwrap();
            let mut field = plan.allocate().unwrap();
            let signal = |row: usize, column: usize| Complex64::new((row % 5) as f64, (column % 130) as f64);
            field.for_each_indexed(|at, value| *value = signal(at[0], at[1]));
            let k = [0, 1].map(|axis| plan.wavenumbers(axis, 1.0).unwrap());
            plan.filter(&mut field, |at| Complex64::cis(2.0 * k[0].at(at[0]) + 7.0 * k[1].at(at[1]))).unwrap();
            field.for_each_indexed(|at, value| assert!((*value - signal(at[0] + 2, at[1] + 7)).norm() < 1e-11));
        });
    }
}

#[test]
fn an_array_is_written_from_one_layout_and_read_into_another() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["field.h5", "field.npy"].map(|name| folder.path().join(name)) {
        on_ranks(5, |world| {
            let value = |at: &[usize]| Complex64::new(at[0] as f64, (at[1] * 10 + at[2]) as f64);
            let spec = Spec::new(&[3, 5, 7]);
            let mut pencils =
                world.plan::<f64>(&spec.clone().grid(&[2, 2]).transposed(true)).unwrap().allocate_spectrum().unwrap();
            pencils.for_each_indexed(|at, slot| *slot = value(at));
            world.write(&name, &pencils).unwrap();
            assert!(world.write(&name, &pencils).unwrap_err().message().contains("exists"));
            world.overwrite(&name, &pencils).unwrap();

            let mut slabs = world.plan::<f32>(&spec).unwrap().allocate_spectrum().unwrap();
            world.read(&name, &mut slabs).unwrap();
            slabs.for_each_indexed(|at, slot| assert_eq!(Complex64::new(slot.re.into(), slot.im.into()), value(at)));
            let mut reals = world.plan_real::<f32>(&spec).unwrap().allocate().unwrap();
            assert!(world.read(&name, &mut reals).unwrap_err().message().contains("is complex"));
            assert!(world.read("noise:3x5:float32", &mut reals).unwrap_err().message().contains("has shape 3x5"));
        });
    }
}

#[test]
fn the_largest_value_is_found_among_negative_ones_too() {
    on_ranks(3, |world| {
        assert_eq!(world.max(-1.5 - world.rank() as f64), Ok(-1.5));
        assert_eq!(world.max(world.rank() as f64 - 1.0), Ok(1.0));
        assert!(world.max(if world.rank() == 1 { -f64::NAN } else { f64::INFINITY }).unwrap().is_nan());
    });
}

/// Uneven slabs or pencils in any order, or boxes that form no grid; some are empty.
fn random_boxes(rng: &mut Rng, shape: &[usize], ranks: usize) -> Vec<Vec<Range<usize>>> {
    let (mut boxes, is_grid) = (vec![shape.iter().map(|&len| 0..len).collect::<Vec<_>>()], rng.u8(..3) > 0);
    let axes = [rng.usize(..shape.len()), rng.usize(..shape.len())];
    for _ in 0..ranks {
        let axis = if is_grid { axes[rng.usize(..2)] } else { rng.usize(..shape.len()) };
        let (cut, chosen) = (rng.usize(..shape[axis]), rng.usize(..boxes.len()));
        let is_cut = |number: &usize| {
            (is_grid || *number == chosen) && boxes[*number][axis].contains(&cut) && boxes[*number][axis].start < cut
        };
        let cuts: Vec<_> = (0..boxes.len()).filter(is_cut).collect();
        for &number in cuts.iter().take(if boxes.len() + cuts.len() <= ranks { ranks } else { 0 }) {
            let mut upper = boxes[number].clone();
            (upper[axis].start, boxes[number][axis].end) = (cut, cut);
            boxes.push(upper);
        }
    }
    boxes.resize(ranks, vec![0..0; shape.len()]);
    rng.shuffle(&mut boxes);
    boxes
}

#[test]
fn plans_on_the_callers_boxes_equal_the_direct_dft() {
    let by_definition = |program: &Program, array: &ArrayD<Complex64>| {
        program.lines().fold(array.clone(), |array, (axis, line)| {
            let mut next = ArrayD::zeros(&*Dims::new(array.shape()).with(axis, line.output.len));
            for (from, mut to) in array.lanes(Axis(axis)).into_iter().zip(next.lanes_mut(Axis(axis))) {
                to.assign(&Array1::from(definition::apply(line, &from.to_vec())));
            }
            next
        })
    };
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (ndim, ranks, threads) = (rng.usize(1..=5), rng.usize(1..=8), rng.usize(1..=2));
        let shape: Vec<_> = (0..ndim).map(|_| rng.usize(2..=[200, 40, 14, 8, 5][ndim - 1])).collect();
        let mut kinds: Vec<_> =
            (0..ndim).map(|_| [Kind::Fft, Kind::Fft, Kind::Dct(rng.u8(1..=4)), Kind::Dst(2)][rng.usize(..4)]).collect();
        kinds[if rng.u8(..4) == 0 { 0 } else { ndim - 1 }] = Kind::Rfft;
        let modes: Vec<_> = shape.iter().map(|&len| if seed % 3 == 0 { rng.usize(1..=len) } else { len }).collect();
        let spec = Spec::new(&shape).kinds(&kinds).modes(&modes).transposed(rng.bool());
        let program = spec.program(Domain::Real, Precision::Double).unwrap();
        let signal = ArrayD::from_shape_simple_fn(&*shape, || Complex64::from(rng.f64() - 0.5));
        let spectrum = by_definition(&program, &signal);
        let back = by_definition(&Direction::Inverse.program(&program), &spectrum);
        let boxes =
            [signal.shape(), spectrum.shape()].map(|shape| (rng.u8(..4) > 0).then(|| random_boxes(rng, shape, ranks)));
        // Tiny caches give small arrays many bands and rounds.
        let machine = if rng.bool() { Machine::tiny(ranks, threads) } else { Machine::new(ranks, threads) };
        on_threads(ranks, Some(256), |comm| {
            let rank = comm.rank();
            let spec = boxes[0].iter().fold(spec.clone(), |spec, all| spec.signal_box(&all[rank]));
            let spec = boxes[1].iter().fold(spec, |spec, all| spec.spectrum_box(&all[rank]));
            let ranks = Ranks { machine, ..Ranks::new(comm, Some(threads)).unwrap() };
            let mut plan = Plan::<f64>::new(CheckedPlan::new(&ranks, &spec, Domain::Real, Precision::Double).unwrap());
            let part = |whole: &ArrayD<Complex64>, layout: &Layout| {
                whole.slice_each_axis(|it| layout.range(it.axis.0).into()).to_owned()
            };
            let (mine, truth) = (part(&signal, plan.layout()).mapv(|x| x.re), part(&spectrum, plan.spectrum_layout()));
            let mut found = ArrayD::<Complex64>::zeros(truth.shape());
            plan.forward_into(&mine, &mut found).unwrap();
            assert!(found.iter().zip(&truth).all(|(a, b)| (a - b).norm() < 1e-10), "seed {seed}: {plan}");

            let margin = seed as usize % 2;
            let mut padded =
                ArrayD::from_elem(mine.shape().iter().map(|len| len + 2 * margin).collect::<Vec<_>>(), f64::NAN);
            let mut inner = padded.slice_each_axis_mut(|it| (margin..it.len - margin).into());
            plan.inverse_into(&truth, &mut inner).unwrap();
            assert!(
                inner.iter().zip(&part(&back, plan.layout())).all(|(a, b)| (a - b.re).abs() < 1e-12),
                "seed {seed}: {plan}"
            );
            assert_eq!(padded.iter().filter(|value| !value.is_nan()).count(), mine.len(), "seed {seed}");
        });
    }
}
