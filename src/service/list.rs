//! A list of job files as a backlog.
//!
//! A run that is stopped is taken up by running the same command again. So that the jobs which it finished are not
//! then refused for their outputs, it leaves a mark beside each, which the run that completes the list removes.
//! A job for a pattern's match gets its mark at once and keeps it, since more files may match next time.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::PathBuf;

use super::backlog::{Backlog, JobId, Outcome, PendingJob, Survey};
use super::dispatch::work_through;
use super::each::JobName;
use super::group::Adjust;
use super::mark;
use super::precedence::JobFiles;
use crate::comm::Comm;
use crate::error::{Error, ErrorKind, Result};
use crate::job::{Control, Event, Job, JobFile, Report};
use crate::store::{Receipt, true_name};

struct ListedJob {
    file: Result<JobFile>,
    job: Option<Job>,
    result: Option<Result<Report>>,
}

impl ListedJob {
    /// The job, if it is one for a match.
    fn for_match(&self) -> Option<&Job> {
        if self.file.as_ref().is_ok_and(|file| file.matched.is_some()) { self.job.as_ref() } else { None }
    }
}

#[derive(Default)]
struct JobList {
    jobs: Vec<ListedJob>,
    waiting: BTreeSet<JobId>,
}

impl Backlog for JobList {
    fn survey(&mut self) -> Result<Survey> {
        Ok(Survey { waiting: self.waiting.iter().copied().collect(), ..Survey::default() })
    }

    fn pending(&self, id: JobId) -> Option<PendingJob> {
        Some(PendingJob { file: self.jobs[id as usize - 1].file.clone(), is_suspect: false })
    }

    fn take(&mut self, id: JobId) -> Result<bool> {
        Ok(self.waiting.remove(&id))
    }

    fn finish(&mut self, id: JobId, outcome: &Outcome) -> Result<()> {
        let listed = &mut self.jobs[id as usize - 1];
        if let (Some(job), Outcome::Done(report)) = (listed.for_match(), outcome) {
            let written = JobFiles::written_by(job);
            mark::leave(job, Report::clone(report), |file| written.iter().any(|own| own == file));
            _ = mark::receipt(job).map(|receipt| fs::remove_file(receipt.path));
        }
        match outcome {
            Outcome::Done(report) => listed.result = Some(Ok(Report::clone(report))),
            Outcome::Failed(error) => listed.result = Some(Err(error.clone())),
            Outcome::Cancelled | Outcome::Stopped => _ = self.waiting.insert(id),
        }
        Ok(())
    }

    fn receipt(&self, id: JobId) -> Option<Receipt> {
        mark::receipt(self.jobs[id as usize - 1].for_match()?)
    }
}

impl JobList {
    fn new(names: &[JobName], adjust: Adjust<'_>) -> Self {
        let job_files: HashSet<_> = names.iter().map(|name| true_name(&name.file)).collect();
        let (mut list, mut rewritten) = (Self::default(), HashSet::<PathBuf>::new());
        for (id, name) in (1..).zip(names) {
            let mut file = name.read();
            let job = file.as_ref().ok().and_then(|file| file.job().ok()).map(adjust);
            let writes = job.as_ref().map(JobFiles::written_by).unwrap_or_default();
            if let Some(output) = writes.iter().find(|output| job_files.contains(*output)) {
                let message = format!("the output {} is also an input: it is a job file", output.display());
                file = Err(Error::invalid(message).with_help("write to another file"));
            }
            // What reads the output of a job that has to run again has to run again too.
            let needs_rewritten = |job: &Job| {
                JobFiles::of(job).reads(rewritten.iter().map(PathBuf::as_path)).any(|path| rewritten.contains(path))
            };
            let report = match job.as_ref().and_then(|job| Some((job, mark::find(job)?))) {
                Some((job, report)) if !needs_rewritten(job) => Some(report),
                _ => None,
            };
            if report.is_none() {
                list.waiting.insert(id);
                rewritten.extend(writes);
            }
            list.jobs.push(ListedJob { file, job, result: report.map(Ok) });
        }
        list
    }

    fn close(self) -> Result<Vec<Result<Report>>> {
        let for_files = || self.jobs.iter().filter(|listed| listed.for_match().is_none());
        if self.waiting.is_empty() {
            for_files().flat_map(|listed| &listed.job).for_each(mark::remove);
            return Ok(self.jobs.into_iter().flat_map(|listed| listed.result).collect());
        }
        let is_done = |listed: &&ListedJob| matches!(listed.result, Some(Ok(_)));
        let done = self.jobs.iter().filter(is_done).flat_map(|listed| &listed.job);
        let written: HashSet<_> = done.flat_map(JobFiles::written_by).collect();
        for listed in for_files() {
            if let (Some(job), Some(Ok(report))) = (&listed.job, &listed.result) {
                mark::leave(job, report.clone(), |file| written.contains(file));
            }
        }
        let message = format!("{} of the {} jobs are still to do", self.waiting.len(), self.jobs.len());
        Err(Error::new(ErrorKind::Stopped, message).with_help("run the same command again"))
    }
}

/// Collective. Runs job files side by side, and gives the result of each: one that fails does not end the others.
pub fn run_all(
    world: &Comm,
    names: &[JobName],
    adjust: Adjust<'_>,
    mut control: Control<'_>,
) -> Result<Vec<Result<Report>>> {
    let mut list = (world.rank() == 0).then(|| JobList::new(names, adjust));
    if let Some(done @ 1..) = list.as_ref().map(|list| list.jobs.len() - list.waiting.len()) {
        let line = format!("{done} of the {} jobs are skipped: an earlier run has done them", names.len());
        control.on_event.iter_mut().for_each(|hear| hear(Event::Milestone(&line)));
    }
    work_through(world, list.as_mut().map(|list| list as &mut dyn Backlog), adjust, control)?;
    world.on_first(|| list.expect("rank 0 has the list").close())
}
