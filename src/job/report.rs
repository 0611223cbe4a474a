//! What a job says of itself. The names of these fields are the keys of its report in JSON.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, ShownLine};
use crate::geometry::Bytes;
use crate::plan::Traffic;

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
    /// Whether it can be stopped and resumed.
    pub checkpoints: bool,
    /// How many times the ranks exchange the array by messages.
    pub exchanges: usize,
    /// A bound on each rank's peak resident memory.
    pub planned_bytes_per_rank: usize,
    /// The bytes that pass through scratch files.
    pub scratch_bytes: usize,
    /// The median length of the contiguous runs that a rank writes: to the output or to scratch, whichever is shorter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_run_bytes: Option<usize>,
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

/// A job's plan. It prints as a dry run shows it.
#[derive(Clone, Debug)]
pub struct Outline {
    /// The facts that are known beforehand.
    pub report: Report,
    /// Threads in each rank.
    pub threads: usize,
    /// The number of nodes, if a dry run was told of them.
    pub nodes: Option<usize>,
    /// The cap on each rank's memory, if there is one.
    pub cap_bytes: Option<usize>,
    /// The bytes that all ranks together send to each other.
    pub exchanged_bytes: usize,
    /// The messages of the array's exchanges.
    pub traffic: Traffic,
    /// The values of the largest array that is read.
    pub input_values: usize,
    /// The bytes of the output's values.
    pub output_bytes: usize,
    /// A model's estimate of the time, for a batch script's limit.
    pub seconds: f64,
    /// Where the model's rates come from.
    pub rates: &'static str,
    /// Those rates, in words.
    pub assumptions: String,
    /// The steps, one to a line.
    pub steps: Vec<String>,
    /// In a dry run whose output exists: the refusal that the job gets unless it may overwrite.
    pub existing_output: Option<Error>,
}

impl fmt::Display for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.iter().try_for_each(|step| writeln!(f, "{}", ShownLine(step)))?;
        let report = &self.report;
        let crossed = |lengths: &[usize]| lengths.iter().map(usize::to_string).collect::<Vec<_>>().join("x");
        let counted = |count: usize, thing: &str| format!("{count} {thing}{}", if count == 1 { "" } else { "s" });
        let nodes = self.nodes.map(|nodes| format!(" on {}", counted(nodes, "node"))).unwrap_or_default();
        let cap = self.cap_bytes.map(|cap| format!(", of {} allowed", Bytes(cap))).unwrap_or_default();
        let size = if self.output_bytes > 0 { format!(", {}", Bytes(self.output_bytes)) } else { String::new() };
        writeln!(f, "\nmode       {}", report.mode)?;
        writeln!(
            f,
            "ranks      {}{nodes}, with {} each, grid {}",
            report.ranks,
            counted(self.threads, "thread"),
            crossed(&report.grid)
        )?;
        writeln!(f, "memory     {} per rank{cap}", Bytes(report.planned_bytes_per_rank))?;
        writeln!(f, "exchanged  {} in {}", Bytes(self.exchanged_bytes), counted(report.exchanges, "exchange"))?;
        if let Some(bytes) = self.traffic.message_bytes {
            writeln!(f, "messages   of {} between nodes, at most {} open", Bytes(bytes), self.traffic.open_requests)?;
        }
        writeln!(f, "scratch    {}", Bytes(report.scratch_bytes))?;
        writeln!(f, "output     {} {}{size}", crossed(&report.shape), report.dtype)?;
        let time = match self.seconds {
            ..1.0 => "under a second".to_owned(),
            ..120.0 => format!("about {:.0} s", self.seconds),
            ..7200.0 => format!("about {:.0} min", self.seconds / 60.0),
            _ => format!("about {:.1} h", self.seconds / 3600.0),
        };
        writeln!(f, "time       {time}, by a model with {}", self.assumptions)
    }
}
