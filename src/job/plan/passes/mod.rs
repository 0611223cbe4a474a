//! A job that does not fit in memory, as passes from file to file.
//!
//! A pass runs some of the program's ops. It is cut into units: boxes that are whole along the axes that it
//! transforms, and that one rank reads, transforms and writes by itself. One pass is a streamed job; between two,
//! the array lies in scratch. A transform can also be *folded*, and shared by two passes (see [`candidate`]): where one
//! line does not fit, and where that lets both passes move whole rows of a file.

pub mod candidate;
pub mod factor;
pub mod feed;
mod route;
pub mod unit;

use std::fmt::Write;

use candidate::{PassCandidate, Unfolding};
use factor::Factor;
use feed::{Feed, Origin};
use unit::{Room, Unit};

use crate::geometry::{Bytes, Dims, Domain, Region, Tiling};
use crate::job::checkpoint::journal::Position;
use crate::job::compile::CompiledJob;
use crate::job::plan::budget::Budget;
use crate::job::plan::wiring;
use crate::program::{Op, Program};
use crate::store::{PAGE, Scratch, ScratchLayout};

/// A second array of which a hook is lent a part for each unit.
#[derive(Clone, Debug)]
pub struct Lent {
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
    pub lent: Vec<Lent>,
    pub unit: Unit,
    pub target: Target,
}

impl Pass {
    /// The units, as they are read.
    pub fn units(&self) -> Tiling {
        Tiling::new(&Region::whole(&self.program.shape), &self.unit.tile)
    }

    pub fn rounds(&self, ranks: usize) -> usize {
        self.units().count().div_ceil(ranks)
    }

    /// The scratch array that the units use up one after another, if there is one.
    pub fn drained(&self) -> Option<usize> {
        self.feed.scratch().filter(|_| self.feed.maps.is_empty())
    }

    /// Every scratch array that the pass reads. None is read again.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.lent.iter().map(|lent| &lent.feed).chain([&self.feed]).filter_map(Feed::scratch)
    }

    pub fn writes(&self) -> Option<usize> {
        if let Target::Scratch { number, .. } = self.target { Some(number) } else { None }
    }
}

#[derive(Clone, Debug)]
pub struct Passes {
    pub passes: Vec<Pass>,
    pub scratch: Vec<ScratchLayout>,
    pub ranks: usize,
}

impl Passes {
    /// The best passes whose units each take at most `bytes`, if there are any.
    pub fn plan(compiled: &CompiledJob, budget: &Budget, bytes: usize) -> Option<Self> {
        let room = Room { bytes, ranks: budget.ranks, threads: budget.threads, miniature: budget.miniature_unit };
        let mut plan = Self { passes: Vec::new(), scratch: Vec::new(), ranks: budget.ranks };
        let mut operands = Vec::new();
        for (number, sequence) in compiled.sequences().enumerate() {
            // What the next passes will read, the nearest last.
            let mut waiting = vec![Feed::of(Origin::Input(number))];
            if number == compiled.operands.len() || !sequence.program.ops.is_empty() {
                for (candidate, unit) in route::best(compiled, number, &wiring::wired(compiled, sequence), &room)? {
                    plan.add(compiled, number, candidate, unit, &mut waiting, &operands);
                }
            }
            operands.extend(waiting);
        }
        Some(plan)
    }

    fn add(
        &mut self,
        compiled: &CompiledJob,
        sequence: usize,
        candidate: PassCandidate,
        unit: Unit,
        waiting: &mut Vec<Feed>,
        operands: &[Feed],
    ) {
        let mut next = || waiting.pop().expect("an earlier pass has left an array");
        let lend = |&(hook, shape, domain): &(usize, Dims, Domain)| {
            let operand = compiled.hooks.get(hook).and_then(|step| step.operand);
            Lent { hook, feed: operand.map_or_else(&mut next, |operand| operands[operand].clone()), shape, domain }
        };
        let lent = candidate.operands.iter().map(lend).collect();
        let mut feed = if candidate.starts_from_ones { Feed::of(Origin::Ones) } else { next() };
        feed.maps.extend(candidate.maps);
        let PassCandidate { program, factors, end, .. } = candidate;

        let target = match end {
            candidate::End::Output(unfolding) => Target::Output(unfolding),
            candidate::End::Nowhere => Target::Nowhere,
            candidate::End::Scratch { swapped, domain, maps } => {
                let (mut shape, mut tile) = (program.output().0, unit.tile);
                swapped.into_iter().for_each(|axis| _ = [&mut shape, &mut tile].map(|dims| dims.swap(axis, axis + 1)));
                let number = self.scratch.len();
                self.scratch.push(ScratchLayout::new(shape, domain, program.precision, &tile, &tile));
                waiting.push(Feed { origin: Origin::Scratch(number), maps });
                Target::Scratch { number, swapped }
            }
        };
        let pass = Pass { sequence, feed, program, factors, lent, unit, target };
        if let Some(number) = pass.drained() {
            self.scratch[number].read_in(&pass.unit.tile);
        }
        self.passes.push(pass);
    }

    pub fn count(&self) -> usize {
        self.passes.len()
    }

    /// All that decides what a checkpoint's files hold: the units, the transforms done, and where values lie in
    /// scratch. Journals keep a hash of this text, so a change to it strands them. How a unit is computed is free.
    pub fn on_disk(&self) -> String {
        let of_pass = |pass: &Pass| {
            let lines: Vec<_> = pass.program.lines().map(|(axis, line)| format!("{axis}:{}", line.length)).collect();
            let (shape, unit, ops) = (pass.program.shape, pass.units().tile(0).shape, pass.program.ops.len());
            format!("{} {shape} {unit} {ops} {}", pass.sequence, lines.join(","))
        };
        self.passes
            .iter()
            .map(of_pass)
            .chain(self.scratch.iter().map(ScratchLayout::on_disk))
            .collect::<Vec<_>>()
            .join(";")
    }

    /// The most memory that a unit takes, with its tables and buffers.
    pub fn bytes(&self) -> usize {
        self.passes.iter().map(|pass| pass.unit.bytes).max().unwrap_or(0)
    }

    /// The bytes that pass through scratch.
    pub fn scratch_bytes(&self) -> usize {
        self.scratch.iter().map(ScratchLayout::bytes).sum()
    }

    /// The scratch arrays that hold values while pass `number` runs.
    fn alive(&self, number: usize) -> impl Iterator<Item = usize> {
        let is_wanted =
            move |array: &usize| self.passes[number..].iter().flat_map(Pass::reads).any(|read| read == *array);
        self.passes[..=number].iter().filter_map(Pass::writes).filter(is_wanted)
    }

    /// The most disk space that scratch takes at once from a pass on, with `output` bytes written beside it at the end.
    pub fn disk_bytes(&self, first: usize, output: usize) -> usize {
        let during = |(number, pass): (usize, &Pass)| {
            let size = |array: usize| self.scratch[array].disk_bytes();
            let written = pass.writes().map_or(output, size);
            let all = self.alive(number).map(size).sum::<usize>() + if pass.writes().is_none() { output } else { 0 };
            // What is read makes room for what is written, a shelf at a time and a round behind.
            let freed = pass.drained().map_or(0, |array| {
                let lag = self.scratch[array].shelf_bytes() + size(array).div_ceil(pass.units().count()) * self.ranks;
                // Each run of the output that has been begun takes a whole page.
                size(array).min(written).saturating_sub(lag + size(array) / 64 + pass.unit.runs * 2 * PAGE)
            });
            all - freed
        };
        self.passes.iter().enumerate().skip(first).map(during).max().unwrap_or(output)
    }

    /// Whether the scratch that a job at this position still needs is in the folder.
    pub fn can_resume(&self, folder: &std::path::Path, at: Position) -> bool {
        let Some(pass) = self.passes.get(at.pass) else { return at.pass == self.passes.len() };
        let is_begun = |array: &usize| at.round > 0 || pass.writes() != Some(*array);
        at.round < pass.rounds(self.ranks)
            && self.alive(at.pass).filter(is_begun).all(|array| {
                let scratch_layout = &self.scratch[array];
                let gone =
                    if pass.drained() == Some(array) { scratch_layout.shelves_read(at.round * self.ranks) } else { 0 };
                Scratch::new(folder, array, scratch_layout).is_intact_from(gone)
            })
    }

    /// The cost model's time.
    pub fn seconds(&self) -> f64 {
        let of = |pass: &Pass| {
            let schedule = &pass.unit.schedule;
            let moved =
                [schedule.input(), schedule.output()].map(|layout| layout.reals() * pass.program.precision.bytes());
            let files = (moved[0] + moved[1]) as f64 / crate::machine::Rates::ASSUMED.file;
            pass.rounds(self.ranks) as f64
                * (schedule.seconds() + files + pass.unit.runs as f64 * crate::machine::Rates::ASSUMED.file_run_seconds)
        };
        self.passes.iter().map(of).sum()
    }

    /// For a dry run.
    pub fn describe(&self, compiled: &CompiledJob) -> Vec<String> {
        let mut lines = Vec::new();
        for (pass, number) in self.passes.iter().zip(1..) {
            let from = match pass.feed.origin {
                Origin::Input(sequence) => compiled.sequence(sequence).describe(),
                Origin::Scratch(_) => "scratch".to_owned(),
                Origin::Ones => "Bluestein's chirp".to_owned(),
            };
            let to = match pass.target {
                Target::Scratch { number, .. } => format!("scratch ({})", Bytes(self.scratch[number].bytes())),
                Target::Output(_) => "the output".to_owned(),
                Target::Nowhere => "sums".to_owned(),
            };
            let (count, unit) = (pass.units().count(), pass.units().tile(0).shape);
            let mut line = format!("pass {number}: from {from} to {to}, in {count} units of {unit}");
            if let Some(axis) = pass.factors.first().map(Factor::axis) {
                _ = write!(line, ", with one axis folded into axes {axis} and {}", axis + 1);
            }
            lines.push(line);
            let stages = pass.unit.schedule.stages().iter().filter(|_| !pass.program.ops.is_empty());
            lines.extend(stages.zip(1..).map(|(stage, number)| format!("  {number}. {stage}")));
        }
        lines
    }
}

/// The shape that a program's array has at a hook.
pub fn shape_at(program: &Program, hook: usize) -> Dims {
    program.state_after(program.ops.iter().take_while(|op| **op != Op::Hook(hook)).count()).0
}

/// What a hook is shown of the unit that was read from `region`.
pub fn region_at(program: &Program, hook: usize, region: &Region) -> Region {
    let shape = shape_at(program, hook);
    program.lines().fold(*region, |region, (axis, _)| region.with(axis, 0..shape[axis]))
}
