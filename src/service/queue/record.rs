//! A job's file in the queue: lines of JSON, first what was submitted and then what has happened to it.
//!
//! Lines are only added, and each begins with a line end, so one that a crash cut short hides none after it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Cause, Error, Result};
use crate::job::{Job, JobFile};
use crate::service::backlog::Outcome;
use crate::service::stored::StoredOutcome;
use crate::store::plain_words;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobState {
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

impl JobState {
    /// In the order in which a job passes them.
    pub const ALL: [Self; 5] = [Self::Queued, Self::Running, Self::Done, Self::Failed, Self::Cancelled];

    /// Also that of the folder for such jobs.
    pub fn name(self) -> &'static str {
        ["queued", "running", "done", "failed", "cancelled"][self as usize]
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }

    pub fn after(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Done(_) => Self::Done,
            Outcome::Failed(_) => Self::Failed,
            Outcome::Cancelled => Self::Cancelled,
            Outcome::Stopped => Self::Queued,
        }
    }
}

/// The names here are those of version 1 of the queue, and must not change.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordLine {
    Submitted { path: PathBuf, text: String },
    Started,
    Ended(StoredOutcome),
}

impl RecordLine {
    pub fn bytes(&self) -> Vec<u8> {
        [b"\n".to_vec(), serde_json::to_vec(self).expect("a line is plain data")].concat()
    }

    pub fn append_to(&self, path: &Path) -> io::Result<()> {
        File::options().append(true).open(path)?.write_all(&self.bytes())
    }
}

#[derive(Default)]
pub struct JobRecord {
    pub submitted: Option<JobFile>,
    pub starts: usize,
    /// The starts that no outcome followed.
    pub interruptions: usize,
    /// That of the last start.
    pub outcome: Option<Outcome>,
    /// Why some of the record cannot be read.
    pub damage: Option<Error>,
}

impl JobRecord {
    /// Nothing, if the job is not there.
    pub fn read(path: &Path, state: JobState) -> Result<Option<Self>> {
        let unreadable = |why: String| format!("the record {} cannot be read: {why}", path.display());
        let bytes = match fs::read(path) {
            // NFS says so of a file that another node has moved.
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle) => {
                return Ok(None);
            }
            bytes => bytes.map_err(|cause| Error::failed(unreadable(plain_words(&cause))))?,
        };
        let (mut record, mut flaw) = (Self::default(), None);
        let mut lines = (1..).zip(bytes.split(|&byte| byte == b'\n')).filter(|(_, line)| !line.is_empty()).peekable();
        while let Some((number, line)) = lines.next() {
            match serde_json::from_slice(line) {
                Ok(line) => record.add(line),
                // It is still being written, or its service died and the job has gone on without it.
                Err(cause) if cause.is_eof() && (!state.has_ended() || lines.peek().is_some()) => {}
                Err(_) => flaw = flaw.or(Some(format!("line {number} is damaged"))),
            }
        }
        if record.submitted.is_none() {
            flaw = flaw.or(Some("it does not hold its job".to_owned()));
        } else if state == JobState::Failed && record.outcome.is_none() {
            flaw = flaw.or(Some("it does not say why the job failed".to_owned()));
        }
        let help = "submit the job again if its output is missing";
        record.damage = flaw.map(|flaw| Error::invalid(unreadable(flaw)).with_cause(Cause::Damaged).with_help(help));
        Ok(Some(record))
    }

    fn add(&mut self, line: RecordLine) {
        match line {
            RecordLine::Submitted { path, text } => self.submitted = Some(JobFile { path, text, matched: None }),
            RecordLine::Started => {
                self.starts += 1;
                self.interruptions += 1;
                self.outcome = None;
            }
            RecordLine::Ended(outcome) => {
                self.interruptions = self.interruptions.saturating_sub(1);
                self.outcome = Some(outcome.into());
            }
        }
    }

    /// The job to run. One with a damaged record may have run already, so it fails instead.
    pub fn file(self) -> Result<JobFile> {
        match self.damage {
            Some(damage) => Err(damage),
            None => Ok(self.submitted.expect("a whole record holds its job")),
        }
    }

    pub fn job(&self) -> Option<Job> {
        self.submitted.as_ref()?.job().ok()
    }

    /// The state in which the job has ended, if it has.
    pub fn ending(&self) -> Option<JobState> {
        self.outcome.as_ref().map(JobState::after).filter(|state| state.has_ended())
    }
}
