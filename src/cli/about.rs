//! What the program says of itself: its version and its completion scripts.

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use super::Answer;
use super::commands::CommandLine;
use crate::comm::mpi_version;
use crate::kernel::simd_name;
use crate::store::hdf5_version;

pub fn version() -> Answer {
    let (version, mpi, hdf5, simd) = (env!("CARGO_PKG_VERSION"), mpi_version(), hdf5_version(), simd_name());
    let text = format!("vastfft {version}\nMPI:  {mpi}\nHDF5: {hdf5}\nSIMD: {simd}");
    Answer::new(&json!({ "version": version, "mpi": mpi, "hdf5": hdf5, "simd": simd }), text)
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
        Answer::new(&json!({ "script": script }), &script)
    }
}
