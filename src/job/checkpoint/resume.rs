//! Going on from an earlier run's checkpoint, by the plan that it holds.
//!
//! Work that is damaged, or whose input now holds other values, is done again. Any other work that this run cannot
//! use stops it: only the user may give that up.

use std::path::Path;

use super::format::{self, Entry, Position, StoredPlan};
use super::journal::{self, EarlierJournal, Journal};
use super::{format1, verify};
use crate::error::{Cause, Error, Result};
use crate::geometry::{Bytes, Dims, Region, Tiling};
use crate::job::compile::CompiledJob;
use crate::job::control::monitor::Monitor;
use crate::job::plan::budget::{Budget, MIB};
use crate::job::plan::passes::Passes;
use crate::job::plan::passes::unit::{Room, Unit};
use crate::job::plan::search::first_that;
use crate::job::plan::{JobPlan, wiring};
use crate::job::{Event, Job};
use crate::memory::USABLE;
use crate::store::{Claim, Conversion, Likeness, Output, folder_of};

pub struct Resumed {
    pub plan: JobPlan,
    pub journal: Journal,
    /// The earlier run's, if that has written values to it.
    pub output: Option<Output>,
}

fn unusable(reason: impl Into<String>) -> Error {
    Error::invalid(reason).with_cause(Cause::UnusableCheckpoint)
}

/// Collective: the earlier run's work, or none if the job is to start afresh. Removes nothing.
pub fn find(
    compiled: &mut CompiledJob,
    job: &Job,
    claim: &Claim,
    budget: Budget,
    monitor: &mut Monitor<'_>,
) -> Result<Option<Resumed>> {
    let output = claim.path().display();
    let error = match resumed(compiled, job, claim, budget, monitor) {
        Ok(None) => return Ok(None),
        Ok(resumed) => {
            monitor.tell(Event::Note(&format!("resuming the work on {output} from its last checkpoint")));
            return Ok(resumed);
        }
        Err(error) => error,
    };
    match error.cause() {
        Cause::UnusableCheckpoint if !job.restart => Err(error
            .about(format_args!("cannot resume an earlier run's work on {output}"))
            .with_remedy("restart", "", "to drop that work and start afresh")),
        Cause::UnusableCheckpoint | Cause::Damaged | Cause::InputChanged => {
            let note = format!("an earlier run's work on {output} is done again: {}", error.message());
            monitor.tell(Event::Note(&note));
            Ok(None)
        }
        _ => Err(error),
    }
}

fn resumed(
    compiled: &mut CompiledJob,
    job: &Job,
    claim: &Claim,
    budget: Budget,
    monitor: &mut Monitor<'_>,
) -> Result<Option<Resumed>> {
    let (comm, mut sums) = (monitor.comm, Vec::new());
    let entry = comm.on_first(|| {
        let Some(mut found) = checkpoint(claim.anchor(), job)? else { return Ok(None) };
        accept(&mut found, compiled, job, claim.anchor(), budget)?;
        sums = found.sums;
        Ok(Some(found.entry))
    })?;
    let Some(entry) = entry else { return Ok(None) };
    sums.resize(comm.largest(sums.len()), 0.0);
    comm.broadcast(0, &mut sums);
    if entry.widened {
        compiled.widen();
    }
    if entry.plan.programs != format::programs(compiled) || sums.len() != wiring::sums(compiled) {
        return Err(other_version());
    }
    let plan = plan_within(compiled, &entry, budget).ok_or_else(|| too_little_memory(compiled, &entry, budget))?;
    let mut journal = Journal::resumed(comm, claim, entry, sums);
    let output = verify::stored_work(compiled, &plan, claim, &mut journal, comm)?;
    Ok(Some(Resumed { plan, journal, output }))
}

fn other_version() -> Error {
    unusable("another version of vastfft began it, and computes the job in another way")
        .with_help("finish it with that version")
}

/// Local: the journal, if it stands for any work.
fn checkpoint(output: &Path, job: &Job) -> Result<Option<EarlierJournal>> {
    let held = journal::inherited(output, job.scratch.as_deref(), 0);
    let has_files = held.in_scratch + held.in_output > 0;
    // A job that writes an array keeps its work in files, which are gone if it was published or given up.
    let has_work = |EarlierJournal { entry, .. }: &EarlierJournal| {
        let is_spent = entry.frame.is_some() && !has_files && journal::sections_in(entry.scratch.as_ref()).count() == 0;
        entry.position != Position::default() && !is_spent
    };
    match journal::read(output) {
        Ok(found) => Ok(found.filter(has_work)),
        Err(_) if !has_files => Ok(None),
        Err(reason) => {
            Err(unusable(format!("its journal {} cannot be read: {reason}", journal::path(output).display())))
        }
    }
}

/// Local: fails unless the checkpoint is of this job, and brings it up to date.
fn accept(
    found: &mut EarlierJournal,
    compiled: &mut CompiledJob,
    job: &Job,
    output: &Path,
    budget: Budget,
) -> Result<()> {
    let EarlierJournal { entry, sums, format1 } = found;
    let inputs = journal::inputs(compiled)?;
    if entry.options != format::options(job) {
        return Err(unusable("the job has changed, in its steps or their options").with_help("run it as it was"));
    }
    let likeness = match &*format1 {
        Some(header) if header.has_inputs_of(compiled, &journal::path(output)) => Some(Likeness::Same),
        Some(_) => None,
        None => inputs.iter().zip(&entry.inputs).map(|(now, earlier)| now.compare(earlier)).max(),
    };
    match likeness {
        Some(Likeness::Same) => entry.inputs = inputs,
        Some(Likeness::Rewritten) => {
            return Err(Error::invalid("the input has changed").with_cause(Cause::InputChanged));
        }
        _ => return Err(unusable("the input has changed or been replaced since, or is another one")),
    }
    if entry.ranks != budget.ranks {
        let (earlier, now) = (entry.ranks, budget.ranks);
        return Err(unusable(format!("the number of ranks was {earlier}, and is now {now}"))
            .with_help(format!("run on {earlier} again to resume it")));
    }
    if let Some(header) = format1 {
        entry.plan = header.plan(compiled, job, budget).ok_or_else(other_version)?;
        sums.extend(format1::missing_sums(compiled));
    }
    // The folder may have been moved or mounted elsewhere: its checksums will tell whether it is the same.
    let earlier = std::mem::replace(&mut entry.scratch, journal::scratch_folder(output, job.scratch.as_deref()).into());
    if entry.plan.units.len() > 1 && !entry.is_finished() && !Path::new(&entry.scratch).is_dir() {
        let error = unusable(format!("its scratch is missing from {}", folder_of(entry.scratch.as_ref()).display()));
        return Err(match Path::new(&earlier).is_dir() {
            true => error.with_remedy("scratch", folder_of(earlier.as_ref()).display(), "to resume it"),
            false => error.with_help(format!("bring {} back to resume it", earlier.display())),
        });
    }
    Ok(())
}

/// The journal's plan under this run's cap. Threads are given up before the work is, and so is the margin of a
/// default cap. Where the room has shrunk though the user has not lowered the cap, units are done in pieces.
fn plan_within(compiled: &mut CompiledJob, entry: &Entry, budget: Budget) -> Option<JobPlan> {
    let (StoredPlan { units, widths, shortest_map, .. }, cuts) = (&entry.plan, entry.plan.cuts());
    let may_split = !budget.cap_is_given || budget.cap >= entry.cap;
    let fit = |compiled: &CompiledJob, room: &Room| {
        let (mut shapes, mut widths) = (units.iter(), widths.iter().copied());
        Passes::new(compiled, room, &cuts, *shortest_map, &mut |pass| {
            let tile = pass.whole_lines(Dims::new(shapes.next()?));
            let unit = match Unit::fitting(pass, &tile, room) {
                None if may_split => Unit::in_pieces(pass, &tile, room),
                whole => whole,
            };
            Some(Unit { width: Some(widths.next().unwrap_or(entry.ranks)), ..unit? })
        })
    };
    let margin = if budget.cap_is_given { 1.0 } else { 1.0 / USABLE };
    let widest = Budget { cap: budget.cap.map(|cap| cap.max((cap as f64 * margin) as usize)), ..budget };
    budget.with_fewer_threads().chain(widest.with_fewer_threads()).find_map(|budget| {
        if !cuts.is_empty() {
            return JobPlan::in_passes(compiled, budget, &fit);
        }
        let shares = Tiling::new(&Region::whole(compiled.array.source.shape()), &Dims::new(units.first()?));
        let plan = JobPlan::converting(compiled, budget, Conversion { shares, ranks: budget.ranks });
        budget.allows(plan.bytes).then_some(plan)
    })
}

fn too_little_memory(compiled: &mut CompiledJob, entry: &Entry, budget: Budget) -> Error {
    let cap = budget.cap.unwrap_or(0);
    let mut fits = |mebibytes: usize| {
        Ok(plan_within(compiled, entry, Budget { cap: Some(mebibytes * MIB), cap_is_given: true, ..budget }).is_some())
    };
    let Ok(Some(least)) = first_that(cap / MIB + 1, usize::MAX / MIB, &mut fits) else { return other_version() };
    // One more, since a process's own size varies a little from run to run.
    let least = least + 1;
    unusable(format!("its plan needs {} of memory per rank, and there is {} now", Bytes(least * MIB), Bytes(cap)))
        .with_remedy("memory", format_args!("{least}MiB"), "or more to resume it")
}
