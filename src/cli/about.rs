//! What the program says of itself: its version and its completion scripts.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Answer;
use super::commands::CommandLine;
use crate::comm::mpi_version;

pub fn version() -> Answer {
    let text = format!("vastfft {}\nMPI:  {}", env!("CARGO_PKG_VERSION"), mpi_version());
    Answer::new(&text, &text)
}

#[derive(Args)]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Answer {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut CommandLine::command(), "vastfft", &mut script);
        let script = String::from_utf8_lossy(&script);
        Answer::new(&serde_json::json!({ "script": script }), &script)
    }
}
