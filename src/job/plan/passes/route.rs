//! Choosing the cuts: the quickest path from the input to the output, with a toll on each pass.

use std::collections::HashMap;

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
/// The same for a job that only copies, and so is all reading and writing.
const COPYING_TOLL_IN_READS: f64 = 16.0;

/// A job that needs more than one pass has at most this many cuts within each, so that it is planned in linear time.
const MOST_CUTS_SKIPPED: usize = 96;

/// The passes from one cut to another, as the last of a way from the input.
#[derive(Clone, Default)]
struct Hop {
    /// The number of the cut where they start.
    from: usize,
    units: Vec<Unit>,
    /// Of the whole way.
    seconds: f64,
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
            for (cut, hop) in quickest(sequence, &cutter, room)? {
                cuts.push(cut);
                units.extend(hop.units);
            }
        }
    }
    let mut units = units.into_iter();
    Passes::new(compiled, room, &cuts, shortest_map, &mut |_| units.next())
}

fn quickest(sequence: &StepSequence, cutter: &Cutter<'_>, room: &Room) -> Option<Vec<(Cut, Hop)>> {
    let (program, machine, cuts) = (&cutter.program, &room.machine, cutter.cuts());
    let reals = [program.state_after(0), program.output()].map(|(shape, domain)| shape.product() * domain.width());
    let bytes_per_rank = (reals[0].max(reals[1]) * program.precision.bytes()) as f64 / machine.ranks as f64;
    let reads = if sequence.program.ops.is_empty() { COPYING_TOLL_IN_READS } else { TOLL_IN_READS };
    let toll = reads * bytes_per_rank / machine.file_rate();
    let regrouping = Regrouping::share_of(room.bytes, machine, program.precision);
    let for_units = Room { bytes: room.bytes.saturating_sub(regrouping), ..*room };
    let mut tiles = HashMap::new();
    let mut hop = |from: usize, to: usize, seconds: f64| {
        let mut hop = Hop { from, units: Vec::new(), seconds };
        for candidate in cutter.between(cuts[from], cuts[to])? {
            let largest =
                || Some(Unit::largest(&candidate, &candidate.program.shape, candidate.chunk_shape, &for_units)?.tile);
            let tile = (*tiles.entry(candidate.likeness()).or_insert_with(largest))?;
            let unit = Unit::fitting(&candidate, &tile, &for_units)?;
            let cost = Cost::of(sequence, &candidate, &unit, room);
            hop.seconds += cost.seconds() + toll * (1.0 + cost.repeats / TOLL_IN_REPEATS);
            hop.units.push(unit);
        }
        Some(hop)
    };

    let (mut best, end) = (vec![None::<Hop>; cuts.len()], cuts.len() - 1);
    best[0] = Some(Hop::default());
    if end > MOST_CUTS_SKIPPED
        && let Some(hop) = hop(0, end, 0.0)
    {
        return Some(vec![(Cut::End, hop)]);
    }
    let known = |best: &Option<Hop>| best.as_ref().map_or(f64::INFINITY, |hop| hop.seconds);
    for from in 0..end {
        let seconds = known(&best[from]);
        for to in from + 1..=end.min(from + MOST_CUTS_SKIPPED) {
            if known(&best[to]) <= seconds + toll {
                continue;
            }
            match hop(from, to, seconds) {
                Some(hop) if hop.seconds < known(&best[to]) => best[to] = Some(hop),
                // More ops would not fit either.
                None if matches!(cuts[to], Cut::Before(_)) => break,
                _ => {}
            }
        }
    }
    let (mut way, mut at) = (Vec::new(), end);
    while at > 0 {
        let hop = best[at].take()?;
        way.push((cuts[std::mem::replace(&mut at, hop.from)], hop));
    }
    way.reverse();
    Some(way)
}
