//! The round trip as a client of the pipeline: while one round is transformed, the next arrives and the last goes home.

use super::stage::RunningStage;
use super::team::Parts;
use crate::exchange::pipeline::{self, Channel, Client, MessagePair};
use crate::geometry::{Region, View};
use crate::memory::{Real, StoreRace, Stores};
use crate::plan::{Distribution, RoundTrip, Subgroup, TRIP_SLOTS, TripSlot};

struct Trip<'a, T: Real> {
    running: &'a RunningStage<'a, T>,
    plan: &'a RoundTrip,
    group: Subgroup,
    slot: TripSlot,
    race: StoreRace,
    progress: &'a mut dyn FnMut(usize),
}

/// One direction of one round.
struct Hop<'a> {
    plan: &'a RoundTrip,
    group: Subgroup,
    round: usize,
    is_back: bool,
    distribution: &'a Distribution,
    /// This rank's part of the array.
    held: &'a Region,
    /// Where the lines that this rank owns lie in the exchange buffer.
    lines: Option<(usize, View)>,
    messages: usize,
    message_len: usize,
}

impl Hop<'_> {
    /// Where this rank's rows of the lines of the owner `ahead` places on lie in the exchange buffer: among the lines
    /// themselves if it is that owner, else in a message.
    fn staged(&self, ahead: usize) -> Option<(usize, View)> {
        let Some(peer) = ahead.checked_sub(1) else { return self.rows_of(0) };
        let rows = self.plan.lines(self.distribution, self.group.ahead(ahead), self.round)?.intersection(self.held);
        let view = View::packed_in_order(&rows, self.distribution.domain, &self.plan.order(self.distribution));
        (!rows.is_empty()).then_some((self.messages + peer * self.message_len, view))
    }

    /// Where the rows of the holder `ahead` places on lie among this rank's lines. They are one piece.
    fn rows_of(&self, ahead: usize) -> Option<(usize, View)> {
        let (start, lines) = self.lines?;
        let region = self.plan.message(self.distribution, self.group.ahead(ahead), self.group.ahead(0), self.round)?;
        Some((start + lines.offset(&region.start), View { region, ..lines }))
    }

    /// Moves this rank's rows of the round's lines from the source to the round's slot, or from there to the target.
    fn copy<T: Real>(&self, running: &RunningStage<'_, T>, stores: Stores) {
        let exchange = running.exchange;
        for &home in if self.is_back { running.results() } else { running.source }.iter() {
            let pair = |ahead: usize| {
                let (offset, view) = self.staged(ahead)?;
                // SAFETY: no transfer is open in this round's slot, and each owner has lines and a message of its own.
                let staged = unsafe { exchange.block(offset, view) }.strided();
                Some(if self.is_back { (home, staged) } else { (staged, home) })
            };
            // SAFETY: as above; and the exchange buffer is apart from the arrays.
            unsafe { running.team.copy(self.group.size, self.message_len, stores, pair) };
        }
    }

    fn post<T: Real>(&self, running: &RunningStage<'_, T>, channel: &Channel<'_>) {
        let end = |ahead: usize, is_owner: bool| {
            let (offset, view) = if is_owner { self.rows_of(ahead) } else { self.staged(ahead) }?;
            // SAFETY: the pieces are disjoint, and the slot is left alone until its channel has been awaited.
            Some((self.group.ahead(ahead), unsafe { running.exchange.reals(offset, view.span()) }))
        };
        // Each rank starts at its neighbour, so that none is everyone's first.
        let steps = (1..self.group.size).map(|ahead| MessagePair {
            send: end(ahead, self.is_back).map(|(peer, reals)| (peer, &*reals)),
            receive: end(self.group.size - ahead, !self.is_back),
        });
        // SAFETY: as above.
        unsafe { channel.post(steps) };
    }
}

pub fn run<T: Real>(running: &RunningStage<'_, T>, plan: &RoundTrip, progress: &mut dyn FnMut(f64)) {
    let (before, rank) = (&running.stage.before, running.comm.rank());
    let (group, slot, rounds) =
        (before.group(plan.axis, rank), plan.slot(before, &running.stage.after), plan.rounds(before, rank));
    let progress = &mut |done: usize| progress(done as f64 / rounds as f64);
    let mut trip = Trip { running, plan, group, slot, race: StoreRace::for_later(), progress };
    pipeline::run(running.comm, running.collective, &mut trip, 0..rounds, TRIP_SLOTS);
}

impl<'a, T: Real> Trip<'a, T> {
    fn hop(&self, round: usize, slot_number: usize, is_back: bool) -> Hop<'a> {
        let Self { running, plan, group, slot, .. } = *self;
        let (distribution, held) = if is_back {
            (&running.stage.after, &running.after.region)
        } else {
            (&running.stage.before, &running.before.region)
        };
        let start = slot_number * slot.len;
        let lines = plan.lines(distribution, running.comm.rank(), round).map(|lines| {
            let view = View::packed_in_order(&lines, distribution.domain, &plan.order(distribution));
            (start + if is_back { slot.results } else { 0 }, view)
        });
        let (messages, message_len) = (start + slot.messages, slot.message);
        Hop { plan, group, round, is_back, distribution, held, lines, messages, message_len }
    }
}

impl<T: Real> Client for Trip<'_, T> {
    type Round = usize;

    fn relays(&self) -> bool {
        true
    }

    fn pack(&mut self, &round: &usize, slot: usize, channel: &Channel<'_>) {
        let out = self.hop(round, slot, false);
        out.copy(self.running, Stores::Cached);
        out.post(self.running, channel);
    }

    fn relay(&mut self, &round: &usize, slot: usize, channel: &Channel<'_>) {
        let RunningStage { team, stage, exchange, .. } = self.running;
        let (out, back) = (self.hop(round, slot, false), self.hop(round, slot, true));
        if let Some((lines, results)) = out.lines.zip(back.lines) {
            // SAFETY: all rows have arrived. The results lie apart, or on the lines with the same strides.
            unsafe {
                let (source, target) = (exchange.block(lines.0, lines.1), exchange.block(results.0, results.1));
                team.run_chain(&stage.chain, &Parts::whole(source.strided()), &target, &mut |_| channel.poll());
            }
        }
        if self.plan.returns {
            back.post(self.running, channel);
        }
        (self.progress)(round + 1);
    }

    fn unpack(&mut self, &round: &usize, slot: usize, _: &Channel<'_>) {
        if self.plan.returns {
            let back = self.hop(round, slot, true);
            self.race.run(|stores| back.copy(self.running, stores));
        }
    }
}
