//! Sharing a non-uniform job among the ranks within their memory.
//!
//! The stack is split as far as it goes, since that needs no exchange; the grid only among the ranks left over, or if
//! it is too large. Points that do not fit pass in pieces, which are then read and sorted again for each batch.

use std::ops::Range;

use super::budget::Budget;
use super::search::first_that;
use crate::error::{Error, Result};
use crate::geometry::part;
use crate::job::compile::CompiledJob;
use crate::job::compile::nufft::NonUniform;
use crate::job::{Mode, Outline};
use crate::machine::{Machine, Nodes};
use crate::nufft::{Design, NufftDirection};
use crate::plan::Direction;

/// The fewest points that a rank takes at a time.
const SMALLEST_PIECE: usize = 1 << 14;
/// Each piece passes over the whole slab, so a good one has a point for every so many cells.
const CELLS_PER_POINT: usize = 8;
/// The time model: what a thread takes to sort and weigh a point, and the speed at which it passes over windows.
const POINT_SECONDS: f64 = 100e-9;
const WINDOW_BYTES_PER_SECOND: f64 = 50e9;

pub struct Batches {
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
    /// The most memory that a rank's points, values, modes and grid take.
    pub bytes: usize,
}

impl Batches {
    /// A group's transforms in a round. There may be none.
    pub fn batch(&self, problem: &NonUniform, round: usize, group: usize) -> Range<usize> {
        let first = (round * self.groups + group) * self.height;
        if group < self.groups { first.min(problem.stack)..(first + self.height).min(problem.stack) } else { 0..0 }
    }

    /// The points of a piece that a member of a group reads.
    pub fn points(&self, problem: &NonUniform, piece: usize, member: usize) -> Range<usize> {
        let all = part(problem.count, self.pieces, piece);
        let mine = part(all.len(), self.design.ranks, member);
        all.start + mine.start..all.start + mine.end
    }

    fn in_pieces(problem: &NonUniform, groups: usize, design: &Design, pieces: usize) -> Self {
        let (ranks, complex) = (design.ranks, 2 * design.stencil.precision.bytes());
        let rounds = problem.stack.div_ceil(groups * design.stencil.lanes);
        let (height, given) = (problem.stack.div_ceil(groups * rounds), problem.count.div_ceil(pieces).div_ceil(ranks));
        let capacity = (given * ranks).min(2 * given + ranks);
        // Each point has its angles, the check's probe and its values.
        let planes =
            given * (8 * problem.modes.len() + complex) + height * (given + design.region(0).count()) * complex;
        let bytes = planes + design.bytes(given, capacity);
        Self { groups, design: design.clone(), rounds, height, pieces, given, capacity, bytes }
    }

    /// The numbers of groups and of ranks in each that are worth trying, the best first.
    fn arrangements(problem: &NonUniform, grid: Option<&[usize]>, ranks: usize) -> Result<Vec<(usize, usize)>> {
        let groups_of = |size: usize| (ranks / size).min(problem.stack);
        match grid {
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

    /// The best that takes at most `room` bytes. If none does, the smallest.
    pub fn plan(problem: &NonUniform, grid: Option<&[usize]>, budget: &Budget, room: usize) -> Result<Self> {
        let mut others = Vec::new();
        for (groups, ranks) in Self::arrangements(problem, grid, budget.ranks)? {
            let all = budget.machine();
            let nodes =
                if groups == 1 && ranks == all.ranks { all.nodes } else { Nodes::filled(ranks, all.nodes.group) };
            let machine = Machine { ranks, nodes, ..all };
            let (usual, lanes) = (problem.tolerance, problem.tolerance.lanes_for(problem.stack.div_ceil(groups)));
            let mut choices = vec![(usual, 1)];
            if lanes > 1 {
                choices.push((usual, lanes));
                choices.extend(usual.for_crowd(&problem.modes, problem.count).map(|narrower| (narrower, lanes)));
            }
            for (tolerance, lanes) in choices.into_iter().rev() {
                let design = Design::new(&problem.modes, &tolerance, lanes, machine)?;
                let plan = |pieces: usize| Self::in_pieces(problem, groups, &design, pieces);
                let largest_piece = budget.largest_array.map_or(problem.count, |bytes| bytes.div_ceil(16).max(1));
                let fewest = problem.count.div_ceil(ranks).div_ceil(largest_piece);
                let most = problem.count.div_ceil(ranks * SMALLEST_PIECE).max(fewest);
                let plan =
                    plan(first_that(fewest, most, &mut |pieces| Ok(plan(pieces).bytes <= room))?.unwrap_or(most));
                let is_dense = plan.given * CELLS_PER_POINT >= design.slab_len() / design.stencil.cell_len();
                if plan.bytes <= room && (plan.pieces == fewest || is_dense) {
                    return Ok(plan);
                }
                others.push(plan);
            }
        }
        let best = others.into_iter().min_by_key(|plan| (plan.bytes.saturating_sub(room), plan.pieces));
        Ok(best.expect("there is an arrangement"))
    }

    pub fn mode(&self) -> Mode {
        if self.rounds * self.pieces > 1 { Mode::Streamed } else { Mode::InMemory }
    }

    /// Adds the steps, the exchanges and the time.
    pub fn describe(&self, compiled: &CompiledJob, budget: &Budget, outline: &mut Outline) {
        let Self { groups, design, rounds, height, pieces, .. } = self;
        let problem = compiled.nufft.as_ref().expect("only a non-uniform transform has batches");
        let (points, input) = (&compiled.operands[0].source, &compiled.array.source);
        let (stencil, ranks) = (&design.stencil, design.ranks);
        let is_forward = problem.direction == NufftDirection::ToModes;
        let fft = design.to_modes.towards(if is_forward { Direction::Forward } else { Direction::Adjoint });
        outline.traffic = fft.traffic();
        outline.report.grid = vec![*groups, ranks];
        outline.report.exchanges = fft.exchanges() + usize::from(ranks > 1);
        let (fine, width, eps) = (stencil.shape, stencil.width, problem.tolerance.met);
        let steps = &mut outline.steps;
        *steps = vec![
            format!("read {} points from {}, in {pieces} piece(s)", problem.count, points.name()),
            format!(
                "read {} transform(s) from {}: {height} at a time in each of {groups} group(s) of {ranks} rank(s)",
                problem.stack,
                input.name()
            ),
        ];
        let window = format!("a grid of {fine}, with a window {width} cells wide for eps {eps:e}");
        steps.extend((problem.direction == NufftDirection::ToModes).then(|| format!("spread onto {window}")));
        steps.extend(fft.to_string().lines().map(str::to_owned));
        steps.extend((problem.direction == NufftDirection::ToPoints).then(|| format!("interpolate from {window}")));
        steps.extend(problem.shortfall.clone());

        let (count, cell) = (problem.count as f64, stencil.cell_bytes() as f64);
        let values_sent = count * cell * (1.0 - 1.0 / ranks as f64);
        let halos = if ranks > 1 { ranks * (width - 1) * fine.with(0, 1).product() } else { 0 };
        let sent =
            (values_sent + halos as f64 * cell + fft.bytes_sent() as f64) * problem.stack.div_ceil(*height) as f64;
        let per_point = POINT_SECONDS + (width as f64).powi(fine.len() as i32) * cell / WINDOW_BYTES_PER_SECOND;
        let per_round = count * per_point / (ranks * budget.threads) as f64 + fft.seconds();
        let stored = outline.output_bytes + input.shape().product() * input.dtype().bytes();
        outline.exchanged_bytes = sent as usize;
        outline.seconds = *rounds as f64 * per_round + budget.machine().read_seconds(1, stored / (groups * ranks));
    }
}
