//! The cost model, by which grids are compared and times are forecast. It knows nothing of the actual machine.

use super::{Layout, Motion, Stage};
use crate::geometry::Precision;

/// One core's rate through the levels of an FFT, in bytes of data times log₂ of the length.
const LEVEL_BYTES_PER_SECOND: f64 = 60e9;
/// One core's rate through a pass that reads and writes the array.
const SWEEP_BYTES_PER_SECOND: f64 = 8e9;
/// One core's rate of packing and unpacking messages.
const PACK_BYTES_PER_SECOND: f64 = 8e9;
/// One core's share of its node's link: 100 Gbit/s among 32.
const LINK_BYTES_PER_SECOND: f64 = 0.4e9;
const MESSAGE_SECONDS: f64 = 5e-6;
/// What an exchange costs in waiting for the slowest rank.
const EXCHANGE_SECONDS: f64 = 100e-6;
pub const FILE_BYTES_PER_SECOND: f64 = 1e9;
/// The cost of each separate piece of a file that is read or written.
pub const FILE_RUN_SECONDS: f64 = 20e-6;
/// A run that is written shares pages, stripes and locks with other ranks' runs. So up to this many of its bytes
/// cost this many times more than the rest.
const CONTENDED_BYTES: usize = 512 << 10;
const CONTENTION: f64 = 3.0;
/// How much slower than a fast length one with a large prime factor is.
const AWKWARD_LENGTH_FACTOR: f64 = 4.0;

/// The rates behind a forecast, in words.
pub fn assumptions() -> String {
    let [sweep, link, file] =
        [SWEEP_BYTES_PER_SECOND, LINK_BYTES_PER_SECOND, FILE_BYTES_PER_SECOND].map(|rate| rate / 1e9);
    format!("{sweep} GB/s of memory and {link} GB/s of network per core, and {file} GB/s of disk per rank")
}

fn levels(length: usize) -> f64 {
    let rough = [2, 3, 5, 7].iter().fold(length, |mut rest, &prime| {
        while rest.is_multiple_of(prime) {
            rest /= prime;
        }
        rest
    });
    (length as f64).log2() * if rough > 1 { AWKWARD_LENGTH_FACTOR } else { 1.0 }
}

pub fn stage_seconds(stage: &Stage, precision: Precision, threads: usize) -> f64 {
    let (bytes, threads, ways) = (precision.bytes() as f64, threads as f64, stage.ways() as f64);
    let local = stage.before.local_reals().max(stage.after.local_reals()) as f64 * bytes;
    let chain_levels: f64 = stage.chain.lines().map(|(_, line)| levels(line.length)).sum();
    let (worked, levels, sweeps, messages) = match &stage.motion {
        Motion::Local => (local, chain_levels, 1.0, 0.0),
        Motion::BandSwap(swap) => (local, chain_levels, 1.0, swap.messages() as f64),
        Motion::RoundTrip(trip) => {
            let owned = |layout: &Layout| (trip.owned(layout, 0).count() * layout.domain.width()) as f64 * bytes;
            let messages = 2.0 * trip.rounds(&stage.before, 0) as f64 * (ways - 1.0);
            (owned(&stage.before).max(owned(&stage.after)), chain_levels, 1.0, messages)
        }
        Motion::Long { axis, recipe, strip } => {
            let lines = stage.before.region(0).shape.with(*axis, 1).product() as f64;
            let legs = recipe.method.legs().max(1) as f64;
            let worked = lines * recipe.work_len(stage.ways()) as f64 * bytes;
            let messages = 3.0 * lines * recipe.columns.div_ceil(strip * stage.ways()) as f64 * (ways - 1.0);
            (worked, legs * (levels(recipe.rows) + levels(recipe.columns)), 6.0 * legs, messages)
        }
    };
    let exchanges = stage.exchanged_reals();
    let fullness = stage.before.local_reals() as f64 / stage.before.reals() as f64;
    let sent = exchanges.iter().sum::<f64>() * bytes * fullness * (1.0 - 1.0 / ways);
    let computing =
        worked * (levels / LEVEL_BYTES_PER_SECOND + sweeps / SWEEP_BYTES_PER_SECOND) + sent / PACK_BYTES_PER_SECOND;
    let sending = sent / (LINK_BYTES_PER_SECOND * threads) + messages * MESSAGE_SECONDS;
    // Transfers overlap the computing of the same stage.
    (computing / threads).max(sending) + exchanges.len() as f64 * EXCHANGE_SECONDS
}

/// The pieces of a contiguous file that the fullest rank holds, and the bytes of each.
fn runs(layout: &Layout, precision: Precision) -> (usize, usize) {
    let local = layout.region(0).shape;
    let innermost_cut = (0..local.len()).rfind(|&axis| local[axis] < layout.shape[axis]).unwrap_or(0);
    let runs: usize = local[..innermost_cut].iter().product();
    (runs, layout.local_reals() * precision.bytes() / runs)
}

/// The time for the fullest rank to read its part of a contiguous file.
pub fn read_seconds(layout: &Layout, precision: Precision) -> f64 {
    let (runs, bytes) = runs(layout, precision);
    runs as f64 * (bytes as f64 / FILE_BYTES_PER_SECOND + FILE_RUN_SECONDS)
}

/// The time for it to write that part.
pub fn write_seconds(layout: &Layout, precision: Precision) -> f64 {
    let (runs, bytes) = runs(layout, precision);
    let contended = (runs - 1) * bytes.min(CONTENDED_BYTES);
    read_seconds(layout, precision) + CONTENTION * contended as f64 / FILE_BYTES_PER_SECOND
}
