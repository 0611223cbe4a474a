//! Long runs in a file for ranks that hold narrow tiles of it, such as columns.
//!
//! Ranks whose tiles lie side by side form a *group*, and their tiles a box. That box is cut into *portions* with long
//! runs. In each step every member takes one portion to or from the file, and the group reshapes between those and
//! its tiles. The network is far cheaper than a small write.
//!
//! ```text
//!   tiles  | 0 | 1 | 2 |      portions  |     0     |  step 0
//!          |   |   |   |                |     1     |
//!          |   |   |   |                |     2     |
//!          |   |   |   |                |     0     |  step 1
//! ```

use std::ops::Range;

use crate::geometry::{Bytes, Dims, Precision, Region, Tiling};
use crate::machine::Machine;
use crate::plan::{Reshape, Traffic};

/// Two ranks would only double their runs.
const FEWEST_RANKS: usize = 3;
/// A tile of fewer runs than this is not worth an exchange.
const FEWEST_RUNS: usize = 16;
/// Shorter runs are regrouped. Those that are written share pages, stripes and locks with other ranks' runs.
pub const SHORT_WRITE_BYTES: usize = 512 << 10;
pub const SHORT_READ_BYTES: usize = 256 << 10;
const LONG_RUN_BYTES: usize = 1 << 20;
/// A portion is large enough for messages of this size from each member, within these bounds.
const MESSAGE_BYTES: usize = 128 << 10;
const PORTION_BYTES: Range<usize> = 2 << 20..128 << 20;
/// Of a reshape, whose rounds have at most 64 messages each way.
const MOST_OPEN_REQUESTS: usize = 2 * 64 * Reshape::DEPTH;
const SAMPLED_ROUNDS: usize = 6;
const SAMPLED_GROUPS: usize = 32;

/// How an array lies in a file, and the tiles in which the ranks hold it.
pub struct FileAccess<'a> {
    pub shape: Dims,
    pub tile: Dims,
    /// The tiles that the ranks hold at a time, if that is settled.
    pub width: Option<usize>,
    /// Of a value in memory.
    pub value_bytes: usize,
    /// The file holds boxes of this shape apart, so portions keep to them.
    pub chunk_shape: Dims,
    /// The bytes in each run that a box of some shape has in the file.
    pub run_bytes: &'a dyn Fn(&Dims) -> usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Regrouping {
    pub shape: Dims,
    tile: Dims,
    chunk_shape: Dims,
    /// The tiles that the ranks should hold at a time.
    pub width: usize,
    /// The tiles that a group should have at least.
    pub members: usize,
    pub portion_values: usize,
    /// The median of the runs that are read or written.
    pub run_bytes: usize,
    /// Of memory.
    pub bytes: usize,
}

/// The values in each unbroken run that a box of shape `piece` has in a file whose axes nest in this order.
pub fn run_len(shape: &Dims, order: &Dims, piece: &Dims) -> usize {
    let outermost = order.iter().rposition(|&axis| piece[axis] < shape[axis]).unwrap_or(0);
    order[outermost..].iter().map(|&axis| piece[axis].min(shape[axis])).product()
}

/// The median of lengths, each of which comes with how often it occurs.
pub fn median(mut lengths: Vec<(usize, usize)>) -> Option<usize> {
    lengths.sort_unstable();
    let mut shorter = lengths.iter().map(|(_, count)| count).sum::<usize>() / 2;
    let middle = lengths.into_iter().find(|&(_, count)| {
        shorter = shorter.saturating_sub(count);
        shorter == 0
    });
    middle.map(|(length, _)| length)
}

fn counts(shape: &Dims, tile: &Dims) -> Dims {
    shape.iter().zip(&**tile).map(|(len, tile)| len.div_ceil(*tile)).collect()
}

/// The shape of at most `count` tiles within `shape`, which fill the inner axes first.
fn joined(shape: &Dims, tile: &Dims, count: usize) -> Dims {
    let taken = Tiling::of_size(&Region::whole(&counts(shape, tile)), count).tile(0).shape;
    (0..shape.len()).map(|axis| (taken[axis] * tile[axis]).min(shape[axis])).collect()
}

impl Regrouping {
    /// The memory to set aside, of a room that is shared with the ranks' arrays.
    pub fn share_of(room: usize, machine: &Machine, precision: Precision) -> usize {
        let portion = (room / 16).clamp(PORTION_BYTES.start, PORTION_BYTES.end);
        if machine.ranks < FEWEST_RANKS { 0 } else { portion + Reshape::most_bytes(machine, precision) }
    }

    /// The way to lengthen runs of `run_bytes` with `spare` bytes of memory, if that at least doubles them.
    pub fn new(
        access: &FileAccess<'_>,
        run_bytes: usize,
        spare: usize,
        machine: &Machine,
        precision: Precision,
    ) -> Option<Self> {
        let FileAccess { shape, value_bytes, chunk_shape, .. } = *access;
        let (tile, buffer) = (joined(&shape, &access.tile, 1), Reshape::most_bytes(machine, precision));
        // Small arrays take the paths of large ones where units are kept small.
        let has_few_runs = tile.product() * value_bytes < FEWEST_RUNS * run_bytes && machine.largest_array.is_none();
        if machine.ranks < FEWEST_RANKS || has_few_runs {
            return None;
        }
        let is_enough = |members: &usize| (access.run_bytes)(&joined(&shape, &tile, *members)) >= LONG_RUN_BYTES;
        let most = access.width.unwrap_or(machine.ranks).min(counts(&shape, &tile).product());
        let members = (0..most.ilog2() + 1).map(|doublings| 1 << doublings).find(is_enough).unwrap_or(most);
        let mut regrouping =
            Self { shape, tile, chunk_shape, width: most, members, portion_values: 0, run_bytes, bytes: 0 };
        let (group, bounds) = regrouping.groups(0..most).next()?;
        let chunk = joined(&bounds.shape, &chunk_shape, 1).product();
        let wanted = (group.len() * MESSAGE_BYTES).clamp(PORTION_BYTES.start, PORTION_BYTES.end) / value_bytes;
        regrouping.portion_values = wanted.min(tile.product()).max(chunk).min(spare.checked_sub(buffer)? / value_bytes);
        if regrouping.portion_values < chunk {
            return None;
        }
        regrouping.bytes = regrouping.portion_values * value_bytes + buffer;
        regrouping.run_bytes = regrouping.median_run(access);
        // A round that ends within a row of tiles leaves narrow groups, so some ranks may be better left idle.
        let aligned = Self { width: most / group.len() * group.len(), ..regrouping };
        let is_short = regrouping.run_bytes < SHORT_WRITE_BYTES;
        if access.width.is_none() && is_short && aligned.median_run(access) >= 2 * regrouping.run_bytes {
            regrouping = Self { run_bytes: aligned.median_run(access), ..aligned };
        }
        (regrouping.run_bytes >= 2 * run_bytes).then_some(regrouping)
    }

    /// From the first groups of the first rounds.
    fn median_run(&self, access: &FileAccess<'_>) -> usize {
        let count = self.tiles().count();
        let rounds = (0..count).step_by(self.width).take(SAMPLED_ROUNDS);
        let groups = rounds.flat_map(|first| self.groups(first..count.min(first + self.width)).take(SAMPLED_GROUPS));
        let runs = groups.map(|(_, bounds)| {
            let bytes = (access.run_bytes)(&self.portions(&bounds).tile(0).shape);
            (bytes, (bounds.count() * access.value_bytes).div_ceil(bytes))
        });
        median(runs.collect()).expect("there is a tile")
    }

    /// The time for each rank to exchange this many bytes with its group.
    pub fn seconds(bytes: usize, machine: &Machine) -> f64 {
        let link = if machine.nodes.count > 1 { machine.nodes.most_ranks as f64 / machine.link_rate() } else { 0.0 };
        bytes as f64 * link.max(2.0 / machine.rates.memory)
    }

    /// What a member sends in a step: an equal part of each other member's portion.
    pub fn traffic(&self, machine: &Machine) -> Traffic {
        let leaves_nodes = machine.nodes.count > 1 && self.members > machine.nodes.most_ranks;
        let buffer = Reshape::most_bytes(machine, Precision::Single);
        let bytes = ((self.bytes - buffer) / self.members).clamp(1, buffer / (2 * Reshape::DEPTH));
        let messages = 2 * (self.members - 1) * ((self.bytes - buffer) / self.members).div_ceil(bytes);
        let most = (buffer / bytes).min(MOST_OPEN_REQUESTS);
        Traffic { message_bytes: leaves_nodes.then_some(bytes), open_requests: messages.min(most) }
    }

    /// For a dry run.
    pub fn describe(&self, verb: &str) -> String {
        format!("  groups of {} ranks exchange their values to {verb} runs of {}", self.members, Bytes(self.run_bytes))
    }

    pub fn tiles(&self) -> Tiling {
        Tiling::new(&Region::whole(&self.shape), &self.tile)
    }

    /// The groups of ranks that hold the tiles with these numbers: for each, its tiles' numbers and their box.
    pub fn groups(&self, mut numbers: Range<usize>) -> impl Iterator<Item = (Range<usize>, Region)> {
        let (counts, tiles) = (counts(&self.shape, &self.tile), self.tiles());
        // Tiles form a box if they are consecutive along one axis, and all that there are along the later ones.
        let layer = move |axis: usize| counts[axis + 1..].iter().product::<usize>();
        std::iter::from_fn(move || {
            let (first, most) = (numbers.start, numbers.len().min(self.members));
            let axis = (0..counts.len()).find(|&axis| layer(axis) <= most && first.is_multiple_of(layer(axis)))?;
            let layers = (numbers.len() / layer(axis)).min(counts[axis] - first / layer(axis) % counts[axis]);
            // They are shared out evenly, so that no small group is left over.
            let groups = (layers / self.members.div_ceil(layer(axis))).max(1);
            numbers.start += layers.div_ceil(groups) * layer(axis);
            let (start, last) = (tiles.tile(first).start, tiles.tile(numbers.start - 1));
            let shape = (0..start.len()).map(|axis| last.range(axis).end - start[axis]).collect();
            Some((first..numbers.start, Region { start, shape }))
        })
    }

    /// A group's box in portions. Its members take them in turn.
    pub fn portions(&self, bounds: &Region) -> Tiling {
        let chunk = joined(&bounds.shape, &self.chunk_shape, 1);
        match self.portion_values / chunk.product() {
            0 => Tiling::of_size(bounds, self.portion_values),
            chunks => Tiling::new(bounds, &joined(&bounds.shape, &chunk, chunks)),
        }
    }

    /// The portions that the holder of one tile takes.
    pub fn portions_of(&self, numbers: Range<usize>, own: usize) -> impl Iterator<Item = Region> {
        self.groups(numbers).filter(move |(group, _)| group.contains(&own)).flat_map(move |(group, bounds)| {
            let portions = self.portions(&bounds);
            (own - group.start..portions.count()).step_by(group.len()).map(move |number| portions.tile(number))
        })
    }
}
