//! From segments to their periodograms, in double precision whatever the job's: a strong tone or a large offset would
//! otherwise drown the weak frequencies in rounding.

use super::Welch;
use crate::check::{self, Check};
use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::kernel::{LineKernel, footprint, takes_a_lane, vectorised};
use crate::memory::{Block, Buffer, PerThread, Real};
use crate::ops::last_transform::LANES;
use crate::program::{LineOp, Program};

/// The samples in a bundle of short segments.
const BUNDLE_VALUES: usize = 1 << 11;
/// Separate sums let the compiler use vectors.
const WAYS: usize = 16;

pub struct Periodograms {
    /// The segments that a thread transforms together.
    pub bundle: usize,
    line: LineOp,
    kernel: LineKernel<f64>,
    /// For each real of a segment.
    taper: Vec<f64>,
    check: Option<Check>,
    /// A bundle's segments, their spectra, and the transform's scratch.
    buffers: PerThread<[Buffer<f64>; 3]>,
    threads: usize,
}

fn line(welch: &Welch) -> LineOp {
    welch.frequencies.forward(welch.frequencies.length, welch.recording.domain)
}

pub fn bundle(welch: &Welch) -> usize {
    let count = BUNDLE_VALUES.div_ceil(welch.frequencies.length);
    if takes_a_lane(&line(welch), true) { count.next_multiple_of(LANES) } else { count }
}

/// The transform of one bundle.
fn program(welch: &Welch) -> Program {
    let shape = Dims::new(&[bundle(welch), welch.frequencies.length]);
    Program::of_lines(shape, welch.recording.domain, Precision::Double, vec![(1, line(welch))])
}

/// The reals of a segment, and of its spectrum.
fn reals(line: &LineOp) -> [usize; 2] {
    [&line.input, &line.output].map(|side| side.len * side.domain.width())
}

impl Periodograms {
    pub fn bytes(welch: &Welch, threads: usize) -> usize {
        let (kernel, [segment, spectrum]) = (footprint(&line(welch), true, Precision::Double), reals(&line(welch)));
        let (kept, making) = check::bytes(&program(welch), threads);
        let doubles = segment + threads * bundle(welch) * (segment + spectrum);
        kernel.table_bytes + threads * kernel.scratch_bytes + doubles * size_of::<f64>() + kept + making
    }

    pub fn new(welch: &Welch, threads: usize, is_checked: bool) -> Result<Self> {
        let (line, bundle, width) = (line(welch), bundle(welch), welch.recording.domain.width());
        let (kernel, [segment, spectrum]) = (LineKernel::new(&line, true)?, reals(&line));
        let buffers = || {
            let scratch = Buffer::zeroed(kernel.scratch_len())?;
            Ok([Buffer::zeroed(bundle * segment)?, Buffer::zeroed(bundle * spectrum)?, scratch])
        };
        Ok(Self {
            taper: (0..segment).map(|real| welch.scale * welch.taper.at((real / width) as f64, line.length)).collect(),
            check: is_checked.then(|| Check::new(&program(welch), threads)).transpose()?,
            buffers: PerThread::new(threads, buffers)?,
            bundle,
            line,
            kernel,
            threads,
        })
    }

    /// Fills `powers` with the periodograms of a bundle or less. `samples` gives each segment, from its start on.
    pub fn take<'a, T: Real>(&self, thread: usize, samples: impl Fn(usize) -> &'a [T], powers: &mut [T]) {
        let [segments, spectra, scratch] = &mut *self.buffers.get(thread);
        let LineOp { input, output, length, .. } = &self.line;
        let count = powers.len() / output.len;
        for (number, segment) in segments.chunks_exact_mut(self.taper.len()).take(count).enumerate() {
            let samples = &samples(number)[..segment.len()];
            vectorised(
                #[inline(always)]
                || detrend_and_taper(samples, input.domain, &self.taper, segment),
            );
        }

        let view = |len: usize, domain: Domain| View::packed(&Region::whole(&Dims::new(&[count, len])), domain);
        let before = Block::new(segments, view(input.len, input.domain));
        let mut after = Block::new(spectra, view(output.len, output.domain));
        self.check.iter().for_each(|check| check.look(0, thread, &before));
        self.kernel.run(1, &before, &mut after, scratch);
        self.check.iter().for_each(|check| check.look(1, thread, &after));

        // A half spectrum's entries stand for their mirror images too, but for those that are their own.
        let sides = if input.domain == Domain::Real { 2.0 } else { 1.0 };
        let spectra = spectra.as_chunks().0;
        vectorised(
            #[inline(always)]
            || {
                for (power, &[re, im]) in powers.iter_mut().zip(spectra) {
                    *power = T::nearest(sides * (re * re + im * im));
                }
            },
        );
        if input.domain == Domain::Real {
            for powers in powers.chunks_exact_mut(output.len) {
                powers[0] *= T::nearest(0.5);
                if length.is_multiple_of(2) {
                    powers[length / 2] *= T::nearest(0.5);
                }
            }
        }
    }

    /// Fails unless all the transforms so far pass the check.
    pub fn judge(&self) -> Result<()> {
        let Some(check) = &self.check else { return Ok(()) };
        check::judge(check.findings(&check.drain(self.threads)).error, Precision::Double).map(drop)
    }
}

/// Takes the samples' mean away, and multiplies them by the taper.
#[inline(always)]
fn detrend_and_taper<T: Real>(samples: &[T], domain: Domain, taper: &[f64], segment: &mut [f64]) {
    let (mut ways, (groups, rest)) = ([0.0; WAYS], samples.as_chunks::<WAYS>());
    for group in groups {
        for way in 0..WAYS {
            ways[way] += group[way].into();
        }
    }
    // Of the reals at even and at odd places.
    let mut sums = [0.0; 2];
    for pair in ways.as_chunks::<2>().0 {
        sums = [sums[0] + pair[0], sums[1] + pair[1]];
    }
    for (place, &real) in rest.iter().enumerate() {
        sums[place % 2] += real.into();
    }
    let count = (samples.len() / domain.width()) as f64;
    let means =
        if domain == Domain::Real { [(sums[0] + sums[1]) / count; 2] } else { [sums[0] / count, sums[1] / count] };

    let means: [f64; WAYS] = std::array::from_fn(|way| means[way % 2]);
    let ((targets, last_targets), (weights, last_weights)) = (segment.as_chunks_mut(), taper.as_chunks::<WAYS>());
    for ((target, group), weights) in targets.iter_mut().zip(groups).zip(weights) {
        let mut tapered = [0.0; WAYS];
        for way in 0..WAYS {
            tapered[way] = (group[way].into() - means[way]) * weights[way];
        }
        *target = tapered;
    }
    for (way, target) in last_targets.iter_mut().enumerate() {
        *target = (rest[way].into() - means[way]) * last_weights[way];
    }
}
