//! A job's outcome as queues and marks store it. The names here are those of version 1 of both, and must not change.
//! A field that is added needs a default.

use serde::{Deserialize, Serialize};

use super::backlog::Outcome;
use crate::error::{Error, ErrorKind};
use crate::job::{Mode, Report, Seconds};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoredOutcome {
    Done(Box<StoredReport>),
    Failed { kind: StoredKind, message: String, help: Option<String> },
    Cancelled,
    Stopped,
}

#[derive(Serialize, Deserialize)]
pub enum StoredKind {
    Invalid,
    Failed,
}

#[derive(Serialize, Deserialize)]
pub struct StoredReport {
    shape: Vec<usize>,
    dtype: String,
    ranks: usize,
    grid: Vec<usize>,
    mode: StoredMode,
    /// The first release did not store it.
    checkpoints: Option<bool>,
    exchanges: usize,
    planned_bytes_per_rank: usize,
    scratch_bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    write_run_bytes: Option<usize>,
    peak_bytes_per_rank: Option<usize>,
    estimated_error: Option<f64>,
    resumed: Option<bool>,
    seconds: Option<StoredSeconds>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum StoredMode {
    InMemory,
    Streamed,
    OutOfCore,
}

#[derive(Serialize, Deserialize)]
struct StoredSeconds {
    read: f64,
    transform: f64,
    write: f64,
    total: f64,
}

/// Copies a report into the type `$to`, whose mode and seconds have the other two types.
macro_rules! copy_report {
    ($report:ident, $mode:ident => $to:ident, $to_mode:ident, $to_seconds:ident, $checkpoints:expr) => {
        $to {
            shape: $report.shape,
            dtype: $report.dtype,
            ranks: $report.ranks,
            grid: $report.grid,
            mode: match $report.mode {
                $mode::InMemory => $to_mode::InMemory,
                $mode::Streamed => $to_mode::Streamed,
                $mode::OutOfCore => $to_mode::OutOfCore,
            },
            checkpoints: $checkpoints,
            exchanges: $report.exchanges,
            planned_bytes_per_rank: $report.planned_bytes_per_rank,
            scratch_bytes: $report.scratch_bytes,
            write_run_bytes: $report.write_run_bytes,
            peak_bytes_per_rank: $report.peak_bytes_per_rank,
            estimated_error: $report.estimated_error,
            resumed: $report.resumed,
            seconds: $report.seconds.map(|of| $to_seconds {
                read: of.read,
                transform: of.transform,
                write: of.write,
                total: of.total,
            }),
        }
    };
}

impl From<Report> for StoredReport {
    fn from(report: Report) -> Self {
        copy_report!(report, Mode => Self, StoredMode, StoredSeconds, Some(report.checkpoints))
    }
}

impl From<StoredReport> for Report {
    fn from(report: StoredReport) -> Self {
        let checkpoints = report.checkpoints.unwrap_or(!matches!(report.mode, StoredMode::InMemory));
        copy_report!(report, StoredMode => Self, Mode, Seconds, checkpoints)
    }
}

impl From<&Outcome> for StoredOutcome {
    fn from(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Done(report) => Self::Done(Box::new(Report::clone(report).into())),
            Outcome::Failed(error) => Self::Failed {
                kind: if error.kind() == ErrorKind::Invalid { StoredKind::Invalid } else { StoredKind::Failed },
                message: error.message().to_owned(),
                help: error.help().map(str::to_owned),
            },
            Outcome::Cancelled => Self::Cancelled,
            Outcome::Stopped => Self::Stopped,
        }
    }
}

impl From<StoredOutcome> for Outcome {
    fn from(outcome: StoredOutcome) -> Self {
        match outcome {
            StoredOutcome::Done(report) => Self::Done(Box::new((*report).into())),
            StoredOutcome::Failed { kind, message, help } => {
                let error = match kind {
                    StoredKind::Invalid => Error::invalid(message),
                    StoredKind::Failed => Error::failed(message),
                };
                Self::Failed(help.into_iter().fold(error, Error::with_help))
            }
            StoredOutcome::Cancelled => Self::Cancelled,
            StoredOutcome::Stopped => Self::Stopped,
        }
    }
}
