//! Choosing the cuts: the quickest path from the input to the output, with a toll on each pass.

use super::Passes;
use super::candidate::{Cut, Cutter, shortest_map};
use super::cost::Cost;
use super::unit::{Room, Unit};
use crate::job::compile::{CompiledJob, StepSequence};
use crate::job::plan::budget::MIB;
use crate::job::plan::regrouping::Regrouping;

/// With less than this for its units, a job would spend its time on checkpoints.
const LEAST_ROOM: usize = 8 * MIB;
/// Scratch takes disk space as well as time. So a pass is added only where it saves the time of reading the array
/// this often, as where runs are a few values long, or where it saves decoding each chunk this many more times.
const TOLL_IN_READS: f64 = 160.0;
const TOLL_IN_REPEATS: f64 = 3.0;

/// A way from the input to a cut.
#[derive(Clone, Default)]
struct Path {
    seconds: f64,
    cuts: Vec<Cut>,
    units: Vec<Unit>,
}

/// The best passes whose units fit the room, if there are any.
pub fn best(compiled: &CompiledJob, room: &Room) -> Option<Passes> {
    if room.bytes < LEAST_ROOM {
        return None;
    }
    let (shortest_map, mut cuts, mut units) = (shortest_map(&room.machine), Vec::new(), Vec::new());
    for (number, sequence) in compiled.sequences().enumerate() {
        let cutter = Cutter::new(compiled, number, shortest_map);
        if !cutter.is_only_read() {
            let path = quickest(sequence, &cutter, room)?;
            cuts.extend(path.cuts);
            units.extend(path.units);
        }
    }
    let mut units = units.into_iter();
    Passes::new(compiled, room, &cuts, shortest_map, &mut |_| units.next())
}

fn quickest(sequence: &StepSequence, cutter: &Cutter<'_>, room: &Room) -> Option<Path> {
    let (program, machine, cuts) = (&cutter.program, &room.machine, cutter.cuts());
    let reals = [program.state_after(0), program.output()].map(|(shape, domain)| shape.product() * domain.width());
    let bytes_per_rank = (reals[0].max(reals[1]) * program.precision.bytes()) as f64 / machine.ranks as f64;
    let toll = TOLL_IN_READS * bytes_per_rank / machine.file_rate();
    let regrouping = Regrouping::share_of(room.bytes, machine, program.precision);
    let for_units = Room { bytes: room.bytes.saturating_sub(regrouping), ..*room };
    let extended = |path: &Path, from: Cut, to: Cut| {
        let mut path = path.clone();
        path.cuts.push(to);
        for candidate in cutter.between(from, to)? {
            let chunk_shape =
                (candidate.reads_input && candidate.maps.is_empty()).then(|| sequence.source.chunk_shape());
            let unit = Unit::largest(&candidate, &candidate.program.shape, chunk_shape, &for_units)?;
            let cost = Cost::of(sequence, &candidate, &unit, room);
            path.seconds += cost.seconds() + toll * (1.0 + cost.repeats / TOLL_IN_REPEATS);
            path.units.push(unit);
        }
        Some(path)
    };

    let mut best: Vec<Option<Path>> = vec![None; cuts.len()];
    best[0] = Some(Path::default());
    for from in 0..cuts.len() - 1 {
        let Some(path) = best[from].take() else { continue };
        for to in from + 1..cuts.len() {
            let known = best[to].as_ref().map_or(f64::INFINITY, |known| known.seconds);
            if known <= path.seconds + toll {
                continue;
            }
            match extended(&path, cuts[from], cuts[to]) {
                Some(longer) if longer.seconds < known => best[to] = Some(longer),
                // More ops would not fit either.
                None if matches!(cuts[to], Cut::Before(_)) => break,
                _ => {}
            }
        }
    }
    best.pop()?
}
