//! A job's file in the queue: lines of JSON, first what was submitted and then what has happened to it.
//!
//! Lines are only added, and each begins with a line end, so one that a crash cut short is simply skipped.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::State;
use crate::error::{Error, Result};
use crate::job::{Job, JobFile};
use crate::service::Outcome;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Line {
    Submitted(JobFile),
    Started,
    Ended(Outcome),
}

impl Line {
    pub(super) fn bytes(&self) -> Vec<u8> {
        [b"\n".to_vec(), serde_json::to_vec(self).expect("a line is plain data")].concat()
    }

    pub(super) fn append_to(&self, path: &Path) -> io::Result<()> {
        File::options().append(true).open(path)?.write_all(&self.bytes())
    }
}

#[derive(Default)]
pub(super) struct Record {
    submitted: Option<JobFile>,
    pub(super) starts: usize,
    /// The starts that no outcome followed.
    pub(super) interruptions: usize,
    /// That of the last start.
    pub(super) outcome: Option<Outcome>,
}

impl Record {
    /// Nothing, if the job is not there.
    pub(super) fn read(path: &Path) -> io::Result<Option<Self>> {
        let bytes = match fs::read(path) {
            // NFS says so of a file that another node has moved.
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle) => {
                return Ok(None);
            }
            bytes => bytes?,
        };
        let mut record = Self::default();
        for line in bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            match line {
                Line::Submitted(file) => record.submitted = Some(file),
                Line::Started => {
                    (record.starts, record.interruptions, record.outcome) =
                        (record.starts + 1, record.interruptions + 1, None);
                }
                Line::Ended(outcome) => {
                    (record.interruptions, record.outcome) = (record.interruptions.saturating_sub(1), Some(outcome));
                }
            }
        }
        Ok(Some(record))
    }

    pub(super) fn file(&self) -> Result<JobFile> {
        self.submitted
            .clone()
            .ok_or_else(|| Error::invalid("its file in the queue is damaged").with_help("submit it again"))
    }

    pub(super) fn job(&self) -> Result<Job> {
        self.file()?.job()
    }

    /// The state in which the job has ended, if it has.
    pub(super) fn ending(&self) -> Option<State> {
        self.outcome.as_ref().map(state_after).filter(|state| state.has_ended())
    }
}

pub(super) fn state_after(outcome: &Outcome) -> State {
    match outcome {
        Outcome::Done(_) => State::Done,
        Outcome::Failed(_) => State::Failed,
        Outcome::Cancelled => State::Cancelled,
        Outcome::Stopped => State::Queued,
    }
}
