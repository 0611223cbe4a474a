//! Submitting, watching and cancelling. These need the folder and nothing else.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::folder::Queue;
use super::record::{JobRecord, JobState, RecordLine};
use crate::error::{Error, Result};
use crate::job::{JobFile, Report};
use crate::service::backlog::{JobId, Outcome};
use crate::store::{sync_folder, write_new};

/// How long `cancel` waits for a running job to end.
const CANCEL_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobStatus {
    pub id: JobId,
    pub state: JobState,
    pub file: Option<PathBuf>,
    /// How often it has been started.
    pub starts: usize,
    /// Why it failed, or why its record cannot be read.
    pub error: Option<Error>,
    /// A job has none if its service died between publishing the output and recording that.
    pub report: Option<Report>,
}

impl JobStatus {
    fn new(id: JobId, state: JobState, record: JobRecord) -> Self {
        let (report, error) = match record.outcome {
            Some(Outcome::Done(report)) if state.has_ended() => (Some(*report), None),
            Some(Outcome::Failed(error)) if state.has_ended() => (None, Some(error)),
            _ => (None, None),
        };
        let file = record.submitted.map(|file| file.path);
        Self { id, state, file, starts: record.starts, error: record.damage.or(error), report }
    }
}

impl Queue {
    /// Queues a job file as it is now, and makes the queue if need be. The job is on the disk when this returns.
    pub fn submit(folder: &Path, job_file: &Path) -> Result<(Self, JobId)> {
        let file = JobFile::read(job_file)?;
        file.job()?;
        let path = std::path::absolute(job_file).ok().filter(|path| path.to_str().is_some());
        let path = path.ok_or_else(|| Error::invalid("the current folder is gone, or its name is not UTF-8"))?;
        let queue = Self::create(folder)?;
        let id = loop {
            let id = queue.next_id()?;
            if queue.rename(&queue.path("next", id), &queue.path("next", id + 1))? {
                break id;
            }
        };
        let draft = queue.path("new", id);
        queue.io(write_new(&draft, &RecordLine::Submitted { path, text: file.text }.bytes(), 0o600))?;
        queue.file_under(JobState::Queued, id, &draft)?;
        ["next", "queued"].iter().for_each(|name| sync_folder(&queue.folder.join(name)));
        Ok((queue, id))
    }

    /// How many services are alive.
    pub fn living_services(&self) -> Result<usize> {
        self.recover(None)?;
        Ok(self.services()?.len())
    }

    /// All jobs, oldest first.
    pub fn statuses(&self) -> Result<Vec<JobStatus>> {
        self.recover(None)?;
        let mut found = BTreeMap::new();
        // The queue is listed again at the end, for a job that went back to it meanwhile.
        for state in JobState::ALL.into_iter().chain([JobState::Queued]) {
            for folder in self.folders_of(state)? {
                found.extend(self.ids_in(&folder)?.into_iter().map(|id| (id, (state, folder.join(id.to_string())))));
            }
        }
        let status = |(id, (state, path)): (JobId, (JobState, PathBuf))| {
            let here = JobRecord::read(&path, state)?.map(|record| (state, record));
            let found = if here.is_some() { here } else { self.find(id)? };
            Ok(found.map(|(state, record)| JobStatus::new(id, state, record)))
        };
        found.into_iter().filter_map(|job| status(job).transpose()).collect()
    }

    fn existing(&self, id: JobId) -> Result<(JobState, JobRecord)> {
        self.recover(None)?;
        self.find(id)?.ok_or_else(|| {
            Error::invalid(format!("the queue {} has no job {id}", self.folder.display()))
                .with_help("`vastfft status` lists its jobs")
        })
    }

    /// Waits for a job to end, for as long as `go_on`, which is told how long it has been.
    pub fn wait(&self, id: JobId, mut go_on: impl FnMut(Duration) -> bool) -> Result<JobStatus> {
        let began = Instant::now();
        loop {
            let (state, record) = self.existing(id)?;
            if state.has_ended() || !go_on(began.elapsed()) {
                return Ok(JobStatus::new(id, state, record));
            }
            std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_secs(1)));
        }
    }

    /// Gives the job's status afterwards. It may have ended otherwise, or still be running.
    pub fn cancel(&self, id: JobId) -> Result<JobStatus> {
        let request = self.path("cancel", id);
        if !self.existing(id)?.0.has_ended() {
            // Whoever holds the job next sees this, even if it changes hands at this moment.
            self.io(File::create(&request))?;
        }
        let queued = self.path("queued", id);
        let status = self.wait(id, |waited| {
            if let Ok(Some(record)) = JobRecord::read(&queued, JobState::Queued) {
                _ = self.settle(id, &queued, self.state_due(id, &record), &record);
            }
            waited < CANCEL_PATIENCE
        })?;
        if status.state.has_ended() {
            _ = fs::remove_file(request);
        }
        Ok(status)
    }
}
