//! The first half of a transpose, as a client of the pipeline: rounds travel while the next band is transformed.

use std::ops::Range;

use vastfft_core::exchange::pipeline::{self, Channel, Client, MessagePair};
use vastfft_core::machine::Machine;
use vastfft_core::memory::Stores;
use vastfft_core::plan::MOST_OPEN_STEPS;

use super::cells::CellGrid;
use super::store::{CellStore, Matrix};
use crate::layout::Slabs;
use crate::sweep::{Bands, Sweep};
use crate::team::Team;

/// One round is packed while two travel.
const SLOTS: usize = 3;

/// How a band is cut in rounds. It is the same on all ranks.
#[derive(Clone, Copy)]
pub struct RoundSizes {
    /// The chunks of which one message holds a cell each.
    chunks: usize,
    /// The room for a message, in bytes.
    pub message: usize,
    /// The pairings of ranks that one round covers. In pairing s, rank r meets rank s − r.
    pub pairings: usize,
}

impl RoundSizes {
    pub fn new(grid: &CellGrid, columns: Slabs, entry: usize, machine: &Machine) -> Self {
        let cell = grid.cell_len() * entry;
        let chunks = (machine.core_cache / cell).clamp(1, columns.block.div_ceil(grid.chunks.height));
        let message = chunks * cell;
        Self {
            chunks,
            message,
            pairings: (machine.shared_cache / message).clamp(1, MOST_OPEN_STEPS.min(machine.ranks)),
        }
    }

    /// Each slot has a message for each pairing, each way. That of a rank with itself is never touched.
    pub fn buffer_bytes(&self) -> usize {
        SLOTS * 2 * self.pairings * self.message
    }
}

pub struct BandRound {
    band: usize,
    chunks: Range<usize>,
    pairings: Range<usize>,
}

pub struct BandExchange<'a> {
    pub team: &'a Team,
    pub cells: &'a CellStore<'a>,
    pub columns: Slabs,
    pub sizes: RoundSizes,
    /// Takes a band from the input to its buffer.
    pub head: &'a mut Sweep,
    pub input: Matrix,
    pub band: Matrix,
    pub buffer: *mut u8,
}

/// What one rank has for another in a round.
struct Delivery {
    rows: usize,
    /// Among the receiver's.
    columns: Range<usize>,
}

impl BandExchange<'_> {
    /// Collective.
    ///
    /// # Safety
    /// All addresses have the room that the plan has said, and nothing else uses them.
    pub unsafe fn run(mut self) {
        let (team, grid) = (self.team, self.cells.grid);
        let pieces = Bands { rows: self.columns.block.div_ceil(grid.chunks.height), height: self.sizes.chunks };
        let pairings = Bands { rows: team.comm.size(), height: self.sizes.pairings };
        let rounds_of = move |band: usize| {
            (0..pairings.count() * pieces.count()).map(move |number| BandRound {
                band,
                chunks: pieces.range(number % pieces.count()),
                pairings: pairings.range(number / pieces.count()),
            })
        };
        pipeline::run(&team.comm, None, &mut self, (0..grid.bands_of(0).count()).flat_map(rounds_of), SLOTS);
    }

    /// The ranks that this one meets in a round, each with its number there.
    fn peers(&self, round: &BandRound) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (rank, ranks) = (self.team.comm.rank(), self.team.comm.size());
        round.pairings.clone().map(move |pairing| (pairing + ranks - rank) % ranks).enumerate()
    }

    fn delivery(&self, round: &BandRound, from: usize, to: usize) -> Option<Delivery> {
        let (grid, held) = (self.cells.grid, self.columns.range(to).len());
        let column = |chunk: usize| (chunk * grid.chunks.height).min(held);
        let (rows, columns) =
            (grid.bands_of(from).range(round.band).len(), column(round.chunks.start)..column(round.chunks.end));
        (rows > 0 && !columns.is_empty()).then_some(Delivery { rows, columns })
    }

    fn staged(&self, slot: usize, is_incoming: bool, number: usize, delivery: &Delivery) -> Matrix {
        let room = (2 * slot + usize::from(is_incoming)) * self.sizes.pairings + number;
        let start = self.buffer.wrapping_add(room * self.sizes.message);
        Matrix { start, pitch: delivery.columns.len() * self.cells.entry }
    }

    /// # Safety
    /// As [`CellStore::put`].
    unsafe fn put(&self, round: &BandRound, from: usize, values: Matrix) {
        let grid = self.cells.grid;
        let chunks = round.chunks.start..round.chunks.end.min(grid.chunks.count());
        // SAFETY: the caller's promise.
        unsafe { self.cells.put(grid.level(from, round.band), chunks, values) };
    }
}

impl Client for BandExchange<'_> {
    type Round = BandRound;

    fn pack(&mut self, round: &BandRound, slot: usize, channel: &Channel<'_>) {
        let rank = self.team.comm.rank();
        if round.chunks.start == 0 && round.pairings.start == 0 {
            let source = self.input.at(self.head.bands.range(round.band).start, 0).start;
            // SAFETY: no cell has arrived in this band's rows, and the last band has been packed.
            unsafe { self.head.run_band(round.band, [source, self.band.start]) };
        }
        let in_band = |to: usize, delivery: &Delivery| {
            self.band.at(0, (self.columns.range(to).start + delivery.columns.start) * self.cells.entry)
        };
        let step = |(number, peer): (usize, usize)| {
            // SAFETY: each message has a room of its own in this round's slot, which is left alone until it is unpacked.
            unsafe {
                let bytes =
                    |staged: Matrix, rows: usize| std::slice::from_raw_parts_mut(staged.start, rows * staged.pitch);
                let send = self.delivery(round, rank, peer).map(|delivery| {
                    let staged = self.staged(slot, false, number, &delivery);
                    in_band(peer, &delivery).copy_to(&staged, delivery.rows, staged.pitch, Stores::Cached);
                    (peer, &*bytes(staged, delivery.rows))
                });
                let receive = self.delivery(round, peer, rank);
                let receive = receive.map(|it| (peer, bytes(self.staged(slot, true, number, &it), it.rows)));
                MessagePair { send, receive }
            }
        };
        // SAFETY: as above. The band has been read, so the places of its cells are free.
        unsafe {
            channel.post(self.peers(round).filter(|&(_, peer)| peer != rank).map(step));
            let meets_itself = self.peers(round).any(|(_, peer)| peer == rank);
            if meets_itself && let Some(delivery) = self.delivery(round, rank, rank) {
                self.put(round, rank, in_band(rank, &delivery));
            }
        }
        channel.poll();
    }

    fn unpack(&mut self, round: &BandRound, slot: usize, _: &Channel<'_>) {
        let rank = self.team.comm.rank();
        for (number, peer) in self.peers(round).filter(|&(_, peer)| peer != rank) {
            if let Some(delivery) = self.delivery(round, peer, rank) {
                // SAFETY: the message has arrived, and this rank has read its band of that number.
                unsafe { self.put(round, peer, self.staged(slot, true, number, &delivery)) };
            }
        }
    }
}
