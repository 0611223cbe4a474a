//! What the planner knows of the machine. A plan is a pure function of a program and of this, on which the ranks agree.

use serde::{Deserialize, Serialize};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A run that is written shares pages, stripes and locks with other ranks' runs. So up to this many of its bytes
/// cost this many times more than the rest.
const CONTENDED_BYTES: usize = 512 * KIB;
const CONTENTION: f64 = 3.0;

/// Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub ranks: usize,
    /// In each rank.
    pub threads: usize,
    /// The cores that share one link to the network.
    pub cores_per_node: usize,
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
}

/// In bytes per second, unless said otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    /// Of one core through the levels of an FFT, counting the data once for each factor of 2 in the length.
    pub levels: f64,
    /// Of one core through a pass that reads and writes the array.
    pub sweep: f64,
    /// Of one core in packing and unpacking messages.
    pub packing: f64,
    /// Of a node's link.
    pub link: f64,
    pub message_seconds: f64,
    /// What an exchange costs in waiting for the slowest rank.
    pub exchange_seconds: f64,
    /// Of one rank to or from a file.
    pub file: f64,
    /// The cost of each separate run of a file that is read or written.
    pub file_run_seconds: f64,
}

impl Rates {
    pub const ASSUMED: Self = Self {
        levels: 60e9,
        sweep: 8e9,
        packing: 8e9,
        link: 12.8e9,
        message_seconds: 5e-6,
        exchange_seconds: 100e-6,
        file: 1e9,
        file_run_seconds: 20e-6,
    };

    /// The time for a rank to read `runs` runs of `bytes` each.
    pub fn read_seconds(&self, runs: usize, bytes: usize) -> f64 {
        runs as f64 * (bytes as f64 / self.file + self.file_run_seconds)
    }

    /// The time for it to write them.
    pub fn write_seconds(&self, runs: usize, bytes: usize) -> f64 {
        let contended = runs.saturating_sub(1) * bytes.min(CONTENDED_BYTES);
        self.read_seconds(runs, bytes) + CONTENTION * contended as f64 / self.file
    }
}

impl Machine {
    /// This many ranks and threads of a common server.
    pub fn new(ranks: usize, threads: usize) -> Self {
        Self {
            ranks,
            threads,
            cores_per_node: 32,
            vector_bytes: 64,
            core_cache: MIB,
            shared_cache: 4 * MIB,
            smallest_message: 64 * KIB,
            longest_line: 1 << 18,
            largest_array: None,
            rates: Rates::ASSUMED,
        }
    }

    /// With caches and messages of a few values, so that a test's small arrays take the paths of large ones.
    pub fn tiny(ranks: usize, threads: usize) -> Self {
        let common = Self::new(ranks, threads);
        Self { vector_bytes: 8, core_cache: 256, shared_cache: KIB, smallest_message: 16, longest_line: 24, ..common }
    }

    /// One core's share of its node's link.
    pub fn link_per_core(&self) -> f64 {
        self.rates.link / self.cores_per_node as f64
    }

    /// The rates behind a forecast, in words.
    pub fn assumptions(&self) -> String {
        let [sweep, link, file] = [self.rates.sweep, self.link_per_core(), self.rates.file].map(|rate| rate / 1e9);
        format!("{sweep} GB/s of memory and {link} GB/s of network per core, and {file} GB/s of disk per rank")
    }
}
