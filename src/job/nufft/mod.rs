//! `nufft1` and `nufft2` from file to file.
//!
//! The ranks form groups. Each group takes its own batches of the stack, and splits a fine grid among its ranks.

mod plan;
mod problem;
mod stream;

use self::plan::Plan;
use self::problem::Problem;
use crate::comm::Comm;
use crate::error::Result;
use crate::geometry::Precision;
use crate::job::control::monitor::Monitor;
use crate::job::plan::budget::Budget;
use crate::job::plan::disks;
use crate::job::{Cache, Control, Event, Job, Outline, Report, Resources, Step};
use crate::store::{self, ArrayName, Claim};

/// Whether the job is for this module to run.
pub fn takes(job: &Job) -> bool {
    matches!(job.steps[..], [Step::Nufft1(_) | Step::Nufft2(_)])
}

pub fn run(comm: &Comm, job: &Job, control: Control<'_>) -> Result<Report> {
    let receipt = control.receipt;
    let mut monitor = Monitor::new(comm, control);
    let mut problem = Problem::open_together(comm, job)?;
    let claim =
        Claim::new(comm, &ArrayName::parse(&job.output)?, job.overwrite, &job.protected_files(problem.files()))?
            .against(receipt);
    monitor.cache().into_iter().for_each(Cache::empty);
    let plan = Plan::new(&mut problem, job, Budget::here(job, comm))?;
    let outline = plan.outline(&problem, None);
    comm.on_first(|| disks::check_room(claim.path(), problem.contents.file_bytes()))?;
    problem.notes().for_each(|note| monitor.tell(Event::Note(&note)));
    monitor.tell(Event::Planned(&outline));

    monitor.start();
    let estimated_error = match problem.tolerance.precision {
        Precision::Single => stream::run::<f32>(&problem, &plan, job, &claim, &mut monitor)?,
        Precision::Double => stream::run::<f64>(&problem, &plan, job, &claim, &mut monitor)?,
    };
    let (seconds, peak) = monitor.readings();
    let (peak_bytes_per_rank, resumed, seconds) = (Some(peak), Some(false), Some(seconds));
    Ok(Report { peak_bytes_per_rank, estimated_error, resumed, seconds, ..outline.report })
}

pub fn dry_run(job: &Job, machine: Resources<'_>) -> Result<Outline> {
    let (problem, plan, nodes) = match machine {
        Resources::Here(comm) => {
            let (mut problem, name) = (Problem::open_together(comm, job)?, ArrayName::parse(&job.output)?);
            let plan = Plan::new(&mut problem, job, Budget::here(job, comm))?;
            comm.on_first(|| {
                store::check_output(&name, job.overwrite, &job.protected_files(problem.files()))?;
                name.path().map_or(Ok(()), |path| disks::check_room(path, problem.contents.file_bytes()))
            })?;
            (problem, plan, None)
        }
        Resources::Ranks(ranks) => {
            let mut problem = Problem::open(job)?;
            let plan = Plan::new(&mut problem, job, Budget::elsewhere(job, ranks))?;
            (problem, plan, None)
        }
        Resources::Nodes { cores, memory } => {
            let mut problem = Problem::open(job)?;
            let (plan, nodes) = Plan::on_nodes(&mut problem, job, cores, memory)?;
            (problem, plan, Some(nodes))
        }
    };
    Ok(plan.outline(&problem, nodes))
}
