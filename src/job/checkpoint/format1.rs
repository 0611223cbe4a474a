//! Journals of format 1, which hold no checksums and only a hash of their plan.
//!
//! The plan is found by trying those that the first release could have made, the likeliest first. It gave each pass
//! the largest units that fitted one room, so the search is over the cuts and that room, and then near each result.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::format::{self, Entry, Position, StoredPlan};
use crate::check::LevelSums;
use crate::geometry::Dims;
use crate::job::compile::{CompiledJob, StepSequence};
use crate::job::plan::budget::Budget;
use crate::job::plan::passes::candidate::{Cut, Cutter, PassCandidate, shortest_map};
use crate::job::plan::passes::unit::{Room, Unit};
use crate::job::plan::passes::{Pass, Passes};
use crate::job::plan::{JobPlan, Route, wiring};
use crate::job::{Job, Step};
use crate::ops::{Metres, PropagateOptions};
use crate::store::{Conversion, Source, stable_hash};

/// The search ends after this many plans, which takes some seconds.
const MOST_TRIES: usize = 1 << 20;
/// Files that were restored together differ by less than this in their change times.
const RESTORING_SECONDS: i64 = 1;

#[derive(Deserialize)]
pub struct OldHeader {
    subject: Subject,
    budget: OldBudget,
    plan: u64,
    passes: u8,
    position: Position,
}

#[derive(Deserialize)]
struct Subject {
    version: u32,
    inputs: Vec<Input>,
    job: String,
    ranks: usize,
    scratch: OsString,
}

#[derive(Deserialize)]
struct Input {
    array: String,
    files: Vec<InputFile>,
}

#[derive(Deserialize)]
struct InputFile {
    bytes: u64,
    modified: (i64, i64),
}

#[derive(Deserialize)]
struct OldBudget {
    threads: usize,
    cap: Option<usize>,
    baseline: usize,
    miniature_unit: Option<usize>,
}

/// The journal as far as it can be read without the job, its sums, and the rest.
pub fn decode(bytes: &[u8]) -> Option<(Entry, Vec<f64>, OldHeader)> {
    let (header, sums) = format::split::<OldHeader>(bytes)?;
    let mut options: Vec<Value> = serde_json::from_str(&header.subject.job).ok()?;
    let _threads = options.pop();
    let entry = Entry {
        version: format::VERSION,
        position: header.position,
        options: options.into(),
        ranks: header.subject.ranks,
        cap: header.budget.cap,
        scratch: header.subject.scratch.clone(),
        plan: StoredPlan { units: vec![Vec::new(); header.passes.into()], ..StoredPlan::default() },
        ..Entry::default()
    };
    let is_sound = header.subject.version == 1 && header.position.pass <= header.passes.into();
    is_sound.then_some((entry, sums, header))
}

/// The sums that have been added at the end since, as they are before any value is seen.
pub fn missing_sums(compiled: &CompiledJob) -> Vec<f64> {
    vec![0.0; wiring::levels(compiled) * LevelSums::SUMS]
}

impl OldHeader {
    /// Whether the inputs have their old sizes and times, and none has been touched since the journal was written.
    pub fn has_inputs_of(&self, compiled: &CompiledJob, journal: &Path) -> bool {
        let written = journal.metadata().map_or(0, |facts| facts.ctime());
        let is_file = |path: &PathBuf, old: &InputFile| {
            path.metadata().is_ok_and(|now| {
                (now.len(), (now.mtime(), now.mtime_nsec())) == (old.bytes, old.modified)
                    && now.ctime() <= written + RESTORING_SECONDS
            })
        };
        let is_input = |source: &Source, old: &Input| {
            let is_there = |old| source.files().iter().any(|path| is_file(path, old));
            source.identity().array == old.array && old.files.iter().all(is_there)
        };
        let inputs = &self.subject.inputs;
        inputs.len() == compiled.sequences().count()
            && compiled.sequences().zip(inputs).all(|(sequence, old)| is_input(&sequence.source, old))
    }

    /// The plan that has the journal's hash. `now` has as many ranks as the journal.
    pub fn plan(&self, compiled: &mut CompiledJob, job: &Job, now: Budget) -> Option<StoredPlan> {
        // These steps give other numbers today, which must not be mixed with the old ones.
        let has_record = |sequence: &StepSequence| sequence.source.metadata().record.is_some();
        let keeps_shape = job.steps.iter().all(|step| matches!(step, Step::Propagate(_) | Step::Multiply(_)));
        let has_changed = |step: &Step| match step {
            Step::Propagate(options) => !(keeps_shape && kept_all_frequencies(options, &compiled.array.shape())),
            Step::Multiply(_) => compiled.operands.iter().any(has_record),
            Step::Power(_) => has_record(&compiled.array),
            _ => false,
        };
        if job.steps.iter().any(has_changed) {
            return None;
        }
        let OldBudget { threads, cap, baseline, miniature_unit } = self.budget;
        let budget = Budget { threads: threads.clamp(1, 4096), cap, baseline, largest_array: miniature_unit, ..now };
        let route = if compiled.only_converts() {
            Route::Convert(Box::new(Conversion::new(&compiled.array.source, compiled.contents()?.dtype, budget.ranks)))
        } else {
            let room = Room { bytes: JobPlan::room(compiled, &budget), machine: budget.machine() };
            Route::Passes(self.search(compiled, room)?)
        };
        let Position { pass, round } = self.position;
        let rounds = match &route {
            Route::Passes(passes) => passes.passes.get(pass).map_or(1, Pass::rounds),
            Route::Convert(conversion) => conversion.rounds(),
            _ => 0,
        };
        (round < rounds).then(|| StoredPlan::new(compiled, &route))
    }

    fn search(&self, compiled: &CompiledJob, room: Room) -> Option<Passes> {
        // The room is known only as well as today's account of memory agrees with the release's.
        let scaled = |thousandths: usize| Room { bytes: room.bytes / 1000 * thousandths, ..room };
        let rooms: Vec<_> = match room.machine.largest_array {
            Some(_) => room.growing().collect(),
            None => (0..500).flat_map(|step| [scaled(1000 + step), scaled(1000 - step)]).collect(),
        };
        let roomiest = Room { bytes: scaled(1500).bytes, ..rooms[rooms.len() - 1] };
        let mut families = Vec::new();
        for cuts in cut_lists(compiled, self.passes.into(), &roomiest) {
            families.extend(
                [true, false].into_iter().filter_map(|by_chunks| SameCuts::new(compiled, &cuts, by_chunks, &room)),
            );
        }
        let (mut tries, passes) = (0, u32::from(self.passes));
        for nudges in [0..1, 1..3usize.saturating_pow(passes)] {
            let mut seen = HashSet::new();
            for room in &rooms {
                for (number, family) in families.iter_mut().enumerate() {
                    let Some(sizes) = family.largest(room).filter(|sizes| seen.insert((number, sizes.clone()))) else {
                        continue;
                    };
                    for nudge in nudges.clone() {
                        tries += 1;
                        if family.hash(&sizes, nudge) == self.plan {
                            return Some(family.passes.clone());
                        } else if tries == MOST_TRIES {
                            return None;
                        }
                    }
                }
            }
        }
        None
    }
}

/// Whether the first release's band limit cut nothing, so that it multiplied by today's transfer function.
fn kept_all_frequencies(options: &PropagateOptions, shape: &Dims) -> bool {
    let (Metres(wavelength), distance) = (options.wavelength, options.distance.metres[0]);
    let Some([pitch, _]) = options.pitch.map(|pitch| pitch.metres) else { return false };
    let shorter = shape.iter().rev().take(2).fold(usize::MAX, |shorter, len| shorter.min(*len));
    let cotangent = ((2.0 * pitch / wavelength).powi(2) - 1.0).max(0.0).sqrt();
    let critical = shorter as f64 * pitch * cotangent * (options.pad / 2.0).min(options.pad - 1.0);
    shorter > 1 && (options.no_band_limit || distance.abs() < critical)
}

/// All ways to cut the job into this many passes whose smallest units fit.
fn cut_lists(compiled: &CompiledJob, passes: usize, room: &Room) -> Vec<Vec<Cut>> {
    let fits = |pass: &PassCandidate| Unit::fitting(pass, &pass.whole_lines(pass.least), room).is_some();
    // Each with the number of its passes.
    let mut lists = vec![(Vec::new(), 0)];
    for sequence in 0..compiled.sequences().count() {
        let cutter = Cutter::new(compiled, sequence, shortest_map(&room.machine));
        if cutter.is_only_read() {
            continue;
        }
        let (cuts, mut reaching) = (cutter.cuts(), vec![lists]);
        for (place, &to) in cuts.iter().enumerate().skip(1) {
            let mut longer = Vec::new();
            for (&from, lists) in cuts[..place].iter().zip(&reaching) {
                let Some(more) = cutter.between(from, to).filter(|more| more.iter().all(fits)) else { continue };
                let short_enough = lists.iter().filter(|(_, count)| count + more.len() <= passes);
                longer.extend(short_enough.map(|(list, count)| ([list, &[to][..]].concat(), count + more.len())));
            }
            reaching.push(longer);
        }
        lists = reaching.pop().unwrap_or_default();
    }
    lists.into_iter().filter(|(_, count)| *count == passes).map(|(list, _)| list).collect()
}

/// The plans that share their cuts.
struct SameCuts {
    passes: Passes,
    /// For each pass, the sizes that its units may have, rising.
    sizes: Vec<(PassCandidate, Vec<Size>)>,
}

/// The units that a pass got if `least` was the last of its sizes that fitted.
struct Size {
    least: Dims,
    tile: Dims,
    unit: OnceCell<Option<Unit>>,
}

impl SameCuts {
    fn new(compiled: &CompiledJob, cuts: &[Cut], by_chunks: bool, room: &Room) -> Option<Self> {
        let (machine, mut sizes, mut sources, mut has_chunks) = (&room.machine, Vec::new(), Vec::new(), false);
        let passes = Passes::new(compiled, room, cuts, shortest_map(machine), &mut |pass| {
            sources.push(pass.clone());
            Some(Unit {
                width: Some(machine.ranks),
                ..Unit::new(pass, &pass.whole_lines(pass.least), machine.threads)?
            })
        })?;
        for (candidate, pass) in sources.into_iter().zip(&passes.passes) {
            let chunk_shape = compiled.sequence(pass.sequence).source.chunk_shape();
            let follows_chunks =
                by_chunks && candidate.reads_input && candidate.maps.is_empty() && chunk_shape.product() > 1;
            let step = candidate.whole_lines(if follows_chunks { chunk_shape } else { candidate.least });
            has_chunks |= follows_chunks;
            let rising = rising_sizes(&candidate.program.shape, step, machine.ranks);
            sizes.push((candidate, rising));
        }
        (has_chunks == by_chunks).then_some(Self { passes, sizes })
    }

    /// For each pass, the number of its largest size that fits.
    fn largest(&self, room: &Room) -> Option<Vec<usize>> {
        let largest = |(candidate, sizes): &(PassCandidate, Vec<Size>)| {
            let fitting = sizes.partition_point(|size| {
                let unit = size.unit.get_or_init(|| Unit::new(candidate, &size.least, room.machine.threads));
                unit.as_ref().is_some_and(|unit| room.holds(unit))
            });
            fitting.checked_sub(1)
        };
        self.sizes.iter().map(largest).collect()
    }

    /// Takes these sizes, each moved by 0, 1 or −1 as the ternary digits of `nudge` say. Returns the release's hash.
    fn hash(&mut self, numbers: &[usize], mut nudge: usize) -> u64 {
        for ((pass, (_, sizes)), &number) in self.passes.passes.iter_mut().zip(&self.sizes).zip(numbers) {
            let number = number.saturating_add_signed([0, 1, -1][nudge % 3]);
            pass.unit.tile = sizes[number.min(sizes.len() - 1)].tile;
            nudge /= 3;
        }
        self.passes.lay_out_scratch();
        let passes = self.passes.passes.iter().map(|pass| {
            let lines: Vec<_> = pass.program.lines().map(|(axis, line)| format!("{axis}:{}", line.length)).collect();
            let (shape, unit, ops) = (pass.program.shape, pass.units().tile(0).shape, pass.program.ops.len());
            format!("{} {shape} {unit} {ops} {}", pass.sequence, lines.join(","))
        });
        let scratch = self.passes.scratch.iter().map(|layout| {
            format!("{} {} {} {} {}", layout.shape, layout.value_bytes(), layout.written, layout.read, layout.section)
        });
        stable_hash(&passes.chain(scratch).collect::<Vec<_>>().join(";"))
    }
}

/// Units grew by steps along the innermost axis that they did not fill yet, to at most a rank's share, and were then
/// shortened so that they were alike and filled their last round.
fn rising_sizes(shape: &Dims, step: Dims, ranks: usize) -> Vec<Size> {
    let counts: Dims = shape.iter().zip(&*step).map(|(len, step)| len.div_ceil(*step)).collect();
    let (share, mut filled, mut sizes) = (counts.product().div_ceil(ranks), step, Vec::new());
    for axis in (0..shape.len()).rev() {
        let (steps, inner) = (counts[axis], counts[axis + 1..].iter().product::<usize>());
        let outer: usize = counts[..axis].iter().product();
        let mut taken = 1;
        while taken < steps && taken * inner <= share {
            let pieces = steps.div_ceil(taken);
            let evened = steps.div_ceil((outer * pieces).next_multiple_of(ranks) / outer);
            let [least, tile] = [taken, evened].map(|count| filled.with(axis, count * step[axis]));
            sizes.push(Size { least, tile, unit: OnceCell::new() });
            taken = steps.div_ceil(pieces - 1);
        }
        filled[axis] *= steps;
    }
    if counts.product() <= share {
        sizes.push(Size { least: filled, tile: filled, unit: OnceCell::new() });
    }
    sizes
}
