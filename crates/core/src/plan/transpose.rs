//! The transpose: the split moves from one axis, a, to the next in memory, b. It goes one way, and in place.
//!
//! A row of a is cut in one slot for each rank of the group. Slot j of rank r's row u changes places with slot r
//! of rank j's row u, and a rank's own slot stays:
//!
//! ```text
//!   rank 0, before          rank 0, after
//!   | a0 b0 | a0 b1 |       | a0 b0 | a2 b0 |      The slots are now the rows of a, interleaved: 0 2 1 3.
//!   | a1 b0 | a1 b1 |       | a1 b0 | a3 b0 |      The transform along a reads them so, and writes them in order.
//! ```
//!
//! Since any slot can be swapped at any time, one scheme covers few ranks, where a thin band goes to all peers at
//! once while it is in cache, and many, where a thick band goes peer by peer in messages of a useful size.

use super::chain::{fill, fill_evenly};
use super::sizes::MOST_OPEN_STEPS;
use super::{Distribution, Sizes};
use crate::geometry::{Dims, Region, Tiling, View};

/// While one round is computed and packed, the others travel. MPI takes a poll or two to agree on a large message,
/// and only a queue behind those keeps a slow link busy.
const FEWEST_SLOTS: usize = 3;
pub const MOST_TRANSPOSE_SLOTS: usize = 7;
/// In a window, one round is packed, one is read by the peers, and they have yet to say so of one.
pub const WINDOW_SLOTS: usize = FEWEST_SLOTS;
/// Between nodes, messages grow to this many times the smallest while that leaves this many bands to overlap.
const GROWTH: usize = 4;
const FEWEST_BANDS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Transpose {
    /// The axes a and b.
    pub from: usize,
    pub to: usize,
    /// The array at the moment of the exchange, split on a. A slot is a row's pitch divided by the group's size.
    pub rows: Distribution,
    /// The split moves from b back to a, and the stage's transforms follow the exchange.
    pub backward: bool,
    /// The ranks in a row that share a node and pool their messages to each other node, or 1. A pairing is then one of
    /// such runs, and a message holds a piece for each rank of one.
    pub relay: usize,
    band: Dims,
    /// What one message holds of one slot of a band.
    piece: Dims,
    /// The pairings of ranks that one round covers.
    pairings: usize,
    /// The rounds that the exchange buffer has room for.
    pub depth: usize,
}

/// One exchange of messages, in indices that count from a slot's first row and column.
#[derive(Clone, Debug, PartialEq)]
pub struct TransposeRound {
    pub band: Region,
    pub piece: Region,
    pub pairings: Pairings,
    pub opens_band: bool,
    pub closes_band: bool,
}

/// Those of a round lie far apart. Neighbouring nodes share a switch, and all their traffic would take the same link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pairings {
    first: usize,
    step: usize,
    pub count: usize,
}

impl Pairings {
    pub fn at(self, number: usize) -> usize {
        self.first + number * self.step
    }

    pub fn all(self) -> impl Iterator<Item = usize> {
        (0..self.count).map(move |number| self.at(number))
    }

    /// Whether this pairing is among the first `count`.
    pub fn has_among_first(self, count: usize, pairing: usize) -> bool {
        pairing % self.step == self.first && pairing < self.at(count)
    }
}

impl Transpose {
    /// A band has a multiple of `bundle` rows for each thread. With s reals in one slot of one row, among w ranks:
    ///
    /// - A band of h rows has h·s reals for each peer, and h·s·w in all. It is as high as makes the first a message
    ///   worth sending, or the second the threads' share of the cache, whichever is higher. Where messages cross the
    ///   network, bands are all of about one height, since a last thin one would send small messages.
    /// - A round may send R reals. If a band has more than R / (w − 1) for a peer, and more than the largest message,
    ///   it goes in pieces of that size. Between nodes that is smaller, since many peers at once load a network evenly.
    /// - A round then serves as many peers as have room in R. If that is all w − 1, it covers all w pairings, in one of
    ///   which the rank meets itself.
    /// - The buffer holds three rounds of R each way. Smaller rounds get more slots in the same room, as far as
    ///   the open requests allow.
    ///
    /// A relay among g ranks makes this a transpose among w / g nodes, with g·s reals in a slot.
    pub fn new(from: usize, to: usize, rows: &Distribution, bundle: usize, relays: bool, sizes: &Sizes) -> Self {
        let (group, band, piece) = (rows.group(from, 0), rows.shape, rows.shape);
        let neighbours = sizes.nodes.run_of_neighbours(group.size, group.step);
        let relay = if relays && neighbours < group.size { neighbours } else { 1 };
        let mut plan =
            Self { from, to, rows: rows.clone(), backward: false, relay, band, piece, pairings: 1, depth: 1 };
        let (ways, shape, width) = (group.size / relay, plan.slots(0).shape, rows.domain.width());
        let is_inner = |axis: usize| rows.order.iter().skip_while(|&&outer| outer != to).any(|&inner| inner == axis);
        let inner: usize = (0..shape.len()).filter(|&axis| is_inner(axis)).map(|axis| shape[axis]).product();
        let (slot, all_rows) = (relay * inner * width, shape.product() / inner);
        let for_message = |least: usize| (least * sizes.smallest_message).div_ceil(slot);
        let for_cache = sizes.threads * (sizes.band / (ways * slot)).max(1);
        let height = |for_message: usize| for_message.max(for_cache).next_multiple_of(sizes.threads * bundle);
        plan.band = if neighbours < group.size {
            fill_evenly(
                &shape,
                &rows.order,
                height((all_rows / FEWEST_BANDS).clamp(for_message(1), for_message(GROWTH))),
                is_inner,
            )
        } else {
            fill(&shape, &rows.order, height(for_message(1)), is_inner)
        };

        let round = sizes.round_for(rows.local_reals());
        let largest = if neighbours < group.size { GROWTH * sizes.smallest_message } else { sizes.largest_message };
        let message = (round / (ways - 1)).max(largest);
        plan.piece = fill(&plan.band_shape(), &rows.order, message / (relay * width), |_| false);
        let peers = (round / (relay * plan.message_len())).clamp(1, MOST_OPEN_STEPS - 1);
        plan.pairings = if peers + 1 >= ways { ways } else { ways.div_ceil(ways.div_ceil(peers)) };
        let for_requests = FEWEST_SLOTS * MOST_OPEN_STEPS / plan.peers().max(relay);
        plan.depth =
            (FEWEST_SLOTS * round / plan.half_len()).min(for_requests).clamp(FEWEST_SLOTS, MOST_TRANSPOSE_SLOTS);
        plan
    }

    /// A full slot of every row of a rank, whether or not the array fills it.
    fn slots(&self, rank: usize) -> Region {
        let full = |axis: usize| 0..self.rows.shape[axis].div_ceil(self.rows.parts(self.from));
        self.rows.region(rank).with(self.from, full(self.from)).with(self.to, full(self.to))
    }

    /// The shape of the largest band's slots.
    pub fn band_shape(&self) -> Dims {
        self.slots(0).shape.iter().zip(&*self.band).map(|(len, band)| *len.min(band)).collect()
    }

    /// The room for one piece, in reals.
    pub fn message_len(&self) -> usize {
        (self.piece.product() * self.rows.domain.width()).next_multiple_of(16)
    }

    /// The most peers in one round.
    pub fn peers(&self) -> usize {
        self.pairings.min(self.rows.parts(self.from) / self.relay - 1)
    }

    /// The room for all that a round sends, in reals.
    pub fn half_len(&self) -> usize {
        self.message_len() * if self.relay > 1 { self.relay * self.pairings } else { self.peers() }
    }

    pub fn bands(&self, rank: usize) -> Tiling {
        Tiling::new(&self.slots(rank), &self.band)
    }

    /// The rounds of a rank, which are the same for its whole group.
    pub fn rounds(&self, rank: usize) -> impl Iterator<Item = TransposeRound> {
        let ways = self.rows.parts(self.from) / self.relay;
        self.bands(rank).tiles().flat_map(move |band| {
            let pieces = Tiling::new(&band, &self.piece);
            let step = ways.div_ceil(self.pairings);
            let count = pieces.count() * step;
            (0..count).map(move |number| {
                let (first, piece) = (number / pieces.count(), pieces.tile(number % pieces.count()));
                let pairings = Pairings { first, step, count: (ways - first).div_ceil(step) };
                TransposeRound { band, piece, pairings, opens_band: number == 0, closes_band: number + 1 == count }
            })
        })
    }

    /// The messages that the fullest rank sends to each peer.
    pub fn messages_to_each(&self) -> usize {
        let pieces = Tiling::new(&Region::whole(&self.band_shape()), &self.piece).count();
        self.bands(0).count() * pieces
    }

    /// The values of the array that `piece` names in the rows of one place and the columns of another.
    pub fn values(&self, piece: &Region, row_place: usize, column_place: usize) -> Region {
        let mut values = *piece;
        for (axis, place) in [(self.from, row_place), (self.to, column_place)] {
            values.start[axis] += place * self.rows.shape[axis].div_ceil(self.rows.parts(self.from));
        }
        values.intersection(&Region::whole(&self.rows.shape))
    }

    /// What the rank at place `from` sends to the one at place `to`.
    pub fn message(&self, piece: &Region, from: usize, to: usize) -> Region {
        if self.backward { self.values(piece, to, from) } else { self.values(piece, from, to) }
    }

    /// Reals from one slot to the next.
    pub fn slot_pitch(&self) -> usize {
        self.rows.strides[self.from] / self.rows.parts(self.from)
    }

    /// Where `rank` keeps a piece's `values` in the slot of `place`: an offset in its array, and the view from there.
    pub fn in_slot(&self, rank: usize, place: usize, piece: &Region, values: Region) -> (usize, View) {
        let slots = View { region: self.slots(rank), ..self.rows.view(rank) };
        (slots.offset(&piece.start) + place * self.slot_pitch(), View { region: values, ..slots })
    }
}
