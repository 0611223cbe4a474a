//! Sharing a non-uniform job among the ranks within their memory. Pure, but for the inputs' staging limits.
//!
//! The stack is split as far as it goes, since that needs no exchange; the grid only among the ranks left over, or if
//! it is too large. Points that do not fit pass in pieces, which are then read and sorted again for each batch.

use std::ops::Range;

use super::problem::Problem;
use crate::error::{Error, Result};
use crate::geometry::{Bytes, part};
use crate::job::plan::budget::{Budget, MIB};
use crate::job::plan::{MOST_RANKS, STAGING_SHARE, THREAD_BYTES, check_counts, first_that};
use crate::job::{Job, Mode, Outline, Report};
use crate::memory::USABLE;
use crate::nufft::{Design, NufftDirection};
use crate::plan::Direction;
use crate::store::Output;

/// The fewest points that a rank takes at a time.
const SMALLEST_PIECE: usize = 1 << 14;
/// Each piece passes over the whole slab, so a good one has a point for every so many cells.
const CELLS_PER_POINT: usize = 8;
/// The time model: what a thread takes to sort and weigh a point, and the speed at which it passes over windows.
const POINT_SECONDS: f64 = 100e-9;
const WINDOW_BYTES_PER_SECOND: f64 = 50e9;

pub struct Plan {
    pub budget: Budget,
    pub groups: usize,
    /// Of each group.
    pub design: Design,
    pub rounds: usize,
    /// The most transforms in a batch.
    pub height: usize,
    pub pieces: usize,
    /// The most points of a piece that a rank reads, and the most that it spreads at a time.
    pub given: usize,
    pub capacity: usize,
    bytes: usize,
}

impl Plan {
    pub fn new(problem: &mut Problem, job: &Job, budget: Budget) -> Result<Self> {
        check_counts(budget)?;
        match Self::within(problem, job, budget)? {
            Some(plan) => Ok(plan),
            None => Err(Self::refusal(problem, job, budget)?),
        }
    }

    /// A group's transforms in a round. There may be none.
    pub fn batch(&self, problem: &Problem, round: usize, group: usize) -> Range<usize> {
        let first = (round * self.groups + group) * self.height;
        if group < self.groups { first.min(problem.stack)..(first + self.height).min(problem.stack) } else { 0..0 }
    }

    /// The points of a piece that a member of a group reads.
    pub fn points(&self, problem: &Problem, piece: usize, member: usize) -> Range<usize> {
        let all = part(problem.count, self.pieces, piece);
        let mine = part(all.len(), self.design.ranks, member);
        all.start + mine.start..all.start + mine.end
    }

    fn in_pieces(problem: &Problem, budget: Budget, groups: usize, design: &Design, pieces: usize) -> Self {
        let (ranks, threads, complex) = (design.ranks, budget.threads, 2 * design.stencil.precision.bytes());
        let rounds = problem.stack.div_ceil(groups * design.stencil.lanes);
        let (height, given) = (problem.stack.div_ceil(groups * rounds), problem.count.div_ceil(pieces).div_ceil(ranks));
        let capacity = (given * ranks).min(2 * given + ranks);
        let files =
            problem.points.working_bytes(threads) + problem.input.working_bytes(threads) + Output::WORKING_BYTES;
        // Each point has its angles, the check's probe and its values.
        let planes =
            given * (8 * problem.modes.len() + complex) + height * (given + design.region(0).count()) * complex;
        let bytes = budget.baseline + threads * THREAD_BYTES + files + planes + design.bytes(given, capacity);
        Self { budget, groups, design: design.clone(), rounds, height, pieces, given, capacity, bytes }
    }

    /// The numbers of groups and of ranks in each that are worth trying, the best first.
    fn arrangements(problem: &Problem, job: &Job, ranks: usize) -> Result<Vec<(usize, usize)>> {
        let groups_of = |size: usize| (ranks / size).min(problem.stack);
        match job.grid.as_deref() {
            None => {
                let fewer = |&groups: &usize| Some(ranks / (ranks / groups + 1)).filter(|&groups| groups > 0);
                Ok(std::iter::successors(Some(groups_of(1)), fewer).map(|groups| (groups, ranks / groups)).collect())
            }
            Some(&[size]) if (1..=ranks).contains(&size) => Ok(vec![(groups_of(size), size)]),
            Some(&[groups, size]) if (1..=ranks).contains(&groups.saturating_mul(size)) => Ok(vec![(groups, size)]),
            Some(grid) => Err(Error::invalid(format!("grid {grid:?} is no way to arrange {ranks} ranks"))
                .with_help("give GxP, for G groups that share the stack and P ranks in each that share the modes")),
        }
    }

    fn within(problem: &mut Problem, job: &Job, budget: Budget) -> Result<Option<Self>> {
        let staging = budget.cap.map_or(usize::MAX, |cap| cap.saturating_sub(budget.baseline) / STAGING_SHARE);
        [&mut problem.points, &mut problem.input].into_iter().for_each(|source| source.limit_staging(staging / 2));
        let mut cramped: Option<Self> = None;
        for (groups, ranks) in Self::arrangements(problem, job, budget.ranks)? {
            let mut lanes = vec![problem.tolerance.lanes_for(problem.stack.div_ceil(groups)), 1];
            lanes.dedup();
            for lanes in lanes {
                let design = Design::new(&problem.modes, &problem.tolerance, lanes, ranks, budget.threads)?;
                let plan = |pieces: usize| Self::in_pieces(problem, budget, groups, &design, pieces);
                let fewest =
                    budget.largest_array.map_or(1, |bytes| problem.count.div_ceil(ranks * bytes.div_ceil(16).max(1)));
                let most = problem.count.div_ceil(ranks * SMALLEST_PIECE).max(fewest);
                let Some(pieces) = first_that(fewest, most, &mut |pieces| Ok(budget.allows(plan(pieces).bytes)))?
                else {
                    continue;
                };
                let plan = plan(pieces);
                if pieces == fewest || plan.given * CELLS_PER_POINT >= design.slab_len() / design.stencil.cell_len() {
                    return Ok(Some(plan));
                }
                cramped = cramped.into_iter().chain([plan]).min_by_key(|plan| plan.pieces);
            }
        }
        if cramped.is_none() && budget.threads > 1 && !budget.threads_are_given {
            return Self::within(problem, job, Budget { threads: budget.threads / 2, ..budget });
        }
        Ok(cramped)
    }

    /// The plan on the fewest ranks, in multiples of `step`, that has room under the budget's cap.
    fn on_fewest_ranks(problem: &mut Problem, job: &Job, step: usize, budget: Budget) -> Result<Option<Self>> {
        let mut on = |steps: usize| {
            let Budget { ranks, baseline, .. } = Budget::elsewhere(job, steps * step);
            Self::within(problem, job, Budget { ranks, baseline, ..budget })
        };
        let gridded = job.grid.iter().flatten().fold(1usize, |ranks, &parts| ranks.saturating_mul(parts));
        let fewest =
            first_that(gridded.div_ceil(step).max(1), MOST_RANKS / step, &mut |steps| Ok(on(steps)?.is_some()))?;
        fewest.map_or(Ok(None), on)
    }

    fn refusal(problem: &mut Problem, job: &Job, budget: Budget) -> Result<Error> {
        let cap = budget.cap.unwrap_or(0);
        let mut fits = |mebibytes: usize| {
            Ok(Self::within(problem, job, Budget { cap: Some(mebibytes * MIB), ..budget })?.is_some())
        };
        // One more, since a process's own size varies a little from run to run.
        let least = 1 + first_that(cap / MIB + 1, usize::MAX / MIB, &mut fits)?.unwrap_or(cap / MIB);
        let more_ranks = if job.grid.is_none() { Self::on_fewest_ranks(problem, job, 1, budget)? } else { None };
        let more_ranks =
            more_ranks.map(|plan| format!("use {} ranks or more, or ", plan.budget.ranks)).unwrap_or_default();
        let (name, modes, needed, ranks) =
            (problem.input.name(), problem.modes, Bytes(least.saturating_mul(MIB)), budget.ranks);
        let (over, remedy) = match budget.cap_is_given {
            true => ("over --memory", "pass --memory"),
            false => ("and each can have only", "give each rank"),
        };
        let ranks = format!("{ranks} rank{}", if ranks == 1 { "" } else { "s" });
        Ok(Error::invalid(format!(
            "{name}, with {modes} modes, needs {needed} per rank on {ranks}, {over} {}",
            Bytes(cap)
        ))
        .with_help(format!("{more_ranks}{remedy} {least}MiB or more")))
    }

    /// The plan for the fewest nodes that have room, and their number. Unless told otherwise, a node is one rank.
    pub fn on_nodes(problem: &mut Problem, job: &Job, cores: usize, memory: usize) -> Result<(Self, usize)> {
        let (node, threads) = (format!("nodes of {cores} cores and {}", Bytes(memory)), job.threads.unwrap_or(cores));
        if !(1..=cores).contains(&threads) {
            return Err(Error::invalid(format!("{node} cannot run ranks of {threads} threads")));
        }
        let per_node = (cores / threads).min(job.memory.map_or(cores, |cap| memory / cap.max(1))).max(1);
        let cap = job.memory.map_or((memory as f64 * USABLE) as usize / per_node, |cap| cap.min(memory));
        let budget = Budget { threads, cap: Some(cap), ..Budget::elsewhere(job, 1) };
        check_counts(budget)?;
        let plan = Self::on_fewest_ranks(problem, job, per_node, budget)?.ok_or_else(|| {
            Error::invalid(format!("no number of {node} holds {} modes, with {} per rank", problem.modes, Bytes(cap)))
                .with_help("choose larger nodes")
        })?;
        let nodes = plan.budget.ranks / per_node;
        Ok((plan, nodes))
    }

    pub fn outline(&self, problem: &Problem, nodes: Option<usize>) -> Outline {
        let (Self { budget, groups, design, rounds, height, pieces, .. }, contents) = (self, &problem.contents);
        let (stencil, ranks) = (&design.stencil, design.ranks);
        let is_forward = problem.direction == NufftDirection::ToModes;
        let fft = design.to_modes.towards(if is_forward { Direction::Forward } else { Direction::Adjoint });
        let report = Report {
            shape: contents.shape.to_vec(),
            dtype: contents.dtype.to_string(),
            ranks: budget.ranks,
            grid: vec![*groups, ranks],
            mode: if rounds * pieces > 1 { Mode::Streamed } else { Mode::InMemory },
            exchanges: fft.exchanges() + usize::from(ranks > 1),
            planned_bytes_per_rank: self.bytes,
            scratch_bytes: 0,
            peak_bytes_per_rank: None,
            estimated_error: None,
            resumed: None,
            seconds: None,
        };
        let (fine, width, eps) = (stencil.shape, stencil.width, problem.tolerance.met);
        let mut steps = vec![
            format!("read {} points from {}, in {pieces} piece(s)", problem.count, problem.points.name()),
            format!(
                "read {} transform(s) from {}: {height} at a time in each of {groups} group(s) of {ranks} rank(s)",
                problem.stack,
                problem.input.name()
            ),
        ];
        let window = format!("a grid of {fine}, with a window {width} cells wide for eps {eps:e}");
        steps.extend((problem.direction == NufftDirection::ToModes).then(|| format!("spread onto {window}")));
        steps.extend(fft.to_string().lines().map(str::to_owned));
        steps.extend((problem.direction == NufftDirection::ToPoints).then(|| format!("interpolate from {window}")));
        steps.extend(problem.shortfall());

        let (count, cell, output_bytes) =
            (problem.count as f64, stencil.cell_bytes() as f64, contents.shape.product() * contents.dtype.bytes());
        let values_sent = count * cell * (1.0 - 1.0 / ranks as f64);
        let halos = if ranks > 1 { ranks * (width - 1) * fine.with(0, 1).product() } else { 0 };
        let sent =
            (values_sent + halos as f64 * cell + fft.bytes_sent() as f64) * problem.stack.div_ceil(*height) as f64;
        let per_point = POINT_SECONDS + (width as f64).powi(fine.len() as i32) * cell / WINDOW_BYTES_PER_SECOND;
        let per_round = count * per_point / (ranks * budget.threads) as f64 + fft.seconds();
        let stored = output_bytes + problem.input.shape().product() * problem.input.dtype().bytes();
        Outline {
            report,
            threads: budget.threads,
            nodes,
            cap_bytes: budget.cap,
            exchanged_bytes: sent as usize,
            output_bytes,
            seconds: *rounds as f64 * per_round
                + stored as f64 / (groups * ranks) as f64 / crate::machine::Rates::ASSUMED.file,
            steps,
        }
    }
}
