//! The size of a pass's units: as large as memory allows, and alike, so that the ranks finish together.

use super::candidate::PassCandidate;
use super::factor::Factor;
use super::feed::TEMPORARY_VALUES;
use super::{region_at, shape_at};
use crate::geometry::{Dims, MAX_VALUES, Region};
use crate::job::plan::first_that;
use crate::job::plan::wiring::needed;
use crate::machine::Machine;
use crate::plan::{PlanRequest, Schedule, schedule};
use crate::program::Program;
use crate::store::SCRATCH_STAGING_BYTES;

/// A larger unit would gain little, and a kill or a stop would lose or await more.
const LARGEST_ARRAY_BYTES: usize = 2 << 30;

/// What units must fit in.
#[derive(Clone, Copy)]
pub struct Room {
    pub bytes: usize,
    pub ranks: usize,
    pub threads: usize,
    /// For tests: the most bytes of a unit's array.
    pub miniature: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Unit {
    /// Along a transformed axis it is longer than any array.
    pub tile: Dims,
    /// For the first unit, which is the largest.
    pub schedule: Schedule,
    pub bytes: usize,
    /// The separate runs in which a unit is read from the input and written to the output.
    pub runs: usize,
}

impl Unit {
    /// `chunk_shape` is that of the file that the pass reads. Units follow it if one grain of whole lines fits.
    pub fn largest(candidate: &PassCandidate, chunk_shape: Option<Dims>, room: &Room) -> Option<Self> {
        let program = &candidate.program;
        let whole = |tile: Dims| program.lines().fold(tile, |tile, (axis, _)| tile.with(axis, MAX_VALUES));
        let mut steps = chunk_shape.into_iter().chain([candidate.least]).map(whole);
        let step = steps.find(|step| Self::of(candidate, step, room).is_some())?;
        let counts: Dims = program.shape.iter().zip(&*step).map(|(len, step)| len.div_ceil(*step)).collect();

        let tile = |mut count: usize| -> Dims {
            let mut tile = step;
            for axis in (0..tile.len()).rev() {
                let taken = counts[axis].min(count);
                tile[axis] *= taken;
                count /= taken;
            }
            tile
        };
        let most = counts.product().div_ceil(room.ranks);
        let too_many = first_that(1, most, &mut |count| Ok(Self::of(candidate, &tile(count), room).is_none()));
        let largest = tile(too_many.ok()?.map_or(most, |count| count - 1).max(1));
        Self::of(candidate, &evened(&program.shape, &largest, &step, room.ranks), room)
            .or_else(|| Self::of(candidate, &largest, room))
    }

    fn of(candidate: &PassCandidate, tile: &Dims, room: &Room) -> Option<Self> {
        let program = &candidate.program;
        let shape: Dims = program.shape.iter().zip(&**tile).map(|(len, tile)| *len.min(tile)).collect();
        let request = PlanRequest::new(Machine::new(1, room.threads));
        let schedule = schedule(&Program { shape, ..program.clone() }, &request).ok()?;
        let operands = candidate.operands.iter().map(|(hook, operand, domain)| {
            let part = needed(operand, &shape_at(program, *hook), &region_at(program, *hook, &Region::whole(&shape)));
            part.count() * domain.width() * program.precision.bytes()
        });
        let buffers = room.threads * SCRATCH_STAGING_BYTES + 8 * TEMPORARY_VALUES * program.precision.bytes();
        let tables: usize = candidate.factors.iter().map(Factor::bytes).sum();
        let bytes = schedule.array_bytes() + schedule.working_bytes() + operands.sum::<usize>() + buffers + tables;
        let fits = bytes <= room.bytes && schedule.array_bytes() <= room.miniature.unwrap_or(LARGEST_ARRAY_BYTES);
        fits.then_some(Self { tile: *tile, schedule, bytes, runs: 0 })
    }
}

/// The tile, shortened along the innermost axis that it cuts so that the last units are full and fill a round.
fn evened(shape: &Dims, tile: &Dims, step: &Dims, ranks: usize) -> Dims {
    let Some(axis) = (0..shape.len()).rfind(|&axis| tile[axis] < shape[axis]) else { return *tile };
    let (steps, pieces) = (shape[axis].div_ceil(step[axis]), shape[axis].div_ceil(tile[axis]));
    let outer: usize = (0..axis).map(|outer| shape[outer].div_ceil(tile[outer])).product();
    let in_rounds = (outer * pieces).next_multiple_of(ranks) / outer;
    tile.with(axis, steps.div_ceil(in_rounds) * step[axis])
}
