//! Work on a long axis a segment at a time: Welch's estimate, and a correlation or a zoom whose lines would be too long
//! for the cache.
//!
//! Neither the segments nor their spectra are ever stored. The result is a [`Derivation`]: an array of which any box is
//! computed from the recording as it is read. Where channels are too few to share out, a mean over the segments is
//! first taken in *groups*, along a new first axis, and a second derivation takes the mean of the groups.

mod derivation;
mod filter;
mod groups;
mod periodogram;
mod stream;
mod transform;

use std::ops::Range;

pub use self::derivation::Derivation;
use self::groups::Groups;
use super::{Band, Convolved, Frequencies, Taper, WelchOptions, Zoom};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, MAX_DIMS, Region, checked_shape};
use crate::memory::Block;
use crate::program::LineOp;
use crate::store::tiles;

const LONGEST_WELCH_SEGMENT: usize = 1 << 26;
/// A shorter line is convolved whole, and so is one with a longer kernel, whose segments would need much memory.
const SHORTEST_CUT_LINE: usize = 1 << 17;
const LONGEST_KERNEL: usize = 1 << 17;
/// The segments of a convolution have at least this length, and this many times its kernel's.
const SHORTEST_FILTER: usize = 1 << 11;
const KERNELS_IN_SEGMENT: usize = 4;
/// Channels that are neighbours in a file are read together, up to this many.
const MOST_NEIGHBOURS: usize = 1 << 12;
/// A recording is cut into this many shares of work at least, if each then has a number of samples in this range.
const SHARES: usize = 64;
const SHARE_VALUES: [usize; 2] = [1 << 18, 1 << 24];
/// A group also has about as many segments as there are groups, within this range, so that the groups' means are small.
const GROUP_SEGMENTS: [usize; 2] = [4, 256];

/// Fills a block with its box of an array that another is derived from.
pub type ReadBox<'a, T> = dyn Fn(&mut Block<'_, T>) -> Result<()> + 'a;

/// An array of samples, and how it is stored.
#[derive(Clone, Copy, Debug)]
pub struct Recording {
    pub shape: Dims,
    pub domain: Domain,
    pub chunk_shape: Dims,
    /// The axes from outermost to innermost.
    pub order: Dims,
}

/// What is computed of each segment.
#[derive(Clone, Copy, Debug)]
enum SegmentOp {
    /// The taper is multiplied by `scale`, so that the result is a density.
    Periodogram { taper: Taper, scale: f64 },
    /// Its correlation with a kernel, as far as that needs no other samples. The first segment starts `lead` samples
    /// early. Beyond the recording's ends are zeros, unless it `wraps`.
    Correlation { kernel_len: usize, lead: usize, wraps: bool },
    /// Its part of the whole recording's zoom, times the number of segments.
    Zoom(Zoom),
}

/// What becomes of the results of a channel's segments.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Combining {
    /// They stand along a new last axis.
    Stack,
    /// They follow one another, up to this length.
    Join(usize),
    Mean,
    MeansOf(Groups),
}

#[derive(Clone, Copy, Debug)]
pub struct Segments {
    recording: Recording,
    axis: usize,
    count: usize,
    /// The samples in each, and those from the start of one to that of the next.
    len: usize,
    pub hop: usize,
    /// Of its transform.
    pub frequencies: Frequencies,
    /// The values that each gives.
    results: usize,
    work: SegmentOp,
    combining: Combining,
}

/// The length of the transforms by which a line is best convolved with a kernel, unless it is best convolved whole.
fn filter_length(line: usize, kernel: usize) -> Option<usize> {
    let length = (KERNELS_IN_SEGMENT * kernel.min(LONGEST_KERNEL)).next_power_of_two().max(SHORTEST_FILTER);
    (kernel <= LONGEST_KERNEL && line >= SHORTEST_CUT_LINE.max(KERNELS_IN_SEGMENT * length)).then_some(length)
}

impl Segments {
    /// For samples that lie `spacing` apart along `axis`.
    pub fn of_welch(options: &WelchOptions, recording: Recording, axis: usize, spacing: f64) -> Result<Self> {
        let (samples, len) = (recording.shape[axis], options.segment);
        let overlap = options.overlap.unwrap_or(len / 2);
        if len > samples {
            return Err(Error::invalid(format!("axis {axis} has {samples} samples, too few for a segment of {len}"))
                .with_remedy("segment", samples, "or less"));
        }
        if len > LONGEST_WELCH_SEGMENT {
            return Err(Error::invalid(format!("a segment of {len} is past the limit of {LONGEST_WELCH_SEGMENT}"))
                .with_help("use power with a taper, which takes any length"));
        }
        if overlap >= len {
            return Err(Error::invalid(format!("segments of {len} samples cannot overlap by {overlap}")).with_remedy(
                "overlap",
                len - 1,
                "or less",
            ));
        }
        let (taper, hop) = (options.taper.unwrap_or(Taper::Hann), len - overlap);
        let work =
            SegmentOp::Periodogram { taper, scale: taper.normalising(len)? * (spacing.abs() / len as f64).sqrt() };
        let (count, frequencies) = ((samples - overlap) / hop, Frequencies::all(len, recording.domain == Domain::Real));
        let (results, combining) = (frequencies.stored, Combining::Stack);
        let stacked = Self { recording, axis, count, len, hop, frequencies, results, work, combining };
        if !options.keep_segments {
            return Ok(stacked.averaged());
        }
        checked_shape(&[&recording.shape.with(axis, results)[..], &[count]].concat()).map(|_| stacked)
    }

    /// By the overlap-save method, if that is the better way and all channels share the kernel.
    pub fn of_correlation(along: &Convolved, kernel: &Dims, recording: Recording) -> Option<Self> {
        let (axis, kept, kernel_len) = (along.axis, along.kept.len(), kernel[along.axis]);
        if kernel.product() > kernel_len {
            return None;
        }
        let len = filter_length(recording.shape[axis], kernel_len)?;
        let (hop, frequencies) = (len - kernel_len + 1, Frequencies::all(len, recording.domain == Domain::Real));
        let work = SegmentOp::Correlation { kernel_len, lead: along.lags - along.kept.start, wraps: along.lags == 0 };
        let (count, combining) = (kept.div_ceil(hop), Combining::Join(kept));
        Some(Self { recording, axis, count, len, hop, frequencies, results: hop, work, combining })
    }

    /// As the sum of the segments' own zooms, if that is the better way. The recording is complex.
    pub fn of_zoom(band: Band, recording: Recording, spacing: f64) -> Result<Option<Self>> {
        let (axis, results, samples) = (band.axis, band.count, recording.shape[band.axis]);
        let Some(length) = filter_length(samples, results) else { return Ok(None) };
        let len = length - results + 1;
        let zoom = Zoom::new(band, len, spacing)?;
        let (count, frequencies, work) = (samples.div_ceil(len), zoom.frequencies(), SegmentOp::Zoom(zoom));
        let combining = Combining::Stack;
        Ok(Some(Self { recording, axis, count, len, hop: len, frequencies, results, work, combining }.averaged()))
    }

    /// The groups depend on the array alone, so that the result is the same on any ranks.
    fn averaged(self) -> Self {
        let share = (self.recording.shape.product() / SHARES).clamp(SHARE_VALUES[0], SHARE_VALUES[1]);
        let in_share = share.div_ceil(self.hop * self.neighbours().product());
        let size = in_share.max(self.count.isqrt().clamp(GROUP_SEGMENTS[0], GROUP_SEGMENTS[1]));
        if self.count <= size || self.recording.shape.len() == MAX_DIMS {
            return Self { combining: Combining::Mean, ..self };
        }
        let (shape, size) =
            (self.recording.shape.with(self.axis, self.results), self.count.div_ceil(self.count.div_ceil(size)));
        let groups = Groups { shape, domain: self.domain(), segments: self.count, size };
        Self { combining: Combining::MeansOf(groups), ..self }
    }

    /// The transform of a segment that is padded to its length.
    fn forward(&self) -> LineOp {
        self.frequencies.forward(self.frequencies.length, self.recording.domain)
    }

    fn bundle_len(&self) -> usize {
        transform::bundle_len(&self.forward())
    }

    /// Of the results.
    fn domain(&self) -> Domain {
        if matches!(self.work, SegmentOp::Periodogram { .. }) { Domain::Real } else { self.recording.domain }
    }

    /// The shape of a box of channels that is read at once: whole chunks, and long runs of the file.
    fn neighbours(&self) -> Dims {
        let Recording { shape, chunk_shape, order, .. } = self.recording;
        let inner = order.iter().rev().take_while(|&&axis| axis != self.axis).map(|&axis| shape[axis]).product();
        let channels = Region::whole(&shape.with(self.axis, 1));
        let tiling = tiles(&channels, &chunk_shape.with(self.axis, 1), &order, self.axis, MOST_NEIGHBOURS.min(inner));
        tiling.tile(0).intersection(&channels).shape
    }

    /// The result's new axis, if it has one, and that one's length.
    fn new_axis(&self) -> Option<(usize, usize)> {
        match self.combining {
            Combining::Stack => Some((self.recording.shape.len(), self.count)),
            Combining::Join(_) | Combining::Mean => None,
            Combining::MeansOf(groups) => Some((0, groups.count())),
        }
    }

    /// The channels of a box of the result, as a box of the recording with one sample.
    fn channels(&self, region: &Region) -> Region {
        let without = |(axis, _)| Region { start: region.start.without(axis), shape: region.shape.without(axis) };
        self.new_axis().map_or(*region, without).with(self.axis, 0..1)
    }

    /// The segments behind a box of the result.
    fn behind(&self, region: &Region) -> Range<usize> {
        match self.combining {
            Combining::Stack => region.range(region.ndim() - 1),
            Combining::Join(_) => region.start[self.axis] / self.hop..region.range(self.axis).end.div_ceil(self.hop),
            Combining::Mean => 0..self.count,
            Combining::MeansOf(groups) => groups.segments(region.range(0)),
        }
    }

    /// The samples of some segments, counted from the start of the very first.
    fn samples(&self, segments: Range<usize>) -> Range<usize> {
        segments.start * self.hop..(segments.end - 1) * self.hop + self.len
    }
}
