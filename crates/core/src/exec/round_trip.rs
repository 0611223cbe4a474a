//! Runs a round trip as a pipeline: while one round is transformed, the next arrives and the last goes home.

use super::Pass;
use crate::geometry::{Region, View};
use crate::memory::{Real, StoreRace, Stores};
use crate::plan::{Distribution, RoundTrip, Subgroup, TRIP_SLOTS, TripSlot};

struct Trip<'a, T: Real> {
    pass: &'a Pass<'a, T>,
    plan: &'a RoundTrip,
    group: Subgroup,
    slot: TripSlot,
}

/// One direction of one round.
struct Leg<'a> {
    plan: &'a RoundTrip,
    group: Subgroup,
    round: usize,
    layout: &'a Distribution,
    /// This rank's part of the array.
    held: &'a View,
    channel: usize,
    /// Where the lines that this rank owns lie in the exchange buffer.
    lines: Option<(usize, View)>,
    messages: usize,
    message_len: usize,
}

impl Leg<'_> {
    /// Where this rank's rows of the lines of the owner `ahead` places on lie in the exchange buffer: among the lines
    /// themselves if it is that owner, else in a message.
    fn staged(&self, ahead: usize) -> Option<(usize, View)> {
        let Some(peer) = ahead.checked_sub(1) else { return self.rows_of(0) };
        let rows = self.plan.lines(self.layout, self.rank(ahead), self.round)?.intersection(&self.held.region);
        let view = View::packed_in_order(&rows, self.layout.domain, &self.plan.order(self.layout));
        (!rows.is_empty()).then_some((self.messages + peer * self.message_len, view))
    }

    /// Where the rows of the holder `ahead` places on lie among this rank's lines. They are one piece.
    fn rows_of(&self, ahead: usize) -> Option<(usize, View)> {
        let (start, lines) = self.lines?;
        let region = self.plan.message(self.layout, self.rank(ahead), self.rank(0), self.round)?;
        Some((start + lines.offset(&region.start), View { region, ..lines }))
    }

    fn rank(&self, ahead: usize) -> usize {
        self.group.rank((self.group.me + ahead) % self.group.size)
    }
}

pub fn run<T: Real>(pass: &Pass<'_, T>, plan: &RoundTrip, progress: &mut dyn FnMut(f64)) {
    let (before, rank) = (&pass.stage.before, pass.comm.rank());
    let trip = Trip { pass, plan, group: before.group(plan.axis, rank), slot: plan.slot(before, &pass.stage.after) };
    let (rounds, mut race) = (plan.rounds(before, rank), StoreRace::for_later());
    for step in 0..rounds + 2 {
        let round = |behind: usize| step.checked_sub(behind).filter(|&round| round < rounds);
        if let Some(round) = round(0) {
            let out = trip.leg(round, false);
            trip.copy(&out, false, Stores::Cached);
            trip.post(&out, false);
        }
        if let Some(round) = round(1) {
            trip.transform(round);
            progress((round + 1) as f64 / rounds as f64);
        }
        if let Some(round) = round(2).filter(|_| plan.returns) {
            let back = trip.leg(round, true);
            pass.comm.wait(back.channel);
            race.run(|stores| trip.copy(&back, true, stores));
        }
    }
}

impl<T: Real> Trip<'_, T> {
    fn leg(&self, round: usize, is_back: bool) -> Leg<'_> {
        let Self { pass, plan, group, slot } = *self;
        let (layout, held) =
            if is_back { (&pass.stage.after, &pass.after) } else { (&pass.stage.before, &pass.before) };
        let start = round % TRIP_SLOTS * slot.len;
        let place = |lines: Region| {
            let view = View::packed_in_order(&lines, layout.domain, &plan.order(layout));
            (start + if is_back { slot.results } else { 0 }, view)
        };
        Leg {
            plan,
            group,
            round,
            layout,
            held,
            channel: round % TRIP_SLOTS + if is_back { TRIP_SLOTS } else { 0 },
            lines: plan.lines(layout, pass.comm.rank(), round).map(place),
            messages: start + slot.messages,
            message_len: slot.message,
        }
    }

    /// Moves this rank's rows of a round's lines from the array to the round's slot, or back.
    fn copy(&self, leg: &Leg<'_>, is_back: bool, stores: Stores) {
        let (array, exchange) = (self.pass.array, self.pass.exchange);
        let pair = |ahead: usize| {
            let (offset, view) = leg.staged(ahead)?;
            // SAFETY: no transfer is open in this round's slot, and each owner has lines and a message of its own.
            let (staged, home) = unsafe { (exchange.block(offset, view), array.part(0, leg.held, view.region)) };
            Some(if is_back { (home, staged) } else { (staged, home) })
        };
        // SAFETY: as above; and the array and the exchange buffer are apart.
        unsafe { self.pass.team.copy(self.group.size, self.slot.message, stores, pair) };
    }

    fn post(&self, leg: &Leg<'_>, is_back: bool) {
        let Pass { comm, exchange, .. } = self.pass;
        let size = self.group.size;
        let end = |ahead: usize, is_owner: bool| if is_owner { leg.rows_of(ahead) } else { leg.staged(ahead) };
        // Each rank starts at its neighbour, so that none is everyone's first.
        for ahead in (1..size).rev() {
            if let Some((offset, view)) = end(ahead, !is_back) {
                // SAFETY: the pieces are disjoint, and the slot is left alone until its channel has been awaited.
                unsafe { comm.receive(leg.channel, leg.rank(ahead), exchange.reals(offset, view.span())) };
            }
        }
        for ahead in 1..size {
            if let Some((offset, view)) = end(ahead, is_back) {
                // SAFETY: as for the receives.
                unsafe { comm.send(leg.channel, leg.rank(ahead), exchange.reals(offset, view.span())) };
            }
        }
    }

    fn transform(&self, round: usize) {
        let Pass { comm, team, stage, exchange, .. } = self.pass;
        let (out, back) = (self.leg(round, false), self.leg(round, true));
        comm.wait(out.channel);
        if let Some((lines, results)) = out.lines.zip(back.lines) {
            // SAFETY: all rows have arrived. The results lie apart, or on the lines with the same strides.
            let (source, target) = unsafe { (exchange.block(lines.0, lines.1), exchange.block(results.0, results.1)) };
            team.run_chain(&stage.chain, source, target, &mut |_| comm.poll());
        }
        if self.plan.returns {
            self.post(&back, true);
        }
    }
}
