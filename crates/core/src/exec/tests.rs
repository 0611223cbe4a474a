//! Random programs on thread ranks, against the definition of each op.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use ndarray::{ArrayD, Axis, IxDyn};
use num_complex::Complex64;

use super::{AnyPlan, Factors, Hooks};
use crate::comm::on_threads;
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::machine::{ExchangeMethod, Machine, Nodes, Rates};
use crate::memory::{Block, Borrowed, Buffer, Pool, Real, Stores, Strided};
use crate::plan::{Direction, Distribution, Layouts, PlanRequest, Schedule, Split, StageKind, schedule};
use crate::program::definition;
use crate::program::{Core, Family, LineOp, Norm, Op, Program, Run, Side, Transform};

type Whole = ArrayD<Complex64>;

fn factor(hook: usize, at: &[usize]) -> f64 {
    1.0 + (at.iter().fold(hook, |hash, &index| hash * 31 + index) % 7) as f64 / 8.0
}

/// Scales each value by a factor of its index, and keeps what the last hook saw.
struct Scale {
    last: usize,
    seen: Mutex<Vec<(Dims, Complex64)>>,
}

impl<T: Real> Hooks<T> for Scale {
    fn apply(&self, hook: usize, _thread: usize, block: &mut Block<'_, T>) {
        visit(block, |at, value| {
            value.iter_mut().for_each(|real| *real *= T::nearest(factor(hook, at)));
            if hook == self.last {
                self.seen.lock().unwrap().push((*at, widen(value)));
            }
        });
    }
}

fn widen<T: Real>(value: &[T]) -> Complex64 {
    Complex64::new(value[0].into(), value.get(1).map_or(0.0, |&im| im.into()))
}

fn visit<T: Real>(block: &mut Block<'_, T>, mut visit: impl FnMut(&Dims, &mut [T])) {
    let (dense, width) = (block.view().dense_axis(), block.view().domain.width());
    block.for_each_row_mut(|first, row| {
        row.chunks_mut(width).zip(first[dense]..).for_each(|(value, index)| visit(&first.with(dense, index), value));
    });
}

fn by_definition(ops: &[Op], mut array: Whole) -> Whole {
    for op in ops {
        match op {
            Op::Hook(hook) => {
                array.indexed_iter_mut().for_each(|(at, x)| *x *= factor(*hook, ndarray::Dimension::slice(&at)));
            }
            Op::Line(axis, line) => {
                let mut next = Whole::zeros(IxDyn(&Dims::new(array.shape()).with(*axis, line.output.len)));
                for (from, mut to) in array.lanes(Axis(*axis)).into_iter().zip(next.lanes_mut(Axis(*axis))) {
                    to.assign(&ndarray::Array1::from(definition::apply(line, &from.to_vec())));
                }
                array = next;
            }
        }
    }
    array
}

fn noise(rng: &mut Rng, shape: &Dims, domain: Domain) -> Whole {
    let mut real = || f64::from(rng.f32() * 2.0 - 1.0);
    Whole::from_shape_simple_fn(IxDyn(shape), || {
        Complex64::new(real(), if domain == Domain::Real { 0.0 } else { real() })
    })
}

/// Every value of the result with its index, from whichever rank has it. If `last` is given, as that hook saw them.
fn distributed<T: Real>(
    plan: &Schedule,
    request: &PlanRequest,
    input: &Whole,
    last: Option<usize>,
) -> Vec<(Dims, Complex64)> {
    let parts = on_threads(request.machine.ranks, Some(256), |comm| {
        let mut executor =
            AnyPlan::in_place(&comm, &Arc::new(Pool::new(request.machine.threads).unwrap()), plan).unwrap();
        let mut array = Buffer::<T>::zeroed(plan.array_len()).unwrap();
        let hooks = Scale { last: last.unwrap_or(usize::MAX), seen: Mutex::default() };
        // Twice, so that what a run leaves in the buffers shows; and gaps that are read spoil the result.
        for _ in 0..2 {
            array.fill(T::nan());
            hooks.seen.lock().unwrap().clear();
            visit(&mut executor.input(&mut array), |at, value| {
                let x = input[&**at];
                value.iter_mut().zip([x.re, x.im]).for_each(|(real, x)| *real = T::nearest(x));
            });
            executor.run(Direction::Forward, &mut array, &hooks, &mut |_| ());
        }
        let mut seen = hooks.seen.into_inner().unwrap();
        if let Some(hook) = last {
            let region = plan.hook_region(hook, comm.rank());
            let one = |at: &Dims| Region { start: *at, shape: Dims::filled(at.len(), 1) };
            assert!(seen.len() == region.count() && seen.iter().all(|(at, _)| region.contains(&one(at))), "{plan}");
        } else {
            visit(&mut executor.output(&mut array), |at, value| seen.push((*at, widen(value))));
        }
        seen
    });
    parts.concat()
}

/// `slack` scales the bound, for programs that transform there and back.
fn check(case: &str, plan: &Schedule, request: &PlanRequest, program: &Program, input: &Whole, slack: f64) {
    let last = program.ops.last().filter(|_| program.discards_result).map(|_| program.ops.len() - 1);
    let is_rough = |n: usize| (11..=n).any(|p| n.is_multiple_of(p) && [2, 3, 5, 7].iter().all(|small| p % small != 0));
    let (values, bound) = match program.precision {
        Precision::Single => (distributed::<f32>(plan, request, input, last), 1e-6),
        Precision::Double => {
            let rough = program.lines().any(|(_, line)| is_rough(line.core.period(line.length)));
            (distributed::<f64>(plan, request, input, last), if rough { 5e-15 } else { 2e-15 })
        }
    };
    let truth = by_definition(&program.ops, input.clone());
    let mut error = truth.clone();
    assert_eq!(values.len(), truth.len(), "{case}: {plan}");
    values.iter().for_each(|(at, value)| error[&**at] -= value);
    let size = |array: &Whole| array.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
    // A result of very few values can be small by chance, and its rounding errors are not.
    let chance = if truth.len() < 16 { 8.0 } else { 1.0 };
    assert!(
        size(&error) <= bound * slack * chance * size(&truth),
        "{case}: error {:e}\n{plan}",
        size(&error) / size(&truth)
    );
}

fn random_shape(rng: &mut Rng) -> Dims {
    let ndim = rng.usize(1..=5);
    let longest = [700, 60, 18, 9, 6][ndim - 1];
    (0..ndim).map(|_| rng.usize(1..=longest)).collect()
}

fn random_transform(rng: &mut Rng, shape: &Dims, inverse: bool) -> Transform {
    let kind = rng.u8(1..=4);
    let family =
        [Family::Complex, Family::Real, Family::Complex, Family::Real, Family::Cosine(kind), Family::Sine(kind)];
    let family = family[rng.usize(..6)];
    let mut axes: Vec<usize> = (0..shape.len()).collect();
    if rng.bool() {
        rng.shuffle(&mut axes);
        axes.truncate(rng.usize(1..=shape.len()));
    }
    Transform {
        family,
        inverse,
        lengths: (rng.u8(..3) == 0).then(|| axes.iter().map(|&axis| rng.usize(1..=shape[axis] * 3 / 2 + 1)).collect()),
        axes: Some(axes.iter().map(|&axis| axis as isize).collect()),
        norm: [Norm::Backward, Norm::Ortho, Norm::Forward][rng.usize(..3)],
        shift: matches!(family, Family::Complex | Family::Real) && rng.bool(),
    }
}

fn random_request(rng: &mut Rng, ndim: usize) -> PlanRequest {
    let ranks = if rng.u8(..16) == 0 { rng.usize(13..=64) } else { rng.usize(1..=12) };
    let rows = rng.usize(1..=ranks.min(8));
    let grid = match rng.u8(..3) {
        0 => None,
        1 if ndim > 1 => Some(vec![rows, ranks / rows]),
        _ => Some(vec![ranks]),
    };
    let layout = if rng.bool() { Layouts::Natural } else { Layouts::Transposed };
    let threads = if ranks < 5 { rng.usize(1..=3) } else { 1 };
    let machine = if rng.u8(..4) > 0 { Machine::tiny(ranks, threads) } else { Machine::new(ranks, threads) };
    // A slow link makes the planner pool messages and take the split there and back.
    let (nodes, rates) =
        (Nodes::filled(ranks, rng.usize(1..=ranks.min(6))), Rates { link: 1e7, latency: 1e-2, ..Rates::ASSUMED });
    let exchange = if rng.u8(..5) == 0 { ExchangeMethod::Alltoallv } else { ExchangeMethod::Pairwise };
    let machine = if rng.u8(..3) > 0 { Machine { nodes, rates, exchange, ..machine } } else { machine };
    PlanRequest { grid, layout, ..PlanRequest::new(machine) }
}

/// Appends a random transform that suits the program's result.
fn extend(rng: &mut Rng, program: &mut Program, may_invert: bool) {
    let (shape, domain) = program.output();
    loop {
        let inverse = may_invert && rng.bool();
        if let Ok(lines) = random_transform(rng, &shape, inverse).lines(&shape, domain, !program.ops.is_empty()) {
            return program.ops.extend(lines.into_iter().map(|(axis, line)| Op::Line(axis, line)));
        }
    }
}

fn random_program(rng: &mut Rng, may_invert: bool) -> Program {
    let domain = if rng.bool() { Domain::Real } else { Domain::Complex };
    let precision = if rng.bool() { Precision::Single } else { Precision::Double };
    let mut program = Program::new(random_shape(rng), domain, precision);
    extend(rng, &mut program, may_invert);
    program
}

/// Runs seeded cases. `VASTFFT_TEST_ROUNDS` multiplies their number.
fn cases(count: u64, mut case: impl FnMut(&str, &mut Rng)) {
    let rounds = std::env::var("VASTFFT_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    (0..count * rounds).for_each(|seed| case(&format!("seed {seed}"), &mut Rng::with_seed(seed)));
}

#[test]
fn transforms_equal_the_direct_dft_on_any_grid() {
    let (mut kinds, mut most_ranks) = ([0; 7], 0);
    cases(600, |case, rng| {
        let program = random_program(rng, true);
        let request = random_request(rng, program.shape.len());
        let plan = schedule(&program, &request).unwrap();
        check(case, &plan, &request, &program, &noise(rng, &program.shape, program.domain), 1.0);
        most_ranks = most_ranks.max(request.machine.ranks);
        for stage in plan.stages() {
            kinds[match &stage.kind {
                StageKind::Local => 0,
                StageKind::RoundTrip(_) => 1,
                StageKind::Transpose(transpose) if transpose.relay > 1 => 5,
                StageKind::Transpose(transpose) if transpose.backward => 6,
                StageKind::Transpose(_) => 2,
                StageKind::FourStep { four_step, .. } => 2 + four_step.method.dfts(),
            }] += 1;
        }
    });
    assert!(kinds.iter().all(|&count| count >= 10) && most_ranks > 56, "the cases miss a path: {kinds:?}");
}

#[test]
fn long_lines_work_in_their_own_memory_alone_and_in_bundles() {
    let mut paged = [0; 2];
    cases(300, |case, rng| {
        let shape = Dims::new(&[rng.usize(16..=30) * rng.usize(16..=30), rng.usize(1..=3)]);
        let domain = if rng.bool() { Domain::Real } else { Domain::Complex };
        let family = [Family::Complex, Family::Real, Family::Cosine(2)][rng.usize(..7) / 3];
        let (lengths, shift) =
            ((rng.u8(..4) == 0).then(|| vec![24 * rng.usize(16..=30)]), rng.bool() && family != Family::Cosine(2));
        let transform = Transform { axes: Some(vec![0]), lengths, shift, ..Transform::new(family, rng.bool()) };
        let Ok(lines) = transform.lines(&shape, domain, false) else { return };
        let program = Program::of_lines(shape, domain, Precision::Double, lines);
        let ranks = rng.usize(1..=4);
        let machine = Machine { shared_cache: 64 * rng.usize(1..=8), ..Machine::tiny(ranks, rng.usize(1..=2)) };
        let request = PlanRequest { splits: Some(vec![Split { axis: 0, parts: ranks }]), ..PlanRequest::new(machine) };
        let plan = schedule(&program, &request).unwrap();
        check(case, &plan, &request, &program, &noise(rng, &shape, domain), 1.0);
        if let StageKind::FourStep { striping, .. } = &plan.stages()[0].kind {
            paged[usize::from(striping.bundle > 1)] += usize::from(striping.line_pages > 0);
        }
    });
    assert!(paged.iter().all(|&count| count >= 4), "the cases miss a path: {paged:?}");
}

#[test]
fn mirrored_and_fused_schedules_go_back_through_the_same_layouts() {
    cases(200, |case, rng| {
        let forward = random_program(rng, false);
        let request = random_request(rng, forward.shape.len());
        let plan = schedule(&forward, &request).unwrap();
        let backwards = |undo: fn(&LineOp) -> LineOp| {
            let mut ops: Vec<_> = forward.lines().map(|(axis, line)| Op::Line(axis, undo(line))).collect();
            ops.reverse();
            ops
        };
        let (shape, domain) = forward.output();
        let (direction, undo): (_, fn(&LineOp) -> LineOp) =
            if rng.bool() { (Direction::Inverse, LineOp::inverse) } else { (Direction::Adjoint, LineOp::adjoint) };
        let back = Program { shape, domain, ops: backwards(undo), ..forward.clone() };
        check(case, &plan.towards(direction), &request, &back, &noise(rng, &shape, domain), 1.5);
        let ops = [forward.ops.clone(), vec![Op::Hook(0)], backwards(LineOp::inverse)].concat();
        let input = noise(rng, &forward.shape, forward.domain);
        check(case, &plan.towards(Direction::Filter), &request, &Program { ops, ..forward }, &input, 2.0);
    });
}

#[test]
fn hooks_see_each_value_once_between_any_transforms() {
    cases(300, |case, rng| {
        let mut program = random_program(rng, true);
        if rng.bool() {
            extend(rng, &mut program, true);
        }
        if rng.u8(..3) == 0 {
            // Overlapping runs, as resampling has.
            let ((shape, domain), axis) = (program.output(), rng.usize(..program.shape.len()));
            let (n, mut line) = (shape[axis], LineOp::plain(Core::Copy, shape[axis], domain));
            line.output = Side::plain(n + 2, n, domain);
            line.output.runs.push(Run { stored: n / 3, logical: n / 2, len: n - n / 2, weight: 0.5 });
            line.input.runs.push(Run { stored: 0, logical: n - 1, len: 1, weight: 0.25 });
            program.ops.push(Op::Line(axis, line));
        }
        for hook in 100..100 + rng.usize(..4) {
            program.ops.insert(rng.usize(..=program.ops.len()), Op::Hook(hook));
        }
        if rng.u8(..3) == 0 {
            program.discards_result = true;
            program.ops.push(Op::Hook(program.ops.len()));
        }
        let request = random_request(rng, program.shape.len());
        let plan = schedule(&program, &request).unwrap();
        check(case, &plan, &request, &program, &noise(rng, &program.shape, program.domain), 2.0);
    });
}

#[test]
fn a_placed_piece_shows_global_indices_to_its_hooks() {
    let mut program = Program::new(Dims::new(&[4, 6, 3]), Domain::Complex, Precision::Double);
    program.ops = vec![Op::Line(1, LineOp::plain(Core::Forward, 6, Domain::Complex)), Op::Hook(0)];
    let plan = schedule(&program, &PlanRequest::new(Machine::new(1, 1))).unwrap();
    let whole = noise(&mut Rng::with_seed(1), &Dims::new(&[9, 6, 5]), Domain::Complex);
    let truth = by_definition(&program.ops, whole.clone());
    let mut executor = AnyPlan::in_place(&crate::comm::Comm::alone(), &Arc::new(Pool::new(1).unwrap()), &plan).unwrap();
    executor.place(&Region { start: Dims::new(&[7, 0, 3]), shape: Dims::new(&[2, 6, 2]) });
    let mut array = Buffer::<f64>::zeroed(plan.array_len()).unwrap();
    visit(&mut executor.input(&mut array), |at, value| value.copy_from_slice(&[whole[&**at].re, whole[&**at].im]));
    let hooks = Scale { last: 0, seen: Mutex::default() };
    executor.run(Direction::Forward, &mut array, &hooks, &mut |_| ());
    let seen = hooks.seen.into_inner().unwrap();
    assert_eq!(seen.len(), 24);
    assert!(seen.iter().all(|(at, value)| (truth[&**at] - value).norm() < 1e-14));
}

/// Memory for a rank's box whose rows may run backwards and have gaps, with the offset of its first value and its
/// strides in bytes. It is all NaN.
fn scattered(rng: &mut Rng, end: &Distribution, rank: usize, is_plain: bool) -> (Vec<f64>, usize, Vec<isize>) {
    let (shape, mut span, mut first) = (end.region(rank).shape, end.domain.width(), 0);
    let mut strides = vec![0; shape.len()];
    for axis in (0..shape.len()).rev() {
        let step = span * if is_plain { 1 } else { rng.usize(1..=2) };
        let is_reversed = !is_plain && rng.u8(..4) == 0;
        strides[axis] = step as isize * if is_reversed { -8 } else { 8 };
        first += if is_reversed { shape[axis].saturating_sub(1) * step } else { 0 };
        span = shape[axis].max(1) * step;
    }
    (vec![f64::NAN; span], first, strides)
}

#[test]
fn out_of_place_equals_in_place_and_writes_only_the_output() {
    let mut works_in_the_output = 0;
    cases(400, |case, rng| {
        let program = Program { precision: Precision::Double, ..random_program(rng, true) };
        let request = random_request(rng, program.shape.len());
        let forward = schedule(&program, &request).unwrap();
        let direction = [Direction::Forward, Direction::Adjoint, Direction::Filter][rng.usize(..3)];
        let (planned, seed) = (forward.towards(direction), rng.u64(..));
        works_in_the_output += usize::from(planned.out_of_place().stages_in_place() == 0);
        on_threads(request.machine.ranks, Some(256), |comm| {
            let (rank, rng) = (comm.rank(), &mut Rng::with_seed(seed ^ comm.rank() as u64));
            let mut plan =
                AnyPlan::new(&comm, &Arc::new(Pool::new(request.machine.threads).unwrap()), &forward).unwrap();
            let (first, last) = (planned.input(), planned.output());
            let [from, to] = &[(first, direction.takes_spectrum()), (last, direction.gives_spectrum())]
                .map(|(end, is_spectrum)| Distribution { domain: plan.packed(is_spectrum).domain, ..end.clone() });
            let [mut input, mut output] = [from, to].map(|end| {
                let is_plain = rng.bool();
                scattered(rng, end, rank, is_plain)
            });
            let [input_at, output_at] = [&mut input, &mut output].map(|(reals, first, strides)| Borrowed {
                first: reals.as_mut_ptr().wrapping_add(*first).cast(),
                strides,
            });
            let mut array = Buffer::<f64>::zeroed(forward.array_len()).unwrap();
            let mut own = Block::new(&mut array, first.view(rank));
            own.for_each_row_mut(|_, row| row.fill_with(|| rng.f64() - 0.5));
            let strided = Strided::<f64>::new(input_at, from.region(rank), from.domain);
            // SAFETY: all the arrays are this rank's own, and cover its boxes.
            unsafe {
                strided.copy_from(&own.strided(), Stores::Cached);
                own.strided().copy_from(&strided, Stores::Cached);
            }
            let values = |memory: &Strided<'_, f64>, domain: Domain| {
                let mut reals = vec![0.0; memory.region.count() * domain.width()];
                let packed = Block::new(&mut reals, View::packed(&memory.region, domain));
                // SAFETY: as above.
                unsafe { packed.strided().copy_from(memory, Stores::Cached) };
                reals
            };
            let (before, ones) =
                (values(&strided, from.domain), Factors(&|_, _, factors| factors.fill(Complex64::ONE)));

            plan.prepare_out_of_place(direction, [input_at, output_at]).unwrap();
            // SAFETY: as above.
            unsafe { plan.run_out_of_place(direction, [input_at, output_at], &ones) };
            plan.prepare(direction).unwrap();
            plan.run::<f64>(direction, &mut array, &ones, &mut |_| ());
            let truth = values(&Block::new(&mut array, last.view(rank)).strided(), to.domain);
            let found = values(&Strided::new(output_at, to.region(rank), to.domain), to.domain);
            let scale = truth.iter().fold(1e-3, |most: f64, real| most.max(real.abs()));
            assert!(found.iter().zip(&truth).all(|(a, b)| (a - b).abs() < 1e-12 * scale), "{case}: {planned}");
            assert_eq!(values(&strided, from.domain), before, "{case}: the input changed");
            assert_eq!(output.0.iter().filter(|real| !real.is_nan()).count(), truth.len(), "{case}: a gap was written");
        });
    });
    assert!(works_in_the_output > 40, "{works_in_the_output}");
}
