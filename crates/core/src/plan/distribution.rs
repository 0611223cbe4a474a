//! How the array lies at one moment: which axes are split over the process grid, and the strides on each rank.

use std::sync::Arc;

use crate::geometry::{Dims, Domain, Precision, Region, View, part};

/// One dimension of the process grid, and the axis that is cut along it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Split {
    pub axis: usize,
    pub parts: usize,
}

/// Where a caller has cut an axis, in other places than the planner would.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cuts {
    pub axis: usize,
    /// Where each part starts, and where the last ends.
    bounds: Arc<[usize]>,
}

impl Cuts {
    /// None if they are the planner's.
    pub fn new(axis: usize, bounds: Vec<usize>) -> Option<Self> {
        let (parts, cuts) = (bounds.len() - 1, Self { axis, bounds: bounds.into() });
        (0..parts).any(|place| part(cuts.len(), parts, place).start != cuts.bounds[place]).then_some(cuts)
    }

    /// The axis's length.
    #[expect(clippy::len_without_is_empty, reason = "no axis is empty")]
    pub fn len(&self) -> usize {
        self.bounds[self.bounds.len() - 1]
    }
}

/// Ranks fill the grid in C order. Those past its end are idle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Distribution {
    pub shape: Dims,
    pub domain: Domain,
    /// One for slabs, two for pencils.
    pub splits: Vec<Split>,
    /// In the order of their axes.
    pub cuts: Vec<Cuts>,
    pub strides: Dims,
    pub order: Dims,
}

/// The ranks of one row or column of the grid: those among which one axis is split.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subgroup {
    pub size: usize,
    /// The place in the group of the rank that asked.
    pub me: usize,
    first: usize,
    /// Ranks from one place to the next.
    pub step: usize,
}

impl Subgroup {
    pub fn alone(rank: usize) -> Self {
        Self { size: 1, me: 0, first: rank, step: 1 }
    }

    /// All of so many ranks.
    pub fn all(size: usize, me: usize) -> Self {
        Self { size, me, first: 0, step: 1 }
    }

    pub fn rank(&self, place: usize) -> usize {
        self.first + place * self.step
    }

    pub fn place(&self, rank: usize) -> usize {
        (rank - self.first) / self.step
    }

    /// The rank that many places on, around the ring.
    pub fn ahead(&self, places: usize) -> usize {
        self.rank((self.me + places) % self.size)
    }

    /// The group cut in runs of `len` places: this rank's run, and those that have its place in every run.
    pub fn by_runs(&self, len: usize) -> [Self; 2] {
        let (run, within) = (self.me / len, self.me % len);
        [
            Self { size: len, me: within, first: self.rank(run * len), step: self.step },
            Self { size: self.size / len, me: run, first: self.rank(within), step: self.step * len },
        ]
    }

    /// The place that this one meets in a pairing. Over `size` of them everyone meets everyone, itself too.
    pub fn partner(&self, pairing: usize) -> usize {
        (pairing + self.size - self.me) % self.size
    }

    /// Those of all pairings.
    pub fn partners(self) -> impl Iterator<Item = usize> {
        (0..self.size).map(move |pairing| self.partner(pairing))
    }
}

impl Distribution {
    pub fn active_ranks(&self) -> usize {
        self.splits.iter().map(|split| split.parts).product()
    }

    /// Into how many parts an axis is cut.
    pub fn parts(&self, axis: usize) -> usize {
        self.splits.iter().find(|split| split.axis == axis).map_or(1, |split| split.parts)
    }

    /// The ranks that hold the same lines along `axis` as `rank`.
    pub fn group(&self, axis: usize, rank: usize) -> Subgroup {
        let mut step = 1;
        for split in self.splits.iter().rev() {
            if split.axis == axis {
                let me = rank / step % split.parts;
                return Subgroup { size: split.parts, me, first: rank - me * step, step };
            }
            step *= split.parts;
        }
        Subgroup::alone(rank)
    }

    /// What a rank holds.
    pub fn region(&self, rank: usize) -> Region {
        let whole = Region::whole(&self.shape);
        if rank >= self.active_ranks() {
            return whole.with(self.splits[0].axis, 0..0);
        }
        self.splits.iter().fold(whole, |region, &Split { axis, parts }| {
            let place = self.group(axis, rank).me;
            match self.cuts.iter().find(|cuts| cuts.axis == axis) {
                Some(cuts) => region.with(axis, cuts.bounds[place]..cuts.bounds[place + 1]),
                None => region.part(axis, parts, place),
            }
        })
    }

    /// The most that any rank holds along each axis.
    pub fn fullest(&self) -> Dims {
        let widest = |cuts: &Cuts| cuts.bounds.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        self.cuts.iter().fold(self.region(0).shape, |shape, cuts| shape.with(cuts.axis, widest(cuts)))
    }

    pub fn view(&self, rank: usize) -> View {
        View { region: self.region(rank), strides: self.strides, domain: self.domain, order: self.order }
    }

    pub fn dense_axis(&self) -> usize {
        self.order[self.order.len() - 1]
    }

    /// Reals in the whole array, without gaps.
    pub fn reals(&self) -> usize {
        self.shape.product() * self.domain.width()
    }

    /// Reals on the fullest rank, without gaps.
    pub fn local_reals(&self) -> usize {
        self.fullest().product() * self.domain.width()
    }

    /// The number of runs that the fullest rank holds of a contiguous file, and the bytes of each.
    pub fn file_runs(&self, precision: Precision) -> (usize, usize) {
        let local = self.fullest();
        let innermost_cut = (0..local.len()).rfind(|&axis| local[axis] < self.shape[axis]).unwrap_or(0);
        let runs: usize = local[..innermost_cut].iter().product();
        (runs, self.local_reals() * precision.bytes() / runs)
    }
}
