//! The command: flags, progress and messages.
//!
//! [`invoke`] turns a list of arguments into an [`Answer`] and neither prints nor exits, so that the Python package
//! offers the same commands. [`main`] adds what belongs to a process: MPI, signals, the terminal and the exit code.

mod about;
mod bench;
mod commands;
mod flags;
mod info;
mod jobs;
mod nufft;
mod operations;
mod process;
mod progress;
mod sbatch;
mod service;
mod summary;
mod transform;
mod values;

use serde::Serialize;

pub use process::main;

use crate::comm::Comm;
use crate::error::Result;
use crate::job::Control;

/// What a command has to say when it is done.
#[derive(Clone, Debug)]
pub struct Answer {
    /// What `--json` prints.
    pub report: serde_json::Value,
    /// The same for people.
    pub text: String,
    /// The text only sums up work whose result is elsewhere, so `--quiet` leaves it out.
    is_summary: bool,
}

impl Answer {
    /// An answer that is itself what the user asked for.
    fn new(report: &impl Serialize, text: impl ToString) -> Self {
        let report = serde_json::to_value(report).expect("reports are plain data");
        Self { report, text: text.to_string(), is_summary: false }
    }

    fn summary(report: &impl Serialize, text: impl ToString) -> Self {
        Self { is_summary: true, ..Self::new(report, text) }
    }
}

/// What a command runs with.
struct Call<'a, 'c> {
    comm: &'a Comm,
    control: Control<'c>,
    /// The whole command line, the program first.
    arguments: &'a [String],
}

/// Runs a command line, whose first word names the program. Collective: all ranks get the same error.
pub fn invoke(comm: &Comm, arguments: &[String], control: Control<'_>) -> Result<Answer> {
    commands::parse_together(comm, Ok(arguments))?.run(Call { comm, control, arguments })
}
