//! The command: flags, progress and messages.
//!
//! [`invoke`] turns a list of arguments into an [`Answer`] and neither prints nor exits, so that the Python package
//! offers the same commands. [`main`] adds what belongs to a process: MPI, signals, the terminal and the exit code.

mod bench;
mod call;
mod commands;
mod jobs;
mod process;
mod progress;
mod sbatch;
mod service;
mod stopping;
mod summary;
mod tune;

pub use call::Answer;
use call::Call;
pub use commands::{command_line, invoke};
pub use process::main;
