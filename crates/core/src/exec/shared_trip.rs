//! A round trip inside a node: each holder copies its rows into the owner's window, and later takes them from there.
//!
//! A holder's rows have the same place in every round of a slot. It fills that only after it has emptied it, which
//! was after the owner's signal. So no rank has to be told that a slot is free.

use super::stage::RunningStage;
use super::team::Parts;
use crate::exchange::OpenWindow;
use crate::exchange::pipeline::{self, Channel, Client};
use crate::geometry::{Region, View};
use crate::memory::{Block, Real, StoreRace, Stores};
use crate::plan::{RoundTrip, Subgroup, TRIP_SLOTS};

struct SharedTrip<'a, T: Real> {
    running: &'a RunningStage<'a, T>,
    plan: &'a RoundTrip,
    window: OpenWindow<'a>,
    group: Subgroup,
    /// How the lines of a full round lie in a slot, and the reals from one slot to the next.
    full: View,
    slot_len: usize,
    races: [StoreRace; 2],
    progress: &'a mut dyn FnMut(usize),
}

pub fn run<T: Real>(
    running: &RunningStage<'_, T>,
    plan: &RoundTrip,
    window: OpenWindow<'_>,
    progress: &mut dyn FnMut(f64),
) {
    let (comm, before) = (running.comm, &running.stage.before);
    let (group, rounds) = (before.group(plan.axis, comm.rank()), plan.rounds(before, comm.rank()));
    let mut trip = SharedTrip {
        running,
        plan,
        window,
        group,
        full: View::packed_in_order(&Region::whole(&plan.round_shape(before)), before.domain, &plan.order(before)),
        slot_len: plan.slot(before, before).messages,
        races: [StoreRace::for_a_peer(), StoreRace::for_later()],
        progress: &mut |done: usize| progress(done as f64 / rounds as f64),
    };
    // Before and after, the windows serve other stages.
    pipeline::meet(comm, group);
    pipeline::run(comm, None, &mut trip, 0..rounds, TRIP_SLOTS);
    pipeline::meet(comm, group);
}

impl<'a, T: Real> SharedTrip<'a, T> {
    /// Gives the lines that the owner at a place transforms in this round, where they lie in its window.
    ///
    /// # Safety
    /// As [`Block::alias`], for the values that are used.
    unsafe fn lines(&self, round: usize) -> impl Fn(usize) -> Option<Block<'a, T>> + Sync + use<'a, T> {
        let Self { plan, window, group, full, slot_len, .. } = *self;
        let before = &self.running.stage.before;
        move |place| {
            let region = plan.lines(before, group.rank(place), round)?;
            // SAFETY: the caller's promise.
            Some(unsafe { window.of(place).block(round % TRIP_SLOTS * slot_len, View { region, ..full }) })
        }
    }

    /// Moves this rank's rows of the round's lines from the source to their owners, or from those to the target.
    fn copy(&mut self, round: usize, is_back: bool) {
        let Self { running, group, slot_len, .. } = *self;
        // SAFETY: the rows are this rank's, and the owners are not at work on this slot.
        let lines = unsafe { self.lines(round) };
        self.races[usize::from(is_back)].run(|stores: Stores| {
            for &home in if is_back { running.results() } else { running.source }.iter() {
                let pair = |ahead: usize| {
                    let lines = lines((group.me + ahead) % group.size)?.strided();
                    Some(if is_back { (home, lines) } else { (lines, home) })
                };
                // SAFETY: each owner has lines of its own, and the windows are apart from the arrays.
                unsafe { running.team.copy(group.size, slot_len / group.size, stores, pair) };
            }
        });
    }
}

impl<T: Real> Client for SharedTrip<'_, T> {
    type Round = usize;

    fn relays(&self) -> bool {
        true
    }

    fn pack(&mut self, &round: &usize, _: usize, channel: &Channel<'_>) {
        self.copy(round, false);
        channel.signal(self.group, self.group.partners());
    }

    fn relay(&mut self, &round: &usize, _: usize, channel: &Channel<'_>) {
        let RunningStage { team, stage, .. } = self.running;
        // SAFETY: all holders have signalled, and leave the lines alone until this rank has.
        unsafe {
            if let Some(lines) = self.lines(round)(self.group.me) {
                team.run_chain(&stage.chain, &Parts::whole(lines.strided()), &lines, &mut |_| ());
            }
        }
        channel.signal(self.group, self.group.partners());
        (self.progress)(round + 1);
    }

    fn unpack(&mut self, &round: &usize, _: usize, _: &Channel<'_>) {
        if self.plan.returns {
            self.copy(round, true);
        }
    }
}
