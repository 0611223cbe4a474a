//! A list of job files as a backlog.
//!
//! A run that is stopped is taken up by running the same command again. So that the jobs which it finished are not
//! then refused for their outputs, it leaves a mark beside each, which the run that completes the list removes.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use super::backlog::{Backlog, JobId, Outcome, PendingJob, Survey};
use super::dispatch::work_through;
use super::group::Adjust;
use super::mark;
use super::precedence::JobFiles;
use crate::comm::Comm;
use crate::error::{Error, ErrorKind, Result};
use crate::job::{Control, Job, JobFile, Report};
use crate::store::true_name;

struct ListedJob {
    file: Result<JobFile>,
    job: Option<Job>,
    result: Option<Result<Report>>,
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
        let result = &mut self.jobs[id as usize - 1].result;
        match outcome {
            Outcome::Done(report) => *result = Some(Ok(Report::clone(report))),
            Outcome::Failed(error) => *result = Some(Err(error.clone())),
            Outcome::Cancelled | Outcome::Stopped => _ = self.waiting.insert(id),
        }
        Ok(())
    }
}

impl JobList {
    fn new(paths: &[PathBuf], adjust: Adjust<'_>) -> Self {
        let job_files: HashSet<_> = paths.iter().map(|path| true_name(path)).collect();
        let (mut list, mut rewritten) = (Self::default(), HashSet::<PathBuf>::new());
        for (id, path) in (1..).zip(paths) {
            let mut file = JobFile::read(path);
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
        if self.waiting.is_empty() {
            self.jobs.iter().flat_map(|listed| &listed.job).for_each(mark::remove);
            return Ok(self.jobs.into_iter().flat_map(|listed| listed.result).collect());
        }
        let is_done = |listed: &&ListedJob| matches!(listed.result, Some(Ok(_)));
        let done = self.jobs.iter().filter(is_done).flat_map(|listed| &listed.job);
        let written: HashSet<_> = done.flat_map(JobFiles::written_by).collect();
        for listed in &self.jobs {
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
    paths: &[PathBuf],
    adjust: Adjust<'_>,
    control: Control<'_>,
) -> Result<Vec<Result<Report>>> {
    let mut list = (world.rank() == 0).then(|| JobList::new(paths, adjust));
    work_through(world, list.as_mut().map(|list| list as &mut dyn Backlog), adjust, control)?;
    world.on_first(|| list.expect("rank 0 has the list").close())
}
