//! Whether a job goes on from an earlier run's checkpoint, or clears its remains and starts afresh.

use crate::error::Result;
use crate::job::checkpoint::journal::{self, Entry, Journal, Position, Subject};
use crate::job::compile::CompiledJob;
use crate::job::control::monitor::Monitor;
use crate::job::plan::budget::Budget;
use crate::job::plan::wiring;
use crate::job::plan::{Plan, Route};
use crate::job::{Event, Job};
use crate::memory::USABLE;
use crate::store::{Claim, Output};

pub struct Start {
    pub plan: Plan,
    pub journal: Journal,
    /// The earlier run's, if the job goes on with it.
    pub output: Option<Output>,
}

/// Collective.
pub fn start(
    compiled: &mut CompiledJob,
    job: &Job,
    claim: &Claim,
    budget: Budget,
    monitor: &mut Monitor<'_>,
) -> Result<Start> {
    let comm = monitor.comm;
    let subject: Subject = comm.on_first(|| Ok(Subject::new(job, compiled, claim, comm.size())))?;
    let (found, sums) = (comm.rank() == 0).then(|| journal::find(claim.path())).flatten().unzip();
    let (found, exists): (Option<Entry>, bool) = comm.on_first(|| Ok((found, journal::exists(claim.path()))))?;
    let obstacle = match found.map(|entry| (entry.position != Position::default(), entry)) {
        Some((true, entry)) => match subject.difference(&entry.subject) {
            Some(difference) => Some(difference),
            None => match resumed(compiled, job, claim, budget, entry, sums.unwrap_or_default(), monitor)? {
                Ok(start) => return Ok(start),
                Err(obstacle) => Some(obstacle),
            },
        },
        Some((false, _)) => None,
        None => exists.then_some("its journal cannot be read"),
    };
    // A job that is refused leaves the earlier run's work alone.
    let plan = Plan::new(compiled, job, budget)?;
    if let Some(obstacle) = obstacle {
        let note = format!(
            "an earlier run's work on {} is dropped and the job starts afresh: {obstacle}",
            claim.path().display()
        );
        monitor.tell(Event::Note(&note));
    }
    let entry =
        Entry { subject, budget: plan.budget, plan: plan.hash(), passes: plan.passes(), position: Position::default() };
    let journal = Journal::new(comm, claim, entry, Vec::new());
    journal.remove();
    Ok(Start { plan, journal, output: None })
}

/// The earlier run's state, or what stands in its way.
fn resumed(
    compiled: &mut CompiledJob,
    job: &Job,
    claim: &Claim,
    now: Budget,
    entry: Entry,
    mut sums: Vec<f64>,
    monitor: &mut Monitor<'_>,
) -> Result<Result<Start, &'static str>> {
    let comm = monitor.comm;
    let Some(mut plan) = Plan::new(compiled, job, entry.budget).ok().filter(|plan| plan.hash() == entry.plan) else {
        return Ok(Err("it followed another plan"));
    };
    // A default cap has a margin, which is spent rather than the work lost.
    plan.bytes += now.baseline.saturating_sub(entry.budget.baseline);
    if !now.allows(if now.cap_is_given { plan.bytes } else { (plan.bytes as f64 * USABLE) as usize }) {
        return Ok(Err("its plan needs more memory than there is now"));
    }
    sums.resize(comm.largest(sums.len()), 0.0);
    comm.broadcast(0, &mut sums);
    let is_whole = comm.on_first(|| {
        Ok(match &plan.route {
            Route::Passes(passes) => passes.can_resume(entry.subject.scratch(), entry.position),
            Route::Convert => true,
            Route::InMemory(_) => false,
        })
    })?;
    if sums.len() != wiring::sums(compiled) {
        return Ok(Err("its journal cannot be read"));
    }
    if !is_whole {
        return Ok(Err("its scratch is missing or cut short"));
    }
    let mut output = None;
    if let Some(contents) = compiled.contents() {
        output = Output::reopen(claim, &contents)?;
        let Some(output) = &mut output else { return Ok(Err("its unfinished output is missing or cut short")) };
        output.keep(true);
    }
    monitor.tell(Event::Note(&format!("resuming the work on {} from its last checkpoint", claim.path().display())));
    Ok(Ok(Start { plan, journal: Journal::new(comm, claim, entry, sums), output }))
}
