//! Local work: ops on axes that a rank holds whole, run one after another on each tile while it is in cache.

use super::Sizes;
use crate::geometry::{Dims, Domain, MAX_VALUES};
use crate::kernel::takes_a_lane;
use crate::program::{LineOp, Op};

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub op: Op,
    /// The result goes to the thread's tile buffer and not to the array: the next transform reads it from there.
    pub to_buffer: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chain {
    pub links: Vec<Link>,
    /// The shape of a thread's task. Along a transformed axis it is longer than any array.
    pub tile: Dims,
    /// Reals in each thread's tile buffer. In a chain that fans out, the second half holds the present copy.
    pub buffer_len: usize,
}

impl Chain {
    pub fn lines(&self) -> impl Iterator<Item = (usize, &LineOp)> {
        self.links.iter().filter_map(|link| link.op.as_line())
    }

    /// Where the chain *fans out*: the number of the link that repeats a buffered spectrum along another axis. The
    /// links after it are run on one copy at a time, so the copies are never stored side by side.
    pub fn fan_out(&self) -> Option<usize> {
        let lines = || self.links.iter().enumerate().filter(|(_, link)| link.op.as_line().is_some());
        let mut pairs = lines().zip(lines().skip(1));
        pairs.find(|((_, first), (_, second))| first.to_buffer && second.to_buffer).map(|(_, (number, _))| number)
    }

    /// The transforms that a kernel runs: all but a fan-out.
    fn computed_lines(&self) -> impl Iterator<Item = (usize, &LineOp)> {
        let fan_out = self.fan_out();
        let links = self.links.iter().enumerate().filter(move |(number, _)| Some(*number) != fan_out);
        links.filter_map(|(_, link)| link.op.as_line())
    }

    pub fn transforms(&self, axis: usize) -> bool {
        self.lines().any(|line| line.0 == axis)
    }

    /// The most reals that the transformed axes span together, for one index on the other axes.
    pub fn core_reals(&self, ndim: usize, domain: Domain) -> usize {
        let first = |axis: usize| self.lines().find(|line| line.0 == axis).map_or(1, |line| line.1.input.slots());
        let mut shape: Dims = (0..ndim).map(first).collect();
        let start = shape.product() * domain.width();
        self.computed_lines().fold(start, |most, (axis, line)| {
            shape[axis] = line.output.slots();
            most.max(shape.product() * line.output.domain.width())
        })
    }

    /// The lines that fill the widest vector, if the chain keeps to one axis and gives each line a lane; else 1.
    /// Fewer lines would take as long.
    pub fn lanes(&self, dense: usize, sizes: &Sizes) -> usize {
        let is_in_lanes =
            |first| self.computed_lines().all(|(axis, line)| axis == first && takes_a_lane(line, axis == dense));
        if self.lines().next().is_some_and(|first| is_in_lanes(first.0)) { sizes.cache_line } else { 1 }
    }

    /// Chooses the tile, for blocks of at most `shape` whose axes are nested as `order` says.
    pub fn cut(&mut self, shape: &Dims, domain: Domain, order: &Dims, sizes: &Sizes) {
        let (core, dense) = (self.core_reals(shape.len(), domain), order[order.len() - 1]);
        let (lanes, is_buffered) = (self.lanes(dense, sizes), self.links.iter().any(|link| link.to_buffer));
        // The rows of a tile of strided lines lie far apart, and memory is read well only in long pieces.
        let row = if is_buffered { sizes.buffered_row } else { sizes.row } / domain.width();
        let mut lines = (sizes.tile / core).max(if self.transforms(dense) { 1 } else { row }).next_multiple_of(lanes);
        if is_buffered {
            lines = lines.min((sizes.largest_buffer / core / lanes).max(1) * lanes);
        }
        let batch = |axis: &usize| !self.transforms(*axis);
        let all_lines: usize = (0..shape.len()).filter(batch).map(|axis| shape[axis]).product();
        if sizes.threads > 1 {
            lines = lines.min(all_lines.div_ceil(4 * sizes.threads).next_multiple_of(LANES));
        }
        let tile = fill(shape, order, lines, |axis| self.transforms(axis));
        let tile_lines: usize = (0..shape.len()).filter(batch).map(|axis| tile[axis]).product();
        self.tile = tile;
        self.buffer_len = (usize::from(is_buffered) + usize::from(self.fan_out().is_some())) * core * tile_lines;
    }
}

/// Tiles are cut at multiples of this along the dense axis, which keeps the widest vectors full and aligned.
const LANES: usize = 16;

/// The most compact tile of `shape` that has at most `count` indices (one at the least) on the axes that are not
/// `whole`.
pub fn fill(shape: &Dims, order: &Dims, mut count: usize, whole: impl Fn(usize) -> bool) -> Dims {
    let mut tile = Dims::filled(shape.len(), MAX_VALUES);
    for (depth, &axis) in order.iter().rev().enumerate().filter(|&(_, &axis)| !whole(axis)) {
        let aligned = if depth == 0 && count > LANES && count < shape[axis] { count / LANES * LANES } else { count };
        tile[axis] = aligned.min(shape[axis]).max(1);
        count /= tile[axis];
    }
    tile
}

/// As [`fill`], but with `count` indices or more where there are so many, and with no thin tile left at the end.
pub fn fill_evenly(shape: &Dims, order: &Dims, mut count: usize, whole: impl Fn(usize) -> bool) -> Dims {
    let mut tile = Dims::filled(shape.len(), MAX_VALUES);
    for (depth, &axis) in order.iter().rev().enumerate().filter(|&(_, &axis)| !whole(axis)) {
        let (len, tiles) = (shape[axis].max(1), (shape[axis] / count).max(1));
        let is_aligned = depth == 0 && count >= LANES && tiles >= LANES;
        // Among a few tiles a thin last one counts, and one tile fewer may avoid it.
        let ends_thin = |tiles: usize| (len - 1) % len.div_ceil(tiles) + 1 < count;
        let takes_fewer = (3..LANES).contains(&tiles) && ends_thin(tiles) && !ends_thin(tiles - 1);
        let tiles = tiles - usize::from(takes_fewer);
        tile[axis] = len.div_ceil(tiles).next_multiple_of(if is_aligned { LANES } else { 1 });
        count = count.div_ceil(tile[axis]);
    }
    tile
}
