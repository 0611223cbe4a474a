//! A job from start to end: open, claim, plan, run, check and publish.

use std::path::Path;

use crate::comm::{Comm, fingerprint};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Precision;
use crate::job::checkpoint::journal::{self, Journal};
use crate::job::checkpoint::resume::{self, Resumed};
use crate::job::compile::{CompiledJob, compile};
use crate::job::control::monitor::{Account, Monitor};
use crate::job::plan::budget::Budget;
use crate::job::plan::disks;
use crate::job::plan::{Plan, Route};
use crate::job::run::callbacks::Callbacks;
use crate::job::run::convert;
use crate::job::run::verdict::{self, Verdict};
use crate::job::{Cache, Control, Event, Job, Outline, Report, nufft};
use crate::memory::Real;
use crate::store::{self, ArrayName, Claim, Output};

/// What a dry run plans for.
#[derive(Clone, Copy)]
pub enum Resources<'a> {
    /// These ranks, with the memory, cores and disks that they have now. The dry run is then collective.
    Here(&'a Comm),
    /// This many ranks, with no limit but the job's own `memory`.
    Ranks(usize),
    /// The fewest nodes of one size that hold the job in memory.
    Nodes {
        /// Cores in a node.
        cores: usize,
        /// Bytes of memory in a node.
        memory: usize,
    },
}

/// Runs a job. Collective: every rank gets the same report or the same error, and the ranks stay usable.
pub fn run(comm: &Comm, job: &Job, control: Control<'_>) -> Result<Report> {
    if nufft::takes(job) {
        return nufft::run(comm, job, control);
    }
    let receipt = control.receipt;
    let mut monitor = Monitor::new(comm, control);
    let mut compiled = open(comm, job)?;
    let claims = claim(comm, job, &compiled).inspect_err(|_| {
        job.output_files().iter().filter(|_| comm.rank() == 0).for_each(|output| journal::sweep(output));
    });
    let claims: Vec<_> = claims?.into_iter().map(|claim| claim.against(receipt)).collect();
    if job.memory.is_some() {
        monitor.cache().into_iter().for_each(Cache::empty);
    }
    let budget = Budget::here(job, comm);
    compiled.sequences().flat_map(|sequence| sequence.source.notes()).for_each(|note| monitor.tell(Event::Note(note)));
    loop {
        if let Some(report) = attempt(&mut compiled, job, &claims, budget, &mut monitor)? {
            return Ok(report);
        }
        monitor.tell(Event::Note(
            "the result is so small that single precision loses it in rounding, so the work is done again in double precision",
        ));
        monitor.cache().into_iter().for_each(Cache::empty);
        compiled.widen();
    }
}

/// None if the work must be done again in double precision.
fn attempt(
    compiled: &mut CompiledJob,
    job: &Job,
    claims: &[Claim],
    budget: Budget,
    monitor: &mut Monitor<'_>,
) -> Result<Option<Report>> {
    let comm = monitor.comm;
    let Resumed { plan, mut journal, output } = match resume::find(compiled, job, &claims[0], budget, monitor)? {
        Some(resumed) => resumed,
        None => {
            let plan = Plan::new(compiled, job, budget)?;
            Resumed { journal: Journal::fresh(comm, &claims[0], job, compiled, &plan)?, plan, output: None }
        }
    };
    let (outline, resumed) = (Outline::of(compiled, &plan, None), journal.has_work());
    comm.on_first(|| {
        let (path, scratch) = (claims[0].path(), job.scratch.as_deref());
        disks::check(compiled, &plan, path, scratch, journal::inherited(path, scratch, journal.position().pass))
    })?;
    monitor.tell(Event::Planned(&outline));

    monitor.start();
    let outcome = match compiled.precision() {
        Precision::Single => execute::<f32>(compiled, &plan, claims, output, &mut journal, monitor),
        Precision::Double => execute::<f64>(compiled, &plan, claims, output, &mut journal, monitor),
    };
    // A job that has lost its claim may fail at anything, since its files are gone.
    let outcome = outcome.or_else(|error| comm.on_first(|| claims[0].confirm()).and(Err(error)));
    // An unusable input will be changed, and its work dropped then anyway.
    let can_go_on = |error: &Error| journal.has_work() && (error.kind() != ErrorKind::Invalid || journal.is_finished());
    if plan.passes() > 0 && (!outcome.as_ref().is_err_and(can_go_on) || comm.largest(monitor.is_cancelled().into()) > 0)
    {
        journal.remove();
    }
    let Verdict::Sound(error) = outcome? else { return Ok(None) };
    let estimated_error = job.check.then_some(error);
    let (seconds, peak) = monitor.readings();
    let (peak_bytes_per_rank, resumed, seconds) = (Some(peak), Some(resumed), Some(seconds));
    Ok(Some(Report { peak_bytes_per_rank, estimated_error, resumed, seconds, ..outline.report }))
}

/// Plans a job without running it. Needs no MPI, reads only the inputs' headers and writes nothing.
pub fn dry_run(job: &Job, machine: Resources<'_>) -> Result<Outline> {
    if nufft::takes(job) {
        return nufft::dry_run(job, machine);
    }
    let mut compiled = if let Resources::Here(comm) = machine { open(comm, job)? } else { compile(job)? };
    let (plan, nodes) = match machine {
        Resources::Here(comm) => (Plan::new(&mut compiled, job, Budget::here(job, comm))?, None),
        Resources::Ranks(ranks) => (Plan::new(&mut compiled, job, Budget::elsewhere(job, ranks))?, None),
        Resources::Nodes { cores, memory } => {
            Plan::on_nodes(&mut compiled, job, cores, memory).map(|(plan, nodes)| (plan, Some(nodes)))?
        }
    };
    if let Resources::Here(comm) = machine {
        comm.on_first(|| {
            let name = ArrayName::parse(&job.output)?;
            if compiled.summary.is_none() {
                store::check_output(&name, job.overwrite, &job.protected_files(compiled.files()))?;
            }
            name.path().map_or(Ok(()), |path| {
                let scratch = job.scratch.as_deref();
                disks::check(&compiled, &plan, path, scratch, journal::inherited(path, scratch, 0))
            })
        })?;
    }
    Ok(Outline::of(&compiled, &plan, nodes))
}

/// Collective: every rank compiles the same job from the same files.
fn open(comm: &Comm, job: &Job) -> Result<CompiledJob> {
    let compiled = agree_on(comm, job, compile(job))?;
    compiled.sequences().try_for_each(|sequence| sequence.source.agree(comm))?;
    Ok(compiled)
}

/// Collective: every rank has the same job, and could open its inputs.
pub(super) fn agree_on<V>(comm: &Comm, job: &Job, opened: Result<V>) -> Result<V> {
    let fails_everywhere = comm.smallest(opened.is_err().into()) == 1;
    let opened = opened.map_err(|error| match fails_everywhere {
        true => error,
        false => error
            .about(format_args!("rank {}", comm.rank()))
            .with_help("put the input in a folder that all nodes share"),
    });
    comm.agree("a job", fingerprint(&format!("{job:?}")), opened)
}

/// Collective: the output, and then a summary's extra files.
fn claim(comm: &Comm, job: &Job, compiled: &CompiledJob) -> Result<Vec<Claim>> {
    let inputs = job.protected_files(compiled.files());
    let Some(summary) = &compiled.summary else {
        return Ok(vec![Claim::new(comm, &ArrayName::parse(&job.output)?, job.overwrite, &inputs)?]);
    };
    let output = Path::new(&job.output);
    let paths = [output].into_iter().chain(summary.extra_files.iter().map(|path| &**path));
    paths.map(|path| Claim::plain(comm, path, job.overwrite, &inputs)).collect()
}

/// Goes on from the journal's position, with the earlier run's output if there is one.
fn execute<T: Real>(
    compiled: &CompiledJob,
    plan: &Plan,
    claims: &[Claim],
    mut output: Option<Output>,
    journal: &mut Journal,
    monitor: &mut Monitor<'_>,
) -> Result<Verdict> {
    let comm = monitor.comm;
    let callbacks =
        Cache::pool(monitor.cache(), plan.budget.threads).and_then(|pool| Callbacks::<T>::new(compiled, pool));
    let callbacks = monitor.together(callbacks)?;
    monitor.book(Account::Transform);
    if output.is_none() {
        output = compiled.contents().map(|contents| journal.create_output(&contents)).transpose()?;
    }
    match (&plan.route, output.as_mut()) {
        (Route::InMemory(route), output) => {
            route.run(compiled, &callbacks, output, monitor)?;
            journal.add(callbacks.drain());
        }
        (Route::Passes(passes), output) => passes.run(compiled, &callbacks, output, journal, monitor)?,
        (Route::Convert(conversion), output) => {
            let output = output.expect("a conversion writes an array");
            convert::run(conversion, &compiled.array.source, &callbacks, output, journal, monitor)?;
        }
    }
    let sums = callbacks.split(&journal.sums);
    drop(callbacks);
    let verdict = verdict::judge(compiled, &sums).map_err(|error| error.about(compiled.array.source.name()));
    let verdict = monitor.together(verdict);
    match verdict {
        Ok(Verdict::Sound(_)) => publish(compiled, output, sums.last_hook, claims, comm)?,
        _ => journal.disown(),
    }
    monitor.book(Account::Write);
    verdict
}

fn publish(compiled: &CompiledJob, output: Option<Output>, sums: &[f64], claims: &[Claim], comm: &Comm) -> Result<()> {
    let Some(summary) = &compiled.summary else { return output.map_or(Ok(()), Output::publish) };
    let files = comm.together(if comm.rank() == 0 { (summary.render)(sums) } else { Ok(Vec::new()) })?;
    // The output's own name appears last, so that it stands for the whole job.
    let mut claims = claims.iter().enumerate().rev();
    claims.try_for_each(|(number, claim)| claim.publish_bytes(files.get(number).map_or(&[], |bytes| bytes)))
}
