//! Choosing how a job keeps to its cap, or refusing it with the amount that would do.

pub mod budget;
pub mod disks;
pub mod in_memory;
pub mod nufft;
mod outline;
pub mod packing;
pub mod passes;
pub mod regrouping;
pub mod search;
pub mod wiring;

use crate::error::{Cause, Error, Result};
use crate::geometry::Bytes;
use crate::job::compile::CompiledJob;
use crate::job::plan::budget::{Budget, MIB};
use crate::job::plan::in_memory::InMemory;
use crate::job::plan::nufft::Batches;
use crate::job::plan::packing::PackingPlan;
use crate::job::plan::passes::Passes;
use crate::job::plan::passes::unit::Room;
use crate::job::plan::search::first_that;
use crate::job::{Job, Mode};
use crate::machine::Nodes;
use crate::memory::USABLE;
use crate::plan::{PlanRequest, schedule};
use crate::program::Program;
use crate::site::Site;
use crate::store::{Conversion, Copier, Output};

/// What a selection gathers at a time, on its way to the output.
pub const SELECTED_BYTES: usize = 1 << 20;
/// A thread's stack and its heap's slack.
const THREAD_BYTES: usize = 256 << 10;
/// The part of the cap that the decoding of an input may take, if it can do with so little.
const STAGING_SHARE: usize = 8;
const MOST_THREADS: usize = 4096;
const MOST_RANKS: usize = 1 << 24;

pub enum Route {
    /// The values are only copied, a few megabytes at a time.
    Convert(Box<Conversion>),
    InMemory(Box<InMemory>),
    Passes(Passes),
    NonUniform(Box<Batches>),
}

pub struct JobPlan {
    pub budget: Budget,
    pub route: Route,
    /// If the output is packed.
    pub packing: Option<PackingPlan>,
    /// A bound on each rank's peak resident memory.
    pub bytes: usize,
}

/// The memory that does not depend on the route.
struct Overhead {
    lasting: usize,
    /// Taken before the route's memory or after it.
    passing: usize,
    staged: Option<PackingPlan>,
}

impl Overhead {
    fn of(compiled: &mut CompiledJob, budget: &Budget) -> Self {
        let staging = budget.cap.map_or(usize::MAX, |cap| cap.saturating_sub(budget.baseline) / STAGING_SHARE);
        compiled
            .operands
            .iter_mut()
            .chain([&mut compiled.array])
            .for_each(|sequence| sequence.source.limit_staging(staging));
        let reading: usize = compiled.sequences().map(|sequence| sequence.source.working_bytes(budget.threads)).sum();
        let (kept, making) = wiring::bytes(compiled, budget.threads);
        let writing = if compiled.writes_array() { Output::WORKING_BYTES } else { 0 };
        let writing = writing + compiled.outlet().map_or(0, |_| SELECTED_BYTES);
        let staged = PackingPlan::staged(compiled, budget);
        Self {
            staged,
            lasting: budget.baseline + budget.threads * THREAD_BYTES + reading + writing + kept,
            passing: making.max(compiled.summary.as_ref().map_or(0, |summary| summary.bytes)),
        }
    }

    fn plan(&self, budget: Budget, route: Route, bytes: usize) -> JobPlan {
        self.plan_with(budget, route, self.staged, bytes.max(self.staging_bytes(&budget)))
    }

    /// `bytes` includes what the packing takes.
    fn plan_with(&self, budget: Budget, route: Route, packing: Option<PackingPlan>, bytes: usize) -> JobPlan {
        JobPlan { budget, route, packing, bytes: self.lasting.saturating_add(bytes.max(self.passing)) }
    }

    /// Taken after the route's memory.
    fn staging_bytes(&self, budget: &Budget) -> usize {
        self.staged.map_or(0, |staged| staged.bytes(budget.threads))
    }
}

impl JobPlan {
    /// Pure but for the limit that it sets on the inputs' staging.
    pub fn new(compiled: &mut CompiledJob, job: &Job, budget: Budget) -> Result<Self> {
        match Self::within(compiled, job, budget)? {
            Some(plan) => Ok(plan),
            None => Err(Self::refusal(compiled, job, budget)?),
        }
    }

    pub fn mode(&self) -> Mode {
        match &self.route {
            Route::Convert(_) => Mode::Streamed,
            Route::InMemory(_) => Mode::InMemory,
            Route::NonUniform(batches) => batches.mode(),
            Route::Passes(passes) if passes.scratch_bytes() == 0 => Mode::Streamed,
            Route::Passes(_) => Mode::OutOfCore,
        }
    }

    /// Whether the output is packed with no plain file in between.
    pub fn packs_directly(&self) -> bool {
        self.packing.is_some_and(|packing| !packing.is_staged)
    }

    /// The passes from file to file, which a journal counts.
    pub fn passes(&self) -> usize {
        match &self.route {
            Route::Convert(_) => 1,
            Route::InMemory(_) | Route::NonUniform(_) => 0,
            Route::Passes(passes) => passes.count(),
        }
    }

    /// The plan that needs no scratch and no passes, or for a derived array any plan. It may be over the cap.
    fn whole(compiled: &mut CompiledJob, job: &Job, budget: Budget) -> Result<Self> {
        if compiled.is_derived() {
            let capped = Self::computing(compiled, job, budget)?;
            let plan =
                capped.or_else(|| Self::in_passes(compiled, Budget { cap: None, ..budget }, &passes::route::best));
            return plan.ok_or_else(|| Error::invalid("the job's lines are too long for any pass"));
        }
        let in_memory = Self::in_memory(compiled, job, budget)?;
        Ok(match conversion(compiled, &budget) {
            Some((conversion, _)) => Self::converting(compiled, budget, conversion),
            None => in_memory,
        })
    }

    /// Fails for counts or a grid that no plan can have.
    fn in_memory(compiled: &mut CompiledJob, job: &Job, budget: Budget) -> Result<Self> {
        check_counts(budget)?;
        let room = Self::room(compiled, &budget);
        if let Some(problem) = &compiled.nufft {
            let batches = Batches::plan(problem, job.grid.as_deref(), &budget, room)?;
            let bytes = batches.bytes;
            return Ok(Overhead::of(compiled, &budget).plan(budget, Route::NonUniform(Box::new(batches)), bytes));
        }
        let route = InMemory::plan(compiled, budget.machine(), job.grid.as_deref())?;
        let packing = PackingPlan::from_memory(compiled, &budget);
        let bytes = route.bytes(compiled) + packing.map_or(0, |packing| packing.bytes_from_memory(compiled, &budget));
        Ok(Overhead::of(compiled, &budget).plan_with(budget, Route::InMemory(route.into()), packing, bytes))
    }

    pub fn converting(compiled: &mut CompiledJob, budget: Budget, conversion: Conversion) -> Self {
        let (overhead, route) = (Overhead::of(compiled, &budget), Route::Convert(Box::new(conversion)));
        let Some(direct) = PackingPlan::from_input(compiled, &budget) else {
            return overhead.plan(budget, route, Copier::BYTES);
        };
        let direct = PackingPlan { shares: conversion, ..direct };
        overhead.plan_with(budget, route, Some(direct), Copier::BYTES + direct.bytes(budget.threads))
    }

    /// The plan that takes the array through memory a unit at a time, if `fit` finds passes for the room under the cap.
    pub fn in_passes(
        compiled: &mut CompiledJob,
        budget: Budget,
        fit: &dyn Fn(&CompiledJob, &Room) -> Option<Passes>,
    ) -> Option<Self> {
        let overhead = Overhead::of(compiled, &budget);
        let bytes = budget.cap.unwrap_or(usize::MAX).checked_sub(overhead.lasting)?;
        if bytes < overhead.passing.max(overhead.staging_bytes(&budget)) {
            return None;
        }
        let passes = Room { bytes, machine: budget.machine() }.growing().find_map(|room| fit(compiled, &room))?;
        let bytes = passes.bytes();
        Some(overhead.plan(budget, Route::Passes(passes), bytes))
    }

    /// The bytes that the cap leaves for a pass's units.
    pub fn room(compiled: &mut CompiledJob, budget: &Budget) -> usize {
        budget.cap.unwrap_or(usize::MAX).saturating_sub(Overhead::of(compiled, budget).lasting)
    }

    /// A conversion goes the way of other jobs only to spare short writes or decoding, and if the cap allows.
    fn within(compiled: &mut CompiledJob, job: &Job, budget: Budget) -> Result<Option<Self>> {
        let Some((_, is_wasteful)) = conversion(compiled, &budget) else {
            return Self::computing(compiled, job, budget);
        };
        if is_wasteful && let Some(plan) = Self::computing(compiled, job, budget)? {
            return Ok(Some(plan));
        }
        Self::in_memory(compiled, job, budget)?;
        let mut plans = budget.with_threads_to_spare().filter_map(|budget| {
            let (conversion, _) = conversion(compiled, &budget)?;
            Some(Self::converting(compiled, budget, conversion))
        });
        Ok(plans.find(|plan| budget.allows(plan.bytes)))
    }

    fn computing(compiled: &mut CompiledJob, job: &Job, budget: Budget) -> Result<Option<Self>> {
        let can_spill = compiled.nufft.is_none();
        if compiled.is_derived() {
            check_counts(budget)?;
            check_grid(compiled, job, budget)?;
        } else {
            for budget in budget.with_threads_to_spare() {
                let whole = Self::in_memory(compiled, job, budget)?;
                if budget.allows(whole.bytes) && (budget.largest_array.is_none() || !can_spill) {
                    return Ok(Some(whole));
                }
            }
        }
        if !can_spill {
            return Ok(None);
        }
        // Each thread's buffers come out of the units, so fewer may be faster.
        let seconds = |plan: &Self| if let Route::Passes(passes) = &plan.route { passes.seconds() } else { 0.0 };
        let plans =
            budget.with_threads_to_spare().filter_map(|budget| Self::in_passes(compiled, budget, &passes::route::best));
        Ok(plans.min_by(|first, second| seconds(first).total_cmp(&seconds(second))))
    }

    fn refusal(compiled: &mut CompiledJob, job: &Job, budget: Budget) -> Result<Error> {
        let budget = Budget { largest_array: None, ..budget };
        let whole = Self::whole(compiled, job, Budget { cap: None, ..budget })?.bytes.div_ceil(MIB);
        let mut fits = |mebibytes: usize| {
            let roomier = Budget { cap: Some(mebibytes * MIB), cap_is_given: true, ..budget };
            Ok(Self::within(compiled, job, roomier)?.is_some())
        };
        let cap = budget.cap.unwrap_or(0);
        // One more, since a process's own size varies a little from run to run.
        let least = 1 + first_that(cap / MIB + 1, whole, &mut fits)?.unwrap_or(whole);
        let ranks = format!("{} rank{}", budget.ranks, if budget.ranks == 1 { "" } else { "s" });
        let over = if budget.cap_is_given { "over its memory cap of" } else { "and each can have only" };
        let (name, needed) = (compiled.array.source.name(), Bytes(least * MIB));
        let error = Error::invalid(format!("{name} needs {needed} per rank on {ranks}, {over} {}", Bytes(cap)));
        let mut error = error.with_cause(Cause::OverMemoryCap);
        let mut ways = Vec::new();
        // A non-uniform transform cannot spill its grid, but more ranks can share it.
        if compiled.nufft.is_some()
            && job.grid.is_none()
            && let Some(plan) = Self::fewest_ranks(compiled, job, 1, budget)?
        {
            ways.push(format!("use {} ranks or more", plan.budget.ranks));
        }
        if !budget.cap_is_given {
            ways.push(format!("give each rank {least}MiB or more: run fewer on each node, or ask for more memory"));
        } else if whole < least || compiled.nufft.is_some() || compiled.is_derived() {
            error = error.with_remedy("memory", format_args!("{least}MiB"), "or more");
        } else {
            let effect = format!("or more; with {}MiB it runs in memory", whole + 1);
            error = error.with_remedy("memory", format_args!("{least}MiB"), effect);
        }
        Ok(if ways.is_empty() { error } else { error.with_help(ways.join(", or ")) })
    }

    /// The fewest ranks, on nodes of `step` each, that hold the job in memory under the budget's cap.
    fn fewest_ranks(compiled: &mut CompiledJob, job: &Job, step: usize, budget: Budget) -> Result<Option<Self>> {
        let on = |steps: usize| Budget {
            ranks: steps * step,
            nodes: Some(Nodes::filled(steps * step, step)),
            baseline: Budget::elsewhere(job, steps * step).baseline,
            ..budget
        };
        let gridded = job.grid.iter().flatten().fold(1usize, |ranks, &parts| ranks.saturating_mul(parts));
        let mut fits = |steps: usize| Ok(budget.allows(Self::whole(compiled, job, on(steps))?.bytes));
        let fewest = first_that(gridded.div_ceil(step).max(1), MOST_RANKS / step, &mut fits)?;
        fewest.map(|steps| Self::whole(compiled, job, on(steps))).transpose()
    }

    /// The plan for the fewest nodes that hold the job in memory.
    pub fn on_nodes(compiled: &mut CompiledJob, job: &Job, site: Site, cores: usize, memory: usize) -> Result<Self> {
        let node = format!("nodes of {cores} cores and {}", Bytes(memory));
        if job.threads.is_some_and(|threads| threads == 0 || threads > cores) || cores == 0 {
            return Err(Error::invalid(format!("{node} cannot run ranks of {} threads", job.threads.unwrap_or(1))));
        }
        // A rank for each core, unless a rank's own memory would then take much of the node.
        let usable = (memory as f64 * USABLE) as usize;
        let roomy = usable / (8 * Budget::elsewhere(job, MOST_RANKS).baseline);
        let by_default = (1..=roomy.clamp(1, cores)).rfind(|&ranks| cores.is_multiple_of(ranks)).unwrap_or(1);
        // Threads share a non-uniform transform's grid, where ranks would exchange halos.
        let by_default = if compiled.nufft.is_some() { 1 } else { by_default };
        let per_node = job.threads.map_or(by_default, |threads| cores / threads);
        // Ranks that each have the user's cap must fit in the node together.
        let per_node = job.memory.map_or(per_node, |cap| per_node.min(memory / cap.max(1)).max(1));
        // A cluster's MPI may take hundreds of MiB more than a plan assumes.
        let for_mpi = ((usable / per_node).saturating_sub(256 * MIB) / 4).min(256 * MIB);
        let cap = job.memory.map_or(usable / per_node - for_mpi, |cap| cap.min(memory));
        let threads = job.threads.unwrap_or(cores / per_node);
        let budget = Budget { threads, cap: Some(cap), site, ..Budget::elsewhere(job, 1) };
        Self::fewest_ranks(compiled, job, per_node, budget)?.ok_or_else(|| {
            let name = compiled.array.source.name();
            Error::invalid(format!("no number of {node} holds {name} in memory, with {} per rank", Bytes(cap)))
                .with_help("choose larger nodes, or plan for a number of ranks and a memory cap, for a job that spills to scratch")
        })
    }
}

/// How a job that only converts would be copied, and whether another way is to be sought first.
fn conversion(compiled: &CompiledJob, budget: &Budget) -> Option<(Conversion, bool)> {
    if !compiled.only_converts() {
        return None;
    }
    if let Some(direct) = PackingPlan::from_input(compiled, budget) {
        return Some((direct.shares, false));
    }
    let dtype = compiled.contents()?.dtype;
    let conversion = Conversion::new(&compiled.array.source, dtype, budget.ranks);
    let is_wasteful = conversion.has_short_runs(dtype) || Conversion::repeats_decoding(&compiled.array.source);
    Some((conversion, is_wasteful && !compiled.copies_bits))
}

/// Passes use no grid, but refuse the same ones as a job in memory does.
fn check_grid(compiled: &CompiledJob, job: &Job, budget: Budget) -> Result<()> {
    let (program, grid) = (Program { ops: Vec::new(), ..compiled.array.program }, job.grid.clone());
    schedule(&program, &PlanRequest { grid, ..PlanRequest::new(budget.machine()) }).map(drop)
}

fn check_counts(Budget { ranks, threads, .. }: Budget) -> Result<()> {
    if !(1..=MOST_THREADS).contains(&threads) || !(1..=MOST_RANKS).contains(&ranks) {
        return Err(Error::invalid(format!("cannot plan for {ranks} ranks of {threads} threads"))
            .with_help(format!("the limits are {MOST_RANKS} ranks and {MOST_THREADS} threads in each")));
    }
    Ok(())
}
