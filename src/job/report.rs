//! What a job says of itself. The names of these fields are the keys of `--json`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a job keeps to its memory cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// The ranks hold the array between them.
    InMemory,
    /// A batch of independent transforms goes through memory a piece at a time.
    Streamed,
    /// The array passes through scratch files.
    OutOfCore,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InMemory => "in-memory",
            Self::Streamed => "streamed",
            Self::OutOfCore => "out-of-core",
        })
    }
}

/// Where the time went, on the slowest rank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seconds {
    /// Reading the input and scratch.
    pub read: f64,
    /// Computing, exchanging and checking.
    pub transform: f64,
    /// Writing and syncing scratch and the output.
    pub write: f64,
    /// All of it, planning included.
    pub total: f64,
}

/// The facts of a job. Those that only a real run can know are absent after a dry one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The output's shape.
    pub shape: Vec<usize>,
    /// The output's type, as NumPy names it.
    pub dtype: String,
    /// The number of ranks.
    pub ranks: usize,
    /// The process grid.
    pub grid: Vec<usize>,
    /// How the job keeps to its cap.
    pub mode: Mode,
    /// How many times the ranks exchange the array by messages.
    pub exchanges: usize,
    /// A bound on each rank's peak resident memory.
    pub planned_bytes_per_rank: usize,
    /// The bytes that pass through scratch files.
    pub scratch_bytes: usize,
    /// The largest of the ranks' measured peaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_bytes_per_rank: Option<usize>,
    /// The built-in check's estimate of the relative error; absent if the check was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_error: Option<f64>,
    /// Whether the run went on from an earlier one's checkpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed: Option<bool>,
    /// Where the time went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<Seconds>,
}
