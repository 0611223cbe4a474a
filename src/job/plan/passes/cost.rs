//! How a pass reaches its files, and the time that it takes by the machine's rates.

use super::candidate::{End, PassCandidate};
use super::feed::Map;
use super::unit::{Room, Unit, clipped};
use crate::geometry::{Dims, Region, Tiling};
use crate::job::compile::StepSequence;
use crate::job::plan::regrouping::{FileAccess, Regrouping, SHORT_READ_BYTES, SHORT_WRITE_BYTES, run_len};
use crate::machine::Machine;
use crate::store::ScratchLayout;

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// The units in a round.
    pub width: usize,
    /// The pieces that a rank does, and the time for one.
    turns: usize,
    reading_seconds: f64,
    other_seconds: f64,
    /// How many more times than once the input's chunks are decoded.
    pub repeats: f64,
    /// The separate runs in which a unit is written to the output, and the bytes of each.
    pub output_runs: usize,
    pub output_run_bytes: Option<usize>,
    pub reading: Option<Regrouping>,
    pub writing: Option<Regrouping>,
}

/// The machine whose rates count.
fn timed(room: &Room) -> Machine {
    let mut machine = room.machine;
    if machine.largest_array.is_some() {
        // Such units stand in for large ones, whose runs are long.
        machine.rates.file_run_seconds *= 1e-6;
    }
    machine
}

/// The regrouping of a unit's runs if they are shorter than `short`, in the memory that the unit leaves.
fn regrouped(access: &FileAccess<'_>, run_bytes: usize, short: usize, unit: &Unit, room: &Room) -> Option<Regrouping> {
    if run_bytes >= short || unit.piece != unit.tile {
        return None;
    }
    Regrouping::new(access, run_bytes, room.bytes.saturating_sub(unit.bytes), &room.machine, unit.schedule.precision())
}

impl Cost {
    pub fn of(sequence: &StepSequence, candidate: &PassCandidate, unit: &Unit, room: &Room) -> Self {
        let (program, machine) = (&candidate.program, timed(room));
        let units = Tiling::new(&Region::whole(&program.shape), &unit.tile).count();
        let pieces = Tiling::new(&Region::whole(&clipped(&unit.tile, &program.shape)), &unit.piece).count();
        let [input_bytes, output_bytes] =
            [unit.schedule.input(), unit.schedule.output()].map(|layout| layout.reals() * program.precision.bytes());
        let multiplying = (candidate.factors.len() * input_bytes) as f64 / machine.rates.memory;
        let mut cost = Self {
            reading_seconds: machine.read_seconds(1, input_bytes),
            other_seconds: unit.schedule.seconds() + multiplying,
            ..Self::default()
        };
        if let Some(derived) = &candidate.derived {
            let [read, transformed] = derived.derivation.work(&derived.own(&unit.schedule.input().shape));
            cost.reading_seconds = machine.read_seconds(1, read as usize * program.precision.bytes());
            cost.other_seconds +=
                transformed * size_of::<f64>() as f64 / (machine.rates.levels * machine.threads as f64);
        } else if candidate.reads_input {
            cost.read_input(sequence, candidate, unit, room);
        }
        match &candidate.end {
            End::Scratch { .. } => cost.other_seconds += machine.write_seconds(1, output_bytes),
            End::Output(unfolding) => {
                // A matrix's rows follow one another in the output, as those of any array do.
                let ((shape, domain), piece) = (program.output(), unit.schedule.output().shape);
                let stored_bytes = sequence.domain().width() * program.precision.bytes();
                let run_bytes = |piece: &Dims| run_len(&shape, &(0..shape.len()).collect(), piece) * stored_bytes;
                let (value_bytes, chunk_shape) =
                    (domain.width() * program.precision.bytes(), Dims::filled(shape.len(), 1));
                let access = FileAccess {
                    shape,
                    tile: unit.tile,
                    width: unit.width,
                    value_bytes,
                    chunk_shape,
                    run_bytes: &run_bytes,
                };
                // But each is written by itself.
                let row = unfolding.as_ref().map_or(piece, |unfolding| piece.with(unfolding.axis, 1));
                cost.writing = regrouped(&access, run_bytes(&piece), SHORT_WRITE_BYTES, unit, room);
                let run = cost.writing.map_or(run_bytes(&row), |regrouping| regrouping.run_bytes);
                (cost.output_runs, cost.output_run_bytes) = ((piece.product() * stored_bytes).div_ceil(run), Some(run));
                cost.other_seconds += cost.writing.map_or(0.0, |_| Regrouping::seconds(output_bytes, &machine));
                // Long runs are written past the page cache, where ranks do not contend.
                let seconds = if run < SHORT_WRITE_BYTES { Machine::write_seconds } else { Machine::read_seconds };
                cost.other_seconds += seconds(&machine, cost.output_runs, run);
            }
            End::Nowhere => {}
        }
        cost.width = unit.width.or(cost.writing.map(|regrouping| regrouping.width)).unwrap_or(machine.ranks);
        cost.turns = units.div_ceil(cost.width) * pieces;
        cost
    }

    fn read_input(&mut self, sequence: &StepSequence, candidate: &PassCandidate, unit: &Unit, room: &Room) {
        let (program, source, input) = (&candidate.program, &sequence.source, unit.schedule.input().shape);
        // What is read at once of a box of the pass's array.
        let in_file = |piece: &Dims| {
            candidate.maps.iter().rev().fold(*piece, |piece, map| match *map {
                Map::Fold { axis, .. } => piece.without(axis),
                Map::Split => piece.without(0),
                _ => piece,
            })
        };
        let run_bytes =
            |piece: &Dims| run_len(source.shape(), &source.order(), &in_file(piece)) * source.dtype().bytes();
        let (piece, chunk_shape) = (in_file(&input), source.chunk_shape());
        // A piece that starts anywhere meets this many times its values in whole chunks.
        let decoded = |axis: usize| {
            let (len, chunk) = (piece[axis], chunk_shape[axis]);
            let is_aligned = len >= source.shape()[axis] || (candidate.maps.is_empty() && len.is_multiple_of(chunk));
            if is_aligned { 1.0 } else { (len + chunk - 1) as f64 / len as f64 }
        };
        self.repeats = (0..piece.len()).map(decoded).product::<f64>() - 1.0;

        let is_plain = chunk_shape.product() == 1 && !candidate.maps.iter().any(|map| matches!(map, Map::Split));
        if is_plain {
            let (shape, value_bytes) = (program.shape, program.domain.width() * program.precision.bytes());
            let chunk_shape = Dims::filled(shape.len(), 1);
            let access = FileAccess {
                shape,
                tile: unit.tile,
                width: Some(unit.width.unwrap_or(room.machine.ranks)),
                value_bytes,
                chunk_shape,
                run_bytes: &run_bytes,
            };
            self.reading = regrouped(&access, run_bytes(&input), SHORT_READ_BYTES, unit, room);
        }
        let bytes = input.product() * source.dtype().bytes();
        self.time_reading(bytes, run_bytes(&input), room);
        self.reading_seconds += self.repeats * room.machine.decode_seconds(bytes);
    }

    /// Takes into account how the scratch that the pass uses up is laid out.
    pub fn read_from(&mut self, layout: &ScratchLayout, unit: &Unit, room: &Room) {
        let (input, run_bytes) = (unit.schedule.input(), |piece: &Dims| layout.run_bytes(piece));
        let value_bytes = input.domain.width() * unit.schedule.precision().bytes();
        let access = FileAccess {
            shape: layout.shape,
            tile: unit.tile,
            width: Some(self.width),
            value_bytes,
            chunk_shape: layout.written,
            run_bytes: &run_bytes,
        };
        self.reading = regrouped(&access, run_bytes(&input.shape), SHORT_READ_BYTES, unit, room);
        self.time_reading(input.shape.product() * layout.value_bytes(), run_bytes(&input.shape), room);
    }

    fn time_reading(&mut self, bytes: usize, own_run: usize, room: &Room) {
        let (machine, run) = (timed(room), self.reading.map_or(own_run, |regrouping| regrouping.run_bytes));
        let exchanging = self.reading.map_or(0.0, |_| Regrouping::seconds(bytes, &machine));
        self.reading_seconds = machine.read_seconds(bytes.div_ceil(run), run) + exchanging;
    }

    pub fn seconds(&self) -> f64 {
        self.turns as f64 * (self.reading_seconds + self.other_seconds)
    }

    /// Reading and writing take turns with this memory.
    pub fn regrouping_bytes(&self) -> usize {
        [self.reading, self.writing].into_iter().flatten().map(|regrouping| regrouping.bytes).max().unwrap_or(0)
    }
}
