//! A list of job files as a backlog.
//!
//! A run that is stopped is taken up by running the same command again. So that the jobs which it finished are not
//! then refused for their outputs, it leaves a note beside each, which the run that completes the list removes.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::dispatch::work_through;
use super::precedence::Touches;
use super::{Adjust, Backlog, Entry, Id, Outcome, Survey, Ticket};
use crate::comm::Comm;
use crate::error::{Error, ErrorKind, Result};
use crate::job::{Control, Job, JobFile, Report};
use crate::store::{Stamp, hidden_beside};

const NOTE_VERSION: u32 = 1;

/// Says that a job was done, as long as neither it nor its files change.
#[derive(Serialize, Deserialize)]
struct Note {
    version: u32,
    job: serde_json::Value,
    files: Vec<Option<Stamp>>,
    report: Report,
}

impl Note {
    fn path(job: &Job) -> Option<PathBuf> {
        Some(hidden_beside(job.output_files().first()?, "done"))
    }

    fn new(job: &Job, report: Report) -> Self {
        let files = job.input_files().iter().chain(&job.output_files()).map(|path| Stamp::of(path)).collect();
        // A requeued run may have other resources.
        let job = Job { memory: None, threads: None, scratch: None, ..job.clone() };
        Self { version: NOTE_VERSION, job: serde_json::to_value(job).unwrap_or_default(), files, report }
    }

    /// Without its note a job is refused, or done again, which loses nothing.
    fn leave(job: &Job, report: Report) -> Option<()> {
        fs::write(Self::path(job)?, serde_json::to_vec(&Self::new(job, report)).ok()?).ok()
    }

    fn find(job: &Job) -> Option<Report> {
        let old: Self = serde_json::from_slice(&fs::read(Self::path(job)?).ok()?).ok()?;
        let now = Self::new(job, old.report);
        ((old.version, old.job, old.files) == (now.version, now.job, now.files)).then_some(now.report)
    }
}

struct List {
    files: Vec<Result<JobFile>>,
    waiting: BTreeSet<Id>,
    results: Vec<Option<Result<Report>>>,
}

impl Backlog for List {
    fn survey(&mut self) -> Result<Survey> {
        Ok(Survey { waiting: self.waiting.iter().copied().collect(), ..Survey::default() })
    }

    fn entry(&self, id: Id) -> Option<Entry> {
        Some(Entry { file: self.files[id as usize - 1].clone(), is_suspect: false })
    }

    fn take(&mut self, id: Id) -> Result<Option<Ticket>> {
        Ok(self.waiting.remove(&id).then(Ticket::default))
    }

    fn finish(&mut self, id: Id, outcome: &Outcome) -> Result<()> {
        match outcome {
            Outcome::Done(report) => self.results[id as usize - 1] = Some(Ok(Report::clone(report))),
            Outcome::Failed(error) => self.results[id as usize - 1] = Some(Err(error.clone())),
            Outcome::Cancelled | Outcome::Stopped => _ = self.waiting.insert(id),
        }
        Ok(())
    }

    fn has_failed(&self, _: Id) -> bool {
        false
    }

    fn patience(&self) -> Duration {
        Duration::ZERO
    }
}

impl List {
    fn job(&self, index: usize, adjust: Adjust<'_>) -> Option<Job> {
        self.files[index].as_ref().ok()?.job().ok().map(adjust)
    }

    fn new(paths: &[PathBuf], adjust: Adjust<'_>) -> Self {
        let files = paths.iter().map(|path| JobFile::read(path)).collect();
        let mut list = Self { files, waiting: BTreeSet::new(), results: Vec::new() };
        // What follows a job that has to run again may need its output.
        let mut rewritten: Vec<PathBuf> = Vec::new();
        for index in 0..paths.len() {
            let job = list.job(index, adjust);
            let is_stale = |job: &Job| Touches::of(job).reads.iter().any(|path| rewritten.contains(path));
            let report = job.as_ref().and_then(|job| Note::find(job).filter(|_| !is_stale(job)));
            if report.is_none() {
                list.waiting.insert(index as Id + 1);
                rewritten.extend(job.iter().flat_map(|job| Touches::of(job).writes));
            }
            list.results.push(report.map(Ok));
        }
        list
    }

    fn close(self, adjust: Adjust<'_>) -> Result<Vec<Result<Report>>> {
        for (index, result) in self.results.iter().enumerate() {
            match (self.job(index, adjust), result) {
                (Some(job), _) if self.waiting.is_empty() => {
                    Note::path(&job).into_iter().for_each(|path| _ = fs::remove_file(path))
                }
                (Some(job), Some(Ok(report))) => _ = Note::leave(&job, report.clone()),
                _ => {}
            }
        }
        let (left, all) = (self.waiting.len(), self.files.len());
        self.results.into_iter().collect::<Option<_>>().ok_or_else(|| {
            Error::new(ErrorKind::Stopped, format!("{left} of the {all} jobs are still to do"))
                .with_help("run the same command again")
        })
    }
}

/// Collective. Runs job files side by side, and gives the result of each: one that fails does not end the others.
pub fn run_all(
    world: &Comm,
    paths: &[PathBuf],
    adjust: Adjust<'_>,
    control: Control<'_>,
) -> Result<Vec<Result<Report>>> {
    let mut list = (world.rank() == 0).then(|| List::new(paths, adjust));
    work_through(world, list.as_mut().map(|list| list as &mut dyn Backlog), adjust, control)?;
    world.on_first(|| list.expect("rank 0 has the list").close(adjust))
}
