//! The first half of a transpose, as a client of the pipeline: rounds travel while the next band is transformed.
//!
//! Within one node, a rank packs into its window and its peers take their cells from there. Their first signal says
//! that they have packed, and their second that they have taken.

use std::cell::RefCell;
use std::ops::Range;

use vastfft_core::exchange::OpenWindow;
use vastfft_core::exchange::pipeline::{self, Channel, Client, MessagePair};
use vastfft_core::machine::Machine;
use vastfft_core::memory::StoreRace;
use vastfft_core::plan::{MOST_OPEN_STEPS, Subgroup};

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
    /// The pairings of ranks that one round covers.
    pub pairings: usize,
}

impl RoundSizes {
    pub fn new(grid: &CellGrid, columns: Slabs, entry: usize, machine: &Machine) -> Self {
        let cell = grid.cell_len() * entry;
        let chunks = (machine.core_cache / cell).clamp(1, columns.block.div_ceil(grid.chunks.height));
        let message = chunks * cell;
        let pairings = (machine.shared_cache / message).clamp(1, MOST_OPEN_STEPS.min(machine.ranks));
        Self { chunks, message, pairings }
    }

    /// The room for all open rounds' messages, one way. That of a rank to itself is never touched.
    pub fn bytes_one_way(&self) -> usize {
        SLOTS * self.pairings * self.message
    }
}

pub struct BandRound {
    band: usize,
    chunks: Range<usize>,
    pairings: Range<usize>,
    /// The pipeline offers whichever slot is free, but in a window the peers must know which.
    slot: usize,
}

#[derive(Clone, Copy)]
pub enum Staging<'a> {
    Window(OpenWindow<'a>),
    /// A buffer with a half for what leaves, and one for what arrives.
    Messages(*mut u8),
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
    pub staging: Staging<'a>,
    pub race: RefCell<StoreRace>,
}

/// What one rank has for another in a round.
struct Delivery {
    rows: usize,
    /// Where it lies in the sender's band, and on its way.
    in_band: Matrix,
    staged: Matrix,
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
        let per_band = pairings.count() * pieces.count();
        let rounds = (0..grid.bands_of(0).count() * per_band).map(|number| BandRound {
            band: number / per_band,
            chunks: pieces.range(number % pieces.count()),
            pairings: pairings.range(number % per_band / pieces.count()),
            slot: number % SLOTS,
        });
        pipeline::run(&team.comm, None, &mut self, rounds, SLOTS);
    }

    /// The other ranks that this one meets in a round, each with the number of their pairing there.
    fn peers(&self, round: &BandRound) -> impl Iterator<Item = (usize, usize)> + use<> {
        let group = self.team.group();
        round.pairings.clone().map(move |it| group.partner(it)).enumerate().filter(move |&(_, peer)| peer != group.me)
    }

    fn delivery(&self, round: &BandRound, number: usize, from: usize, to: usize) -> Option<Delivery> {
        let (CellStore { grid, entry, .. }, sizes, held) = (self.cells, self.sizes, self.columns.range(to));
        let [first, end] = [round.chunks.start, round.chunks.end].map(|it| (it * grid.chunks.height).min(held.len()));
        let buffer = match self.staging {
            Staging::Window(window) => window.start(from),
            Staging::Messages(buffer) if from == self.team.group().me => buffer,
            Staging::Messages(buffer) => buffer.wrapping_add(sizes.bytes_one_way()),
        };
        let start = buffer.wrapping_add((round.slot * sizes.pairings + number) * sizes.message);
        let rows = grid.bands_of(from).range(round.band).len();
        (rows > 0 && end > first).then_some(Delivery {
            rows,
            in_band: self.band.at(0, (held.start + first) * entry),
            staged: Matrix { start, pitch: (end - first) * entry },
        })
    }

    /// # Safety
    /// As [`CellStore::put`].
    unsafe fn put(&self, round: &BandRound, from: usize, values: Matrix) {
        let grid = self.cells.grid;
        let chunks = round.chunks.start..round.chunks.end.min(grid.chunks.count());
        // SAFETY: the caller's promise.
        unsafe { self.cells.put(grid.level(from, round.band), chunks, values) };
    }

    /// Once all of a round has arrived.
    fn put_arrivals(&self, round: &BandRound) {
        for (number, peer) in self.peers(round) {
            if let Some(delivery) = self.delivery(round, number, peer, self.team.group().me) {
                // SAFETY: this rank has read its own band of that number, so the places of these cells are free.
                unsafe { self.put(round, peer, delivery.staged) };
            }
        }
    }

    fn post(&self, round: &BandRound, channel: &Channel<'_>) {
        if self.relays() {
            return channel.signal(self.team.group(), self.peers(round).map(|(_, peer)| peer));
        }
        let message = |number: usize, from: usize, to: usize| {
            let Delivery { rows, staged, .. } = self.delivery(round, number, from, to)?;
            // SAFETY: each message has a room of its own in the round's slot, which is left alone until it is unpacked.
            Some(unsafe { std::slice::from_raw_parts_mut(staged.start, rows * staged.pitch) })
        };
        let rank = self.team.group().me;
        let steps = self.peers(round).map(|(number, peer)| MessagePair {
            send: message(number, rank, peer).map(|bytes| (peer, &*bytes)),
            receive: message(number, peer, rank).map(|bytes| (peer, bytes)),
        });
        // SAFETY: as above.
        unsafe { channel.post(steps) };
    }
}

impl Client for BandExchange<'_> {
    type Round = BandRound;

    fn relays(&self) -> bool {
        matches!(self.staging, Staging::Window(_))
    }

    fn pack(&mut self, round: &BandRound, _: usize, channel: &Channel<'_>) {
        let Subgroup { me, size, .. } = self.team.group();
        if round.chunks.start == 0 && round.pairings.start == 0 {
            let source = self.input.at(self.head.bands.range(round.band).start, 0).start;
            // SAFETY: no cell has arrived in this band's rows, and the last band has been packed.
            unsafe { self.head.run_band(round.band, [source, self.band.start]) };
        }
        self.race.borrow_mut().run(|stores| {
            for delivery in self.peers(round).filter_map(|(number, peer)| self.delivery(round, number, me, peer)) {
                // SAFETY: the round that last had this slot has ended.
                unsafe { delivery.in_band.copy_to(&delivery.staged, delivery.rows, delivery.staged.pitch, stores) };
            }
            stores.settle();
        });
        self.post(round, channel);
        let meets_itself = round.pairings.contains(&(2 * me % size));
        if meets_itself && let Some(delivery) = self.delivery(round, 0, me, me) {
            // SAFETY: the band has been read, so the places of its cells are free.
            unsafe { self.put(round, me, delivery.in_band) };
        }
        channel.poll();
    }

    fn relay(&mut self, round: &BandRound, _: usize, channel: &Channel<'_>) {
        self.put_arrivals(round);
        self.post(round, channel);
    }

    fn unpack(&mut self, round: &BandRound, _: usize, _: &Channel<'_>) {
        if !self.relays() {
            self.put_arrivals(round);
        }
    }
}
