//! From segments to their periodograms.

use super::Segments;
use super::transform::{self, CheckedLine, SegmentAt, SegmentWork, reals};
use crate::error::Result;
use crate::geometry::Domain;
use crate::kernel::vectorised;
use crate::memory::{Buffer, PerThread, Real};
use crate::ops::Taper;
use crate::program::LineOp;

/// Separate sums let the compiler use vectors.
const WAYS: usize = 16;

pub struct Periodograms {
    forward: CheckedLine,
    /// For each real of a segment.
    taper: Vec<f64>,
    buffers: PerThread<[Buffer<f64>; 2]>,
}

impl Periodograms {
    pub fn bytes(segments: &Segments, threads: usize) -> usize {
        reals(&segments.forward().input) * size_of::<f64>() + transform::bytes(&[segments.forward()], threads)
    }

    pub fn new(segments: &Segments, taper: Taper, scale: f64, threads: usize, is_checked: bool) -> Result<Self> {
        let (line, width) = (segments.forward(), segments.recording.domain.width());
        Ok(Self {
            taper: (0..reals(&line.input)).map(|real| scale * taper.at((real / width) as f64, line.length)).collect(),
            buffers: transform::buffers(&line, threads)?,
            forward: CheckedLine::new(line, segments.bundle_len(), threads, is_checked)?,
        })
    }
}

impl<T: Real> SegmentWork<T> for Periodograms {
    fn run(&self, thread: usize, bundle: &SegmentAt<'_, T>, powers: &mut [T]) {
        let [segments, spectra] = &mut *self.buffers.get(thread);
        let LineOp { input, output, length, .. } = &self.forward.line;
        let count = powers.len() / output.len;
        for (place, segment) in segments.chunks_exact_mut(self.taper.len()).take(count).enumerate() {
            let samples = &bundle(place).1[..segment.len()];
            vectorised(
                #[inline(always)]
                || detrend_and_taper(samples, input.domain, &self.taper, segment),
            );
        }
        self.forward.run(thread, count, segments, spectra);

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

    fn judge(&self) -> Result<()> {
        self.forward.judge()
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
