//! Where a pass gets its values: an input or a scratch array, seen through maps of its indices.

use crate::program::Run;

/// The values that a map handles at a time where it needs a buffer of its own.
pub const TEMPORARY_VALUES: usize = 1 << 13;

#[derive(Clone, Copy, Debug)]
pub enum FeedStart {
    /// Of a sequence.
    Input(usize),
    Scratch(usize),
    Ones,
}

/// Makes one array out of another.
#[derive(Clone, Debug)]
pub enum Map {
    /// Each logical value along the axis is the weighted sum of the stored ones whose runs reach it, or zero.
    Gather { axis: usize, runs: Vec<Run> },
    /// The axis becomes two: the rows of a matrix of this width, and its columns.
    Fold { axis: usize, width: usize },
    /// The other way round.
    Unfold { axis: usize, width: usize },
    /// The real and the imaginary parts become the two entries of a new first axis.
    Split,
    /// The other way round.
    Join,
    /// The values of the sequence of this number, which are derived from those of another.
    Derive(usize),
}

impl Map {
    /// Each stored value is the weighted sum of the logical ones whose runs reach it, or zero.
    pub fn scatter(axis: usize, runs: &[Run]) -> Self {
        Self::Gather {
            axis,
            runs: runs.iter().map(|run| Run { stored: run.logical, logical: run.stored, ..*run }).collect(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Feed {
    pub origin: FeedStart,
    /// In the order in which they act.
    pub maps: Vec<Map>,
}

impl Feed {
    pub fn of(origin: FeedStart) -> Self {
        Self { origin, maps: Vec::new() }
    }

    pub fn then(&self, map: Map) -> Self {
        Self { origin: self.origin, maps: [&self.maps[..], &[map]].concat() }
    }

    pub fn scratch(&self) -> Option<usize> {
        if let FeedStart::Scratch(number) = self.origin { Some(number) } else { None }
    }
}
