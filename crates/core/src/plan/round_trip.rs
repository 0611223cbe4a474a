//! The round trip: lines along a split axis go, a few at a time, to the rank that transforms them, and come back
//! to the addresses that they left.
//!
//! ```text
//!             owner 0       owner 1         Each rank of a group holds some rows of every line, and owns the
//!           +--+--+--+----+--+--+--+----+   lines in its part of the axis `across`. In round t, every owner
//! holder 0  |t0|t1|t2| .. |t0|t1|t2| .. |   gets tile t of its lines from every holder.
//! holder 1  |t0|t1|t2| .. |t0|t1|t2| .. |
//!           +--+--+--+----+--+--+--+----+
//! ```

use super::chain::{fill, fill_evenly};
use super::{Distribution, Sizes};
use crate::geometry::{Dims, Region, Tiling};

/// One round is on its way out, one is being transformed, and one is on its way back.
pub const TRIP_SLOTS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct RoundTrip {
    pub axis: usize,
    /// The axis whose parts say which rank owns a line. A 1D array has none.
    across: Option<usize>,
    /// The lines that an owner gets in one round.
    tile: Dims,
    /// The axis along which each line comes back as several. A round takes it whole.
    fan_axis: Option<usize>,
    /// False if only hooks want the result.
    pub returns: bool,
}

impl RoundTrip {
    pub fn new(axis: usize, before: &Distribution, after: &Distribution, returns: bool, sizes: &Sizes) -> Self {
        let (ways, local) = (before.parts(axis), before.fullest());
        let fan_axis = (0..local.len()).find(|&other| other != axis && before.shape[other] != after.shape[other]);
        // The outermost axis that shares the lines out about as evenly as any.
        let load = |axis: usize| local[axis].div_ceil(ways) as f64 / local[axis] as f64;
        let others = || before.order.iter().copied().filter(|&other| other != axis && Some(other) != fan_axis);
        let lightest = others().map(load).fold(f64::INFINITY, f64::min);
        let across = others().find(|&other| load(other) <= 1.05 * lightest);

        let copies = |layout: &Distribution| fan_axis.map_or(1, |fan_axis| layout.shape[fan_axis]);
        let reals = |layout: &Distribution| copies(layout) * layout.shape[axis] * layout.domain.width();
        let line = reals(before).max(reals(after));
        let wanted = (ways * sizes.smallest_message).max(sizes.threads * sizes.band) / line;
        let share = before.local_reals().max(after.local_reals());
        let lines = if axis == before.dense_axis() {
            wanted.min(sizes.round_for(share) / line)
        } else {
            wanted.max(sizes.buffered_row / before.domain.width()).min(sizes.strided_lines_for(share, line))
        };

        let mut trip = Self { axis, across, tile: local, fan_axis, returns };
        let (owned, is_line) = (trip.most_owned(before).shape, |other: usize| other == axis);
        trip.tile = fill(&owned, &before.order, lines, is_line);
        if sizes.nodes.run_of_neighbours(ways, before.group(axis, 0).step) < ways {
            // Messages cross the network. A round takes up to twice its usual room to make them large.
            let for_messages =
                (ways * sizes.smallest_message).min(2 * sizes.round).div_ceil(reals(before).min(reals(after)));
            let filled = trip.tile.with(axis, 1).product();
            if filled < 2 * for_messages {
                trip.tile = fill_evenly(
                    &owned,
                    &before.order,
                    for_messages.min((2 * sizes.round).div_ceil(line)).max(filled),
                    is_line,
                );
            }
        }
        trip
    }

    fn tile_in(&self, layout: &Distribution) -> Dims {
        self.fan_axis.map_or(self.tile, |axis| self.tile.with(axis, layout.shape[axis]))
    }

    /// The whole lines that a rank transforms.
    pub fn owned(&self, layout: &Distribution, rank: usize) -> Region {
        let group = layout.group(self.axis, rank);
        let lines = layout.region(rank).with(self.axis, 0..layout.shape[self.axis]);
        match self.across {
            Some(across) => lines.part(across, group.size, group.me),
            None if group.me == 0 => lines,
            None => lines.with(self.axis, 0..0),
        }
    }

    /// As many lines as any rank transforms.
    pub fn most_owned(&self, layout: &Distribution) -> Region {
        let lines = Region::whole(&layout.fullest().with(self.axis, layout.shape[self.axis]));
        self.across.map_or(lines, |across| lines.part(across, layout.parts(self.axis), 0))
    }

    pub fn most_rounds(&self, layout: &Distribution) -> usize {
        Tiling::new(&self.most_owned(layout), &self.tile_in(layout)).count()
    }

    /// The rounds that the group of `rank` makes.
    pub fn rounds(&self, layout: &Distribution, rank: usize) -> usize {
        Tiling::new(&self.owned(layout, layout.group(self.axis, rank).rank(0)), &self.tile_in(layout)).count()
    }

    /// The lines that `owner` transforms in a round, unless it has none left.
    pub fn lines(&self, layout: &Distribution, owner: usize, round: usize) -> Option<Region> {
        let tiling = Tiling::new(&self.owned(layout, owner), &self.tile_in(layout));
        (round < tiling.count()).then(|| tiling.tile(round))
    }

    /// What passes between `holder` and `owner` in a round: outward in the layout before, back in the one after.
    pub fn message(&self, layout: &Distribution, holder: usize, owner: usize, round: usize) -> Option<Region> {
        Some(self.lines(layout, owner, round)?.intersection(&layout.region(holder))).filter(|part| !part.is_empty())
    }

    /// How the axes nest in a buffer of lines: theirs outermost, so that each holder's rows are one piece.
    pub fn order(&self, layout: &Distribution) -> Dims {
        [self.axis].into_iter().chain(layout.order.iter().copied().filter(|&other| other != self.axis)).collect()
    }

    /// Whether each holder gets back as many values as it gave, so that its place in the owner's buffer is its alone.
    pub fn keeps_rows(&self, before: &Distribution, after: &Distribution) -> bool {
        (before.shape, before.domain, &before.cuts) == (after.shape, after.domain, &after.cuts)
    }

    /// The shape of the largest round.
    pub fn round_shape(&self, layout: &Distribution) -> Dims {
        self.tile_in(layout).with(self.axis, layout.shape[self.axis])
    }

    /// Reals in one slot: the lines; where their results start; and the rows on their way to or from the owners.
    pub fn slot(&self, before: &Distribution, after: &Distribution) -> TripSlot {
        let ways = before.parts(self.axis);
        let row = |layout: &Distribution| self.tile_in(layout).with(self.axis, 1).product() * layout.domain.width();
        let lines = |layout: &Distribution| (layout.shape[self.axis] * row(layout)).next_multiple_of(16);
        let message = |layout: &Distribution| (layout.fullest()[self.axis] * row(layout)).next_multiple_of(16);
        let results = if before.domain == after.domain && self.fan_axis.is_none() { 0 } else { lines(before) };
        let messages = lines(before).max(results + lines(after));
        let message = message(before).max(message(after));
        TripSlot { results, messages, message, len: messages + (ways - 1) * message }
    }
}

/// Offsets and lengths in a slot, in reals. The lines start at 0.
#[derive(Clone, Copy, Debug)]
pub struct TripSlot {
    pub results: usize,
    pub messages: usize,
    /// The room for each peer's message.
    pub message: usize,
    pub len: usize,
}
