//! The cost model of a stage, by which grids are compared and times are forecast.

use super::{Distribution, Stage, StageKind};
use crate::geometry::Precision;
use crate::machine::Machine;

/// How much slower than a fast length one with a large prime factor is.
const AWKWARD_LENGTH_FACTOR: f64 = 4.0;

fn levels(length: usize) -> f64 {
    let rough = [2, 3, 5, 7].iter().fold(length, |mut rest, &prime| {
        while rest.is_multiple_of(prime) {
            rest /= prime;
        }
        rest
    });
    (length as f64).log2() * if rough > 1 { AWKWARD_LENGTH_FACTOR } else { 1.0 }
}

pub fn stage_seconds(stage: &Stage, precision: Precision, machine: &Machine) -> f64 {
    let rates = &machine.rates;
    let (bytes, threads, ways) = (precision.bytes() as f64, machine.threads as f64, stage.ways() as f64);
    let local = stage.before.local_reals().max(stage.after.local_reals()) as f64 * bytes;
    let chain_levels: f64 = stage.chain.lines().map(|(_, line)| levels(line.length)).sum();
    let (worked, levels, sweeps, messages) = match &stage.kind {
        StageKind::Local => (local, chain_levels, 1.0, 0.0),
        StageKind::Transpose(transpose) => (local, chain_levels, 1.0, transpose.messages() as f64),
        StageKind::RoundTrip(trip) => {
            let owned = |layout: &Distribution| (trip.owned(layout, 0).count() * layout.domain.width()) as f64 * bytes;
            let messages = 2.0 * trip.rounds(&stage.before, 0) as f64 * (ways - 1.0);
            (owned(&stage.before).max(owned(&stage.after)), chain_levels, 1.0, messages)
        }
        StageKind::FourStep { axis, four_step, strip } => {
            let lines = stage.before.region(0).shape.with(*axis, 1).product() as f64;
            let dfts = four_step.method.dfts().max(1) as f64;
            let worked = lines * four_step.work_len(stage.ways()) as f64 * bytes;
            let messages = 3.0 * lines * four_step.columns.div_ceil(strip * stage.ways()) as f64 * (ways - 1.0);
            (worked, dfts * (levels(four_step.rows) + levels(four_step.columns)), 6.0 * dfts, messages)
        }
    };
    let exchanges = stage.exchanged_reals();
    let fullness = stage.before.local_reals() as f64 / stage.before.reals() as f64;
    let sent = exchanges.iter().sum::<f64>() * bytes * fullness * (1.0 - 1.0 / ways);
    let computing = worked * (levels / rates.levels + sweeps / rates.sweep) + sent / rates.packing;
    let sending = sent / (machine.link_per_core() * threads) + messages * rates.message_seconds;
    // Transfers overlap the computing of the same stage.
    (computing / threads).max(sending) + exchanges.len() as f64 * rates.exchange_seconds
}
