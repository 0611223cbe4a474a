//! Computing a box of the result. A few channels at a time, their samples stream through a short buffer, each read
//! once, and the threads share a batch of segments. Sums are taken in the segments' order on any threads.

use std::ops::Range;

use super::filter::SegmentFilter;
use super::periodogram::Periodograms;
use super::transform::SegmentWork;
use super::{Combining, ReadBox, SegmentOp, Segments};
use crate::error::Result;
use crate::geometry::{Dims, Precision, Region, View};
use crate::kernel::vectorised;
use crate::memory::{Block, Buffer, Pool, Real};
use crate::store::tiles;

/// For each thread, the samples in a batch's segments, unless one segment of each channel has more.
const BATCH_VALUES: usize = 1 << 17;
/// Reads end where the file's chunks do, if that needs no more room than this.
const MOST_CHUNK_VALUES: usize = 1 << 23;
/// The sums that a thread adds to at a time.
const SUMMED_REALS: usize = 1 << 11;
/// Rows of samples are an odd number of cache lines apart, so that they do not evict each other.
const LINE_VALUES: usize = 16;

/// What is done at a time for a box of the result.
struct BatchSize {
    channels: usize,
    /// Of each channel.
    segments: usize,
    /// Reads end on the multiples of this.
    chunk: usize,
    /// The room for one channel's samples.
    row: usize,
}

impl BatchSize {
    fn of(all: &Segments, region: &Region, threads: usize) -> Self {
        let (needed, neighbours) = (all.behind(region).len(), all.neighbours().product());
        let lines = threads * (BATCH_VALUES / all.frequencies.length).max(all.bundle_len());
        let channels = neighbours.max(lines / needed).min(all.channels(region).count());
        let segments = lines.div_ceil(channels).min(needed);
        let stored = all.recording.chunk_shape[all.axis];
        let chunk = if stored * neighbours <= MOST_CHUNK_VALUES { stored } else { 1 };
        let row = (all.samples(0..segments).len() + chunk).min(all.samples(0..needed).len());
        let row = if row > LINE_VALUES { (row.div_ceil(LINE_VALUES) | 1) * LINE_VALUES } else { row };
        Self { channels, segments, chunk, row }
    }

    /// The reals of the samples, of the results and of their sums.
    fn lengths(&self, all: &Segments) -> [usize; 3] {
        let results = self.channels * all.results * all.domain().width();
        let sums = if matches!(all.combining, Combining::Stack | Combining::Join(_)) { 0 } else { results };
        [self.channels * self.row * all.recording.domain.width(), results * self.segments, sums]
    }
}

pub fn bytes(all: &Segments, shape: &Dims, precision: Precision, threads: usize) -> usize {
    let [samples, results, sums] = BatchSize::of(all, &Region::whole(shape), threads).lengths(all);
    // A box at the array's edge has fewer channels, whose batch may be fuller.
    let slack = 2 * threads * BATCH_VALUES * all.recording.domain.width();
    let work = match all.work {
        SegmentOp::Periodogram { .. } => Periodograms::bytes(all, threads),
        _ => SegmentFilter::bytes(all, threads),
    };
    (samples + results + slack) * precision.bytes() + sums * size_of::<f64>() + work
}

pub fn fill<T: Real>(
    all: &Segments,
    block: &mut Block<'_, T>,
    [read, kernel]: [&ReadBox<'_, T>; 2],
    pool: &Pool,
    is_checked: bool,
) -> Result<()> {
    let work: Box<dyn SegmentWork<T>> = match all.work {
        SegmentOp::Periodogram { taper, scale } => {
            Box::new(Periodograms::new(all, taper, scale, pool.threads(), is_checked)?)
        }
        _ => Box::new(SegmentFilter::new(all, kernel, pool.threads(), is_checked)?),
    };
    let (region, batch) = (*block.region(), BatchSize::of(all, block.region(), pool.threads()));
    let ([samples, results, sums], channels, needed) = (batch.lengths(all), all.channels(&region), all.behind(&region));
    let chunk_shape = all.recording.chunk_shape.with(all.axis, 1);
    let tiling = tiles(&channels, &chunk_shape, &all.recording.order, all.axis, batch.channels);
    let (samples, results, mut sums) = (Buffer::zeroed(samples)?, Buffer::zeroed(results)?, Buffer::zeroed(sums)?);
    let end = all.samples(needed.clone()).end;
    let mut stream = Stream { all, read, pool, work, batch, channels, samples, held: 0..0, end, results };
    for tile in tiling.tiles() {
        (stream.channels, stream.held) = (tile.intersection(&channels), 0..0);
        match all.combining {
            Combining::Stack | Combining::Join(_) => stream.keep(needed.clone(), block)?,
            Combining::Mean => stream.average(needed.clone(), 0, &mut sums, block)?,
            Combining::MeansOf(groups) => {
                for group in region.range(0) {
                    stream.average(groups.segments(group..group + 1), group, &mut sums, block)?;
                }
            }
        }
    }
    stream.work.judge()
}

/// The axes in C order, but with `inner` innermost and `outer` outermost.
fn order(ndim: usize, outer: Option<usize>, inner: usize) -> Dims {
    let others = (0..ndim).filter(|&axis| Some(axis) != outer && axis != inner);
    outer.into_iter().chain(others).chain([inner]).collect()
}

/// How the results of these segments or groups lie in a batch, as a box of the whole result. If they are joined, that
/// is of the first alone.
fn layout(all: &Segments, channels: &Region, numbers: Range<usize>) -> View {
    let first = if matches!(all.combining, Combining::Join(_)) { numbers.start * all.results } else { 0 };
    let Region { start, shape } = channels.with(all.axis, first..first + all.results);
    let Some((new, _)) = all.new_axis() else {
        return View::packed_in_order(&Region { start, shape }, all.domain(), &order(shape.len(), None, all.axis));
    };
    let region = Region { start: start.inserted(new, numbers.start), shape: shape.inserted(new, numbers.len()) };
    View::packed_in_order(&region, all.domain(), &order(region.ndim(), Some(new), all.axis + usize::from(new == 0)))
}

struct Stream<'a, T: Real> {
    all: &'a Segments,
    read: &'a ReadBox<'a, T>,
    pool: &'a Pool,
    work: Box<dyn SegmentWork<T>>,
    batch: BatchSize,
    channels: Region,
    /// A row for each channel, which begins with the samples that are `held`.
    samples: Buffer<T>,
    held: Range<usize>,
    /// No sample from this one on is needed.
    end: usize,
    /// Of a batch: for each segment, those of all channels.
    results: Buffer<T>,
}

impl<T: Real> Stream<'_, T> {
    /// Reads what is not held of these samples, which begin no earlier than those before.
    fn advance(&mut self, wanted: Range<usize>) -> Result<()> {
        if wanted.end <= self.held.end {
            return Ok(());
        }
        let (axis, domain) = (self.all.axis, self.all.recording.domain);
        if wanted.start < self.held.end {
            let [from, to] = [wanted.start, self.held.end].map(|sample| (sample - self.held.start) * domain.width());
            let rows = self.samples.chunks_exact_mut(self.batch.row * domain.width()).take(self.channels.count());
            rows.for_each(|row| row.copy_within(from..to, 0));
        }
        let (lead, wraps) =
            if let SegmentOp::Correlation { lead, wraps, .. } = self.all.work { (lead, wraps) } else { (0, false) };
        let chunks_end = (wanted.end - lead).next_multiple_of(self.batch.chunk) + lead;
        let new = wanted.start.max(self.held.end)..chunks_end.min(self.end);
        self.held = wanted.start..new.end;

        let room = self.channels.with(axis, wanted.start..wanted.start + self.batch.row);
        let mut rows =
            Block::new(&mut self.samples, View::packed_in_order(&room, domain, &order(room.ndim(), None, axis)));
        let [start, end] = [lead, lead + self.all.recording.shape[axis]];
        // Before the recording, in it and after it, each with where the recording's first sample would lie.
        for (stretch, origin) in [(0..start, None), (start..end, Some(start)), (end..new.end, wraps.then_some(end))] {
            let stretch = stretch.start.max(new.start)..stretch.end.min(new.end);
            match origin {
                _ if stretch.is_empty() => {}
                None => rows.part(&room.with(axis, stretch)).for_each_row_mut(|_, row| row.fill(T::zero())),
                Some(origin) => {
                    let first = stretch.start - origin;
                    (self.read)(&mut rows.part(&room.with(axis, stretch)).moved(axis, first))?
                }
            }
        }
        Ok(())
    }

    /// Works on these segments, and shows their results to `then` a batch at a time.
    fn for_each_batch(&mut self, numbers: Range<usize>, mut then: impl FnMut(Range<usize>, &[T])) -> Result<()> {
        let (all, channels, width) = (self.all, self.channels.count(), self.all.recording.domain.width());
        let (bundle, each) = (all.bundle_len(), all.results * all.domain().width());
        for first in numbers.clone().step_by(self.batch.segments) {
            let batch = first..numbers.end.min(first + self.batch.segments);
            self.advance(all.samples(batch.clone()))?;
            let (samples, row, held, work) = (&*self.samples, self.batch.row, self.held.start, &*self.work);
            let segment = |line: usize| {
                let (number, channel) = (first + line / channels, line % channels);
                (number, &samples[(channel * row + number * all.hop - held) * width..])
            };
            let results = &mut self.results[..batch.len() * channels * each];
            self.pool.for_each_item(results.chunks_mut(bundle * each).enumerate(), |thread, (number, results)| {
                work.run(thread, &|line| segment(number * bundle + line), results)
            });
            then(batch, results);
        }
        Ok(())
    }

    fn keep(&mut self, numbers: Range<usize>, block: &mut Block<'_, T>) -> Result<()> {
        let (all, channels) = (self.all, self.channels);
        self.for_each_batch(numbers, |batch, results| {
            let at_once = if all.combining == Combining::Stack { batch.len() } else { 1 };
            for (first, results) in batch.clone().zip(results.chunks(results.len() / batch.len() * at_once)) {
                Block::lend(results, layout(all, &channels, first..first + at_once), |results| {
                    block.copy_from(results)
                });
            }
        })
    }

    /// Gives the block the mean of these segments, as that of a group if the result has groups.
    fn average(
        &mut self,
        numbers: Range<usize>,
        group: usize,
        sums: &mut [f64],
        block: &mut Block<'_, T>,
    ) -> Result<()> {
        let (view, pool, count) = (layout(self.all, &self.channels, group..group + 1), self.pool, numbers.len());
        let (len, sums) = (view.span(), &mut sums[..view.span()]);
        sums.fill(0.0);
        self.for_each_batch(numbers, |_, results| {
            pool.for_each_item(sums.chunks_mut(SUMMED_REALS).enumerate(), |_, (number, sums)| {
                vectorised(
                    #[inline(always)]
                    || {
                        for results in results.chunks_exact(len) {
                            for (sum, &result) in sums.iter_mut().zip(&results[number * SUMMED_REALS..]) {
                                *sum += result.into();
                            }
                        }
                    },
                )
            })
        })?;
        self.results.iter_mut().zip(&*sums).for_each(|(mean, sum)| *mean = T::nearest(sum / count as f64));
        block.copy_from(&Block::new(&mut self.results, view));
        Ok(())
    }
}
