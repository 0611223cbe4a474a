//! One pass over the array: local work, and the exchange that goes with it.

use std::fmt;

use super::striping::PAGE_TABLE_BYTES;
use super::{
    Chain, Distribution, FourStep, Link, Method, RoundTrip, Sizes, Striping, Subgroup, Symmetry, TRIP_SLOTS, Transpose,
    WINDOW_SLOTS,
};
use crate::geometry::{Precision, Region};
use crate::kernel::footprint;
use crate::machine::{ExchangeMethod, Machine};
use crate::program::{Core, LineOp, Op};

#[derive(Clone, Debug, PartialEq)]
pub enum StageKind {
    Local,
    RoundTrip(RoundTrip),
    Transpose(Box<Transpose>),
    /// The chain is one transform, of lines too long or too few to give each to one rank.
    FourStep {
        axis: usize,
        four_step: Box<FourStep>,
        striping: Striping,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub before: Distribution,
    pub after: Distribution,
    pub chain: Chain,
    pub kind: StageKind,
}

impl Stage {
    pub fn local(before: Distribution, after: Distribution, links: Vec<Link>) -> Self {
        Self { before, after, chain: Chain { links, ..Chain::default() }, kind: StageKind::Local }
    }

    pub fn four_step_kind(axis: usize, line: &LineOp, states: [&Distribution; 2], sizes: &Sizes) -> StageKind {
        let four_step = Box::new(FourStep::new(line));
        StageKind::FourStep { axis, striping: Striping::new(&four_step, axis, states, sizes), four_step }
    }

    /// The layout in which the chain starts.
    fn chain_input(&self) -> &Distribution {
        match &self.kind {
            StageKind::Transpose(transpose) if transpose.backward => &transpose.rows,
            _ => &self.before,
        }
    }

    /// Chooses the chain's tile, or a four-step's strips, once the stage's kind and strides are known.
    pub fn cut(&mut self, sizes: &Sizes) {
        if let StageKind::FourStep { axis, .. } = self.kind {
            let (_, line) = self.chain.lines().next().expect("a four-step stage has a transform");
            self.kind = Self::four_step_kind(axis, line, [&self.before, &self.after], sizes);
        }
        let layout = self.chain_input();
        let (shape, order) = match &self.kind {
            StageKind::RoundTrip(trip) => (trip.round_shape(layout), trip.order(layout)),
            StageKind::Transpose(transpose) => {
                (transpose.band_shape().with(transpose.to, layout.shape[transpose.to]), layout.order)
            }
            _ => (layout.fullest(), layout.order),
        };
        let domain = layout.domain;
        self.chain.cut(&shape, domain, &order, sizes);
    }

    /// Whether the stage moves every value before it changes any, so that its source may be another array.
    pub fn may_read_elsewhere(&self) -> bool {
        let starts_with_a_line = self.chain.links.first().is_some_and(|link| link.op.as_line().is_some());
        match &self.kind {
            StageKind::Local => starts_with_a_line,
            StageKind::Transpose(transpose) => starts_with_a_line && !transpose.backward,
            StageKind::RoundTrip(_) => true,
            StageKind::FourStep { .. } => false,
        }
    }

    /// Whether its target may have other strides than the planner's.
    pub fn may_write_elsewhere(&self) -> bool {
        self.may_read_elsewhere() && !matches!(self.kind, StageKind::Transpose(_))
    }

    /// The axis along which the chain's blocks are dense.
    pub fn dense_axis(&self) -> usize {
        match &self.kind {
            StageKind::RoundTrip(trip) => trip.order(&self.before)[self.before.order.len() - 1],
            _ => self.before.dense_axis(),
        }
    }

    /// The ranks with which `rank` exchanges.
    pub fn subgroup(&self, rank: usize) -> Subgroup {
        match &self.kind {
            StageKind::Local => Subgroup::alone(rank),
            StageKind::RoundTrip(RoundTrip { axis, .. }) | StageKind::FourStep { axis, .. } => {
                self.before.group(*axis, rank)
            }
            StageKind::Transpose(transpose) => transpose.rows.group(transpose.from, rank),
        }
    }

    /// Their number.
    pub fn ways(&self) -> usize {
        self.subgroup(0).size
    }

    /// For each all-to-all exchange, the reals that all ranks put into it, what they keep included.
    pub fn exchanged_reals(&self) -> Vec<f64> {
        let (before, after) = (self.before.reals() as f64, self.after.reals() as f64);
        match &self.kind {
            _ if self.ways() == 1 => Vec::new(),
            StageKind::RoundTrip(trip) if trip.returns => vec![before, after],
            StageKind::Local | StageKind::RoundTrip(_) => vec![before],
            StageKind::Transpose(transpose) => vec![transpose.rows.reals() as f64],
            StageKind::FourStep { axis, four_step, striping } => {
                let lines = self.before.shape.with(*axis, 1).product() << usize::from(four_step.by_parts);
                let moved = |side: &crate::program::Side, real: Symmetry| {
                    side.runs.iter().map(|run| run.len).sum::<usize>() << usize::from(four_step.symmetry() != real)
                };
                let ends =
                    [moved(&four_step.input, Symmetry::RealInput), moved(&four_step.output, Symmetry::RealOutput)];
                let work = std::iter::repeat_n(2 * striping.columns[0] * striping.columns[1], four_step.method.dfts());
                ends.into_iter().chain(work).map(|reals| reals as f64 * lines as f64).collect()
            }
        }
    }

    /// Reals in the buffers of the exchange.
    pub fn exchange_len(&self) -> usize {
        match &self.kind {
            StageKind::Local => 0,
            StageKind::RoundTrip(trip) => {
                TRIP_SLOTS.min(trip.most_rounds(&self.before)) * trip.slot(&self.before, &self.after).len
            }
            StageKind::Transpose(transpose) => transpose.depth * 2 * transpose.half_len(),
            StageKind::FourStep { striping, .. } => striping.exchange_len(),
        }
    }

    /// The reals of each rank's window, if the stage's subgroups lie in nodes and it can exchange through one. With the
    /// parts of its peers' that it touches, a rank then has no more resident than the exchange buffer would take.
    pub fn window_len(&self, machine: &Machine) -> Option<usize> {
        let Subgroup { size, step, .. } = self.subgroup(0);
        let is_in_node = size > 1 && machine.nodes.run_of_neighbours(size, step) == size;
        if !is_in_node || machine.exchange != ExchangeMethod::Pairwise {
            return None;
        }
        match &self.kind {
            StageKind::Transpose(transpose) => Some(WINDOW_SLOTS * transpose.half_len()),
            StageKind::RoundTrip(trip) if trip.keeps_rows(&self.before, &self.after) => {
                Some(TRIP_SLOTS.min(trip.most_rounds(&self.before)) * trip.slot(&self.before, &self.after).messages)
            }
            _ => None,
        }
    }

    /// The most peers that a rank has messages open with on one channel, and the most reals in a message.
    pub fn open_messages(&self) -> (usize, usize) {
        match &self.kind {
            StageKind::Local => (0, 0),
            StageKind::RoundTrip(trip) => (self.ways() - 1, trip.slot(&self.before, &self.after).message),
            StageKind::Transpose(transpose) => {
                let pieces = if transpose.relay > 1 { transpose.relay.max(transpose.peers()) } else { 1 };
                (transpose.peers().max(transpose.relay - 1), pieces * transpose.message_len())
            }
            StageKind::FourStep { striping, .. } => (1, striping.strip_len()),
        }
    }

    /// The transforms that the stage needs kernels for, each with whether its lines are dense.
    pub fn kernels(&self) -> Vec<(LineOp, bool)> {
        let StageKind::FourStep { four_step, .. } = &self.kind else {
            return self.chain.lines().map(|(axis, line)| (line.clone(), axis == self.dense_axis())).collect();
        };
        four_step.column_ops().into_iter().map(|op| (op, false)).collect()
    }

    /// The bytes that stay for as long as the plan does, and those that each thread needs during the stage.
    pub fn table_and_thread_bytes(&self, precision: Precision) -> (usize, usize) {
        let footprints: Vec<_> =
            self.kernels().iter().map(|(line, dense)| footprint(line, *dense, precision)).collect();
        let mut tables = footprints.iter().map(|kernel| kernel.table_bytes).sum();
        if let StageKind::FourStep { four_step, striping, .. } = &self.kind {
            // Two tables of roots, each of two parts of up to twice the square root in double precision.
            let roots = 48 * (four_step.entries().isqrt() + four_step.before.denominator.isqrt() + 2);
            let pages = (striping.spare_pages + striping.line_pages) * PAGE_TABLE_BYTES;
            tables += striping.filter_len(four_step) * precision.bytes() + roots + pages;
        }
        let scratch = footprints.iter().map(|kernel| kernel.scratch_bytes).max().unwrap_or(0);
        (tables, scratch + self.chain.buffer_len * precision.bytes())
    }

    /// All that a hook of this stage sees on a rank.
    pub fn hook_region(&self, hook: usize, rank: usize) -> Option<Region> {
        let place = self.chain.links.iter().position(|link| link.op == Op::Hook(hook))?;
        let first = match &self.kind {
            StageKind::RoundTrip(trip) if rank < self.before.active_ranks() => trip.owned(&self.before, rank),
            _ => self.chain_input().region(rank),
        };
        let lines = self.chain.links[..place].iter().filter_map(|link| link.op.as_line());
        Some(if first.is_empty() {
            first
        } else {
            lines.fold(first, |region, (axis, line)| region.with(axis, 0..line.output.len))
        })
    }

    /// The stage run backwards, each transform replaced by its inverse or its adjoint. It has no hooks.
    pub fn mirrored(&self, undo: fn(&LineOp) -> LineOp, sizes: &Sizes) -> Self {
        let mut links: Vec<Link> =
            self.chain.lines().map(|(axis, line)| Link { op: Op::Line(axis, undo(line)), to_buffer: false }).collect();
        links.reverse();
        let mut stage = Self::local(self.after.clone(), self.before.clone(), links);
        stage.kind = match &self.kind {
            StageKind::Transpose(transpose) => {
                let mut transpose = transpose.clone();
                transpose.backward = !transpose.backward;
                StageKind::Transpose(transpose)
            }
            kind => kind.clone(),
        };
        stage.cut(sizes);
        stage
    }
}

fn name(core: Core) -> String {
    match core {
        Core::Copy => "copy".into(),
        Core::Forward => "fft".into(),
        Core::Backward => "ifft".into(),
        Core::RealToHalf => "rfft".into(),
        Core::HalfToReal => "irfft".into(),
        Core::Cosine(kind) => format!("dct-{kind}"),
        Core::Sine(kind) => format!("dst-{kind}"),
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self
            .chain
            .lines()
            .map(|(axis, line)| match line.is_repeat() {
                true => format!("{} copies along axis {axis}", line.output.len),
                false => format!("{} of length {} along axis {axis}", name(line.core), line.length),
            })
            .collect();
        let work = if lines.is_empty() { "a sweep over the values".into() } else { lines.join(", ") };
        let ways = self.ways();
        match &self.kind {
            StageKind::Local => write!(f, "{work}, with no exchange"),
            StageKind::RoundTrip(trip) if trip.returns => write!(f, "{work}, in a round trip among {ways} ranks"),
            StageKind::RoundTrip(_) => write!(f, "{work}, in a one-way trip among {ways} ranks"),
            StageKind::Transpose(transpose) => {
                let (from, to) =
                    if transpose.backward { (transpose.to, transpose.from) } else { (transpose.from, transpose.to) };
                write!(f, "{work}, with a transpose of the split from axis {from} to {to} among {ways} ranks")?;
                match transpose.relay {
                    1 => write!(f, ", {} at a time", transpose.peers()),
                    relay => write!(f, ", relayed by {relay} in each node"),
                }
            }
            StageKind::FourStep { four_step, .. } => {
                let chirp = if four_step.method == Method::Chirp { " by Bluestein's method" } else { "" };
                write!(
                    f,
                    "{work}, as a {}x{} matrix{chirp} on {ways} rank{}",
                    four_step.rows,
                    four_step.columns,
                    if ways > 1 { "s" } else { "" }
                )
            }
        }
    }
}
