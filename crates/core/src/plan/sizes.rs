//! The sizes of tiles, bands and messages, as they follow from the machine.

use crate::geometry::Precision;
use crate::machine::{Machine, Nodes};

/// No channel has more than this many steps open, so no rank has over 512 transfers open in three rounds.
pub const MOST_OPEN_STEPS: usize = 85;
const MESSAGES_PER_ROUND: usize = 64;
const ROUNDS_PER_SHARE: usize = 160;

/// In reals, unless said otherwise.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub threads: usize,
    pub nodes: Nodes,
    pub cache_line: usize,
    /// A thread's task, where the lines allow one so small.
    pub tile: usize,
    /// Several axes are transformed in one pass if they span no more than this together.
    pub plane: usize,
    /// The width of a tile of strided lines.
    pub row: usize,
    /// The same, for a tile that is copied to a buffer or to a peer.
    pub buffered_row: usize,
    pub largest_buffer: usize,
    /// Below this, a message costs more in latency than in bandwidth.
    pub smallest_message: usize,
    /// Past this, a message leaves the cache between its packing and its sending.
    pub largest_message: usize,
    /// What one thread transforms between two exchanges.
    pub band: usize,
    /// What a rank may send at once, however small its share.
    pub round: usize,
    /// In values: a longer line is transformed as a matrix.
    pub longest_line: usize,
    /// In values: a shorter line is never spread over ranks as a matrix.
    pub shortest_spread_line: usize,
}

impl Sizes {
    pub fn new(machine: &Machine, precision: Precision) -> Self {
        let Machine { threads, vector_bytes, core_cache, shared_cache, smallest_message, longest_line, .. } = *machine;
        let reals = |bytes: usize| (bytes / precision.bytes()).max(2);
        Self {
            threads,
            nodes: machine.nodes,
            cache_line: reals(vector_bytes),
            tile: reals(core_cache / 4),
            plane: reals(shared_cache),
            row: reals(core_cache / 512).max(4),
            buffered_row: reals(core_cache / 2048).max(4),
            largest_buffer: reals(shared_cache),
            smallest_message: reals(smallest_message),
            largest_message: reals(core_cache),
            band: reals(core_cache / 2),
            round: reals(MESSAGES_PER_ROUND * smallest_message),
            longest_line,
            shortest_spread_line: (longest_line / 12).min(64),
        }
    }

    /// What a rank that holds `share` reals may send at once. An exchange keeps up to six such buffers.
    pub fn round_for(&self, share: usize) -> usize {
        self.round.max(share / ROUNDS_PER_SHARE)
    }

    /// How many strided lines of `line` reals it may send at once. A few take as long as a full vector of them, so a
    /// large share spends up to twice as much memory to fill one.
    pub fn strided_lines_for(&self, share: usize, line: usize) -> usize {
        let fitting = self.round_for(share) / line;
        let filled = fitting.next_power_of_two();
        if filled <= self.cache_line && filled * line <= 2 * share / ROUNDS_PER_SHARE { filled } else { fitting }
    }

    /// The stride of an axis whose entries span `reals`.
    ///
    /// Long rows start on a cache line. Where lines are gathered along the axis, a stride of half a page or a multiple
    /// would put a line's values in few sets of the caches, so it is lengthened by at most a 32nd.
    pub fn pitch(&self, reals: usize, is_transformed: bool) -> usize {
        let line = self.cache_line;
        let aligned = if reals >= 32 * line { reals.next_multiple_of(line) } else { reals };
        let aliases = is_transformed && aligned.is_multiple_of(32 * line);
        let padding = match aligned / line {
            256.. => 4,
            64.. => 2,
            _ => 1,
        };
        aligned + if aliases { padding * line } else { 0 }
    }
}
