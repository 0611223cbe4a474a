//! Runs a band swap as a pipeline: rounds travel while the next band is transformed.

use super::Pass;
use super::team::piece;
use crate::comm::CHANNELS;
use crate::geometry::{Region, View};
use crate::memory::{Real, StoreRace, Stores};
use crate::plan::{MOST_TRANSPOSE_SLOTS, Subgroup, Transpose, TransposeRound};

const _: () = assert!(MOST_TRANSPOSE_SLOTS <= CHANNELS, "each round in flight has a channel");

struct Swap<'a, T: Real> {
    pass: &'a Pass<'a, T>,
    plan: &'a Transpose,
    group: Subgroup,
    /// This rank's rows at the moment of the swap.
    rows: View,
}

/// One round, with the slot of the exchange buffer and the channel that it uses.
struct OpenRound<'a> {
    plan: &'a Transpose,
    group: Subgroup,
    round: TransposeRound,
    channel: usize,
    slot: usize,
}

/// What goes to one peer or comes from it.
struct Message {
    peer: usize,
    /// Its offset and view in the array, and in the exchange buffer.
    home: (usize, View),
    staged: (usize, View),
}

impl Message {
    /// Whether it lies in the array as it travels, so that it can be received there.
    fn is_packed_at_home(&self) -> bool {
        self.home.1.span() == self.staged.1.span()
    }
}

impl OpenRound<'_> {
    /// The message of the round's turn `number`, unless this rank meets itself then or there is nothing to say.
    fn message(&self, number: usize, is_incoming: bool) -> Option<Message> {
        let Self { plan, group, round, slot, .. } = self;
        let turn = round.turns.start + number;
        let place = group.partner(turn);
        let (from, to) = if is_incoming { (place, group.me) } else { (group.me, place) };
        let values = Some(plan.message(&round.piece, from, to)).filter(|values| from != to && !values.is_empty())?;
        let alone = 2 * group.me % group.size;
        let room = number - usize::from((round.turns.start..turn).contains(&alone));
        let offset = ((2 * slot + usize::from(is_incoming)) * plan.peers() + room) * plan.message_len();
        Some(Message {
            peer: group.rank(place),
            home: plan.in_slot(group.rank(group.me), place, &round.piece, values),
            staged: (offset, View::packed_in_order(&values, plan.rows.domain, &plan.rows.order)),
        })
    }
}

pub fn run<T: Real>(pass: &Pass<'_, T>, plan: &Transpose, progress: &mut dyn FnMut(f64)) {
    let rank = pass.comm.rank();
    let swap = Swap { pass, plan, group: plan.rows.group(plan.a, rank), rows: plan.rows.view(rank) };
    let (bands, mut done) = (plan.bands(rank).count() as f64, 0.0);
    // By channel, which rounds take in turn.
    let mut travelling: [Option<OpenRound<'_>>; MOST_TRANSPOSE_SLOTS] = [const { None }; _];
    let (mut started, mut finished, mut race) = (0, 0, StoreRace::for_a_peer());
    for round in plan.rounds(rank) {
        if round.opens_band {
            progress(done / bands);
            done += 1.0;
            if !plan.backward {
                swap.transform(&round.band, &pass.before, &swap.rows);
                swap.shift_slots(&round.band);
            }
        }
        // Where messages are quick, two slots do, and stay in cache.
        let is_free = |slot: &usize| travelling.iter().flatten().all(|flight| flight.slot != *slot);
        let slot = (0..plan.depth).find(is_free).expect("one slot is free");
        let channel = started % plan.depth;
        let flight = travelling[channel].insert(OpenRound { plan, group: swap.group, round, channel, slot });
        race.run(|stores| swap.copy(flight, false, stores));
        swap.post(flight);
        started += 1;
        while finished + 1 < started && (finished + plan.depth == started || pass.comm.is_done(finished % plan.depth)) {
            travelling[finished % plan.depth].take().inspect(|oldest| swap.finish(oldest));
            finished += 1;
        }
    }
    (finished..started).flat_map(|number| &travelling[number % plan.depth]).for_each(|flight| swap.finish(flight));
}

impl<T: Real> Swap<'_, T> {
    /// A band's rows in a view that is split on `a`.
    fn band_in(&self, band: &Region, view: &View) -> Region {
        let (a, outer) = (self.plan.a, view.order.iter().take_while(|&&axis| axis != self.plan.a));
        let first = view.region.start[a] + band.start[a];
        let region = outer.fold(view.region, |region, &axis| region.with(axis, band.range(axis)));
        region.with(a, first..first + band.shape[a]).intersection(&view.region)
    }

    fn transform(&self, band: &Region, from: &View, to: &View) {
        let Pass { comm, team, stage, array, .. } = self.pass;
        // SAFETY: no transfer is open in this band's rows, and the planner's strides keep every line to itself.
        let (source, target) =
            unsafe { (array.part(0, from, self.band_in(band, from)), array.part(0, to, self.band_in(band, to))) };
        team.run_chain(&stage.chain, source, target, &mut |_| comm.poll());
    }

    /// Slots may be wider than the columns in them. Moves each row's columns out to their slots, or on the way
    /// back closes the gaps.
    fn shift_slots(&self, band: &Region) {
        let (plan, array, ways, rows) = (self.plan, self.pass.array, self.group.size, self.rows);
        let (stride, pitch) = (rows.strides[plan.b], plan.slot_pitch());
        let (filled, tight) = (rows.region.shape[plan.b] * stride, rows.region.shape[plan.b].div_ceil(ways) * stride);
        let region = self.band_in(band, &rows);
        if tight == pitch || region.is_empty() {
            return;
        }
        let inner = rows.order.iter().skip_while(|&&axis| axis != plan.b);
        let starts = inner.fold(region, |region, &axis| region.with(axis, region.start[axis]..region.start[axis] + 1));
        let tasks = self.pass.team.tasks(region.count());
        self.pass.team.pool.for_each(tasks, &|_, task| {
            View { region: piece(&View { region: starts, ..rows }, tasks, task), ..rows }.for_each_line(
                plan.b,
                |at, _| {
                    // SAFETY: no transfer is open in this band's rows, and each row belongs to one task.
                    let row = unsafe { array.reals(rows.offset(at), ways * pitch) };
                    let slots = 1..filled.div_ceil(tight);
                    let len = |slot: usize| tight.min(filled - slot * tight);
                    if plan.backward {
                        slots.for_each(|slot| row.copy_within(slot * pitch..slot * pitch + len(slot), slot * tight));
                    } else {
                        slots
                            .rev()
                            .for_each(|slot| row.copy_within(slot * tight..slot * tight + len(slot), slot * pitch));
                    }
                },
            );
        });
    }

    /// Packs a round's outgoing messages, or unpacks those that came to the exchange buffer.
    fn copy(&self, flight: &OpenRound<'_>, is_incoming: bool, stores: Stores) {
        let (array, exchange) = (self.pass.array, self.pass.exchange);
        let pair = |number: usize| {
            let message = flight.message(number, is_incoming).filter(|it| !(is_incoming && it.is_packed_at_home()))?;
            let Message { home, staged, .. } = message;
            // SAFETY: no transfer of this round is open, and each peer has a slot and a message of its own.
            let (home, staged) = unsafe { (array.block(home.0, home.1), exchange.block(staged.0, staged.1)) };
            Some(if is_incoming { (home, staged) } else { (staged, home) })
        };
        // SAFETY: as above; and the array and the exchange buffer are apart.
        unsafe { self.pass.team.copy(flight.round.turns.len(), self.plan.message_len(), stores, pair) };
    }

    /// Starts the transfers of a round that has been packed.
    fn post(&self, flight: &OpenRound<'_>) {
        let Pass { comm, array, exchange, .. } = self.pass;
        let messages =
            |is_incoming| (0..flight.round.turns.len()).filter_map(move |it| flight.message(it, is_incoming));
        for message in messages(true) {
            let (arena, (offset, view)) =
                if message.is_packed_at_home() { (array, message.home) } else { (exchange, message.staged) };
            // SAFETY: what was in the slot has been packed, and both places are left alone until `finish`.
            unsafe { comm.receive(flight.channel, message.peer, arena.reals(offset, view.span())) };
        }
        for Message { peer, staged: (offset, view), .. } in messages(false) {
            // SAFETY: the message is left alone until `finish`.
            unsafe { comm.send(flight.channel, peer, exchange.reals(offset, view.span())) };
        }
    }

    fn finish(&self, flight: &OpenRound<'_>) {
        self.pass.comm.wait(flight.channel);
        self.copy(flight, true, Stores::Cached);
        if self.plan.backward && flight.round.closes_band {
            self.shift_slots(&flight.round.band);
            self.transform(&flight.round.band, &self.rows, &self.pass.after);
        }
    }
}
