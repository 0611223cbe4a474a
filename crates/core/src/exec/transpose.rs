//! The transpose as a client of the pipeline: rounds travel while the next band is transformed.

use super::relay::RelayedRound;
use super::stage::RunningStage;
use super::team::Parts;
use crate::comm::CHANNELS;
use crate::exchange::OpenWindow;
use crate::exchange::pipeline::{self, Channel, Client, MessagePair};
use crate::geometry::{Region, View};
use crate::memory::{Real, StoreRace, Stores, Strided};
use crate::plan::{MOST_TRANSPOSE_SLOTS, Subgroup, Transpose, TransposeRound, WINDOW_SLOTS};

const _: () = assert!(MOST_TRANSPOSE_SLOTS <= CHANNELS, "each open round has a channel");

struct Transposing<'a, T: Real> {
    running: &'a RunningStage<'a, T>,
    plan: &'a Transpose,
    group: Subgroup,
    /// This rank's rows at the moment of the exchange.
    rows: View,
    race: StoreRace,
    /// Told of each band that is begun.
    progress: &'a mut dyn FnMut(),
}

/// One round, with the slot of the exchange buffer that it uses.
struct OpenRound<'a> {
    plan: &'a Transpose,
    group: Subgroup,
    round: &'a TransposeRound,
    slot: usize,
    /// Whether a parcel that lies in the array as it travels is received there.
    lands_at_home: bool,
    window: Option<OpenWindow<'a>>,
}

/// What goes to one peer or comes from it.
struct Parcel {
    peer: usize,
    /// The place whose buffer it is staged in.
    keeper: usize,
    /// Its offset and view in the array, and in that buffer.
    home: (usize, View),
    staged: (usize, View),
}

impl OpenRound<'_> {
    /// The parcel of the round's pairing `number`, unless this rank meets itself then or there is nothing to say.
    ///
    /// A slot has a half for what leaves and one for what arrives, each with a room for every peer of the round.
    /// Pairing s joins the places p and s − p, so p meets itself where s = 2p, modulo the group's size. That pairing
    /// has no room, and those after it in the round move down by one. In a window, a slot has only the first half, and
    /// the receiver takes the parcel from the sender's.
    fn parcel(&self, number: usize, is_incoming: bool) -> Option<Parcel> {
        let Self { plan, group, round, slot, .. } = self;
        let pairing = round.pairings.at(number);
        let place = group.partner(pairing);
        let (from, to) = if is_incoming { (place, group.me) } else { (group.me, place) };
        let values = plan.message(&round.piece, from, to);
        if from == to || values.is_empty() {
            return None;
        }
        let (keeper, half) = match self.window {
            Some(_) => (from, *slot),
            None => (group.me, 2 * slot + usize::from(is_incoming)),
        };
        let has_met_itself = round.pairings.has_among_first(number, 2 * keeper % group.size);
        let offset = half * plan.half_len() + (number - usize::from(has_met_itself)) * plan.message_len();
        Some(Parcel {
            peer: group.rank(place),
            keeper,
            home: plan.in_slot(group.rank(group.me), place, &round.piece, values),
            staged: (offset, View::packed_in_order(&values, plan.rows.domain, &plan.rows.order)),
        })
    }

    fn is_received_at_home(&self, parcel: &Parcel) -> bool {
        self.lands_at_home && parcel.home.1.span() == parcel.staged.1.span()
    }

    fn signal(&self, channel: &Channel<'_>) {
        channel.signal(self.group, self.round.pairings.all().map(|pairing| self.group.partner(pairing)));
    }

    /// Starts the transfers of a round that has been packed.
    fn post<T: Real>(&self, running: &RunningStage<'_, T>, channel: &Channel<'_>) {
        if self.window.is_some() {
            return self.signal(channel);
        }
        let end = |number: usize, is_incoming: bool| {
            let parcel = self.parcel(number, is_incoming)?;
            let is_at_home = is_incoming && self.is_received_at_home(&parcel);
            let (arena, (offset, view)) =
                if is_at_home { (running.array, parcel.home) } else { (running.exchange, parcel.staged) };
            // SAFETY: what was at home has been packed, and both places are left alone until the round is unpacked.
            Some((parcel.peer, unsafe { arena.reals(offset, view.span()) }))
        };
        let step = |number| MessagePair {
            send: end(number, false).map(|(peer, reals)| (peer, &*reals)),
            receive: end(number, true),
        };
        // SAFETY: as above.
        unsafe { channel.post((0..self.round.pairings.count).map(step)) };
    }

    /// Packs the outgoing parcels, or unpacks those that came to the exchange buffer.
    fn copy<T: Real>(&self, running: &RunningStage<'_, T>, is_incoming: bool, stores: Stores) {
        let (array, exchange) = (running.array, running.exchange);
        let pair = |number: usize| {
            let parcel = self.parcel(number, is_incoming)?;
            if is_incoming && self.is_received_at_home(&parcel) {
                return None;
            }
            let Parcel { home, staged, keeper, .. } = parcel;
            let shared = self.window.map(|window| window.of(keeper));
            let exchange = shared.as_ref().unwrap_or(exchange);
            // SAFETY: no transfer of this round is open, and each peer has a slot and a parcel of its own.
            let (home, staged) =
                unsafe { (array.block(home.0, home.1).strided(), exchange.block(staged.0, staged.1).strided()) };
            Some(if is_incoming { (home, staged) } else { (staged, home) })
        };
        // SAFETY: as above; and the array and the exchange buffer are apart.
        unsafe { running.team.copy(self.round.pairings.count, self.plan.message_len(), stores, pair) };
    }
}

pub fn run<T: Real>(running: &RunningStage<'_, T>, plan: &Transpose, progress: &mut dyn FnMut(f64)) {
    let rank = running.comm.rank();
    let (bands, mut done) = (plan.bands(rank).count() as f64, 0.0);
    let progress = &mut || {
        progress(done / bands);
        done += 1.0;
    };
    let (group, rows, race) = (plan.rows.group(plan.from, rank), plan.rows.view(rank), StoreRace::for_a_peer());
    let mut transposing = Transposing { running, plan, group, rows, race, progress };
    let depth = if running.window.is_some() { WINDOW_SLOTS } else { plan.depth };
    pipeline::run(running.comm, running.collective, &mut transposing, plan.rounds(rank).enumerate(), depth);
}

/// In a window, the peers' first signal says that they have packed. Their second, in place of a relay's messages, says
/// that they have unpacked.
impl<T: Real> Client for Transposing<'_, T> {
    /// With its number.
    type Round = (usize, TransposeRound);

    fn relays(&self) -> bool {
        self.plan.relay > 1 || self.running.window.is_some()
    }

    fn pack(&mut self, numbered @ (_, round): &Self::Round, slot: usize, channel: &Channel<'_>) {
        let Self { running, plan, .. } = *self;
        if round.opens_band {
            (self.progress)();
            if !plan.backward {
                self.transform(&round.band, &running.source.main, &self.rows, channel);
                self.shift_slots(&round.band);
            }
        }
        if plan.relay > 1 {
            return RelayedRound::new(running, plan, round, slot).pack(channel);
        }
        let open = self.open(numbered, slot, channel);
        self.race.run(|stores| open.copy(running, false, stores));
        open.post(running, channel);
    }

    fn relay(&mut self, numbered @ (_, round): &Self::Round, slot: usize, channel: &Channel<'_>) {
        if self.plan.relay > 1 {
            return RelayedRound::new(self.running, self.plan, round, slot).relay(channel);
        }
        let open = self.open(numbered, slot, channel);
        open.copy(self.running, true, Stores::Cached);
        open.signal(channel);
        self.close(round, channel);
    }

    fn unpack(&mut self, numbered @ (_, round): &Self::Round, slot: usize, channel: &Channel<'_>) {
        let Self { running, plan, .. } = *self;
        if running.window.is_some() {
            return;
        }
        if plan.relay > 1 {
            RelayedRound::new(running, plan, round, slot).unpack();
        } else {
            self.open(numbered, slot, channel).copy(running, true, Stores::Cached);
        }
        self.close(round, channel);
    }
}

impl<'a, T: Real> Transposing<'a, T> {
    fn open<'b>(
        &self,
        (number, round): &'b (usize, TransposeRound),
        slot: usize,
        channel: &Channel<'_>,
    ) -> OpenRound<'b>
    where
        'a: 'b,
    {
        let Self { plan, group, running: &RunningStage { window, .. }, .. } = *self;
        // Ranks take whichever slot is free, but in a window the peers must know which.
        let slot = if window.is_some() { number % WINDOW_SLOTS } else { slot };
        OpenRound { plan, group, round, slot, lands_at_home: window.is_none() && !channel.needs_one_buffer(), window }
    }

    /// On the way back, a band is transformed once its last round has been unpacked.
    fn close(&self, round: &TransposeRound, channel: &Channel<'_>) {
        if self.plan.backward && round.closes_band {
            self.shift_slots(&round.band);
            // SAFETY: only its address is taken.
            let rows = unsafe { self.running.array.block(0, self.rows) }.strided();
            self.transform(&round.band, &rows, &self.running.after, channel);
        }
    }

    /// A band's rows in a box that is split on the axis `from`.
    fn band_in(&self, band: &Region, held: &Region) -> Region {
        let split = self.plan.from;
        let outer = self.rows.order.iter().take_while(|&&axis| axis != split);
        let first = held.start[split] + band.start[split];
        let region = outer.fold(*held, |region, &axis| region.with(axis, band.range(axis)));
        region.with(split, first..first + band.shape[split]).intersection(held)
    }

    fn transform(&self, band: &Region, source: &Strided<'_, T>, to: &View, channel: &Channel<'_>) {
        let RunningStage { team, stage, array, .. } = self.running;
        let source = source.part(&self.band_in(band, &source.region));
        // SAFETY: no transfer is open in this band's rows, and the planner's strides keep every line to itself.
        unsafe {
            let target = array.part(0, to, self.band_in(band, &to.region));
            team.run_chain(&stage.chain, &Parts::whole(source), &target, &mut |_| channel.poll());
        }
    }

    /// Slots may be wider than the columns in them. Moves each row's columns out to their slots, or on the way
    /// back closes the gaps.
    fn shift_slots(&self, band: &Region) {
        let (plan, array, ways, rows) = (self.plan, self.running.array, self.group.size, self.rows);
        let (stride, pitch, columns) = (rows.strides[plan.to], plan.slot_pitch(), rows.region.shape[plan.to]);
        let (filled, tight) = (columns * stride, columns.div_ceil(ways) * stride);
        let region = self.band_in(band, &rows.region);
        if tight == pitch || region.is_empty() {
            return;
        }
        let inner = rows.order.iter().skip_while(|&&axis| axis != plan.to);
        let starts = inner.fold(region, |region, &axis| region.with(axis, region.start[axis]..region.start[axis] + 1));
        let (pool, slots) = (self.running.team.pool, 1..filled.div_ceil(tight));
        let shift_row = |row: &mut [T]| {
            let len = |slot: usize| tight.min(filled - slot * tight);
            if plan.backward {
                slots.clone().for_each(|slot| row.copy_within(slot * pitch..slot * pitch + len(slot), slot * tight));
            } else {
                slots
                    .clone()
                    .rev()
                    .for_each(|slot| row.copy_within(slot * tight..slot * tight + len(slot), slot * pitch));
            }
        };
        let tasks = pool.tasks_for(region.count());
        pool.for_each(tasks, &|_, task| {
            View { region: starts.piece(&rows.order, tasks, task), ..rows }.for_each_line(plan.to, |at, _| {
                // SAFETY: no transfer is open in this band's rows, and each row belongs to one task.
                shift_row(unsafe { array.reals(rows.offset(at), ways * pitch) });
            });
        });
    }
}
