//! A part of an array, as an index of known shape takes it: boxes of the part, and of the whole.

use std::ops::Range;

use crate::geometry::{Dims, Region};

/// Evenly spaced entries of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pick {
    pub start: usize,
    /// 1 if there is one entry.
    pub step: isize,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// For each axis of the whole. One that the part lacks has one entry.
    pub picks: Vec<Pick>,
    /// For each axis of the part, the whole's axis that it runs along; none for a new one.
    pub sources: Vec<Option<usize>>,
}

impl Pick {
    pub fn all(len: usize) -> Self {
        Self { start: 0, step: 1, count: len }
    }

    /// The whole's index of entry `number`.
    pub fn at(&self, number: usize) -> usize {
        self.start.wrapping_add_signed(number as isize * self.step)
    }

    /// The distance between neighbours.
    pub fn spacing(&self) -> usize {
        self.step.unsigned_abs()
    }

    /// What `inner` picks among these entries.
    pub fn then(&self, inner: &Self) -> Self {
        let step = if inner.count > 1 { self.step * inner.step } else { 1 };
        Self { start: self.at(inner.start), step, count: inner.count }
    }

    /// The least range of the whole that holds these entries, of which there is one at least.
    pub fn hull(&self, entries: Range<usize>) -> Range<usize> {
        let (first, last) = (self.at(entries.start), self.at(entries.end - 1));
        first.min(last)..first.max(last) + 1
    }

    /// The entries that lie in a range of the whole.
    pub fn within(&self, range: Range<usize>) -> Range<usize> {
        let ahead = if self.step > 0 {
            [range.start, range.end].map(|at| at.saturating_sub(self.start))
        } else {
            [range.end, range.start].map(|at| (self.start + 1).saturating_sub(at))
        };
        let [first, end] = ahead.map(|distance| distance.div_ceil(self.spacing()).min(self.count));
        first..end
    }
}

impl Selection {
    pub fn all(shape: &Dims) -> Self {
        Self { picks: shape.iter().copied().map(Pick::all).collect(), sources: (0..shape.len()).map(Some).collect() }
    }

    /// The part's.
    pub fn shape(&self) -> Dims {
        self.sources.iter().map(|source| source.map_or(1, |axis| self.picks[axis].count)).collect()
    }

    /// The part's axis that runs along one of the whole.
    pub fn target(&self, axis: usize) -> Option<usize> {
        self.sources.iter().position(|&source| source == Some(axis))
    }

    /// What `inner` selects of the part.
    pub fn then(&self, inner: &Self) -> Self {
        let pick =
            |(axis, pick): (usize, &Pick)| self.target(axis).map_or(*pick, |target| pick.then(&inner.picks[target]));
        let sources = inner.sources.iter().map(|source| source.and_then(|axis| self.sources[axis])).collect();
        Self { picks: self.picks.iter().enumerate().map(pick).collect(), sources }
    }

    /// The same of one slice along the whole's first axis. The part's axis along that one counts as new.
    pub fn of_slice(&self) -> Self {
        let sources = self.sources.iter().map(|source| source.and_then(|axis| axis.checked_sub(1))).collect();
        Self { picks: self.picks[1..].to_vec(), sources }
    }

    /// The whole's index of a value of the part.
    pub fn index(&self, at: &Dims) -> Dims {
        let mut index: Dims = self.picks.iter().map(|pick| pick.start).collect();
        for (source, &at) in self.sources.iter().zip(&**at) {
            source.iter().for_each(|&axis| index[axis] = self.picks[axis].at(at));
        }
        index
    }

    /// The least box of the whole that holds a box of the part, which is not empty.
    pub fn hull(&self, region: &Region) -> Region {
        let whole = Region::whole(&Dims::filled(self.picks.len(), 1));
        self.picks.iter().enumerate().fold(whole, |hull, (axis, pick)| {
            hull.with(axis, pick.hull(self.target(axis).map_or(0..1, |target| region.range(target))))
        })
    }

    /// Whether it only cuts the ends of axes and adds new ones, so that a box of the part lies as one of the whole does.
    pub fn is_window(&self) -> bool {
        self.picks.iter().all(|pick| pick.step == 1) && self.sources.iter().flatten().copied().eq(0..self.picks.len())
    }

    /// What a box of the whole holds of the part, if anything.
    pub fn part_within(&self, whole: &Region) -> Option<Region> {
        self.within(whole, &Region::whole(&self.shape()))
    }

    /// What a box of the whole holds of a box of the part, if anything.
    pub fn within(&self, whole: &Region, region: &Region) -> Option<Region> {
        let mut held = *region;
        for (axis, pick) in self.picks.iter().enumerate() {
            match (pick.within(whole.range(axis)), self.target(axis)) {
                (entries, _) if entries.is_empty() => return None,
                (entries, Some(target)) => held = held.with(target, entries),
                (_, None) => {}
            }
        }
        Some(held.intersection(region)).filter(|held| !held.is_empty())
    }
}
