//! Computing a box of Welch's estimate. A few channels at a time, their samples stream through a short buffer, each
//! read once, and the threads share a batch of segments. Sums are taken in the segments' order on any threads.

use std::ops::Range;

use super::periodogram::{Periodograms, bundle};
use super::{Averaging, ReadBox, Welch};
use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision, Region, View};
use crate::kernel::vectorised;
use crate::memory::{Block, Buffer, Pool, Real};
use crate::store::tiles;

/// For each thread, the samples in a batch's segments, unless one segment of each channel has more.
const BATCH_VALUES: usize = 1 << 17;
/// Reads end where the file's chunks do, if that needs no more room than this.
const MOST_CHUNK_VALUES: usize = 1 << 23;
/// The sums that a thread adds to at a time.
const SUMMED_VALUES: usize = 1 << 11;
/// Rows of samples are an odd number of cache lines apart, so that they do not evict each other.
const LINE_VALUES: usize = 16;

/// What is done at a time for a box of the result.
struct Batch {
    channels: usize,
    /// Of each channel.
    segments: usize,
    /// Reads end on the multiples of this.
    chunk: usize,
    /// The room for one channel's samples.
    row: usize,
}

impl Batch {
    fn of(welch: &Welch, region: &Region, threads: usize) -> Self {
        let (all_channels, all_segments) = (welch.channels(region).count(), welch.segments(region).len());
        let lines = threads * (BATCH_VALUES / welch.frequencies.length).max(bundle(welch));
        let neighbours = welch.neighbours().product();
        let channels = neighbours.max(lines / all_segments).min(all_channels);
        let segments = lines.div_ceil(channels).min(all_segments);
        let stored = welch.recording.chunk_shape[welch.axis];
        let chunk = if stored * neighbours <= MOST_CHUNK_VALUES { stored } else { 1 };
        let row = (welch.samples(0..segments).len() + chunk).min(welch.samples(0..all_segments).len());
        let row = if row > LINE_VALUES { (row.div_ceil(LINE_VALUES) | 1) * LINE_VALUES } else { row };
        Self { channels, segments, chunk, row }
    }

    /// The reals of the samples and of the periodograms, and the sums.
    fn lengths(&self, welch: &Welch) -> [usize; 3] {
        let spectra = self.channels * welch.frequencies.stored;
        let sums = if welch.averaging == Averaging::None { 0 } else { spectra };
        [self.channels * self.row * welch.recording.domain.width(), spectra * self.segments, sums]
    }
}

pub fn bytes(welch: &Welch, shape: &Dims, precision: Precision, threads: usize) -> usize {
    let [samples, powers, sums] = Batch::of(welch, &Region::whole(shape), threads).lengths(welch);
    // A box at the array's edge has fewer channels, whose batch may be fuller.
    let slack = 3 * threads * BATCH_VALUES;
    (samples + powers + slack) * precision.bytes() + sums * size_of::<f64>() + Periodograms::bytes(welch, threads)
}

pub fn fill<T: Real>(
    welch: &Welch,
    block: &mut Block<'_, T>,
    read: &ReadBox<'_, T>,
    pool: &Pool,
    is_checked: bool,
) -> Result<()> {
    let (region, batch) = (*block.region(), Batch::of(welch, block.region(), pool.threads()));
    let ([samples, powers, sums], all) = (batch.lengths(welch), welch.channels(&region));
    let chunk_shape = welch.recording.chunk_shape.with(welch.axis, 1);
    let tiling = tiles(&all, &chunk_shape, &welch.recording.order, welch.axis, batch.channels);
    let mut stream = Stream {
        welch,
        read,
        pool,
        periodograms: Periodograms::new(welch, pool.threads(), is_checked)?,
        channels: all,
        samples: Buffer::zeroed(samples)?,
        held: 0..0,
        end: welch.samples(welch.segments(&region)).end,
        powers: Buffer::zeroed(powers)?,
        batch,
    };
    let mut sums = Buffer::zeroed(sums)?;
    for tile in tiling.tiles() {
        (stream.channels, stream.held) = (tile.intersection(&all), 0..0);
        match welch.averaging {
            Averaging::None => stream.keep(welch.segments(&region), block)?,
            Averaging::All => stream.average(welch.segments(&region), 0, &mut sums, block)?,
            Averaging::InGroups(groups) => (region.range(0))
                .try_for_each(|group| stream.average(groups.segments(group..group + 1), group, &mut sums, block))?,
        }
    }
    stream.periodograms.judge()
}

struct Stream<'a, T: Real> {
    welch: &'a Welch,
    read: &'a ReadBox<'a, T>,
    pool: &'a Pool,
    periodograms: Periodograms,
    batch: Batch,
    channels: Region,
    /// A row for each channel, which begins with the samples that are `held`.
    samples: Buffer<T>,
    held: Range<usize>,
    /// No sample from this one on is needed.
    end: usize,
    /// Of a batch: for each segment, those of all channels.
    powers: Buffer<T>,
}

impl<T: Real> Stream<'_, T> {
    /// The axes in C order, but with `inner` innermost and `outer` outermost.
    fn order(ndim: usize, outer: Option<usize>, inner: usize) -> Dims {
        let others = (0..ndim).filter(|&axis| Some(axis) != outer && axis != inner);
        outer.into_iter().chain(others).chain([inner]).collect()
    }

    /// Reads what is not held of these samples, which begin no earlier than those before.
    fn advance(&mut self, wanted: Range<usize>) -> Result<()> {
        if wanted.end <= self.held.end {
            return Ok(());
        }
        let (axis, domain) = (self.welch.axis, self.welch.recording.domain);
        if wanted.start < self.held.end {
            let [from, to] = [wanted.start, self.held.end].map(|sample| (sample - self.held.start) * domain.width());
            let rows = self.samples.chunks_exact_mut(self.batch.row * domain.width()).take(self.channels.count());
            rows.for_each(|row| row.copy_within(from..to, 0));
        }
        let new = wanted.start.max(self.held.end)..wanted.end.next_multiple_of(self.batch.chunk).min(self.end);
        self.held = wanted.start..new.end;
        let room = self.channels.with(axis, wanted.start..wanted.start + self.batch.row);
        let view = View::packed_in_order(&room, domain, &Self::order(room.ndim(), None, axis));
        (self.read)(&mut Block::new(&mut self.samples, view).part(&room.with(axis, new)))
    }

    /// Takes the periodograms of these segments, and shows them to `then` a batch at a time.
    fn for_each_batch(&mut self, all: Range<usize>, mut then: impl FnMut(Range<usize>, &[T])) -> Result<()> {
        let (welch, channels, width) = (self.welch, self.channels.count(), self.welch.recording.domain.width());
        let (bundle, stored) = (self.periodograms.bundle, welch.frequencies.stored);
        for first in all.clone().step_by(self.batch.segments) {
            let segments = first..all.end.min(first + self.batch.segments);
            self.advance(welch.samples(segments.clone()))?;
            let (samples, row, ahead) = (&*self.samples, self.batch.row, first * welch.hop - self.held.start);
            let segment =
                |line: usize| &samples[(line % channels * row + ahead + line / channels * welch.hop) * width..];
            let (powers, periodograms) = (&mut self.powers[..segments.len() * channels * stored], &self.periodograms);
            self.pool.for_each_item(powers.chunks_mut(bundle * stored).enumerate(), |thread, (number, powers)| {
                periodograms.take(thread, |line| segment(number * bundle + line), powers)
            });
            then(segments, powers);
        }
        Ok(())
    }

    /// Where the channels' spectra lie in `powers`, for these indices of the result's new axis.
    fn layout(welch: &Welch, channels: &Region, indices: Range<usize>) -> View {
        let spectra = channels.with(welch.axis, 0..welch.frequencies.stored);
        let Some((new, _)) = welch.new_axis() else {
            return View::packed_in_order(&spectra, Domain::Real, &Self::order(spectra.ndim(), None, welch.axis));
        };
        let region = Region {
            start: spectra.start.inserted(new, indices.start),
            shape: spectra.shape.inserted(new, indices.len()),
        };
        let frequency = welch.axis + usize::from(new <= welch.axis);
        View::packed_in_order(&region, Domain::Real, &Self::order(region.ndim(), Some(new), frequency))
    }

    fn keep(&mut self, segments: Range<usize>, block: &mut Block<'_, T>) -> Result<()> {
        let (welch, channels) = (self.welch, self.channels);
        self.for_each_batch(segments, |segments, powers| {
            Block::lend(powers, Self::layout(welch, &channels, segments), |powers| block.copy_from(powers))
        })
    }

    /// Gives the block the mean of these segments, as that of a group if the result has groups.
    fn average(
        &mut self,
        segments: Range<usize>,
        group: usize,
        sums: &mut [f64],
        block: &mut Block<'_, T>,
    ) -> Result<()> {
        let (len, pool, count) = (self.channels.count() * self.welch.frequencies.stored, self.pool, segments.len());
        let sums = &mut sums[..len];
        sums.fill(0.0);
        self.for_each_batch(segments, |_, powers| {
            pool.for_each_item(sums.chunks_mut(SUMMED_VALUES).enumerate(), |_, (number, sums)| {
                vectorised(
                    #[inline(always)]
                    || {
                        for powers in powers.chunks_exact(len) {
                            for (sum, &power) in sums.iter_mut().zip(&powers[number * SUMMED_VALUES..]) {
                                *sum += power.into();
                            }
                        }
                    },
                )
            })
        })?;
        self.powers.iter_mut().zip(&*sums).for_each(|(mean, sum)| *mean = T::nearest(sum / count as f64));
        block.copy_from(&Block::new(&mut self.powers, Self::layout(self.welch, &self.channels, group..group + 1)));
        Ok(())
    }
}
