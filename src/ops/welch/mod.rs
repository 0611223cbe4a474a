//! Welch's estimate: the periodograms of overlapping segments, and their means.
//!
//! Neither the segments nor their spectra are ever stored. The estimate is a [`Derivation`]: an array of which any box
//! is computed from the recording as it is read. Where channels are too few to share out, the segments are averaged in
//! *groups*, along a new first axis, and a second derivation takes the mean of the groups.

mod estimate;
mod groups;
mod periodogram;

use std::ops::Range;

use self::groups::Groups;
use super::{Frequencies, Taper, WelchOptions};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Domain, MAX_DIMS, Precision, Region, checked_shape};
use crate::memory::{Block, Pool, Real};
use crate::store::tiles;

const LONGEST_SEGMENT: usize = 1 << 26;
/// Channels that are neighbours in a file are read together, up to this many.
const MOST_NEIGHBOURS: usize = 1 << 12;
/// A recording is cut into this many shares of work at least, if each then has a number of samples in this range.
const SHARES: usize = 64;
const SHARE_VALUES: [usize; 2] = [1 << 18, 1 << 24];
/// A group also has about as many segments as there are groups, within this range, so that the groups' means are small.
const GROUP_SEGMENTS: [usize; 2] = [4, 256];

/// Fills a block with its box of the array that another is derived from.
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

/// What becomes of a channel's periodograms.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Averaging {
    /// They stand along a new last axis.
    None,
    All,
    InGroups(Groups),
}

#[derive(Clone, Copy, Debug)]
pub struct Welch {
    recording: Recording,
    pub axis: usize,
    /// Of a segment, whose length is theirs.
    pub frequencies: Frequencies,
    /// From the start of one segment to that of the next.
    pub hop: usize,
    segments: usize,
    taper: Taper,
    /// What the taper is multiplied by, so that a periodogram is a density.
    scale: f64,
    averaging: Averaging,
}

impl Welch {
    /// For samples that lie `spacing` apart along `axis`.
    pub fn new(options: &WelchOptions, recording: Recording, axis: usize, spacing: f64) -> Result<Self> {
        let (len, segment) = (recording.shape[axis], options.segment);
        let overlap = options.overlap.unwrap_or(segment / 2);
        if segment > len {
            return Err(Error::invalid(format!("axis {axis} has {len} samples, too few for a segment of {segment}"))
                .with_remedy("segment", len, "or less"));
        }
        if segment > LONGEST_SEGMENT {
            return Err(Error::invalid(format!("a segment of {segment} is past the limit of {LONGEST_SEGMENT}"))
                .with_help("use power with a taper, which takes any length"));
        }
        if overlap >= segment {
            return Err(Error::invalid(format!("segments of {segment} samples cannot overlap by {overlap}"))
                .with_remedy("overlap", segment - 1, "or less"));
        }
        let (taper, hop) = (options.taper.unwrap_or(Taper::Hann), segment - overlap);
        let mut welch = Self {
            recording,
            axis,
            frequencies: Frequencies::all(segment, recording.domain == Domain::Real),
            hop,
            segments: (len - overlap) / hop,
            taper,
            scale: taper.normalising(segment)? * (spacing.abs() / segment as f64).sqrt(),
            averaging: Averaging::None,
        };
        if options.keep_segments {
            checked_shape(&[&welch.spectra()[..], &[welch.segments]].concat())?;
        } else {
            welch.averaging = welch.grouping();
        }
        Ok(welch)
    }

    /// It depends on the array alone, so that the result is the same on any ranks.
    fn grouping(&self) -> Averaging {
        let share = (self.recording.shape.product() / SHARES).clamp(SHARE_VALUES[0], SHARE_VALUES[1]);
        let in_share = share.div_ceil(self.hop * self.neighbours().product());
        let size = in_share.max(self.segments.isqrt().clamp(GROUP_SEGMENTS[0], GROUP_SEGMENTS[1]));
        if self.segments <= size || self.recording.shape.len() == MAX_DIMS {
            return Averaging::All;
        }
        let size = self.segments.div_ceil(self.segments.div_ceil(size));
        Averaging::InGroups(Groups { spectra: self.spectra(), segments: self.segments, size })
    }

    /// The arrays that lead to the estimate, each derived from the one before.
    pub fn derivations(self) -> Vec<Derivation> {
        match self.averaging {
            Averaging::InGroups(groups) => vec![Derivation::Periodograms(self.into()), Derivation::Mean(groups.into())],
            _ => vec![Derivation::Periodograms(self.into())],
        }
    }

    /// The shape of one spectrum for each channel.
    fn spectra(&self) -> Dims {
        self.recording.shape.with(self.axis, self.frequencies.stored)
    }

    /// The shape of a box of channels that is read at once: whole chunks, and long runs of the file.
    fn neighbours(&self) -> Dims {
        let Recording { shape, chunk_shape, order, .. } = self.recording;
        let inner = order.iter().rev().take_while(|&&axis| axis != self.axis).map(|&axis| shape[axis]).product();
        let channels = Region::whole(&shape.with(self.axis, 1));
        let tiling = tiles(&channels, &chunk_shape.with(self.axis, 1), &order, self.axis, MOST_NEIGHBOURS.min(inner));
        tiling.tile(0).intersection(&channels).shape
    }

    /// The new axis, if there is one, and its length.
    fn new_axis(&self) -> Option<(usize, usize)> {
        match self.averaging {
            Averaging::None => Some((self.recording.shape.len(), self.segments)),
            Averaging::All => None,
            Averaging::InGroups(groups) => Some((0, groups.count())),
        }
    }

    /// Whole spectra of a box of channels, at one index of the new axis.
    fn spectra_of(&self, channels: Dims) -> Dims {
        let spectra = channels.with(self.axis, self.frequencies.stored);
        self.new_axis().map_or(spectra, |(axis, _)| spectra.inserted(axis, 1))
    }

    /// The channels of a box of the result, as a box of the recording with one sample.
    fn channels(&self, region: &Region) -> Region {
        let without = |(axis, _)| Region { start: region.start.without(axis), shape: region.shape.without(axis) };
        self.new_axis().map_or(*region, without).with(self.axis, 0..1)
    }

    /// The segments behind a box of the result.
    fn segments(&self, region: &Region) -> Range<usize> {
        match self.averaging {
            Averaging::None => region.range(region.ndim() - 1),
            Averaging::All => 0..self.segments,
            Averaging::InGroups(groups) => groups.segments(region.range(0)),
        }
    }

    /// The samples of some segments.
    fn samples(&self, segments: Range<usize>) -> Range<usize> {
        segments.start * self.hop..(segments.end - 1) * self.hop + self.frequencies.length
    }
}

/// An array of reals, of which any box is computed from boxes of another array.
#[derive(Clone, Debug)]
pub enum Derivation {
    Periodograms(Box<Welch>),
    Mean(Box<Groups>),
}

impl Derivation {
    pub fn shape(&self) -> Dims {
        match self {
            Self::Periodograms(welch) => {
                welch.new_axis().map_or(welch.spectra(), |(axis, len)| welch.spectra().inserted(axis, len))
            }
            Self::Mean(groups) => groups.spectra,
        }
    }

    /// A smaller box than this would repeat work.
    pub fn least(&self) -> Dims {
        match self {
            Self::Periodograms(welch) => welch.spectra_of(Dims::filled(welch.recording.shape.len(), 1)),
            Self::Mean(groups) => groups.least(),
        }
    }

    /// A smaller box than this would repeat reads, or make them short.
    pub fn chunk_shape(&self) -> Dims {
        match self {
            Self::Periodograms(welch) => welch.spectra_of(welch.neighbours()),
            Self::Mean(groups) => groups.least(),
        }
    }

    /// The reals that a box of this shape is made from: as they are read, and times the levels of their transforms.
    pub fn work(&self, shape: &Dims) -> [f64; 2] {
        match self {
            Self::Periodograms(welch) => {
                let (region, length) = (Region::whole(shape), welch.frequencies.length as f64);
                let reals = (welch.channels(&region).count() * welch.recording.domain.width()) as f64;
                let segments = welch.segments(&region);
                let transformed = segments.len() as f64 * length * length.log2();
                [reals * welch.samples(segments).len() as f64, reals * transformed]
            }
            Self::Mean(groups) => [shape.product() as f64 * groups.count() as f64, 0.0],
        }
    }

    /// The most memory that computing a box of this shape takes.
    pub fn bytes(&self, shape: &Dims, precision: Precision, threads: usize) -> usize {
        match self {
            Self::Periodograms(welch) => estimate::bytes(welch, shape, precision, threads),
            Self::Mean(_) => Groups::BYTES,
        }
    }

    /// Fills a block with its box, on all threads. `is_checked` has the transforms checked.
    pub fn fill<T: Real>(
        &self,
        block: &mut Block<'_, T>,
        read: &ReadBox<'_, T>,
        pool: &Pool,
        is_checked: bool,
    ) -> Result<()> {
        match self {
            _ if block.region().is_empty() => Ok(()),
            Self::Periodograms(welch) => estimate::fill(welch, block, read, pool, is_checked),
            Self::Mean(groups) => groups.fill(block, read),
        }
    }
}

/// For a dry run.
impl std::fmt::Display for Derivation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let welch = match self {
            Self::Periodograms(welch) => welch,
            Self::Mean(groups) => return write!(f, "average {} groups", groups.count()),
        };
        let (count, length, axis) = (welch.segments, welch.frequencies.length, welch.axis);
        write!(f, "take the periodograms of {count} segments of {length} along axis {axis}")?;
        match welch.averaging {
            Averaging::None => Ok(()),
            Averaging::All => write!(f, ", and average them"),
            Averaging::InGroups(groups) => write!(f, ", and average them in groups of {}", groups.size),
        }
    }
}
