//! One pass over the array: local work, and the exchange that goes with it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{BandSwap, Chain, Layout, Link, Method, Op, Recipe, RoundTrip, Sizes, TRIP_SLOTS};
use crate::geometry::{Domain, Precision, Region};
use crate::kernel::{Core, LineOp, footprint};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Motion {
    Local,
    RoundTrip(RoundTrip),
    BandSwap(Box<BandSwap>),
    /// The chain is one transform, of lines too long or too few to give each to one rank.
    Long {
        axis: usize,
        recipe: Box<Recipe>,
        strip: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub before: Layout,
    pub after: Layout,
    pub chain: Chain,
    pub motion: Motion,
}

impl Stage {
    pub fn local(before: Layout, after: Layout, links: Vec<Link>) -> Self {
        Self { before, after, chain: Chain { links, ..Chain::default() }, motion: Motion::Local }
    }

    pub fn long_motion(axis: usize, line: &LineOp, layout: &Layout, sizes: &Sizes) -> Motion {
        let recipe = Box::new(Recipe::new(line));
        Motion::Long { axis, strip: recipe.strip(layout.parts(axis), sizes), recipe }
    }

    /// The layout in which the chain starts.
    fn chain_input(&self) -> &Layout {
        match &self.motion {
            Motion::BandSwap(swap) if swap.backward => &swap.rows,
            _ => &self.before,
        }
    }

    /// Chooses the chain's tile, once the motion is known.
    pub fn cut(&mut self, sizes: &Sizes) {
        let layout = self.chain_input();
        let (shape, order) = match &self.motion {
            Motion::RoundTrip(trip) => (trip.round_shape(layout), trip.order(layout)),
            Motion::BandSwap(swap) => (swap.band_shape().with(swap.b, layout.shape[swap.b]), layout.order),
            _ => (layout.region(0).shape, layout.order),
        };
        let domain = layout.domain;
        self.chain.cut(&shape, domain, &order, sizes);
    }

    /// The axis along which the chain's blocks are dense.
    pub fn dense_axis(&self) -> usize {
        match &self.motion {
            Motion::RoundTrip(trip) => trip.order(&self.before)[self.before.order.len() - 1],
            _ => self.before.dense_axis(),
        }
    }

    /// The ranks in each group that exchanges.
    pub fn ways(&self) -> usize {
        match &self.motion {
            Motion::Local => 1,
            Motion::RoundTrip(RoundTrip { axis, .. }) | Motion::Long { axis, .. } => self.before.parts(*axis),
            Motion::BandSwap(swap) => swap.rows.parts(swap.a),
        }
    }

    /// For each all-to-all exchange, the reals that all ranks put into it, what they keep included.
    pub fn exchanged_reals(&self) -> Vec<f64> {
        let (before, after) = (self.before.reals() as f64, self.after.reals() as f64);
        match &self.motion {
            _ if self.ways() == 1 => Vec::new(),
            Motion::RoundTrip(trip) if trip.returns => vec![before, after],
            Motion::Local | Motion::RoundTrip(_) => vec![before],
            Motion::BandSwap(swap) => vec![swap.rows.reals() as f64],
            Motion::Long { axis, recipe, .. } => {
                let lines = self.before.shape.with(*axis, 1).product() as f64 * if recipe.by_parts { 4.0 } else { 2.0 };
                let moved = |side: &crate::kernel::Side| side.runs.iter().map(|run| run.len).sum::<usize>();
                let values = [moved(&recipe.input), moved(&recipe.output)]
                    .into_iter()
                    .chain(std::iter::repeat_n(recipe.entries(), recipe.method.legs()));
                values.map(|values| values as f64 * lines).collect()
            }
        }
    }

    /// Reals in the buffers of the exchange.
    pub fn exchange_len(&self) -> usize {
        match &self.motion {
            Motion::Local => 0,
            Motion::RoundTrip(trip) => {
                TRIP_SLOTS.min(trip.rounds(&self.before, 0)) * trip.slot(&self.before, &self.after).len
            }
            Motion::BandSwap(swap) => swap.depth * 2 * swap.peers() * swap.message_len(),
            Motion::Long { recipe, strip, .. } => {
                let strips = if self.ways() > 1 { 3 } else { 1 };
                recipe.work_len(self.ways()) + strips * recipe.strip_len(*strip)
            }
        }
    }

    /// The most peers that a rank has messages open with on one channel, and the most reals in a message.
    pub fn open_messages(&self) -> (usize, usize) {
        match &self.motion {
            Motion::Local => (0, 0),
            Motion::RoundTrip(trip) => (self.ways() - 1, trip.slot(&self.before, &self.after).message),
            Motion::BandSwap(swap) => (swap.peers(), swap.message_len()),
            Motion::Long { recipe, strip, .. } => (1, recipe.strip_len(*strip)),
        }
    }

    /// The transforms that the stage needs kernels for, each with whether its lines are dense.
    pub fn kernels(&self) -> Vec<(LineOp, bool)> {
        let Motion::Long { recipe, .. } = &self.motion else {
            return self.chain.lines().map(|(axis, line)| (line.clone(), axis == self.dense_axis())).collect();
        };
        let signs = [recipe.sign, recipe.sign.partner()].into_iter().take(recipe.method.legs());
        signs
            .flat_map(|sign| [recipe.rows, recipe.columns].map(|n| (LineOp::plain(sign, n, Domain::Complex), false)))
            .collect()
    }

    /// The bytes that stay for as long as the plan does, and those that each thread needs during the stage.
    pub fn table_and_thread_bytes(&self, precision: Precision) -> (usize, usize) {
        let footprints: Vec<_> =
            self.kernels().iter().map(|(line, dense)| footprint(line, *dense, precision)).collect();
        let mut tables = footprints.iter().map(|kernel| kernel.table_bytes).sum();
        if let Motion::Long { recipe, .. } = &self.motion {
            // Two tables of roots, each of two parts of up to twice the square root in double precision.
            let roots = 48 * (recipe.entries().isqrt() + recipe.before.turn.isqrt() + 2);
            tables += recipe.filter_len(self.ways()) * precision.bytes() + roots;
        }
        let scratch = footprints.iter().map(|kernel| kernel.scratch_bytes).max().unwrap_or(0);
        (tables, scratch + self.chain.buffer_len * precision.bytes())
    }

    /// All that a hook of this stage sees on a rank.
    pub fn hook_region(&self, hook: usize, rank: usize) -> Option<Region> {
        let place = self.chain.links.iter().position(|link| link.op == Op::Hook(hook))?;
        let first = match &self.motion {
            Motion::RoundTrip(trip) if rank < self.before.active_ranks() => trip.owned(&self.before, rank),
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
        stage.motion = match (&self.motion, stage.chain.lines().next()) {
            (Motion::Long { .. }, Some((axis, line))) => Self::long_motion(axis, line, &stage.before, sizes),
            (Motion::BandSwap(swap), _) => {
                let mut swap = swap.clone();
                swap.backward = !swap.backward;
                Motion::BandSwap(swap)
            }
            (motion, _) => motion.clone(),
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
            .map(|(axis, line)| format!("{} of length {} along axis {axis}", name(line.core), line.length))
            .collect();
        let work = if lines.is_empty() { "a sweep over the values".into() } else { lines.join(", ") };
        let ways = self.ways();
        match &self.motion {
            Motion::Local => write!(f, "{work}, with no exchange"),
            Motion::RoundTrip(trip) if trip.returns => write!(f, "{work}, in a round trip among {ways} ranks"),
            Motion::RoundTrip(_) => write!(f, "{work}, in a one-way trip among {ways} ranks"),
            Motion::BandSwap(swap) => {
                let (from, to) = if swap.backward { (swap.b, swap.a) } else { (swap.a, swap.b) };
                write!(
                    f,
                    "{work}, with a band swap of the split from axis {from} to {to} among {ways} ranks, {} at a time",
                    swap.peers()
                )
            }
            Motion::Long { recipe, .. } => {
                let chirp = if recipe.method == Method::Chirp { " by Bluestein's method" } else { "" };
                write!(
                    f,
                    "{work}, as a {}x{} matrix{chirp} on {ways} rank{}",
                    recipe.rows,
                    recipe.columns,
                    if ways > 1 { "s" } else { "" }
                )
            }
        }
    }
}
