//! What a job's plan and its passes ask of an array that is computed from segments.

use super::groups::Groups;
use super::{Combining, ReadBox, SegmentOp, Segments, stream};
use crate::error::Result;
use crate::geometry::{Dims, Domain, Precision, Region};
use crate::memory::{Block, Pool, Real};

/// An array of which any box is computed from boxes of another.
#[derive(Clone, Debug)]
pub enum Derivation {
    OfSegments(Box<Segments>),
    OfGroups(Box<Groups>),
}

impl Segments {
    /// The arrays that lead to the result, each derived from the one before.
    pub fn derivations(self) -> Vec<Derivation> {
        let mut all = vec![Derivation::OfSegments(self.into())];
        if let Combining::MeansOf(groups) = self.combining {
            all.push(Derivation::OfGroups(groups.into()));
        }
        all
    }

    /// The results of one segment or one group, for a box of channels.
    fn results_of(&self, channels: Dims) -> Dims {
        let results = channels.with(self.axis, self.results);
        self.new_axis().map_or(results, |(axis, _)| results.inserted(axis, 1))
    }
}

impl Derivation {
    pub fn shape(&self) -> Dims {
        let segments = match self {
            Self::OfSegments(segments) => segments,
            Self::OfGroups(groups) => return groups.shape,
        };
        let len = if let Combining::Join(len) = segments.combining { len } else { segments.results };
        let shape = segments.recording.shape.with(segments.axis, len);
        segments.new_axis().map_or(shape, |(axis, len)| shape.inserted(axis, len))
    }

    pub fn domain(&self) -> Domain {
        match self {
            Self::OfSegments(segments) => segments.domain(),
            Self::OfGroups(groups) => groups.domain,
        }
    }

    /// A smaller box than this would repeat work.
    pub fn least(&self) -> Dims {
        match self {
            Self::OfSegments(segments) => segments.results_of(Dims::filled(segments.recording.shape.len(), 1)),
            Self::OfGroups(groups) => groups.least(),
        }
    }

    /// A smaller box than this would repeat reads, or make them short.
    pub fn chunk_shape(&self) -> Dims {
        match self {
            Self::OfSegments(segments) => segments.results_of(segments.neighbours()),
            Self::OfGroups(groups) => groups.least(),
        }
    }

    /// The reals that a box of this shape is made from: as they are read, and times the levels of their transforms.
    pub fn work(&self, shape: &Dims) -> [f64; 2] {
        let segments = match self {
            Self::OfSegments(segments) => segments,
            Self::OfGroups(groups) => {
                return [(shape.product() * groups.domain.width()) as f64 * groups.count() as f64, 0.0];
            }
        };
        let (region, length) = (Region::whole(shape), segments.frequencies.length as f64);
        let reals = (segments.channels(&region).count() * segments.recording.domain.width()) as f64;
        let behind = segments.behind(&region);
        let transforms = behind.len() * if matches!(segments.work, SegmentOp::Periodogram { .. }) { 1 } else { 2 };
        [reals * segments.samples(behind).len() as f64, reals * transforms as f64 * length * length.log2()]
    }

    /// The most memory that computing a box of this shape takes.
    pub fn bytes(&self, shape: &Dims, precision: Precision, threads: usize) -> usize {
        match self {
            Self::OfSegments(segments) => stream::bytes(segments, shape, precision, threads),
            Self::OfGroups(_) => Groups::BYTES,
        }
    }

    /// Fills a block with its box, on all threads. `is_checked` has the transforms checked.
    pub fn fill<T: Real>(
        &self,
        block: &mut Block<'_, T>,
        [recording, kernel]: [&ReadBox<'_, T>; 2],
        pool: &Pool,
        is_checked: bool,
    ) -> Result<()> {
        match self {
            _ if block.region().is_empty() => Ok(()),
            Self::OfSegments(segments) => stream::fill(segments, block, [recording, kernel], pool, is_checked),
            Self::OfGroups(groups) => groups.fill(block, recording),
        }
    }
}

/// For a dry run.
impl std::fmt::Display for Derivation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Segments { count, len, axis, work, combining, .. } = match self {
            Self::OfSegments(segments) => **segments,
            Self::OfGroups(groups) => return write!(f, "average {} groups", groups.count()),
        };
        let verb = match work {
            SegmentOp::Periodogram { .. } => "take the periodograms of",
            SegmentOp::Correlation { .. } => "correlate",
            SegmentOp::Zoom(_) => "zoom",
        };
        write!(f, "{verb} {count} segments of {len} along axis {axis}")?;
        match combining {
            Combining::Stack | Combining::Join(_) => Ok(()),
            Combining::Mean => write!(f, ", and average them"),
            Combining::MeansOf(groups) => write!(f, ", and average them in groups of {}", groups.size),
        }
    }
}
