//! Convolving segments with a kernel whose spectrum is made once: for a correlation, and for a zoom.

use bytemuck::cast_slice_mut;
use num_complex::Complex64;

use super::transform::{self, CheckedLine, SegmentAt, SegmentWork, reals};
use super::{ReadBox, SegmentOp, Segments};
use crate::error::Result;
use crate::geometry::{Dims, Region, View};
use crate::kernel::vectorised;
use crate::memory::{Block, Buffer, PerThread, Real};
use crate::program::LineOp;

pub struct SegmentFilter {
    segments: Segments,
    forward: CheckedLine,
    backward: CheckedLine,
    /// What multiplies a zoom's samples.
    chirp: Vec<Complex64>,
    /// What multiplies their spectrum.
    spectrum: Vec<Complex64>,
    buffers: PerThread<[Buffer<f64>; 2]>,
}

fn lines(segments: &Segments) -> [LineOp; 2] {
    let kept = if let SegmentOp::Zoom(zoom) = segments.work { zoom.kept() } else { 0..segments.results };
    [segments.forward(), segments.frequencies.backward(kept)]
}

#[inline(always)]
fn multiply(values: &mut [f64], factors: &[Complex64]) {
    for (value, factor) in cast_slice_mut::<_, Complex64>(values).iter_mut().zip(factors) {
        *value =
            Complex64::new(value.re * factor.re - value.im * factor.im, value.re * factor.im + value.im * factor.re);
    }
}

impl SegmentFilter {
    pub fn bytes(segments: &Segments, threads: usize) -> usize {
        let chirp = if matches!(segments.work, SegmentOp::Zoom(_)) { segments.len } else { 0 };
        (chirp + segments.frequencies.stored) * size_of::<Complex64>() + transform::bytes(&lines(segments), threads)
    }

    pub fn new<T: Real>(
        segments: &Segments,
        kernel: &ReadBox<'_, T>,
        threads: usize,
        is_checked: bool,
    ) -> Result<Self> {
        let buffers = transform::buffers(&segments.forward(), threads)?;
        let [forward, backward] =
            lines(segments).map(|line| CheckedLine::new(line, segments.bundle_len(), threads, is_checked));
        let (forward, backward, mut chirp) = (forward?, backward?, Vec::new());
        let mut spectrum = vec![Complex64::ZERO; segments.frequencies.stored];
        let mut first_buffers = buffers.get(0);
        let values = &mut first_buffers[0];
        match segments.work {
            SegmentOp::Correlation { kernel_len, .. } => {
                let shape = Dims::filled(segments.recording.shape.len(), 1).with(segments.axis, kernel_len);
                let view = View::packed(&Region::whole(&shape), segments.recording.domain);
                let mut given = vec![T::zero(); view.span()];
                kernel(&mut Block::new(&mut given, view))?;
                values.iter_mut().zip(given).for_each(|(value, real)| *value = real.into());
                forward.run(0, 1, values, cast_slice_mut(&mut spectrum));
                spectrum.iter_mut().for_each(|value| *value = value.conj());
            }
            SegmentOp::Zoom(zoom) => {
                chirp.resize(segments.len, Complex64::ZERO);
                zoom.before().fill(0, &mut chirp);
                let scaled = (0..zoom.kept().end).map(|index| zoom.kernel(index) * segments.count as f64);
                cast_slice_mut(values).iter_mut().zip(scaled).for_each(|(value, scaled)| *value = scaled);
                forward.run(0, 1, values, cast_slice_mut(&mut spectrum));
            }
            SegmentOp::Periodogram { .. } => unreachable!("a periodogram has no kernel"),
        }
        drop(first_buffers);
        Ok(Self { segments: *segments, forward, backward, chirp, spectrum, buffers })
    }
}

impl<T: Real> SegmentWork<T> for SegmentFilter {
    fn run(&self, thread: usize, bundle: &SegmentAt<'_, T>, results: &mut [T]) {
        let [values, spectra] = &mut *self.buffers.get(thread);
        let (padded, kept) = (reals(&self.forward.line.input), reals(&self.backward.line.output));
        let (count, len) = (results.len() / kept, self.segments.len * self.segments.recording.domain.width());
        for (place, segment) in values.chunks_exact_mut(padded).take(count).enumerate() {
            let ((segment, padding), (_, samples)) = (segment.split_at_mut(len), bundle(place));
            padding.fill(0.0);
            vectorised(
                #[inline(always)]
                || {
                    for (value, &sample) in segment.iter_mut().zip(samples) {
                        *value = sample.into();
                    }
                    if !self.chirp.is_empty() {
                        multiply(segment, &self.chirp);
                    }
                },
            );
        }

        self.forward.run(thread, count, values, spectra);
        for spectrum in spectra.chunks_exact_mut(2 * self.spectrum.len()).take(count) {
            vectorised(
                #[inline(always)]
                || multiply(spectrum, &self.spectrum),
            );
        }
        self.backward.run(thread, count, spectra, values);

        if let SegmentOp::Zoom(zoom) = self.segments.work {
            let chirp = cast_slice_mut(&mut spectra[..kept]);
            for (place, band) in values.chunks_exact_mut(kept).take(count).enumerate() {
                zoom.after(bundle(place).0 * self.segments.hop).fill(0, chirp);
                multiply(band, chirp);
            }
        }
        vectorised(
            #[inline(always)]
            || {
                for (result, &value) in results.iter_mut().zip(&**values) {
                    *result = T::nearest(value);
                }
            },
        );
    }

    fn judge(&self) -> Result<()> {
        self.forward.judge().and_then(|()| self.backward.judge())
    }
}
