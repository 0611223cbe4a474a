//! A plan's schedule together with the boxes of its signal and its spectrum, of which a caller may give either.

use std::ops::Range;

use super::{Ranks, Spec};
use crate::error::{Error, Result};
use crate::geometry::{Dims, Region};
use crate::plan::{Boxes, Distribution, PlanRequest, Schedule, schedule};
use crate::program::Program;

impl Ranks {
    /// Every rank's box with its number as the caller knows it. Collective.
    pub(super) fn gathered(&self, mine: &Region) -> (Vec<Region>, Vec<usize>) {
        let numbers: Vec<_> =
            [self.comm.rank()].iter().chain(&*mine.start).chain(&*mine.shape).map(|&it| it as u64).collect();
        let all = self.by_node.all_gathered(&numbers);
        let dims = |numbers: &[u64]| numbers.iter().map(|&it| it as usize).collect();
        let entry = |it: &[u64]| {
            (Region { start: dims(&it[1..=mine.ndim()]), shape: dims(&it[mine.ndim() + 1..]) }, it[0] as usize)
        };
        all.chunks(numbers.len()).map(entry).unzip()
    }

    /// The boxes that the ranks have given, which must tile the array. Collective.
    pub(super) fn tiling(&self, name: &str, shape: &Dims, mine: &[Range<usize>]) -> Result<Boxes> {
        let shown = self.notation.shape(shape);
        let region = || {
            if mine.len() != shape.len() {
                return Err(Error::invalid(format!("it has {} axes, and the array {}", mine.len(), shape.len())));
            }
            let region = Region {
                start: mine.iter().map(|range| range.start).collect(),
                shape: mine.iter().map(Range::len).collect(),
            };
            let is_inside = mine.iter().zip(&**shape).all(|(range, &len)| range.end <= len || range.is_empty());
            if !is_inside {
                return Err(Error::invalid(format!(
                    "{} reaches past the shape {shown}",
                    self.notation.region(&region)
                )));
            }
            Ok(region)
        };
        let mine = self
            .by_node
            .together(region().map_err(|error| error.about(format_args!("rank {}'s {name}", self.comm.rank()))))?;
        let (all, names) = self.gathered(&mine);
        let checked = Boxes::check(shape, &all, self.by_node.rank(), &|rank| names[rank], self.notation);
        self.by_node.together(
            checked.map_err(|error| error.about(format_args!("the ranks' {name}es do not tile the shape {shown}"))),
        )?;
        Ok(Boxes::new(shape, all))
    }

    /// The forward schedule, and the boxes unless they are its own. Collective.
    pub(super) fn plan(&self, spec: &Spec, program: &Program) -> Result<(Schedule, Option<[Boxes; 2]>)> {
        let mut request = spec.request(program, self.machine)?;
        let (shapes, mut given) = ([program.shape, program.output().0], [None, None]);
        for (end, name) in ["box", "spectrum box"].into_iter().enumerate() {
            given[end] = spec.boxes[end].as_ref().map(|mine| self.tiling(name, &shapes[end], mine)).transpose()?;
            let splits = |axis: usize| {
                given[end].iter().flat_map(|it| &it.all).any(|it| !it.is_empty() && it.shape[axis] < shapes[end][axis])
            };
            if let Some(&axis) = request.whole.iter().find(|&&axis| splits(axis)) {
                let axis = self.notation.axis(axis, program.shape.len());
                return Err(Error::invalid(format!("axis {axis} is to stay whole, and a {name} splits it")));
            }
        }
        let grid = given[0].as_ref().and_then(|signal| signal.grid.clone());
        if let Some(grid) = &grid {
            let kept = grid.cuts.iter().filter(|cuts| cuts.len() == shapes[1][cuts.axis]).cloned().collect();
            request = PlanRequest { splits: Some(grid.splits.clone()), cuts: [grid.cuts.clone(), kept], ..request };
        }
        let forward = schedule(program, &request)?;
        let in_order: Vec<_> = (0..self.machine.ranks).collect();
        let planned =
            |state: &Distribution| Boxes::of(state, grid.as_ref().map_or(&in_order, |grid| &grid.places).clone());
        let [signal, spectrum] = given;
        let spectrum = match (spectrum, &signal) {
            (Some(spectrum), _) => spectrum,
            (None, Some(signal)) if !spec.transposed && shapes[0] == shapes[1] => signal.clone(),
            (None, Some(_)) => planned(forward.output()),
            (None, None) => return Ok((forward, None)),
        };
        let boxes = [signal.unwrap_or_else(|| planned(forward.input())), spectrum];
        Ok((forward, Some(boxes)))
    }
}
