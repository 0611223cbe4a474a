//! The time that a pass takes, by the machine's rates.

use super::candidate::{End, PassCandidate};
use super::feed::Map;
use super::unit::{Unit, clipped};
use crate::geometry::{Dims, Region, Tiling};
use crate::job::compile::StepSequence;
use crate::machine::Machine;

/// How much slower than reading it is to decode a chunk once more.
const DECODING_SLOWDOWN: f64 = 8.0;
/// Runs this long are written past the page cache, where ranks do not contend.
const UNCONTENDED_RUN_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub seconds: f64,
    /// How many more times than once the input's chunks are decoded.
    pub repeats: f64,
    /// The separate runs in which a unit is written to the output.
    pub output_runs: usize,
}

impl Cost {
    pub fn of(sequence: &StepSequence, candidate: &PassCandidate, unit: &Unit, machine: &Machine) -> Self {
        let mut machine = *machine;
        if machine.largest_array.is_some() {
            // Such units stand in for large ones, whose runs are long.
            machine.rates.file_run_seconds *= 1e-6;
        }
        let (program, source) = (&candidate.program, &sequence.source);
        let (input, output) = (unit.schedule.input(), unit.schedule.output());
        let [input_bytes, output_bytes] = [input, output].map(|layout| layout.reals() * program.precision.bytes());

        let (mut reading, mut repeats) = (machine.read_seconds(1, input_bytes), 0.0);
        if candidate.reads_input {
            let piece = candidate.maps.iter().rev().fold(input.shape, |piece, map| match *map {
                Map::Fold { axis, .. } => piece.without(axis),
                Map::Split => piece.without(0),
                _ => piece,
            });
            // A piece that starts anywhere meets this many times its values in whole chunks.
            let chunk_shape = source.chunk_shape();
            let decoded = |axis: usize| {
                let (len, chunk) = (piece[axis], chunk_shape[axis]);
                let is_aligned =
                    len >= source.shape()[axis] || (candidate.maps.is_empty() && len.is_multiple_of(chunk));
                if is_aligned { 1.0 } else { (len + chunk - 1) as f64 / len as f64 }
            };
            repeats = (0..piece.len()).map(decoded).product::<f64>() - 1.0;
            let run = run_len(source.shape(), &source.order(), &piece);
            reading = machine.read_seconds(input.shape.product() / run, run * source.dtype().bytes())
                + repeats * DECODING_SLOWDOWN * input_bytes as f64 / machine.file_rate();
        }

        let (writing, output_runs) = match &candidate.end {
            End::Scratch { .. } => (machine.write_seconds(1, output_bytes), 0),
            End::Output(unfolding) => {
                let (shape, domain) = sequence.program.output();
                let piece = unfolding.as_ref().map_or(output.shape, |unfolding| output.shape.without(unfolding.axis));
                let run = run_len(&shape, &(0..shape.len()).collect(), &piece);
                let (runs, bytes) = (output.shape.product() / run, run * domain.width() * program.precision.bytes());
                let is_contended = bytes < UNCONTENDED_RUN_BYTES;
                (
                    if is_contended { machine.write_seconds(runs, bytes) } else { machine.read_seconds(runs, bytes) },
                    runs,
                )
            }
            End::Nowhere => (0.0, 0),
        };

        let multiplying = (candidate.factors.len() * input_bytes) as f64 / machine.rates.memory;
        let units = Tiling::new(&Region::whole(&program.shape), &unit.tile);
        let pieces = Tiling::new(&Region::whole(&clipped(&unit.tile, &program.shape)), &unit.piece).count();
        let turns = units.count().div_ceil(machine.ranks) * pieces;
        Self {
            seconds: turns as f64 * (reading + unit.schedule.seconds() + multiplying + writing),
            repeats,
            output_runs,
        }
    }
}

/// The values in each unbroken run that a box of shape `piece` has in a file.
fn run_len(shape: &Dims, order: &Dims, piece: &Dims) -> usize {
    let outermost = order.iter().rposition(|&axis| piece[axis] < shape[axis]).unwrap_or(0);
    order[outermost..].iter().map(|&axis| piece[axis].min(shape[axis])).product()
}
