//! How the array lies at one moment: which axes are split over the process grid, and the strides on each rank.

use crate::geometry::{Dims, Domain, Precision, Region, View};

/// One dimension of the process grid, and the axis that is cut along it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Split {
    pub axis: usize,
    pub parts: usize,
}

/// Ranks fill the grid in C order. Those past its end are idle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Distribution {
    pub shape: Dims,
    pub domain: Domain,
    /// One for slabs, two for pencils.
    pub splits: Vec<Split>,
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

    /// What a rank holds. Rank 0 holds the most along every axis.
    pub fn region(&self, rank: usize) -> Region {
        let whole = Region::whole(&self.shape);
        if rank >= self.active_ranks() {
            return whole.with(self.splits[0].axis, 0..0);
        }
        self.splits
            .iter()
            .fold(whole, |region, split| region.part(split.axis, split.parts, self.group(split.axis, rank).me))
    }

    pub fn view(&self, rank: usize) -> View {
        View { region: self.region(rank), strides: self.strides, domain: self.domain, order: self.order }
    }

    pub fn dense_axis(&self) -> usize {
        self.order[self.order.len() - 1]
    }

    /// Whether each rank's box lies in the one that it has of `other`, with values of the same kind.
    pub fn fits_in(&self, other: &Self) -> bool {
        let fits = |axis: usize| match self.parts(axis) {
            1 => self.shape[axis] <= other.shape[axis],
            _ => self.shape[axis] == other.shape[axis],
        };
        self.domain == other.domain && self.splits == other.splits && (0..self.shape.len()).all(fits)
    }

    /// Reals in the whole array, without gaps.
    pub fn reals(&self) -> usize {
        self.shape.product() * self.domain.width()
    }

    /// Reals on the fullest rank, without gaps.
    pub fn local_reals(&self) -> usize {
        self.region(0).count() * self.domain.width()
    }

    /// The number of runs that the fullest rank holds of a contiguous file, and the bytes of each.
    pub fn file_runs(&self, precision: Precision) -> (usize, usize) {
        let local = self.region(0).shape;
        let innermost_cut = (0..local.len()).rfind(|&axis| local[axis] < self.shape[axis]).unwrap_or(0);
        let runs: usize = local[..innermost_cut].iter().product();
        (runs, self.local_reals() * precision.bytes() / runs)
    }
}
