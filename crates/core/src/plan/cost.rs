//! The cost model of a stage, by which grids are compared and times are forecast.

use super::{Distribution, Stage, StageKind};
use crate::geometry::Precision;
use crate::machine::{ExchangeMethod, Machine};

/// How much slower than a fast length one with a large prime factor is.
const AWKWARD_LENGTH_FACTOR: f64 = 4.0;
/// What an exchange costs in waiting for the slowest rank, in latencies.
const WAITING: f64 = 50.0;

/// In seconds, on the fullest rank.
#[derive(Clone, Copy, Debug)]
pub struct StageCost {
    /// The transforms and their sweeps through memory.
    pub transforming: f64,
    /// The cores' part in exchanges: packing, posting, and all that stays inside a node.
    pub copying: f64,
    /// On the node's link.
    pub sending: f64,
    pub seconds: f64,
    /// The bytes of a full message between nodes, if the stage sends any.
    pub message_bytes: Option<usize>,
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

/// How a stage goes about its work.
struct StageWork {
    /// Reals that are transformed, and how many levels and sweeps they go through.
    reals: usize,
    levels: f64,
    sweeps: f64,
    /// Messages to each peer, and the reals in a full one.
    messages: usize,
    message_len: usize,
    /// In how many parts the work is cut, of which one travels while the next is computed.
    parts: usize,
    /// The neighbours whose messages to a node are sent as one.
    relay: usize,
}

impl StageWork {
    /// A vector has a lane for each of this many strided lines.
    fn of(stage: &Stage, lanes: usize) -> Self {
        let reals = stage.before.local_reals().max(stage.after.local_reals());
        let chain_levels = match stage.chain.lines().map(|line| line.1).collect::<Vec<_>>()[..] {
            [forward, repeat, backward] if stage.chain.fan_out().is_some() => {
                let all = levels(forward.length) + repeat.output.len as f64 * levels(backward.length);
                all * stage.before.local_reals() as f64 / reals as f64
            }
            ref lines => lines.iter().map(|line| levels(line.length)).sum(),
        };
        let sweeps = if stage.chain.links.is_empty() { 0.5 } else { 1.0 };
        let local = Self { reals, levels: chain_levels, sweeps, messages: 0, message_len: 0, parts: 1, relay: 1 };
        match &stage.kind {
            StageKind::Local => local,
            StageKind::Transpose(it) => {
                let (messages, message_len) = (it.messages_to_each(), it.relay * it.message_len());
                Self { messages, message_len, parts: it.bands(0).count(), relay: it.relay, ..local }
            }
            StageKind::RoundTrip(trip) => {
                let owned = |state: &Distribution| trip.most_owned(state).count() * state.domain.width();
                let (reals, parts) = (owned(&stage.before).max(owned(&stage.after)), trip.most_rounds(&stage.before));
                // A few strided lines take as long as a full vector of them.
                let lines = trip.round_shape(&stage.before).with(trip.axis, 1).product();
                let levels = chain_levels * (lanes as f64 / lines as f64).max(1.0);
                Self { reals, levels, messages: 2 * parts, message_len: stage.open_messages().1, parts, ..local }
            }
            StageKind::FourStep { axis, four_step, striping } => {
                let (lines, ways) = (stage.before.fullest().with(*axis, 1).product(), stage.ways());
                let dfts = four_step.method.dfts().max(1) as f64;
                Self {
                    reals: lines * 2 * striping.columns[0].div_ceil(ways) * striping.columns[1],
                    levels: dfts * (levels(four_step.rows) + levels(four_step.columns)),
                    sweeps: 4.0 * dfts,
                    messages: 3 * lines.div_ceil(striping.bundle) * striping.rounds(0),
                    message_len: striping.strip_len().div_ceil(ways),
                    ..local
                }
            }
        }
    }
}

/// The part of a rank's peers, itself among them, that lie on other nodes.
fn remote_share(stage: &Stage, machine: &Machine) -> f64 {
    let (group, nodes) = (stage.subgroup(0), &machine.nodes);
    let (ways, run) = (group.size as f64, nodes.run_of_neighbours(group.size, group.step));
    if run > 1 || group.step >= nodes.group {
        return 1.0 - run as f64 / ways;
    }
    // A grid that does not line up has subgroups that straddle nodes, and the others wait for those.
    1.0 - (nodes.group as f64 / group.step as f64).min(ways / 2.0).max(1.0) / ways
}

impl StageCost {
    pub fn of(stage: &Stage, precision: Precision, machine: &Machine) -> Self {
        let lanes = machine.vector_bytes / precision.bytes();
        let (rates, work, remote) = (&machine.rates, StageWork::of(stage, lanes), remote_share(stage, machine));
        let (real, threads, ways) = (precision.bytes() as f64, machine.threads as f64, stage.ways() as f64);
        let transforming =
            work.reals as f64 * real * (work.levels / rates.levels + work.sweeps / rates.memory) / threads;

        let exchanges = stage.exchanged_reals();
        let all_bytes = exchanges.iter().sum::<f64>() * real;
        let mine = all_bytes * stage.before.local_reals() as f64 / stage.before.reals() as f64;
        let (leaving, relay) = (1.0 - 1.0 / ways, work.relay as f64);
        // A relay passes all through a neighbour, which packs it again.
        let (packed, in_node) = if work.relay > 1 { (1.5, 1.0 - 1.0 / relay) } else { (leaving, leaving - remote) };
        let (messages, remote_messages) =
            (work.messages as f64 * ways / relay, work.messages as f64 * ways * remote / relay);
        let copying = mine * (packed / threads + in_node) / rates.memory + messages * rates.latency;

        // A node's ranks share its link, on which a message also takes half a latency.
        let sharing = machine.nodes.most_ranks.min(stage.before.active_ranks()) as f64;
        let per_rank = all_bytes / stage.before.active_ranks() as f64;
        let sending = sharing * (per_rank * remote / machine.link_rate() + remote_messages * rates.latency / 2.0);

        let (computing, parts) =
            (transforming + copying, if machine.exchange == ExchangeMethod::Pairwise { work.parts } else { 1 });
        let overlapped = computing.max(sending) + computing.min(sending) / parts as f64;
        let seconds = overlapped + exchanges.len() as f64 * WAITING * rates.latency;
        let message_bytes = (remote > 0.0).then_some(work.message_len * precision.bytes());
        Self { transforming, copying, sending, seconds, message_bytes }
    }
}
