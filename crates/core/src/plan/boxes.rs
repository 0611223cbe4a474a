//! The boxes in which the ranks hold an array, whoever chose them, and the process grid that they may form.

use super::{Cuts, Distribution, Split};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Notation, Region};

/// Slabs or pencils of any widths, dealt to the ranks in any order.
#[derive(Clone, Debug, PartialEq)]
pub struct BoxGrid {
    pub splits: Vec<Split>,
    pub cuts: Vec<Cuts>,
    /// Each rank's place in the grid. Idle ranks come last.
    pub places: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct Boxes {
    /// By rank.
    pub all: Vec<Region>,
    pub grid: Option<BoxGrid>,
}

impl Boxes {
    /// Boxes that tile an array of this shape.
    pub fn new(shape: &Dims, all: Vec<Region>) -> Self {
        Self { grid: BoxGrid::of(shape, &all), all }
    }

    /// Those of a distribution, whose grid the ranks fill at these places.
    pub fn of(distribution: &Distribution, places: Vec<usize>) -> Self {
        let all = places.iter().map(|&place| distribution.region(place)).collect();
        Self {
            all,
            grid: Some(BoxGrid { splits: distribution.splits.clone(), cuts: distribution.cuts.clone(), places }),
        }
    }

    /// Whether they are that distribution's.
    pub fn are(&self, distribution: &Distribution, places: &[usize]) -> bool {
        let is_same = |mine: &Region, planned: Region| *mine == planned || (mine.is_empty() && planned.is_empty());
        self.all.iter().zip(places).all(|(mine, &place)| is_same(mine, distribution.region(place)))
    }

    /// One rank's part in checking that the boxes tile the array. `name` tells a rank's number as the user knows it.
    pub fn check(
        shape: &Dims,
        all: &[Region],
        rank: usize,
        name: &dyn Fn(usize) -> usize,
        notation: Notation,
    ) -> Result<()> {
        let mine = &all[rank];
        let overlaps = |other: &usize| *other != rank && !mine.intersection(&all[*other]).is_empty();
        if let Some(other) = (0..all.len()).find(overlaps) {
            let (first, second, shared) = (name(rank), name(other), notation.region(&mine.intersection(&all[other])));
            return Err(Error::invalid(format!("those of ranks {first} and {second} overlap, in {shared}")));
        }
        let count = all.iter().fold(0usize, |count, region| count.saturating_add(region.count()));
        if count >= shape.product() {
            return Ok(());
        }
        let gap = first_gap(shape, all);
        let touches = |region: &Region| {
            !region.is_empty()
                && (0..shape.len())
                    .all(|axis| (region.start[axis].saturating_sub(1)..=region.range(axis).end).contains(&gap[axis]))
        };
        let beside: Vec<_> =
            (0..all.len()).filter(|&rank| touches(&all[rank])).map(|rank| name(rank).to_string()).take(8).collect();
        let ranks =
            if beside.is_empty() { String::new() } else { format!(", beside those of ranks {}", beside.join(", ")) };
        Err(Error::invalid(format!("they leave a gap at index {:?}{ranks}", notation.index(&gap))))
    }
}

/// An index that no box holds, found by halving whichever part holds too few values.
fn first_gap(shape: &Dims, all: &[Region]) -> Dims {
    let is_full =
        |part: &Region| all.iter().map(|region| region.intersection(part).count()).sum::<usize>() >= part.count();
    let mut part = Region::whole(shape);
    while let Some(axis) = part.shape.iter().position(|&len| len > 1) {
        part = part.part(axis, 2, usize::from(is_full(&part.part(axis, 2, 0))));
    }
    part.start
}

impl BoxGrid {
    /// None for bricks, which are cut along more than two axes, and for boxes whose cuts do not run through the array.
    fn of(shape: &Dims, all: &[Region]) -> Option<Self> {
        let filled = || all.iter().filter(|region| !region.is_empty());
        let mut bounds: Vec<(usize, Vec<usize>)> = Vec::new();
        for axis in 0..shape.len() {
            let mut starts: Vec<_> = filled().map(|region| region.start[axis]).chain([shape[axis]]).collect();
            starts.sort_unstable();
            starts.dedup();
            if starts.len() > 2 {
                bounds.push((axis, starts));
            }
        }
        // Each box holds a whole number of the cells between all cuts. If there are as many cells, it holds one.
        let cells: usize = bounds.iter().take(2).map(|(_, starts)| starts.len() - 1).product();
        if bounds.len() > 2 || cells != filled().count() {
            return None;
        }
        let mut idle = cells..;
        let place = |region: &Region| match region.is_empty() {
            true => idle.next().expect("the range has no end"),
            false => bounds.iter().fold(0, |place, (axis, starts)| {
                place * (starts.len() - 1) + starts.partition_point(|&start| start < region.start[*axis])
            }),
        };
        let places = all.iter().map(place).collect();
        let mut splits: Vec<_> =
            bounds.iter().map(|(axis, starts)| Split { axis: *axis, parts: starts.len() - 1 }).collect();
        if splits.is_empty() {
            splits.push(Split { axis: 0, parts: 1 });
        }
        Some(Self {
            splits,
            cuts: bounds.into_iter().filter_map(|(axis, starts)| Cuts::new(axis, starts)).collect(),
            places,
        })
    }
}
