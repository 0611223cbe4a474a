//! What the planner knows of the machine. A plan is a pure function of a program and of this, on which the ranks agree.

use serde::{Deserialize, Serialize};

use crate::caches::Caches;

const KIB: usize = 1 << 10;

/// A run that is written shares pages, stripes and locks with other ranks' runs. So up to this many of its bytes
/// cost this many times more than the rest: within one node, and where locks pass between nodes.
const CONTENDED_BYTES: usize = 512 * KIB;
/// How much slower than reading it is to decode a chunk.
const DECODING_SLOWDOWN: f64 = 8.0;
const CONTENTION: [f64; 2] = [0.5, 3.0];
/// Few networks keep their rate as all nodes talk to all. On eight times the nodes, a link gets half as much through.
const CONGESTION: f64 = 1.0 / 3.0;
const ASSUMED_CORES_PER_NODE: usize = 32;

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub ranks: usize,
    /// In each rank.
    pub threads: usize,
    pub nodes: Nodes,
    /// The widest vector, which is also a cache line.
    pub vector_bytes: usize,
    /// The cache that is a core's own, and its part of the one that cores share.
    pub core_cache: usize,
    pub shared_cache: usize,
    /// Below this, a message costs more in latency than in bandwidth.
    pub smallest_message: usize,
    /// In values: a longer line is transformed as a matrix.
    pub longest_line: usize,
    /// The most that a rank may hold of an array at once, whatever its memory.
    pub largest_array: Option<usize>,
    pub rates: Rates,
    pub exchange: ExchangeMethod,
}

/// How a round's messages are handed to MPI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(ascii_case_insensitive)]
pub enum ExchangeMethod {
    /// Each by itself, so that they travel while the next round is computed.
    #[default]
    Pairwise,
    /// In one blocking `MPI_Alltoallv`, which a site's vendor may have tuned.
    Alltoallv,
}

/// Which ranks share a node. The first `grouped` ranks come in *groups* of neighbours, each group on one node.
///
/// Where all nodes hold as many ranks, a group is a node. Otherwise a node holds one group or more, and a few ranks
/// may be left over. Those come last, where a grid may leave them idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nodes {
    pub count: usize,
    /// On the fullest node.
    pub most_ranks: usize,
    /// The ranks in a group.
    pub group: usize,
    pub grouped: usize,
}

impl Nodes {
    /// At most one rank in this many is left over.
    const LEFT_OVER: usize = 16;

    /// Nodes with these numbers of ranks. The first has a group, so that rank 0 can keep its place.
    pub fn of(sizes: &[usize]) -> Self {
        let ranks: usize = sizes.iter().sum();
        let grouped = |group: usize| sizes.iter().map(|size| size / group * group).sum::<usize>();
        let group = (1..=sizes[0]).rfind(|&group| ranks - grouped(group) <= ranks / Self::LEFT_OVER).unwrap_or(1);
        let most_ranks = sizes.iter().copied().max().unwrap_or(1);
        Self { count: sizes.len(), most_ranks, group, grouped: grouped(group) }
    }

    /// Nodes that are filled one after another.
    pub fn filled(ranks: usize, per_node: usize) -> Self {
        let (ranks, per_node) = (ranks.max(1), per_node.clamp(1, ranks.max(1)));
        let (full, rest) = (ranks / per_node, ranks % per_node);
        if rest <= ranks / Self::LEFT_OVER {
            return Self {
                count: ranks.div_ceil(per_node),
                most_ranks: per_node,
                group: per_node,
                grouped: ranks - rest,
            };
        }
        Self::of(&[vec![per_node; full], vec![rest]].concat())
    }

    /// Whether two ranks are known to share a node.
    pub fn are_neighbours(&self, first: usize, second: usize) -> bool {
        self.count == 1 || (first / self.group == second / self.group && first.max(second) < self.grouped)
    }

    /// Of `ways` ranks that lie `step` apart, how many in a row share a node, wherever in a grid they start.
    /// That is 1 unless the grid lines up with the groups.
    pub fn run_of_neighbours(&self, ways: usize, step: usize) -> usize {
        let span = ways * step;
        if self.count == 1 || self.group.is_multiple_of(span) {
            ways
        } else if self.group.is_multiple_of(step) && span.is_multiple_of(self.group) {
            self.group / step
        } else {
            1
        }
    }
}

/// In bytes per second, unless said otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    /// Of one core through the levels of an FFT, counting the data once for each factor of 2 in the length.
    pub levels: f64,
    /// Of one core through a pass that reads and writes an array, while all cores of its node do so.
    pub memory: f64,
    /// Of one node each way, while `link_nodes` nodes all talk to each other.
    pub link: f64,
    pub link_nodes: usize,
    /// The seconds that a short message takes between nodes.
    pub latency: f64,
    /// Of the file system: for a whole job, for one node, and for one rank.
    pub file_total: f64,
    pub file_per_node: f64,
    pub file_per_rank: f64,
    /// The cost of each separate run of a file that is read or written.
    pub file_run_seconds: f64,
}

impl Rates {
    /// A modest cluster.
    pub const ASSUMED: Self = Self {
        levels: 60e9,
        memory: 5e9,
        link: 12.5e9,
        link_nodes: 4,
        latency: 2e-6,
        file_total: 10e9,
        file_per_node: 2e9,
        file_per_rank: 1e9,
        file_run_seconds: 20e-6,
    };
}

impl Machine {
    /// This many ranks and threads on common servers.
    pub fn new(ranks: usize, threads: usize) -> Self {
        Self {
            ranks,
            threads,
            nodes: Nodes::filled(ranks, ASSUMED_CORES_PER_NODE / threads.max(1)),
            vector_bytes: 64,
            core_cache: Caches::COMMON.own,
            shared_cache: Caches::COMMON.shared,
            smallest_message: 64 * KIB,
            longest_line: 1 << 18,
            largest_array: None,
            rates: Rates::ASSUMED,
            exchange: ExchangeMethod::Pairwise,
        }
    }

    /// With caches and messages of a few values, so that a test's small arrays take the paths of large ones.
    pub fn tiny(ranks: usize, threads: usize) -> Self {
        let common = Self::new(ranks, threads);
        Self { vector_bytes: 8, core_cache: 256, shared_cache: KIB, smallest_message: 16, longest_line: 24, ..common }
    }

    /// What a node's link carries while all of this machine's nodes talk to each other.
    pub fn link_rate(&self) -> f64 {
        let growth = self.nodes.count as f64 / self.rates.link_nodes as f64;
        self.rates.link / growth.max(1.0).powf(CONGESTION)
    }

    /// One rank's part of the file system's rate, while all ranks use it.
    pub fn file_rate(&self) -> f64 {
        let Rates { file_total, file_per_node, file_per_rank, .. } = self.rates;
        file_per_rank.min(file_per_node / self.nodes.most_ranks as f64).min(file_total / self.ranks as f64)
    }

    /// The time for a rank to read `runs` runs of `bytes` each.
    pub fn read_seconds(&self, runs: usize, bytes: usize) -> f64 {
        runs as f64 * (bytes as f64 / self.file_rate() + self.rates.file_run_seconds)
    }

    /// The time for it to decode chunks of this many bytes once more.
    pub fn decode_seconds(&self, bytes: usize) -> f64 {
        DECODING_SLOWDOWN * bytes as f64 / self.file_rate()
    }

    /// The time for it to write `runs` runs of `bytes` each.
    pub fn write_seconds(&self, runs: usize, bytes: usize) -> f64 {
        let contended = runs.saturating_sub(1) * bytes.min(CONTENDED_BYTES);
        self.read_seconds(runs, bytes)
            + CONTENTION[usize::from(self.nodes.count > 1)] * contended as f64 / self.file_rate()
    }

    /// The rates behind a forecast, in words.
    pub fn assumptions(&self) -> String {
        let Rates { memory, link, file_total, file_per_node, .. } = self.rates;
        let [memory, link, total, node] =
            [memory, link, file_total, file_per_node].map(|rate| (rate / 1e7).round() / 100.0);
        format!(
            "{memory} GB/s of memory per core, {link} GB/s of network and {node} GB/s of files per node, and {total} GB/s of files in all"
        )
    }
}
