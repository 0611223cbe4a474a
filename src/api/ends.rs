//! A plan's schedule together with the boxes of its signal and its spectrum, of which a caller may give either.

use std::ops::Range;

use super::Spec;
use crate::comm::Comm;
use crate::error::{Error, Result};
use crate::geometry::{Dims, Region};
use crate::machine::Machine;
use crate::plan::{Boxes, Distribution, PlanRequest, Schedule, schedule};
use crate::program::Program;

/// The ranks of a plan, and how to name one to the caller.
pub struct Planners<'a> {
    /// In the order of [`Comm::by_node`].
    pub comm: &'a Comm,
    /// This rank's number as the caller knows it.
    pub own_rank: usize,
}

impl Planners<'_> {
    /// Every rank's box with its number as the caller knows it. Collective.
    pub fn gathered(&self, mine: &Region) -> (Vec<Region>, Vec<usize>) {
        let numbers: Vec<_> =
            [self.own_rank].iter().chain(&*mine.start).chain(&*mine.shape).map(|&it| it as u64).collect();
        let all = self.comm.all_gathered(&numbers);
        let dims = |numbers: &[u64]| numbers.iter().map(|&it| it as usize).collect();
        let entry = |it: &[u64]| {
            (Region { start: dims(&it[1..=mine.ndim()]), shape: dims(&it[mine.ndim() + 1..]) }, it[0] as usize)
        };
        all.chunks(numbers.len()).map(entry).unzip()
    }

    /// The boxes that the ranks have given, which must tile the array. Collective.
    pub fn tiling(&self, name: &str, shape: &Dims, mine: &[Range<usize>]) -> Result<Boxes> {
        let region = || {
            if mine.len() != shape.len() {
                return Err(Error::invalid(format!("it has {} axes, and the array {}", mine.len(), shape.len())));
            }
            let region = Region {
                start: mine.iter().map(|range| range.start).collect(),
                shape: mine.iter().map(Range::len).collect(),
            };
            let is_inside = mine.iter().zip(&**shape).all(|(range, &len)| range.end <= len || range.is_empty());
            if is_inside { Ok(region) } else { Err(Error::invalid(format!("{region} reaches past the shape {shape}"))) }
        };
        let mine = self
            .comm
            .together(region().map_err(|error| error.about(format_args!("rank {}'s {name}", self.own_rank))))?;
        let (all, names) = self.gathered(&mine);
        let checked = Boxes::check(shape, &all, self.comm.rank(), &|rank| names[rank]);
        self.comm.together(
            checked.map_err(|error| error.about(format_args!("the ranks' {name}es do not tile the shape {shape}"))),
        )?;
        Ok(Boxes::new(shape, all))
    }

    /// The forward schedule, and the boxes unless they are its own. Collective.
    pub fn plan(&self, spec: &Spec, program: &Program, machine: Machine) -> Result<(Schedule, Option<[Boxes; 2]>)> {
        let mut request = spec.request(program, machine)?;
        let (shapes, mut given) = ([program.shape, program.output().0], [None, None]);
        for (end, name) in ["box", "spectrum box"].into_iter().enumerate() {
            given[end] = spec.boxes[end].as_ref().map(|mine| self.tiling(name, &shapes[end], mine)).transpose()?;
            let splits = |axis: usize| {
                given[end].iter().flat_map(|it| &it.all).any(|it| !it.is_empty() && it.shape[axis] < shapes[end][axis])
            };
            if let Some(axis) = request.whole.iter().find(|&&axis| splits(axis)) {
                return Err(Error::invalid(format!("axis {axis} is to stay whole, and a {name} splits it")));
            }
        }
        let grid = given[0].as_ref().and_then(|signal| signal.grid.clone());
        if let Some(grid) = &grid {
            let kept = grid.cuts.iter().filter(|cuts| cuts.len() == shapes[1][cuts.axis]).cloned().collect();
            request = PlanRequest { splits: Some(grid.splits.clone()), cuts: [grid.cuts.clone(), kept], ..request };
        }
        let forward = schedule(program, &request)?;
        let in_order: Vec<_> = (0..machine.ranks).collect();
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
