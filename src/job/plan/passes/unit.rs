//! The size of a pass's units: as large as memory allows, and alike, so that the ranks finish together.

use super::candidate::PassCandidate;
use super::factor::Factor;
use super::feed::TEMPORARY_VALUES;
use crate::geometry::{Dims, Region};
use crate::job::plan::wiring::needed;
use crate::machine::Machine;
use crate::plan::{PlanRequest, Schedule, schedule};
use crate::program::{Op, Program};
use crate::store::SCRATCH_STAGING_BYTES;

/// A larger unit would gain little, and a kill or a stop would lose or await more.
const LARGEST_ARRAY_BYTES: usize = 2 << 30;
/// A unit of a derived array reads about as much as would fit in memory, but at least this.
const LEAST_READ_BYTES: usize = 64 << 20;

/// What units must fit in.
#[derive(Clone, Copy)]
pub struct Room {
    pub bytes: usize,
    pub machine: Machine,
}

impl Room {
    /// This room, and then with twice the machine's `largest_array` each time, for lines that are longer than that.
    pub fn growing(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |room| {
            let bytes = 2 * room.machine.largest_array?.max(1);
            let machine = Machine { largest_array: Some(bytes), ..room.machine };
            (bytes < LARGEST_ARRAY_BYTES).then_some(Self { machine, ..*room })
        })
    }

    pub fn holds(&self, unit: &Unit) -> bool {
        let largest_array = self.machine.largest_array.unwrap_or(LARGEST_ARRAY_BYTES);
        unit.bytes <= self.bytes && unit.schedule.array_bytes() <= largest_array
    }
}

#[derive(Clone, Debug)]
pub struct Unit {
    /// What a rank does in a round. Along a transformed axis it is longer than any array.
    pub tile: Dims,
    /// What it holds in memory at once: all of that, unless the job has resumed with less room.
    pub piece: Dims,
    /// How many make a round, where a checkpoint has settled that.
    pub width: Option<usize>,
    /// For the first piece, which is the largest.
    pub schedule: Schedule,
    pub bytes: usize,
}

impl Unit {
    pub fn new(candidate: &PassCandidate, tile: &Dims, threads: usize) -> Option<Self> {
        let (program, chunk_shape) = (&candidate.program, candidate.chunk_shape);
        let request = PlanRequest { chunk_shape, ..PlanRequest::new(Machine::new(1, threads)) };
        let shape = clipped(tile, &program.shape);
        let schedule = schedule(&Program { shape, ..program.clone() }, &request).ok()?;
        let operands = candidate.operands.iter().map(|(hook, operand, domain)| {
            let part = lent_region(program, *hook, operand, &Region::whole(&shape));
            part.count() * domain.width() * program.precision.bytes()
        });
        let buffers = threads * SCRATCH_STAGING_BYTES + 8 * TEMPORARY_VALUES * program.precision.bytes();
        let tables: usize = candidate.factors.iter().map(Factor::bytes).sum();
        let deriving =
            candidate.derived.as_ref().map_or(0, |it| it.derivation.bytes(&it.own(&shape), program.precision, threads));
        let bytes = schedule.bytes() + operands.sum::<usize>() + buffers + tables + deriving;
        Some(Self { tile: *tile, piece: *tile, width: None, schedule, bytes })
    }

    pub fn fitting(candidate: &PassCandidate, tile: &Dims, room: &Room) -> Option<Self> {
        Self::new(candidate, tile, room.machine.threads).filter(|unit| room.holds(unit))
    }

    /// The largest unit that fits, where the room's ranks share a box of `shape`. `chunk_shape` is that of the file
    /// that the pass reads: units follow it if one chunk's lines fit.
    pub fn largest(candidate: &PassCandidate, shape: &Dims, chunk_shape: Option<Dims>, room: &Room) -> Option<Self> {
        let (fitting, ranks) = (|tile: &Dims| Self::fitting(candidate, tile, room), room.machine.ranks);
        let mut steps = chunk_shape.into_iter().chain([candidate.least]).map(|step| candidate.whole_lines(step));
        let step = steps.find(|step| fitting(step).is_some())?;
        let counts: Dims = shape.iter().zip(&*step).map(|(len, step)| len.div_ceil(*step)).collect();

        // About `count` steps, which fill the inner axes first.
        let tile = |mut count: usize| -> Dims {
            let mut tile = step;
            for axis in (0..tile.len()).rev() {
                let taken = counts[axis].min(count);
                tile[axis] *= taken;
                count /= taken;
            }
            tile
        };
        let (mut fits, mut too_many) = (1, counts.product().div_ceil(ranks) + 1);
        if let Some(derived) = &candidate.derived {
            let [reals, _] = derived.derivation.work(&derived.own(&clipped(&step, shape)));
            let most = room.machine.largest_array.unwrap_or(room.bytes.clamp(LEAST_READ_BYTES, LARGEST_ARRAY_BYTES));
            too_many = too_many.min(most / candidate.program.precision.bytes() / reals as usize + 1);
        }
        while fits + 1 < too_many {
            let middle = fits + ((too_many - fits) / 2).min(fits);
            if fitting(&tile(middle)).is_some() { fits = middle } else { too_many = middle }
        }
        fitting(&evened(shape, &tile(fits), &step, ranks)).or_else(|| fitting(&tile(fits)))
    }

    /// A unit whose shape is given, in as few pieces as fit.
    pub fn in_pieces(candidate: &PassCandidate, tile: &Dims, room: &Room) -> Option<Self> {
        let alone = Room { machine: Machine { ranks: 1, ..room.machine }, ..*room };
        let piece = Self::largest(candidate, &clipped(tile, &candidate.program.shape), None, &alone)?;
        Some(Self { tile: *tile, ..piece })
    }
}

pub fn clipped(tile: &Dims, shape: &Dims) -> Dims {
    tile.iter().zip(&**shape).map(|(tile, len)| *tile.min(len)).collect()
}

/// What the box that is read from `region` has become where the program's array has `shape`.
pub fn transformed(program: &Program, region: &Region, shape: &Dims) -> Region {
    program.lines().fold(*region, |region, (axis, _)| region.with(axis, 0..shape[axis]))
}

/// What a hook needs of its operand for the box that is read from `region`.
pub fn lent_region(program: &Program, hook: usize, operand: &Dims, region: &Region) -> Region {
    let shape = program.state_after(program.ops.iter().take_while(|op| **op != Op::Hook(hook)).count()).0;
    needed(operand, &shape, &transformed(program, region, &shape))
}

/// The tile, shortened along the innermost axis that it cuts so that the last units are full and fill a round.
fn evened(shape: &Dims, tile: &Dims, step: &Dims, ranks: usize) -> Dims {
    let Some(axis) = (0..shape.len()).rfind(|&axis| tile[axis] < shape[axis]) else { return *tile };
    let (steps, pieces) = (shape[axis].div_ceil(step[axis]), shape[axis].div_ceil(tile[axis]));
    let outer: usize = (0..axis).map(|outer| shape[outer].div_ceil(tile[outer])).product();
    let in_rounds = (outer * pieces).next_multiple_of(ranks) / outer;
    tile.with(axis, steps.div_ceil(in_rounds) * step[axis])
}
