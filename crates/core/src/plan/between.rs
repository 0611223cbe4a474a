//! One rank's way through a program, from an array in one set of boxes to another array in a second set.
//!
//! ```text
//!   input --head--> a band --entry--> | inner schedule | --exit--> output
//! ```
//!
//! Where both sets lie on one grid, the inner schedule is all there is. Where they lie on two, the *head* transforms
//! the axes that the input has whole, a band at a time. Each band is reshaped into the output, in which the inner
//! schedule does the rest. Boxes that form no grid are reshaped to or from an array of the plan's own.

use super::{BoxGrid, Boxes, Cuts, Layouts, PlanRequest, Reshape, Schedule, Sizes, schedule};
use crate::error::Result;
use crate::geometry::{Dims, Region};
use crate::machine::{Machine, Nodes};
use crate::program::Program;

/// Bands are a small part of a share. There are more only while all their reshapes stay quick to plan.
const FEWEST_BANDS: usize = 16;
const MOST_BANDS_TIMES_RANKS: usize = 8192;

pub struct BoxSchedule {
    /// On this rank alone, in place in an array of one band. None if there is no head, or the rank has no input.
    pub head: Option<Schedule>,
    /// This rank's bands of the input, each with its reshape. None if the inner schedule reads the input itself.
    pub entry: Vec<(Region, Reshape)>,
    /// None if the head does it all.
    pub inner: Option<Schedule>,
    /// Whose grid the inner schedule runs on: 0 for the input's, 1 for the output's. With none, ranks keep their order.
    pub grid_of: Option<usize>,
    pub exit: Option<Reshape>,
}

impl BoxSchedule {
    /// `request` gives the machine, and says whether the schedule must be able to run in place.
    pub fn new(program: &Program, [from, to]: [&Boxes; 2], request: &PlanRequest, rank: usize) -> Result<Self> {
        let (machine, in_place) = (request.machine, request.in_place);
        let free = PlanRequest { layout: Layouts::Either, in_place, ..PlanRequest::new(machine) };
        let on = |grid: &BoxGrid, cuts: [&[Cuts]; 2], layout: Layouts| PlanRequest {
            splits: Some(grid.splits.clone()),
            cuts: cuts.map(<[Cuts]>::to_vec),
            layout,
            ..free.clone()
        };
        let (mut head, mut rest) = program.split_at(0);
        let (request, grid_of) = match (&from.grid, &to.grid) {
            (Some(first), Some(last)) if first.splits == last.splits && first.places == last.places => {
                (on(first, [&first.cuts, &last.cuts], Layouts::Natural), Some(0))
            }
            (first, Some(last)) => {
                if let Some(first) = first {
                    let is_split = |axis: usize| first.splits.iter().any(|split| split.axis == axis && split.parts > 1);
                    let sorted = program.putting_off(is_split);
                    (head, rest) = sorted.split_at(sorted.lines().take_while(|line| !is_split(line.0)).count());
                }
                let kept: Vec<_> =
                    last.cuts.iter().filter(|cuts| cuts.len() == rest.shape[cuts.axis]).cloned().collect();
                (on(last, [&kept, &last.cuts], Layouts::Natural), Some(1))
            }
            (Some(first), None) => (on(first, [&first.cuts, &[]], Layouts::Either), Some(0)),
            (None, None) => (free.clone(), None),
        };
        let in_order: Vec<_> = (0..machine.ranks).collect();
        let places = grid_of.and_then(|end| [from, to][end].grid.as_ref()).map_or(&in_order, |grid| &grid.places);
        let inner = if rest.ops.is_empty() { None } else { Some(schedule(&rest, &request)?.out_of_place()) };

        let wanted = |rank: usize| inner.as_ref().map_or(to.all[rank], |inner| inner.input().region(places[rank]));
        let reads_input = head.ops.is_empty() && inner.as_ref().is_some_and(|inner| from.are(inner.input(), places));
        let (axis, bands) = if reads_input { (0, 0) } else { bands(&head, from, &machine) };
        let band = |rank: usize, number: usize| from.all[rank].part(axis, bands, number);
        let entry = (0..bands).map(|number| {
            let held = |rank: usize| match band(rank, number) {
                band if band.is_empty() => band,
                band => head.lines().fold(band, |band, (axis, _)| band.with(axis, 0..rest.shape[axis])),
            };
            (
                band(rank, number),
                Reshape::new(&rest.shape, (rest.domain, rest.precision), &held, &wanted, rank, &machine),
            )
        });
        let entry: Vec<_> = entry.collect();
        let exit = inner.as_ref().map(Schedule::output).filter(|last| !to.are(last, places)).map(|last| {
            let (held, wanted) = (|rank: usize| last.region(places[rank]), |rank: usize| to.all[rank]);
            Reshape::new(&last.shape, (program.output().1, rest.precision), &held, &wanted, rank, &machine)
        });

        let alone = PlanRequest::new(Machine { ranks: 1, nodes: Nodes::of(&[1]), ..machine });
        let head = match entry.first() {
            Some((band, _)) if !head.ops.is_empty() && !band.is_empty() => {
                Some(schedule(&Program { shape: band.shape, ..head }, &alone)?)
            }
            _ => None,
        };
        Ok(Self { head, entry, inner, grid_of, exit })
    }

    /// All-to-all exchanges. A reshape is one.
    pub fn exchanges(&self) -> usize {
        usize::from(!self.entry.is_empty())
            + self.inner.as_ref().map_or(0, Schedule::exchanges)
            + usize::from(self.exit.is_some())
    }
}

/// The axis along which every rank cuts its input, and into how many bands.
fn bands(head: &Program, input: &Boxes, machine: &Machine) -> (usize, usize) {
    let (ndim, sizes) = (head.shape.len(), Sizes::new(machine, head.precision));
    let longest: Dims = (0..ndim).map(|axis| input.all.iter().map(|it| it.shape[axis]).max().unwrap_or(0)).collect();
    // A band of the last axis has rows, which are read well only in long pieces.
    let most = |axis: usize| {
        longest[axis].div_ceil(if axis + 1 == ndim { sizes.buffered_row / head.domain.width() } else { 1 })
    };
    if head.ops.is_empty() {
        return (0, 1);
    }
    let free = (0..ndim).rev().filter(|&axis| head.lines().all(|line| line.0 != axis));
    let Some(axis) = free.max_by_key(|&axis| most(axis).min(FEWEST_BANDS)) else {
        return (0, 1);
    };
    let for_cache = (longest.product() * head.domain.width()).div_ceil(sizes.threads * sizes.band);
    // Between nodes, thick bands keep the messages large.
    let allowed = if machine.nodes.count > 1 { 0 } else { MOST_BANDS_TIMES_RANKS / machine.ranks };
    (axis, for_cache.min(allowed.max(FEWEST_BANDS)).min(most(axis)).max(1))
}

impl std::fmt::Display for BoxSchedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut steps: Vec<String> = Vec::new();
        steps.extend(self.head.iter().flat_map(Schedule::stages).map(ToString::to_string));
        steps.extend(self.entry.first().map(|_| format!("a reshape, in {} parts", self.entry.len())));
        steps.extend(self.inner.iter().flat_map(Schedule::stages).map(ToString::to_string));
        steps.extend(self.exit.as_ref().map(|_| "a reshape".to_owned()));
        steps.iter().zip(1..).try_for_each(|(step, number)| write!(f, "\n  {number}. {step}"))
    }
}
