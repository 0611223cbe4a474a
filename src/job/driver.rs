//! A job from start to end: compile, plan, run and publish.

use crate::comm::{Comm, fingerprint};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Precision;
use crate::job::checkpoint::journal::{self, Journal};
use crate::job::checkpoint::resume::{self, Resumed};
use crate::job::claims;
use crate::job::compile::{CompiledJob, compile};
use crate::job::control::monitor::{Account, Monitor};
use crate::job::plan::JobPlan;
use crate::job::plan::budget::Budget;
use crate::job::plan::disks;
use crate::job::plan::wiring::last_hook_sums;
use crate::job::publish::publish;
use crate::job::run::execute;
use crate::job::run::packing::PackedOutput;
use crate::job::run::verdict::Soundness;
use crate::job::{Cache, Control, Event, Job, Outline, Report};
use crate::machine::Nodes;
use crate::site::Site;
use crate::store::{Claim, Output, Surveys};

/// What a dry run plans for.
#[derive(Clone, Copy)]
pub enum Resources<'a> {
    /// These ranks, with the memory, cores and disks that they have now. The dry run is then collective.
    Here(&'a Comm),
    /// This many ranks, with no limit but the job's own `memory`.
    Ranks { ranks: usize, per_node: Option<usize> },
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
    let receipt = control.receipt;
    let (by_node, nodes) = comm.by_node();
    let mut monitor = Monitor::new(&by_node, control);
    agree(comm, job)?;
    let file_claim = claims::on_shared_file(&by_node, job, &mut monitor)?;
    // An error in opening names a rank as its launcher numbers it.
    let (mut compiled, comm) = (open(comm, job)?, &by_node);
    if comm.rank() == 0 {
        for note in job.anchors().iter().filter_map(|path| Claim::delay(path)) {
            monitor.tell(Event::Note(&note));
        }
    }
    let claims = claims::on_outputs(comm, job, &compiled, receipt).inspect_err(|_| {
        if comm.rank() == 0 {
            job.output_files().iter().for_each(|output| journal::sweep(output));
        }
    });
    let claims: Vec<_> = claims?.into_iter().map(|claim| claim.within(file_claim.clone())).collect();
    if job.memory.is_some() {
        monitor.cache().into_iter().for_each(Cache::empty);
    }
    let budget = Budget::here(job, comm, nodes)?;
    compiled.notes().for_each(|note| monitor.tell(Event::Note(note)));
    let (mut planned_bytes_per_rank, mut resumed) = (0, None);
    loop {
        let (verdict, report) = attempt(&mut compiled, job, &claims, budget, &mut monitor)?;
        planned_bytes_per_rank = report.planned_bytes_per_rank.max(planned_bytes_per_rank);
        resumed = resumed.or(report.resumed);
        let cause = match verdict {
            Soundness::Sound(error) => {
                if error > compiled.tolerance() {
                    monitor.tell(Event::Note(&format!(
                        "warning: the input cancels beyond what double precision holds, so the result's relative error is about {error:.0e}"
                    )));
                }
                let (seconds, peak) = monitor.readings();
                let (peak_bytes_per_rank, seconds) = (Some(peak), Some(seconds));
                let estimated_error = job.check.then_some(error);
                return Ok(Report {
                    planned_bytes_per_rank,
                    peak_bytes_per_rank,
                    estimated_error,
                    resumed,
                    seconds,
                    ..report
                });
            }
            Soundness::NeedsDouble => {
                compiled.widen();
                "the result is so small that single precision loses it in rounding".to_owned()
            }
            Soundness::NeedsBits => {
                compiled.copies_bits = true;
                monitor
                    .tell(Event::Note("the integers are too large for doubles, so they are copied again as they are"));
                continue;
            }
            Soundness::NeedsFiner(tolerance) => {
                compiled.refine(tolerance);
                format!("the input mostly cancels, and needs a tolerance of {:.0e}", tolerance.met)
            }
        };
        monitor.tell(Event::Note(&format!("{cause}, so the work is done again in double precision")));
        monitor.cache().into_iter().for_each(Cache::empty);
    }
}

/// Plans the job or resumes it, runs it, and publishes its result if that is sound.
fn attempt(
    compiled: &mut CompiledJob,
    job: &Job,
    claims: &[Claim],
    budget: Budget,
    monitor: &mut Monitor<'_>,
) -> Result<(Soundness, Report)> {
    let comm = monitor.comm;
    let Resumed { plan, mut journal, output } = match resume::find(compiled, job, &claims[0], budget, monitor)? {
        Some(resumed) => resumed,
        None => {
            let plan = JobPlan::new(compiled, job, budget)?;
            Resumed { journal: Journal::fresh(comm, &claims[0], job, compiled, &plan)?, plan, output: None }
        }
    };
    let (outline, resumed) = (Outline::of(compiled, &plan), journal.has_work());
    comm.on_first(|| {
        let (claim, scratch) = (&claims[0], job.scratch.as_deref());
        let inherited = journal::inherited(claim.anchor(), scratch, journal.position().pass);
        disks::check(compiled, &plan, claim.path(), scratch, inherited)
    })?;
    monitor.tell(Event::Planned(&outline));

    monitor.start();
    let outcome = run_and_publish(compiled, &plan, claims, output, &mut journal, monitor);
    // A job that has lost its claim may fail at anything, since its files are gone.
    let outcome = outcome.or_else(|error| comm.on_first(|| claims[0].confirm()).and(Err(error)));
    // An unusable input will be changed, and its work dropped then anyway.
    let can_go_on = |error: &Error| journal.has_work() && (error.kind() != ErrorKind::Invalid || journal.is_finished());
    if plan.passes() > 0 && (!outcome.as_ref().is_err_and(can_go_on) || comm.largest(monitor.is_cancelled().into()) > 0)
    {
        journal.remove();
    } else if plan.passes() > 0 && compiled.appends_to_input && journal.is_finished() {
        // Failing that, the next run reads the input again.
        _ = journal.accept_own_writes(|| compile(job, Surveys::default()));
    }
    let (verdict, mut report) = (outcome?, Report { resumed: Some(resumed), ..outline.report });
    if let Some(summary) = &compiled.summary {
        report.shape = (summary.shape)(Some(last_hook_sums(compiled, &journal.sums)));
    }
    Ok((verdict, report))
}

/// `output` is an earlier run's, if the job goes on with it.
fn run_and_publish(
    compiled: &CompiledJob,
    plan: &JobPlan,
    claims: &[Claim],
    mut output: Option<Output>,
    journal: &mut Journal,
    monitor: &mut Monitor<'_>,
) -> Result<Soundness> {
    let packed = |packing| PackedOutput::new(packing, compiled, &claims[0], journal, plan.budget.threads);
    let mut packed = plan.packing.map(packed);
    if output.is_none() && !plan.packs_directly() {
        output = compiled.contents().map(|contents| journal.create_output(&contents)).transpose()?;
    }
    monitor.book(Account::Write);
    let verdict = match compiled.precision() {
        Precision::Single => execute::<f32>(compiled, plan, output.as_mut(), packed.as_mut(), journal, monitor)?,
        Precision::Double => execute::<f64>(compiled, plan, output.as_mut(), packed.as_mut(), journal, monitor)?,
    };
    if let Soundness::Sound(_) = verdict {
        match packed {
            Some(packed) => packed.publish(output, journal, monitor)?,
            None => publish(compiled, output, &journal.sums, claims)?,
        }
        monitor.book(Account::Write);
    }
    Ok(verdict)
}

/// Plans a job without running it. Needs no MPI, reads only the inputs' headers and writes nothing.
pub fn dry_run(job: &Job, resources: Resources<'_>) -> Result<Outline> {
    let mut compiled = if let Resources::Here(comm) = resources {
        agree(comm, job).and_then(|()| open(comm, job))?
    } else {
        compile(job, Surveys::default())?
    };
    let site = || Site::read(job.machine.as_deref());
    let plan = match resources {
        Resources::Here(comm) => JobPlan::new(&mut compiled, job, Budget::here(job, comm, comm.by_node().1)?)?,
        Resources::Ranks { ranks, per_node } => {
            let nodes = per_node.map(|per_node| Nodes::filled(ranks, per_node));
            JobPlan::new(&mut compiled, job, Budget { site: site()?, nodes, ..Budget::elsewhere(job, ranks) })?
        }
        Resources::Nodes { cores, memory } => JobPlan::on_nodes(&mut compiled, job, site()?, cores, memory)?,
    };
    let existing_output = match resources {
        Resources::Here(comm) => comm.on_first(|| {
            let existing = claims::existing_output(job, &compiled);
            if existing.is_none() || job.overwrite {
                claims::check(job, &compiled, job.overwrite)?;
            }
            if let (Some(path), Some(anchor)) = (job.output_files().first(), job.anchors().first()) {
                let scratch = job.scratch.as_deref();
                disks::check(&compiled, &plan, path, scratch, journal::inherited(anchor, scratch, 0))?;
            }
            Ok(existing)
        })?,
        _ => claims::existing_output(job, &compiled),
    };
    let is_placed = matches!(resources, Resources::Nodes { .. } | Resources::Ranks { per_node: Some(_), .. });
    Ok(Outline {
        nodes: is_placed.then_some(plan.budget.machine().nodes.count),
        existing_output,
        ..Outline::of(&compiled, &plan)
    })
}

fn agree(comm: &Comm, job: &Job) -> Result<()> {
    comm.agree("a job", fingerprint(&format!("{job:?}")), Ok(()))
}

/// Collective: every rank compiles the same job from the same files.
fn open(comm: &Comm, job: &Job) -> Result<CompiledJob> {
    let mut compiled = compile(job, Surveys::together(comm, &job.input_arrays())?);
    if comm.smallest(compiled.is_err().into()) == 0 {
        let advice = "put the input in a folder that all nodes share";
        compiled = compiled.map_err(|error| error.about(format_args!("rank {}", comm.rank())).with_help(advice));
    }
    let compiled = comm.together(compiled)?;
    compiled.sources().try_for_each(|source| source.agree(comm))?;
    Ok(compiled)
}
