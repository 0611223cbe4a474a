//! A rank's part of a schedule as a trace that SimGrid replays: its messages between nodes, in the pipeline's order.
//!
//! What the cores do, which includes the messages inside a node, is time by the cost model, as flops of a host of 1 Gf.

use std::fmt::Write;

use super::pipeline::{self, Channel, Client};
use crate::comm::Comm;
use crate::machine::{ExchangeMethod, Machine};
use crate::plan::{MOST_OPEN_STEPS, PlannedRound, PlannedStep, Schedule};

struct Tracer<'a> {
    text: String,
    rank: usize,
    machine: &'a Machine,
    real_bytes: usize,
    /// Seconds for each part of the transforms, and for each round's copies.
    transforming: f64,
    copying: f64,
    relays: bool,
    /// For each slot, the sender and the receiver of each open transfer.
    open: Vec<Vec<(usize, usize)>>,
}

pub fn trace(schedule: &Schedule, rank: usize) -> String {
    let (machine, mut text) = (schedule.machine(), format!("{rank} init\n"));
    if rank < schedule.input().active_ranks() {
        for (stage, cost) in schedule.stages().iter().zip(schedule.costs()) {
            let rounds: Vec<_> = stage.rounds(rank, 1).collect();
            let parts: usize = rounds.iter().flat_map(|round| round.transforms).sum();
            let mut tracer = Tracer {
                text,
                rank,
                machine,
                real_bytes: schedule.precision().bytes(),
                transforming: cost.transforming / parts as f64,
                copying: cost.copying / rounds.len() as f64,
                relays: rounds.iter().any(|round| !round.hops[1].is_empty() || round.transforms[1] > 0),
                open: vec![Vec::new(); stage.depth()],
            };
            // Alone, every round seems to have ended when it is tested. So the trace waits as early as a rank may.
            pipeline::run(&Comm::alone(), None, &mut tracer, rounds.into_iter(), stage.depth());
            text = tracer.text;
        }
    }
    text + &format!("{rank} finalize\n")
}

impl Tracer<'_> {
    fn line(&mut self, action: std::fmt::Arguments<'_>) {
        _ = writeln!(self.text, "{} {action}", self.rank);
    }

    fn compute(&mut self, parts: usize, rounds: f64) {
        let flops = (parts as f64 * self.transforming + rounds * self.copying) * 1e9;
        if flops > 0.0 {
            self.line(format_args!("compute {flops:.0}"));
        }
    }

    fn post(&mut self, steps: &[PlannedStep], slot: usize) {
        let (me, machine) = (self.rank, self.machine);
        for (number, PlannedStep { sent, received }) in steps.iter().enumerate() {
            if number % MOST_OPEN_STEPS == 0 && machine.exchange == ExchangeMethod::Pairwise {
                self.wait(slot);
            }
            for (action, &(peer, reals), ends) in [("irecv", received, (received.0, me)), ("isend", sent, (me, sent.0))]
            {
                if reals > 0 && !machine.nodes.are_neighbours(me, peer) {
                    let bytes = reals * self.real_bytes;
                    self.line(format_args!("{action} {peer} {slot} {bytes}"));
                    self.open[slot].push(ends);
                }
            }
        }
        if machine.exchange == ExchangeMethod::Alltoallv {
            self.wait(slot);
        }
    }

    fn wait(&mut self, slot: usize) {
        for (sender, receiver) in std::mem::take(&mut self.open[slot]) {
            self.line(format_args!("wait {sender} {receiver} {slot}"));
        }
    }
}

impl Client for Tracer<'_> {
    type Round = PlannedRound;

    fn relays(&self) -> bool {
        self.relays
    }

    fn pack(&mut self, round: &PlannedRound, slot: usize, _: &Channel<'_>) {
        self.compute(round.transforms[0], 0.5);
        self.post(&round.hops[0], slot);
    }

    fn relay(&mut self, round: &PlannedRound, slot: usize, _: &Channel<'_>) {
        self.wait(slot);
        self.compute(round.transforms[1], 0.0);
        self.post(&round.hops[1], slot);
    }

    fn unpack(&mut self, round: &PlannedRound, slot: usize, _: &Channel<'_>) {
        self.wait(slot);
        self.compute(round.transforms[2], 0.5);
    }
}
