//! A job that does not fit in memory, as passes from file to file.
//!
//! A pass runs some of the program's ops. It is cut into units: boxes that are whole along the axes that it
//! transforms, and that one rank reads, transforms and writes by itself. One pass is a streamed job; between two,
//! the array lies in scratch. A transform can also be *folded*, and shared by two passes (see [`candidate`]): where one
//! line does not fit, and where that lets both passes move whole rows of a file.

pub mod candidate;
pub mod cost;
pub mod factor;
pub mod feed;
pub mod route;
pub mod unit;

use std::fmt::Write;
use std::ops::Range;

use candidate::{Cut, Cutter, End, PassCandidate, Unfolding};
use cost::Cost;
use factor::Factor;
use feed::{Feed, FeedStart, Map};
use unit::{Room, Unit, transformed};

use crate::geometry::{Bytes, Dims, Domain, Region, Tiling};
use crate::job::compile::CompiledJob;
use crate::job::plan::regrouping::median;
use crate::program::Program;
use crate::store::{PAGE, ScratchLayout};

type Regions<'a> = Box<dyn Iterator<Item = Region> + 'a>;

/// A second array of which a hook is lent a part for each unit.
#[derive(Clone, Debug)]
pub struct HookOperand {
    pub hook: usize,
    pub feed: Feed,
    pub shape: Dims,
    pub domain: Domain,
}

#[derive(Clone, Debug)]
pub enum Target {
    /// Two neighbouring axes may change places on the way.
    Scratch {
        number: usize,
        domain: Domain,
        swapped: Option<usize>,
    },
    Output(Option<Unfolding>),
    /// Only the hooks want the result.
    Nowhere,
}

#[derive(Clone, Debug)]
pub struct Pass {
    pub sequence: usize,
    pub feed: Feed,
    /// Of the whole array, in which a folded axis is two.
    pub program: Program,
    pub factors: Vec<Factor>,
    pub lent: Vec<HookOperand>,
    pub unit: Unit,
    pub target: Target,
    pub cost: Cost,
}

impl Pass {
    /// The units, as they are read.
    pub fn units(&self) -> Tiling {
        Tiling::new(&Region::whole(&self.program.shape), &self.unit.tile)
    }

    pub fn rounds(&self) -> usize {
        self.units().count().div_ceil(self.cost.width)
    }

    /// What a rank reads in a round, unless it is idle.
    pub fn unit_of(&self, rank: usize, round: usize) -> Option<Region> {
        self.round(round).nth(rank).map(|number| self.units().tile(number))
    }

    /// The numbers of the units of a round.
    pub fn round(&self, round: usize) -> Range<usize> {
        round * self.cost.width..self.units().count().min((round + 1) * self.cost.width)
    }

    /// What becomes of the box that is read from `region`.
    pub fn result(&self, region: &Region) -> Region {
        transformed(&self.program, region, &self.program.output().0)
    }

    /// The boxes of its target that a rank writes in a round.
    pub fn written(&self, rank: usize, round: usize) -> Regions<'_> {
        let results: Regions<'_> = match &self.cost.writing {
            Some(regrouping) => Box::new(regrouping.portions_of(self.round(round), self.round(round).start + rank)),
            None => Box::new(self.unit_of(rank, round).map(|unit| self.result(&unit)).into_iter()),
        };
        match self.target {
            Target::Output(Some(ref unfolding)) => {
                Box::new(results.flat_map(|result| unfolding.rows(result)).map(|row| row.unfolded))
            }
            Target::Scratch { swapped: Some(axis), .. } => Box::new(results.map(move |mut result| {
                result.start.swap(axis, axis + 1);
                result.shape.swap(axis, axis + 1);
                result
            })),
            _ => results,
        }
    }

    /// All that the pass reads.
    pub fn feeds(&self) -> impl Iterator<Item = &Feed> {
        self.lent.iter().map(|lent| &lent.feed).chain([&self.feed])
    }

    /// The scratch array that the units use up one after another, if there is one.
    pub fn drained(&self) -> Option<usize> {
        if self.feed.maps.is_empty() { self.feed.scratch() } else { None }
    }

    /// Every scratch array that the pass reads. None is read again.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.feeds().filter_map(Feed::scratch)
    }

    pub fn writes(&self) -> Option<usize> {
        if let Target::Scratch { number, .. } = self.target { Some(number) } else { None }
    }
}

#[derive(Clone, Debug)]
pub struct Passes {
    pub passes: Vec<Pass>,
    pub scratch: Vec<ScratchLayout>,
    /// What the passes were made from.
    pub cuts: Vec<Cut>,
    pub shortest_map: usize,
}

impl Passes {
    /// The passes between these cuts: those of each sequence in turn, up to its `End`. `unit` sizes each pass.
    pub fn new(
        compiled: &CompiledJob,
        room: &Room,
        cuts: &[Cut],
        shortest_map: usize,
        unit: &mut dyn FnMut(&PassCandidate) -> Option<Unit>,
    ) -> Option<Self> {
        let mut plan = Self { passes: Vec::new(), scratch: Vec::new(), cuts: cuts.to_vec(), shortest_map };
        let (mut cuts, mut operands) = (cuts.iter(), Vec::new());
        for sequence in 0..compiled.sequences().count() {
            let (cutter, mut from) = (Cutter::new(compiled, sequence, shortest_map), Cut::Before(0));
            // What the next passes will read, the nearest last.
            let mut waiting = vec![match &compiled.sequence(sequence).derived {
                Some(derived) => Feed::then(&operands[derived.from], Map::Derive(sequence)),
                None => Feed::of(FeedStart::Input(sequence)),
            }];
            while from != Cut::End && !cutter.is_only_read() {
                let to = *cuts.next()?;
                for candidate in cutter.between(from, to)? {
                    let unit = unit(&candidate)?;
                    let cost = Cost::of(compiled.sequence(sequence), &candidate, &unit, room);
                    plan.add(compiled, sequence, (candidate, unit, cost), &mut waiting, &operands);
                }
                from = to;
            }
            operands.extend(waiting);
        }
        plan.lay_out_scratch();
        for pass in &mut plan.passes {
            if let Some(array) = pass.drained() {
                pass.cost.read_from(&plan.scratch[array], &pass.unit, room);
            }
        }
        Some(plan)
    }

    fn add(
        &mut self,
        compiled: &CompiledJob,
        sequence: usize,
        (candidate, unit, cost): (PassCandidate, Unit, Cost),
        waiting: &mut Vec<Feed>,
        operands: &[Feed],
    ) {
        let mut next = || waiting.pop().expect("an earlier pass has left an array");
        let lend = |&(hook, shape, domain): &(usize, Dims, Domain)| {
            let operand = compiled.hooks.get(hook).and_then(|step| step.operand);
            HookOperand {
                hook,
                feed: operand.map_or_else(&mut next, |operand| operands[operand].clone()),
                shape,
                domain,
            }
        };
        let lent = candidate.operands.iter().map(lend).collect();
        let mut feed = if candidate.starts_from_ones { Feed::of(FeedStart::Ones) } else { next() };
        feed.maps.extend(candidate.maps);
        let PassCandidate { program, factors, end, .. } = candidate;

        let target = match end {
            End::Output(unfolding) => Target::Output(unfolding),
            End::Nowhere => Target::Nowhere,
            End::Scratch { swapped, domain, maps } => {
                let number = self.passes.iter().rev().find_map(Pass::writes).map_or(0, |last| last + 1);
                waiting.push(Feed { origin: FeedStart::Scratch(number), maps });
                Target::Scratch { number, domain, swapped }
            }
        };
        self.passes.push(Pass { sequence, feed, program, factors, lent, unit, target, cost });
    }

    /// Lays each scratch array out for the units that write it and those that use it up.
    pub fn lay_out_scratch(&mut self) {
        let layout = |(place, pass): (usize, &Pass)| {
            let Target::Scratch { number, domain, swapped } = pass.target else { return None };
            let (mut shape, mut written) = (pass.program.output().0, pass.unit.tile);
            if let Some(axis) = swapped {
                shape.swap(axis, axis + 1);
                written.swap(axis, axis + 1);
            }
            let reader = self.passes[place..].iter().find(|reader| reader.drained() == Some(number));
            let read = reader.map_or(written, |reader| reader.unit.tile);
            Some(ScratchLayout::new(shape, domain, pass.program.precision, &written, &read))
        };
        self.scratch = self.passes.iter().enumerate().filter_map(layout).collect();
    }

    pub fn count(&self) -> usize {
        self.passes.len()
    }

    /// The most memory that a unit takes, with its tables and buffers.
    pub fn bytes(&self) -> usize {
        self.passes.iter().map(|pass| pass.unit.bytes + pass.cost.regrouping_bytes()).max().unwrap_or(0)
    }

    /// The bytes that pass through scratch.
    pub fn scratch_bytes(&self) -> usize {
        self.scratch.iter().map(ScratchLayout::bytes).sum()
    }

    /// The most disk space that scratch takes at once from a pass on, with `output` bytes written beside it at the end.
    pub fn disk_bytes(&self, first: usize, output: usize) -> usize {
        let size = |array: usize| self.scratch[array].disk_bytes();
        // An array holds values from the pass that writes it to the one that reads it.
        let mut alive = 0;
        let during = |pass: &Pass| {
            let written = pass.writes().map_or(output, size);
            let all = alive + written;
            alive = alive + pass.writes().map_or(0, size) - pass.reads().map(size).sum::<usize>();
            // What is read makes room for what is written, a section at a time and a round behind.
            let freed = pass.drained().map_or(0, |array| {
                let lag =
                    self.scratch[array].section_bytes() + size(array).div_ceil(pass.units().count()) * pass.cost.width;
                // Each run of the output that has been begun takes a whole page.
                size(array).min(written).saturating_sub(lag + size(array) / 64 + pass.cost.output_runs * 2 * PAGE)
            });
            all - freed
        };
        self.passes.iter().map(during).skip(first).max().unwrap_or(output)
    }

    /// How many of an array's first sections are used up, once these passes and rounds are done.
    pub fn sections_used(&self, array: usize, pass: usize, round: usize) -> usize {
        if self.passes[..pass].iter().flat_map(Pass::reads).any(|read| read == array) {
            self.scratch[array].section_count()
        } else if self.passes.get(pass).and_then(Pass::drained) == Some(array) {
            self.scratch[array].sections_read(self.passes[pass].round(round).start)
        } else {
            0
        }
    }

    /// The cost model's time.
    pub fn seconds(&self) -> f64 {
        self.passes.iter().map(|pass| pass.cost.seconds()).sum()
    }

    /// The median bytes of the runs that a rank writes to scratch or to the output, whichever are shorter.
    pub fn write_run_bytes(&self) -> Option<usize> {
        let runs = |layout: &ScratchLayout| layout.run_bytes(&layout.shape);
        let in_scratch =
            median(self.scratch.iter().map(|layout| (runs(layout), layout.bytes() / runs(layout))).collect());
        in_scratch.into_iter().chain(self.passes.last()?.cost.output_run_bytes).min()
    }

    /// The bytes of each exchange by which ranks regroup their values.
    pub fn exchanged_bytes(&self) -> impl Iterator<Item = usize> {
        self.passes.iter().flat_map(|Pass { cost, program, .. }| {
            let sides = [cost.reading.map(|_| program.state_after(0)), cost.writing.map(|_| program.output())];
            sides
                .into_iter()
                .flatten()
                .map(|(shape, domain)| shape.product() * domain.width() * program.precision.bytes())
        })
    }

    /// For a dry run.
    pub fn describe(&self, compiled: &CompiledJob) -> Vec<String> {
        let mut lines = Vec::new();
        for (pass, number) in self.passes.iter().zip(1..) {
            let from = match pass.feed.origin {
                FeedStart::Input(sequence) => compiled.sequence(sequence).describe(),
                FeedStart::Scratch(_) => "scratch".to_owned(),
                FeedStart::Ones => "Bluestein's chirp".to_owned(),
            };
            let to = match pass.target {
                Target::Scratch { number, .. } => format!("scratch ({})", Bytes(self.scratch[number].bytes())),
                Target::Output(_) => "the output".to_owned(),
                Target::Nowhere => "sums".to_owned(),
            };
            let (count, unit) = (pass.units().count(), pass.units().tile(0).shape);
            let mut line = format!("pass {number}: from {from} to {to}, in {count} units of {unit}");
            if let Some(Factor { axis, .. }) = pass.factors.first() {
                _ = write!(line, ", with one axis folded into axes {axis} and {}", axis + 1);
            }
            lines.push(line);
            lines.extend(pass.cost.reading.map(|regrouping| regrouping.describe("read")));
            let derives = pass.feed.maps.iter().any(|map| matches!(map, Map::Derive(_)));
            let derived = compiled.sequence(pass.sequence).derived.as_ref();
            if let (Some(derived), true) = (derived, derives) {
                lines.push(format!("  as it is read, {}", derived.derivation));
            }
            if pass.program.ops.len() > usize::from(derives) {
                let stages = pass.unit.schedule.stages().iter().zip(1..);
                lines.extend(stages.map(|(stage, number)| format!("  {number}. {stage}")));
            }
            lines.extend(pass.cost.writing.map(|regrouping| regrouping.describe("write")));
        }
        lines
    }
}
