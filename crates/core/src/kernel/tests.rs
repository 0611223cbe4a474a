use fastrand::Rng;
use num_complex::Complex64;

use super::roots::is_smooth;
use super::*;
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::memory::{Block, Buffer, Real};
use crate::program::{Core, Interleave, LineOp, Side, definition};
use crate::simd::Isa;

const CORES: [Core; 13] = {
    use Core::*;
    [
        Copy,
        Forward,
        Backward,
        RealToHalf,
        HalfToReal,
        Cosine(1),
        Cosine(2),
        Cosine(3),
        Cosine(4),
        Sine(1),
        Sine(2),
        Sine(3),
        Sine(4),
    ]
};

/// Fills what a kernel must neither use nor change.
const UNTOUCHED: f64 = 1e30;

/// Lines along axis 1 of `[outer, line, inner]`, or with the last two axes stored the other way round if `dense`.
#[derive(Clone, Copy, Debug)]
struct Layout {
    outer: usize,
    inner: usize,
    dense: bool,
    in_place: bool,
    padding: usize,
}

impl Layout {
    fn view(&self, side: &Side, op: &LineOp) -> View {
        let room = |side: &Side| side.slots() * if self.dense { side.domain.width() } else { 1 };
        let room = if self.in_place { room(&op.input).max(room(&op.output)) } else { room(side) };
        let width = side.domain.width();
        let (strides, order) = if self.dense {
            let pitch = room + self.padding;
            ([pitch * self.inner + self.padding, width, pitch], [0, 2, 1])
        } else {
            let pitch = (self.inner + self.padding) * width;
            ([pitch * room, pitch, width], [0, 1, 2])
        };
        let region = Region::whole(&Dims::new(&[self.outer, side.slots(), self.inner]));
        View { region, strides: Dims::new(&strides), domain: side.domain, order: Dims::new(&order) }
    }
}

/// An emulator has time only for some of the cases.
pub fn is_in_sample(rng: &mut Rng) -> bool {
    rng.usize(..std::env::var("VASTFFT_TEST_ONE_IN").map_or(1, |count| count.parse().unwrap())) == 0
}

fn check<T: Real>(op: &LineOp, layout: Layout, rng: &mut Rng) {
    check_against::<T>(op, layout, rng, definition::apply);
}

/// Runs `op` on noise at every SIMD width, and holds each line to a half of what a whole transform may err by.
fn check_against<T: Real>(
    op: &LineOp,
    layout: Layout,
    rng: &mut Rng,
    truth: fn(&LineOp, &[Complex64]) -> Vec<Complex64>,
) {
    if !is_in_sample(rng) {
        return;
    }
    let (from, to) = (layout.view(&op.input, op), layout.view(&op.output, op));
    let start = if layout.in_place { 0 } else { from.span() + layout.padding };
    let mut before = vec![T::nearest(UNTOUCHED); from.span().max(start + to.span()) + 64];
    // Lines are multiples of three lines by powers of two, which keeps the direct sums few. Their sizes differ so
    // much that a leak from one to another shows.
    let mut noise = || f64::from(rng.f32() * 2.0 - 1.0);
    let inputs: [Vec<_>; 3] =
        std::array::from_fn(|_| (0..op.input.len).map(|_| Complex64::new(noise(), noise())).collect());
    let truths = inputs.each_ref().map(|input| truth(op, input));
    let lines = || {
        (0..layout.outer * layout.inner).map(|n| (n / layout.inner, n % layout.inner, n % 3, (1u64 << (n % 37)) as f64))
    };
    for (outer, inner, which, size) in lines() {
        for (index, value) in inputs[which].iter().enumerate() {
            let at = from.offset(&[outer, op.input.slot(index), inner]);
            before[at + from.domain.width() - 1] = T::nearest(value.im * size);
            before[at] = T::nearest(value.re * size);
        }
    }
    let bound = match T::PRECISION {
        Precision::Single => 5e-7,
        Precision::Double if is_smooth(op.core.period(op.length)) => 1e-15,
        Precision::Double => 2.5e-15,
    };
    let norm = |values: &[Complex64]| values.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt();
    // A crop may keep only values that happen to be small.
    let floor = op.scale.abs() * (op.core.period(op.length) as f64).sqrt();
    for isa in Isa::available() {
        let kernel = LineKernel::<T>::with_isa(op, layout.dense, isa).unwrap();
        assert!(
            kernel.scratch_len() * size_of::<T>() <= footprint(op, layout.dense, T::PRECISION).scratch_bytes,
            "{op:?}"
        );
        let mut scratch = Buffer::<T>::zeroed(kernel.scratch_len() + 64).unwrap();
        scratch.fill(T::nan());
        let mut after = before.clone();
        let source = Block::new(&mut after, from);
        // SAFETY: the target is apart from the source, or each of its lines lies on the source's.
        let mut target = unsafe { source.alias(start, to) };
        kernel.run(1, &source, &mut target, &mut scratch[..kernel.scratch_len()]);
        assert!(scratch[kernel.scratch_len()..].iter().all(|x| x.is_nan()), "{isa:?} overran its scratch: {op:?}");
        for (outer, inner, which, size) in lines() {
            let mut errors = truths[which].clone();
            for (index, error) in errors.iter_mut().enumerate() {
                let at = start + to.offset(&[outer, op.output.slot(index), inner]);
                let mut take = |at: usize| std::mem::replace(&mut after[at], before[at]).into() / size;
                *error -= Complex64::new(take(at), if to.domain == Domain::Complex { take(at + 1) } else { 0.0 });
            }
            let error = norm(&errors) / norm(&truths[which]).max(2.0 * floor);
            assert!(error <= bound, "{isa:?} errs by {error:e} in line {outer}, {inner} of {layout:?}: {op:?}");
        }
        assert!(after == before, "{isa:?} wrote outside the target in {layout:?}: {op:?}");
    }
}

fn check_both(op: &LineOp, dense: bool, lines: usize, rng: &mut Rng) {
    let in_place = rng.bool() && (dense || op.input.domain == op.output.domain);
    let layout = Layout { outer: rng.usize(1..3), inner: lines, dense, in_place, padding: rng.usize(0..3) };
    check::<f32>(op, layout, rng);
    check::<f64>(op, layout, rng);
}

fn random_side(logical: usize, usual: Domain, rng: &mut Rng) -> Side {
    let domain = [usual, usual, usual, Domain::Real, Domain::Complex][rng.usize(..5)];
    let stored = if rng.bool() { logical } else { rng.usize(1..2 * logical + 2) };
    let mut side = match rng.u8(..4) {
        0 => Side::centred(stored, logical, domain),
        1 => {
            let runs = (0..rng.usize(..5)).map(|_| {
                let len = rng.usize(1..=stored.min(logical));
                (rng.usize(..=stored - len), rng.usize(..=logical - len), len)
            });
            Side::of_runs(stored, domain, runs)
        }
        _ => Side::plain(stored, logical, domain),
    };
    if rng.u8(..4) == 0 {
        side = side.weighted(rng.usize(..logical)..rng.usize(..=logical), 0.75);
    }
    if rng.u8(..4) == 0 {
        let ways = rng.usize(1..5);
        side.interleave = Some(Interleave { rows: stored.div_ceil(ways) + rng.usize(..2), ways });
    }
    side
}

#[test]
fn every_core_matches_its_definition_at_every_short_length() {
    let mut rng = Rng::with_seed(1);
    for (core, n) in CORES.into_iter().flat_map(|core| (1..=66).map(move |n| (core, n))) {
        for (dense, domain) in
            [(false, Domain::Real), (false, Domain::Complex), (true, Domain::Real), (true, Domain::Complex)]
        {
            if (core, n) != (Core::Cosine(1), 1) {
                check_both(&LineOp::plain(core, n, domain), dense, rng.usize(1..40), &mut rng);
            }
        }
    }
}

#[test]
fn runs_weights_interleaves_and_domains_follow_the_op() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..2500 {
        let core = CORES[if rng.bool() { rng.usize(1..5) } else { rng.usize(..CORES.len()) }];
        let n = [rng.usize(2..40), next_fast_length(rng.usize(2..300)), 32 * rng.usize(1..17)][rng.usize(..3)];
        let mut op = LineOp::plain(core, n, if rng.u8(..4) == 0 { Domain::Real } else { Domain::Complex });
        op.input = random_side(op.input.len, op.input.domain, &mut rng);
        op.output = random_side(op.output.len, op.output.domain, &mut rng);
        op.scale = if rng.bool() { 1.0 } else { 0.3 };
        check_both(&op, rng.bool(), [1, rng.usize(1..20), rng.usize(1..80)][rng.usize(..3)], &mut rng);
    }
}

#[test]
fn long_lines_keep_their_accuracy() {
    let mut rng = Rng::with_seed(3);
    for n in [343, 360, 625, 729, 1001, 1009, 1024, 1334, 2048, 2187, 3001, 4096, 4099, 6000, 8400] {
        for core in [Core::Forward, CORES[rng.usize(2..5)], CORES[rng.usize(5..CORES.len())]] {
            check_both(&LineOp::plain(core, n, Domain::Complex), rng.bool(), 19, &mut rng);
        }
    }
}

#[test]
fn dense_lines_match_as_matrices_of_any_sides() {
    let mut rng = Rng::with_seed(4);
    for n in [100, 120, 128, 143, 225, 256, 286, 450, 513, 544, 600, 715, 1000, 1054] {
        for core in [Core::Forward, Core::Backward, Core::RealToHalf, Core::HalfToReal] {
            let n = if matches!(core, Core::Forward | Core::Backward) { n } else { 2 * n };
            check_both(&LineOp::plain(core, n, Domain::Complex), true, rng.usize(1..12), &mut rng);
        }
    }
}

#[test]
fn strided_lines_match_in_rows_of_any_width() {
    let mut rng = Rng::with_seed(5);
    for (n, inner) in [8, 13, 64, 143].into_iter().flat_map(|n| (1..=50).chain([128, 256]).map(move |inner| (n, inner)))
    {
        let op = LineOp::plain(if rng.bool() { Core::Forward } else { Core::Backward }, n, Domain::Complex);
        let layout = Layout { outer: [1, 7][rng.usize(..2)], inner, dense: false, in_place: true, padding: 0 };
        check::<f32>(&op, layout, &mut rng);
        check::<f64>(&op, layout, &mut rng);
    }
}

/// Too long for a direct sum, and for the next line to be fetched ahead.
#[test]
fn the_longest_lines_match_another_library() {
    let mut rng = Rng::with_seed(6);
    for (n, dense) in [(1 << 16, true), (3usize.pow(10), true), (9000, false)] {
        let (op, layout) = (
            LineOp::plain(Core::Backward, n, Domain::Complex),
            Layout { outer: 1, inner: 9, dense, in_place: true, padding: 1 },
        );
        check_against::<f64>(&op, layout, &mut rng, |_, input| {
            let mut line = input.to_vec();
            reference_dft(&mut line, 1);
            line
        });
    }
}

#[test]
fn a_run_outside_its_line_is_refused() {
    let mut op = LineOp::plain(Core::Forward, 8, Domain::Complex);
    op.input.runs[0].logical = 1;
    assert!(LineKernel::<f32>::new(&op, true).is_err());
}

#[test]
fn fast_lengths_are_the_next_smooth_ones() {
    for n in 0..3000 {
        let next = (n.max(1)..).find(|&m| is_smooth(m) && (n <= 16 || m % 2 == 0));
        assert_eq!(Some(next_fast_length(n)), next);
    }
    assert_eq!(next_fast_length(1 << 55), 1 << 55);
}

#[test]
fn roots_are_exact_on_the_axes_however_large_the_index() {
    let n = 3 << 50;
    assert_eq!(root_of_unity(5 * n + n / 4, n), Complex64::new(0.0, -1.0));
    assert_eq!(root_of_unity(n / 2, n), Complex64::new(-1.0, 0.0));
    assert!((root_of_unity(n / 3, n) - Complex64::new(-0.5, -0.75f64.sqrt())).norm() < 2e-16);
}
