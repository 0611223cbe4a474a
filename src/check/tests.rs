//! The check against transforms by their definition: it passes what is right, and measures what is wrong.

use num_complex::Complex64;

use super::*;
use crate::geometry::{Region, View};
use crate::program::definition;
use crate::program::{Family, Norm, Op, Side, Transform};

/// The program's states, each in C order.
fn states(program: &Program, random: &mut fastrand::Rng, scale: f64) -> Vec<Vec<Complex64>> {
    let mut part = || scale * (2.0 * random.f64() - 1.0);
    let mut value = |_| Complex64::new(part(), if program.domain == Domain::Complex { part() } else { 0.0 });
    let mut states = vec![(0..program.shape.product()).map(&mut value).collect::<Vec<_>>()];
    for (place, (axis, line)) in program.lines().enumerate() {
        let (inner, before): (usize, _) = (program.state_after(place).0[axis + 1..].iter().product(), &states[place]);
        let mut after = vec![Complex64::ZERO; program.state_after(place + 1).0.product()];
        for number in 0..before.len() / line.input.len {
            let index = |len: usize, at: usize| (number / inner * len + at) * inner + number % inner;
            let input: Vec<_> = (0..line.input.len).map(|at| before[index(line.input.len, at)]).collect();
            definition::apply(line, &input)
                .into_iter()
                .enumerate()
                .for_each(|(at, y)| after[index(line.output.len, at)] = y);
        }
        states.push(after);
    }
    states
}

fn estimate(program: &Program, states: &[Vec<Complex64>]) -> f64 {
    let (check, pool) = (Check::new(program, 2).unwrap(), Pool::new(2).unwrap());
    for place in places(program) {
        let (shape, domain) = program.state_after(place);
        let mut reals: Vec<f64> =
            states[place].iter().flat_map(|x| [x.re, x.im].into_iter().take(domain.width())).collect();
        check.sweep(place, &mut Block::new(&mut reals, View::packed(&Region::whole(&shape), domain)), &pool);
    }
    check.estimated_error(&Comm::alone(), 2)
}

fn program_of(shape: &[usize], domain: Domain, transforms: &[Transform]) -> Program {
    let mut program = Program::new(Dims::new(shape), domain, Precision::Double);
    for transform in transforms {
        let (shape, domain) = program.output();
        let lines = transform.lines(&shape, domain, false).unwrap();
        program.ops.extend(lines.into_iter().map(|(axis, line)| Op::Line(axis, line)));
    }
    program
}

fn every_transform() -> impl Iterator<Item = Transform> {
    let trigonometric = (1..=4).flat_map(|kind| [Family::Cosine(kind), Family::Sine(kind)]);
    let families = [Family::Complex, Family::Real].into_iter().chain(trigonometric);
    families.flat_map(|family| [false, true].map(|inverse| Transform::new(family, inverse)))
}

/// Passes the right result, and fails one in which two stretches of the input or of the output changed places.
fn assert_discerning(program: &Program, random: &mut fastrand::Rng) {
    let states = states(program, random, 1.0);
    let right = estimate(program, &states);
    assert!(right < 2e-14, "{right} for {program:?}");
    for place in [0, states.len() - 1] {
        let mut wrong = states.clone();
        wrong[place][1..9].rotate_left(4);
        assert!(estimate(program, &wrong) > 1e-4, "place {place} of {program:?}");
    }
}

#[test]
fn every_transform_is_told_from_a_misplaced_one_on_short_and_long_axes() {
    let random = &mut fastrand::Rng::with_seed(1);
    for transform in every_transform() {
        let is_rfft = transform.family == Family::Real && !transform.inverse;
        let is_fourier = matches!(transform.family, Family::Complex | Family::Real);
        for shape in [&[5, 3, 18][..], &[weights::LONGEST_TABLE + 101], &[2, weights::LONGEST_TABLE + 40]] {
            let domain = if is_rfft || random.bool() { Domain::Real } else { Domain::Complex };
            let transform = Transform {
                lengths: random.bool().then(|| shape.iter().map(|len| len + random.usize(..4)).collect()),
                norm: [Norm::Backward, Norm::Ortho, Norm::Forward][random.usize(..3)],
                shift: is_fourier && random.bool(),
                ..transform.clone()
            };
            assert_discerning(&program_of(shape, domain, &[transform]), random);
        }
    }
}

#[test]
fn cropped_overlapping_and_copied_lines_are_checked_at_any_length() {
    let random = &mut fastrand::Rng::with_seed(2);
    for n in [40, weights::LONGEST_TABLE + 77] {
        for core in [Core::Forward, Core::Backward, Core::Copy, Core::Sine(2)] {
            let mut line = LineOp::plain(core, n, Domain::Complex);
            line.input = Side::of_runs(n - 5, Domain::Complex, [(0, 2, n - 5), (3, 0, 4)]).weighted(2..3, 0.5);
            line.output = Side::of_runs(n - 9, Domain::Complex, [(0, 3, 12), (11, 20, n - 20)]).weighted(5..7, 3.0);
            let mut program = Program::new(Dims::new(&[n - 5]), Domain::Complex, Precision::Double);
            program.ops.push(Op::Line(0, line));
            assert_discerning(&program, random);
        }
    }
}

#[test]
fn a_wrong_sign_fails_in_any_chain_of_a_program() {
    let transforms = [(Family::Real, false), (Family::Real, true), (Family::Complex, false)];
    let program =
        program_of(&[6, 10], Domain::Real, &transforms.map(|(family, inverse)| Transform::new(family, inverse)));
    assert_eq!(places(&program), [0, 2, 4, 6]);
    let states = states(&program, &mut fastrand::Rng::with_seed(3), 1.0);
    assert!(estimate(&program, &states) < 1e-14);
    for place in [2, 6] {
        let mut wrong = states.clone();
        wrong[place].iter_mut().for_each(|value| *value = value.conj());
        assert!(judge(estimate(&program, &wrong), Precision::Double).is_err());
    }
}

#[test]
fn the_estimate_is_near_the_true_error_at_any_scale() {
    let program = program_of(&[12, 50], Domain::Complex, &[Transform::new(Family::Complex, false)]);
    let random = &mut fastrand::Rng::with_seed(4);
    for scale in [1e-250, 1e-100, 1.0, 1e100, 1e250] {
        let mut states = states(&program, random, scale);
        assert!(estimate(&program, &states) < 1e-14, "{scale}");
        states[2].iter_mut().for_each(|value| *value *= 1.0 + if random.bool() { 1e-6 } else { -1e-6 });
        let found = estimate(&program, &states);
        assert!((1e-7..4e-6).contains(&found), "{found} at scale {scale}");
    }
    let mut zeros = states(&program, random, 0.0);
    assert_eq!(estimate(&program, &zeros), 0.0);
    zeros[2][7].re = f64::NAN;
    assert_eq!(estimate(&program, &zeros), f64::INFINITY);
}

#[test]
fn a_block_with_one_value_that_is_not_finite_is_declined_and_leaves_no_trace() {
    fn assert_declines<T: Real>(domain: Domain) {
        let program = program_of(&[3, 21], domain, &[Transform::new(Family::Complex, false)]);
        let (check, view) = (Check::new(&program, 1).unwrap(), View::packed(&Region::whole(&program.shape), domain));
        let drained = || check.drain(1);
        let sound: Vec<T> = (0..view.span()).map(|at| T::nearest(at as f64)).collect();
        Block::lend(&sound, view, |block| check.look(0, 0, block));
        let truth = drained();
        for (at, flaw) in (0..sound.len()).zip([f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into_iter().cycle()) {
            let mut flawed = sound.clone();
            flawed[at] = T::nearest(flaw);
            assert!(Block::lend(&sound, view, |block| check.look_if_finite(0, block)));
            assert!(!Block::lend(&flawed, view, |block| check.look_if_finite(0, block)), "{flaw} at {at}");
            assert_eq!(drained(), truth);
        }
    }
    for domain in [Domain::Real, Domain::Complex] {
        assert_declines::<f32>(domain);
        assert_declines::<f64>(domain);
    }
}
