//! A round of a transpose in two hops, so that a node's ranks send few and large messages to each other node.
//!
//! Rank (A, i) is the i-th of node A. What it has for (B, j) goes first to its neighbour (A, j), which sends the pieces
//! of all its neighbours to (B, j) as one message. A round serves a few nodes, k = 0, 1, …, and its slot has two halves
//! with room for a piece of every neighbour for each:
//!
//! ```text
//!   first half                         second half
//!   packed by (j, k)   -- in node -->  received by (i, k)
//!   sorted by (k, i)   <--- copy ----
//!                      -- network -->  received by (k, i), and unpacked
//! ```

use super::stage::RunningStage;
use crate::exchange::pipeline::{Channel, MessagePair};
use crate::geometry::View;
use crate::memory::{Real, Stores};
use crate::plan::{Subgroup, Transpose, TransposeRound};

pub struct RelayedRound<'a, T: Real> {
    running: &'a RunningStage<'a, T>,
    plan: &'a Transpose,
    round: &'a TransposeRound,
    group: Subgroup,
    neighbours: Subgroup,
    /// The ranks that have this one's place among their own neighbours.
    nodes: Subgroup,
    /// Where the slot's halves start, and the room for a piece.
    halves: [usize; 2],
    piece_len: usize,
}

impl<'a, T: Real> RelayedRound<'a, T> {
    pub fn new(running: &'a RunningStage<'a, T>, plan: &'a Transpose, round: &'a TransposeRound, slot: usize) -> Self {
        let group = plan.rows.group(plan.from, running.comm.rank());
        let ([neighbours, nodes], halves) =
            (group.by_runs(plan.relay), [0, 1].map(|half| (2 * slot + half) * plan.half_len()));
        let piece_len = round.piece.count() * plan.rows.domain.width();
        Self { running, plan, round, group, neighbours, nodes, halves, piece_len }
    }

    fn node_count(&self) -> usize {
        self.round.pairings.count
    }

    /// The round's k-th node.
    fn node(&self, k: usize) -> usize {
        self.nodes.partner(self.round.pairings.at(k))
    }

    /// # Safety
    /// Nothing else uses these pieces of the slot.
    unsafe fn pieces(&self, half: usize, first: usize, count: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { self.running.exchange.reals(self.halves[half] + first * self.piece_len, count * self.piece_len) }
    }

    /// Copies between the array and the slot. `room` tells the half and the piece for a node's k and a neighbour's place.
    fn copy(&self, is_incoming: bool, room: impl Fn(usize, usize) -> (usize, usize) + Sync) {
        let Self { plan, round, group, nodes, halves, piece_len, .. } = *self;
        let (array, exchange) = (self.running.array, self.running.exchange);
        let pair = |number: usize| {
            let (k, j) = (number / plan.relay, number % plan.relay);
            let place = nodes.partner(round.pairings.at(k)) * plan.relay + j;
            let (from, to) = if is_incoming { (place, group.me) } else { (group.me, place) };
            let values = plan.message(&round.piece, from, to);
            if from == to || values.is_empty() {
                return None;
            }
            let ((offset, view), (half, piece)) =
                (plan.in_slot(group.rank(group.me), place, &round.piece, values), room(k, j));
            let packed = View::packed_in_order(&values, view.domain, &view.order);
            // SAFETY: no transfer of this round is open, and each piece has a home and a room of its own.
            let (home, staged) = unsafe {
                (
                    array.block(offset, view).strided(),
                    exchange.block(halves[half] + piece * piece_len, packed).strided(),
                )
            };
            Some(if is_incoming { (home, staged) } else { (staged, home) })
        };
        // SAFETY: as above; and the array and the exchange buffer are apart.
        unsafe { self.running.team.copy(self.node_count() * plan.relay, piece_len, Stores::Cached, pair) };
    }

    /// Swaps `count` pieces with each of a group's places but this rank's own. Each comes with its pieces' number.
    fn post(&self, channel: &Channel<'_>, group: Subgroup, count: usize, places: impl Iterator<Item = (usize, usize)>) {
        // SAFETY: each message has pieces of its own, which are left alone until the channel has been awaited.
        unsafe {
            channel.post(places.map(|(number, place)| {
                let end = |half: usize| {
                    (place != group.me).then(|| (group.rank(place), self.pieces(half, number * count, count)))
                };
                MessagePair { send: end(0).map(|(peer, reals)| (peer, &*reals)), receive: end(1) }
            }));
        }
    }

    pub fn pack(&self, channel: &Channel<'_>) {
        let (neighbours, count) = (self.neighbours, self.node_count());
        self.copy(false, |k, j| (usize::from(j == neighbours.me), j * count + k));
        let places = (0..neighbours.size).map(|pairing| neighbours.partner(pairing));
        self.post(channel, neighbours, count, places.map(|place| (place, place)));
    }

    pub fn relay(&self, channel: &Channel<'_>) {
        let (count, relay) = (self.node_count(), self.plan.relay);
        for (k, i) in (0..count).flat_map(|k| (0..relay).map(move |i| (k, i))) {
            // SAFETY: the first hop has ended, and the halves are apart.
            unsafe { self.pieces(0, k * relay + i, 1).copy_from_slice(self.pieces(1, i * count + k, 1)) };
        }
        self.post(channel, self.nodes, relay, (0..count).map(|k| (k, self.node(k))));
    }

    pub fn unpack(&self) {
        let (own, relay) = ((0..self.node_count()).find(|&k| self.node(k) == self.nodes.me), self.plan.relay);
        self.copy(true, |k, i| (usize::from(Some(k) != own), k * relay + i));
    }
}
